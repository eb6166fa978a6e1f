"""What an accelerator needs, held without one: points as one ensemble, resident weights, memory."""

import json

import numpy as np
import pytest

import jflt
from jflt._base.compilation import Program
from jflt.engines.engine import ErrorColumn
from jflt.runs.experiment import resolve
from jflt.runs.job import Job
from jflt.runs.storage.folder import RunFolder
from jflt.sweeps import schedule
from jflt.training import evaluate, step
from jflt.training.costs import Costs
from jflt.training.devices import Placement
from jflt.training.loop import Trainer
from tests.conftest import TINY, finish, results_in, start_python

SMALL = TINY | {"engine": "xla", "model": "rnn", "train_lengths": "2-20"}
GRID = SMALL | {"optimizer": "adamw", "lr": 0.05, "data_seed": "0,1"}
GRID |= {"clip": "0.001,10", "weight_decay": "0,2"}


def curves(folder):
    return [
        [
            [epoch["train_loss"], *(s["loss"] for s in epoch["scores"].values())]
            for epoch in m.history
        ]
        for m in RunFolder(folder).members()
    ]


def assert_same_runs(found, expected):
    assert results_in(found).keys() == results_in(expected).keys()
    for name in results_in(expected):
        np.testing.assert_allclose(curves(found / name), curves(expected / name), atol=2e-5)


@pytest.fixture
def calls(monkeypatch):
    """Lists the programs that are called, with their arguments."""
    made, call = [], Program.__call__
    monkeypatch.setattr(
        Program, "__call__", lambda *arguments: made.append(arguments) or call(*arguments)
    )
    return lambda program: [arguments[1:] for arguments in made if arguments[0] is program]


def pretend_an_accelerator(monkeypatch, memory=1e9):
    monkeypatch.setattr(Placement, "on_cpu", False)
    monkeypatch.setattr(Placement, "device_memory", lambda _: memory)


def sizes_trained(calls):
    return [len(arguments[3].params) for arguments in calls(step.train_steps)]


@pytest.mark.slow
def test_eight_points_are_one_ensemble_that_stays_on_four_devices(tmp_path, compilations):
    settings = json.dumps(GRID | {"out": str(tmp_path / "four")})
    process = start_python(
        "-m", "tests.on_four_devices", settings, env={"JAX_NUM_CPU_DEVICES": "4"}
    )
    jflt.sweep(out=tmp_path / "alone", **GRID)
    assert compilations.count("train_steps") <= 2  # Only the strings may change its shapes.
    seen = json.loads(finish(process)[0])

    assert_same_runs(tmp_path / "four", tmp_path / "alone")
    ends = sorted(
        curves(tmp_path / "four" / name)[0][-1][1] for name in results_in(tmp_path / "four")
    )
    assert len(ends) == 8 and np.diff(ends).min() > 0  # Each setting has its effect.
    assert seen["compiled"]["train_steps"] == seen["compiled"]["count_errors"] == 1
    _, second, last = seen["segments"]
    assert (second["members"], second["devices"]) == (8, 4)
    assert second["calls"] in (["train_steps", "count_errors", *["choose"] * n] for n in (0, 1))
    assert {tuple(shape) for shape in second["sent"]} == {(), (8,)}
    losses, errors = second["fetched"]
    assert losses == [8] and errors[::2] == [8, len(ErrorColumn)]
    # The one save fetches the latest and the selected weights, two moments and Adam's count.
    assert len(last["fetched"]) == 2 + 5


@pytest.mark.slow
def test_an_ensemble_on_fresh_batches_takes_up_points_at_different_steps(
    tmp_path, monkeypatch, calls
):
    settings = SMALL | {"lang": "chomsky-reverse-string", "epochs": None, "train_size": None}
    settings |= {"train_lengths": "2-6", "bins": "7-8", "eval_every": 3, "seeds": "0-1"}
    jflt.sweep(out=tmp_path / "alone", **settings, steps=7, data_seed="0,1")
    jflt.sweep(out=tmp_path / "together", **settings, steps=3, data_seed=1)
    before = len(sizes_trained(calls))
    pretend_an_accelerator(monkeypatch)
    jflt.sweep(out=tmp_path / "together", **settings, steps=7, data_seed="0,1")
    assert sizes_trained(calls)[before:] == [4] * 3
    assert_same_runs(tmp_path / "together", tmp_path / "alone")
    for name in results_in(tmp_path / "alone"):
        together, alone = (
            jflt.restore(tmp_path / folder / name) for folder in ("together", "alone")
        )
        for found, expected in zip(together.members, alone.members, strict=True):
            np.testing.assert_allclose(found.weights[:2], expected.weights[:2], atol=1e-5)


def test_a_damaged_point_does_not_fail_its_ensemble(tmp_path, monkeypatch):
    jflt.sweep(out=tmp_path, **SMALL | {"epochs": 1}, data_seed=1)
    (damaged,) = tmp_path.glob("*/strings.*")
    damaged.write_text("lost")
    pretend_an_accelerator(monkeypatch)
    report = jflt.sweep(out=tmp_path, **SMALL, data_seed="0,1")
    assert [point["status"] for point in report["points"]] == ["done", "failed"]


@pytest.mark.parametrize(
    ("shared", "sizes"),
    [
        ({}, [4, 4]),
        ({"model": "transformer", "model_args": "dropout=0.1"}, [2] * 4),
        ({"model": "transformer", "pos": "random"}, [2] * 4),
        ({"engine": "fused"}, [1] * 8),
    ],
)
def test_points_join_only_if_that_leaves_their_results_alone(monkeypatch, shared, sizes):
    pretend_an_accelerator(monkeypatch)
    jobs = [
        Job.of(resolve(jflt.Config(**SMALL | shared, layers=layers, clip=clip, data_seed=seed)))
        for layers in (1, 2)
        for clip in (None, 1)
        for seed in (0, 1)
    ]
    parts = [
        part for same_shape in schedule.by_shape(jobs) for part in schedule.compatible(same_shape)
    ]
    assert [len(part) for part in parts] == sizes
    assert all(len({job.experiment.config.layers for job in part}) == 1 for part in parts)


def test_an_accelerator_scores_in_chunks_as_large_as_it_holds(tmp_path, monkeypatch, calls):
    def chunks(name):
        jflt.train(jflt.Config(**SMALL | {"test_size": 600, "epochs": 1}, out=tmp_path / name))
        return max(len(bucket.tokens) for bucket in calls(evaluate.count_errors)[-1][2])

    assert chunks("cpu") > 3
    pretend_an_accelerator(monkeypatch)
    assert chunks("large") == 1
    np.testing.assert_allclose(curves(tmp_path / "large"), curves(tmp_path / "cpu"), atol=1e-6)


def test_the_compiled_programs_correct_a_formula_that_is_too_low(tmp_path, monkeypatch, calls):
    def train(name):
        jflt.train(jflt.Config(**SMALL, seeds="0-3", out=tmp_path / name))

    pretend_an_accelerator(monkeypatch)
    monkeypatch.setattr(Costs, "peak_bytes", lambda _: 1)
    train("whole")
    assert sizes_trained(calls) == [4] * 3
    needed = max(
        program.bytes_needed(*calls(program)[0])
        for program in (step.train_steps, evaluate.count_errors)
    )

    pretend_an_accelerator(monkeypatch, memory=1.6 * needed)  # A group may take half.
    train("cut")
    assert sizes_trained(calls)[3:] == [2] * 6
    np.testing.assert_allclose(curves(tmp_path / "cut"), curves(tmp_path / "whole"), atol=1e-5)

    pretend_an_accelerator(monkeypatch, memory=needed / 10)
    with pytest.raises(jflt.UsageError, match="one batch of this model would need"):
        train("refused")


def test_weights_that_do_not_fit_the_device_wait_on_the_host(tmp_path, monkeypatch):
    jflt.train(jflt.Config(**SMALL, out=tmp_path / "device"))
    monkeypatch.setattr("jflt.training.groups.all_weights_fit", lambda *_: False)
    advance, kinds = Trainer.advance, []
    monkeypatch.setattr(
        Trainer,
        "advance",
        lambda *arguments: kinds.append(arguments[1].weights) or advance(*arguments),
    )
    jflt.train(jflt.Config(**SMALL, out=tmp_path / "host"))
    assert [type(weights.latest) for weights in kinds[1:]] == [np.ndarray] * 2
    assert curves(tmp_path / "host") == curves(tmp_path / "device")
