"""`--params` chooses a width, and a run that an earlier release sized keeps its own."""

import json
import shutil

import flax.linen as nn
import jax.numpy as jnp
import pytest

import jflt
from jflt.models.parameters import layout_of
from jflt.sweeps.suite import read_suite
from tests.building import experiment
from tests.conftest import ROOT

STORED = ROOT / "tests" / "fixtures" / "budget-1"
# Release 6dc6450 trained this sweep for one epoch, and found these losses when it went on to two.
EXTENDED = json.loads((STORED / "extended.json").read_text())


@pytest.mark.parametrize(
    ("settings", "width"),
    [({"model": "lstm"}, 40), ({"model": "rnn"}, 83), ({"heads": 8, "pos": "rotary"}, 40)],
)
def test_a_budget_gives_the_nearest_width(settings, width):
    def count(**size):
        return layout_of(experiment("flare-parity", layers=5, **settings, **size).module()).size

    chosen = experiment("flare-parity", layers=5, params=64_000, **settings).config
    step = settings.get("heads", 1)
    misses = [abs(count(d_model=chosen.d_model + n * step) - 64_000) for n in (-1, 0, 1)]
    assert misses[1] == min(misses) and chosen.params is None
    assert chosen.d_model == pytest.approx(width, abs=2)


@pytest.mark.parametrize("model", ["transformer", "gpt2"])
def test_the_test_lengths_do_not_change_the_width(model):
    settings = {"model": model, "pos": "learned", "params": 5_000, "train_lengths": "2-20"}
    short, long = (experiment("parity", bins=bins, **settings) for bins in ("2-20", "2-20,21-900"))
    assert short.model.d_model == long.model.d_model
    assert layout_of(short.module()).size == pytest.approx(5_000, rel=0.2)


class WithTable(nn.Module):
    vocab_size: int
    num_classes: int
    d_model: int = 32
    max_len: int = 512
    fewest_rows: int = 0

    @nn.compact
    def __call__(self, tokens):
        assert self.max_len >= self.fewest_rows
        positions = nn.Embed(self.max_len, self.d_model)(jnp.arange(tokens.shape[1]))
        x = nn.Embed(self.vocab_size, self.d_model)(tokens) + positions[None]
        return nn.Dense(self.num_classes)(x)


@pytest.mark.parametrize(
    ("options", "counted_rows"), [({}, 20), ({"max_len": 99}, 20), ({"fewest_rows": 64}, 512)]
)
def test_a_custom_models_table_counts_as_far_as_training_reaches(options, counted_rows):
    settings = {"model": WithTable, "model_args": options, "train_lengths": "2-20", "bins": "2-40"}
    # Beside the table there are two tokens, and a readout of one column with a bias.
    found = experiment("parity", params=3 * (counted_rows + 3) + 1, **settings)
    assert found.model.d_model == 3
    assert found.module().max_length == options.get("max_len", 512)


def test_a_suite_does_not_refuse_a_model_for_rows_that_only_tests_reach():
    points, refusal = read_suite("default", None).points_of(
        "dyck-2", {"model": "gpt2", "pos": "learned"}
    )
    assert not refusal and [point.experiment.model.d_model for point in points] == [6]


@pytest.mark.slow
@pytest.mark.parametrize("command", [[], ["sweep", "--out=runs"]], ids=["train", "sweep"])
def test_the_same_command_goes_on_with_the_stored_width(tmp_path, monkeypatch, cli, command):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    settings = EXTENDED["settings"]
    status, _, err = cli(*command, *(f"--{name}={value}" for name, value in settings.items()))
    assert status == 0 and "earlier defaults" in err
    (folder,) = tmp_path.glob("runs/parity-*")
    run = jflt.restore(folder)
    assert run.config.d_model < experiment(**settings).model.d_model
    assert run.result["members"][0]["train_loss"] == pytest.approx(EXTENDED["train_loss"], rel=1e-5)
