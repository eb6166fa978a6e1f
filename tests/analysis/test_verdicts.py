"""`prove` as a user meets it: its command, its files, the table, and models that have no proof."""

import json
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest

import jflt
from jflt.analysis.counterexamples import narrow_margins
from jflt.analysis.counterexamples.examiners import examiner_of
from jflt.analysis.proofs.prover import Prover, _why_no_method
from tests.building import network
from tests.conftest import ROOT, TINY

STORED = ROOT / "tests" / "fixtures" / "proofs-1"  # a sweep of one RNN, with its certificate


@pytest.fixture
def run(cli):
    return next(shutil.copytree(STORED, Path("sweep")).glob("tomita-4-*"))


@pytest.mark.slow
def test_a_stored_certificate_still_proves_its_network(cli, run):
    status, out, _ = cli("prove", f"--run={run}", f"--certificate={next(run.glob('proofs/*.npz'))}")
    assert status == 0 and out.startswith("Proved: the model is right on every string, of any")
    assert "is valid" in out
    assert [row["proved"] for row in jflt.table("sweep")] == [1]
    assert jflt.analyze(run)["verdict"][0].startswith("Proved")


def test_the_table_shows_proofs_once_a_sweep_has_been_proved(cli, run):
    shutil.rmtree(run / "proofs")
    assert "proved" not in cli("table", "--run=sweep")[1]
    status, out, _ = cli("prove", "--run=sweep")
    assert status == 0 and "every length" in out and "proved" in cli("table", "--run=sweep")[1]


@pytest.mark.parametrize("change", [{"selected_epoch": 99}, {"verdict": None, "right_to": "x"}, {}])
def test_a_stale_or_damaged_verdict_is_not_shown(run, change):
    path = next(run.glob("proofs/*.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | change) if change else "{")
    assert not jflt.table("sweep")[0]["proved"]


def test_a_file_that_is_no_certificate_of_this_network_is_refused(run):
    stored = dict(np.load(next(run.glob("proofs/*.npz"))))
    changes = {
        "upgrade jflt": {"format": 3},
        "other weights": {"digest": "0"},
        "may lead out": {"high": stored["low"], "depth": 1},
        "malformed": {"cut": np.zeros((2, 2))},
        "another kind of file": {"low": np.array([{}], object)},
    }
    for cause, change in changes.items():
        np.savez("changed.npz", **stored | change)
        with pytest.raises(jflt.UsageError, match=cause):
            jflt.prove(run, certificate="changed.npz")
    with pytest.raises(jflt.UsageError, match="No such file"):
        jflt.prove(run, certificate="absent.npz")


@pytest.mark.parametrize(
    "flags",
    ["--run=absent", "--run=sweep --member=0", "--run={} --effort=0", "--run={} --member=4"],
)
def test_bad_flags(cli, run, flags):
    status, _, errors = cli("prove", *flags.format(run).split())
    assert status == 2 and len(errors.splitlines()) == 1


def test_the_command_gives_a_counterexample_that_predict_confirms(cli):
    run = jflt.train(jflt.Config(**TINY, layers=2, out="run"))
    found = json.loads(cli("prove", "--run=run", "--json")[1])
    example = found["counterexample"]
    on = run.predict([example["prefix"]])[0][-1] >= 0.5
    assert (found["verdict"], found["method"]) == ("refuted", "search")
    assert example["expected"] != example["predicted"] == list(np.array(run.columns)[on])
    assert example["prefix"] in cli("prove", "--run=run")[1]


def test_a_search_never_proves():
    def weights(tree):
        tree["readout"]["bias"][:] = -5, 5

    net = network("tomita-1", weights, layers=2, d_model=2, model_args="readout_bias=true")
    record, _ = Prover(net, "uniform", (1, 20), 20, effort=0.1).decide()
    assert (record["verdict"], record["right_to"]) == ("unknown", 20)


def test_the_margin_leads_to_a_mistake_that_random_strings_miss():
    """An LSTM adds up its 1s less its 0s, and errs only if they reach 50 within 60 symbols."""

    def weights(tree):
        tree["layer0"]["input"]["bias"][:] = 30, 30, 0, 30
        tree["layer0"]["input"]["kernel"][:, 2] = -0.01, 0.01
        tree["readout"]["kernel"][:] = -10
        tree["readout"]["bias"][:] = 10 * np.tanh(0.495)

    net = network("regex:[01]*", weights, model="lstm", d_model=1, targets="symbols")
    examiner, rng = examiner_of(net, "uniform"), Random(0)
    assert (
        examiner.shortest_mistake([tuple(rng.choices((0, 1), k=60)) for _ in range(2_000)]) is None
    )
    word = narrow_margins.evolve_mistake(examiner, (1, 60), 20, rng)
    assert 2 * sum(word) - len(word) == 50


@pytest.mark.slow
def test_a_comparison_gives_the_proof_only_of_a_model_that_generalizes(run):
    assert jflt.compare(run)["rows"][0]["proof"] is None  # Its one bin cannot show that.
    jflt.evaluate(run, "25-72")
    shutil.rmtree(run / "proofs")
    (row,) = jflt.compare(run)["rows"]
    assert (row["outcome"], row["proof"]) == ("generalizes", "proved")
    assert "<br>proved" in Path("comparison/table.md").read_text()


@pytest.mark.parametrize(
    ("lang", "settings", "reason"),
    [
        ("chomsky-reverse-string", {"model": "gru"}, "only the tasks"),
        ("dyck-1", {"model": "gru"}, "not known to be regular"),
        ("parity", {"layers": 2}, "one-layer Transformers"),
    ],
)
def test_a_model_that_no_method_covers_is_told_why(lang, settings, reason):
    assert reason in _why_no_method(network(lang, **settings))
