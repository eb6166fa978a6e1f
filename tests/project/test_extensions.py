"""A task, a model, a scheme and a language are each one class and one line in a registry."""

import importlib
import sys

import numpy as np
import pytest

import jflt
from jflt.languages.catalogue import CATALOGUE
from jflt.models.catalogue import MODELS
from jflt.models.parameters import layout_of
from jflt.models.positions.catalogue import POSITIONS
from jflt.tasks.catalogue import TASKS
from tests.building import build, noise
from tests.conftest import TINY, TINY_FLAGS


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    for registry in (TASKS, MODELS, POSITIONS, CATALOGUE):
        monkeypatch.setattr(registry, "_entries", dict(registry))
    yield importlib.import_module("tests.toys")
    del sys.modules["tests.toys"]


@pytest.mark.slow
def test_a_toy_task_and_model_train_restore_and_tabulate(tmp_path):
    settings = TINY | {"lang": "no-bb", "task": "echo", "epochs": 30, "lr": 0.03}
    report = jflt.sweep(out=tmp_path, model="window", model_args="reach=1,2", **settings)
    rows = jflt.table(tmp_path, by="task,model,model_args")
    scores = {(r["task"], r["model"], r["model_args"]): r["selected"] for r in rows if r["bin"]}
    # One token of context cannot know the symbol before it, and two can.
    assert scores == {("echo", "window", ""): 0, ("echo", "window", "reach=2"): 1}

    (point,) = (p for p in report["points"] if p["config"]["model_args"])
    run = jflt.restore(tmp_path / point["name"])
    assert run.columns == ("a", "b")
    assert (run.predict(["aba"])[0] > 0.5).tolist() == [[0, 0], [1, 0], [0, 1]]
    assert jflt.analyze(run)["counterexample"] is None


@pytest.mark.slow
def test_a_toy_task_runs_in_the_kernel_and_a_toy_scheme_on_xla(cli):
    assert "fused engine" in cli(*TINY_FLAGS, "--task=echo")[1]
    out = cli(*TINY_FLAGS, "--pos=ramp", "--model_args=period=3")[1]
    assert "pos ramp" in out and "period 3" in out and "xla engine" in out
    assert "it belongs to pos ramp" in cli(*TINY_FLAGS, "--model_args=period=3")[2]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "pos"), [("leaky", "none"), ("sliding", "log")])
def test_a_toy_layer_trains_and_decodes_by_steps(cli, model, pos):
    status, out, _ = cli(*TINY_FLAGS, f"--model={model}", f"--pos={pos}")
    assert status == 0 and model in out and "xla engine" in out

    module, tokens = build(model, pos), np.array([[0, 1, 2, 1], [2, 2, 0, 1]])
    variables = layout_of(module).variables(noise(module))
    whole = module.apply(variables, tokens, np.array([4, 4]), train=False)
    _, state, step = module.stepper(variables, tokens)
    for position in range(4):
        state, logits = step(state, tokens[:, position])
        np.testing.assert_allclose(logits, whole[:, position], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fused", "xla"])
def test_a_toy_task_with_a_softmax_is_scored_by_what_it_predicts(tmp_path, engine):
    settings = {"task": "first-symbol", "model": "leaky" if engine == "xla" else "lstm"}
    run = jflt.train(jflt.Config(**TINY | settings, engine=engine, out=tmp_path))
    strings = [run.language.decode(word) for word in run.splits.validation.words]
    pairs = zip(strings, run.predict(strings), strict=True)
    right = np.concatenate([rows.argmax(axis=1) == int(string[0]) for string, rows in pairs])
    scores = run.result["members"][0]["scores"]["selected"]["validation"]
    assert scores["token_accuracy"] == pytest.approx(right.mean())
    assert "layer0/hidden" in run.activations("0110")


def test_no_two_different_options_have_one_name():
    """`--model_args` knows an option by its name alone."""
    specs = [*MODELS.values(), *POSITIONS.values()]
    defaults = {(option.name, option.default) for spec in specs for option in spec.options}
    assert len(defaults) == len(dict(defaults))


def test_a_name_cannot_be_taken_twice(toys):
    with pytest.raises(ValueError, match="taken"):
        TASKS.register(toys.Echo)
