"""The search over counts, against brute force and on the paper's constructions."""

import itertools

import numpy as np
import pytest

import jflt
from jflt.analysis.proofs import counting
from jflt.analysis.proofs.one_layer import OneLayer
from jflt.analysis.proofs.prover import Prover
from jflt.analysis.specification import specification_of
from jflt.tasks.rows import ScoredAt
from tests.building import network

HALF_TRAINED = [
    ({"lang": "dyck-1", "batch_size": 20, "pos": "cos"}, 10),
    ({"lang": "parity", "pos": "cos", "bos": True}, 10),
    ({"lang": "tomita-4", "model": "gpt2", "pos": "none", "heads": 2}, 10),
    ({"lang": "shuffle-2"}, 6),
    ({"lang": "dyck-1", "task": "classify"}, 10),
    ({"lang": "dyck-1", "task": "classify", "model": "encoder", "pos": "cos"}, 8),
    ({"lang": "012-02", "task": "state", "pos": "cos"}, 7),
]


def brute_force(net, longest):
    """Gives the length of the shortest mistake, and the share of each length's members right."""
    task, lengths, shares = net.task, [], {}
    machine, symbols = task.language.machine, range(len(task.language.alphabet))
    for length in range(0 if task.layout.scored_at is ScoredAt.END else 1, longest + 1):
        words = list(itertools.product(symbols, repeat=length))
        words = [
            w
            for w in words
            if machine.run(w) is not None or task.layout.scored_at is not ScoredAt.EVERY_SYMBOL
        ]
        judged = slice(None if task.layout.scored_at is ScoredAt.EVERY_SYMBOL else -1, None)
        right = {
            word: (task.outputs.objective.decide(outputs[judged]) == task.targets_of([word])).all()
            for word, outputs in zip(words, net.predict(words), strict=True)
        }
        if not all(right.values()):
            lengths.append(length)
        if length and (members := list(filter(machine.is_member, words))):
            shares[length] = np.mean([right[word] for word in members])
    return min(lengths), shares


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "longest"), HALF_TRAINED, ids=str)
def test_counting_gives_what_brute_force_does(settings, longest, tmp_path, monkeypatch):
    small = {"train_size": 60, "test_size": 10, "train_lengths": "2-12", "bins": "2-12"}
    small |= {"d_model": 4, "epochs": 15, "lr": 0.02, "repeats": True}
    config = jflt.Config(**small | settings, out=tmp_path)
    net = jflt.train(config).network(0)
    shortest, shares = brute_force(net, longest)
    record, _ = Prover(net, "uniform", (1, longest), longest, longest).decide()
    assert (record["verdict"], record["method"]) == ("refuted", "counting")
    example = record["counterexample"]
    assert (example["length"], example["shortest"]) == (shortest, True)
    for bound in ("low", "accuracy", "high"):
        found = {point["length"]: point[bound] for point in record["exact_accuracy"]}
        assert found == pytest.approx(shares)
    assert max(shares.values()) > 0

    # At great lengths, only this cap keeps a few wrong strings from being rounded away.
    monkeypatch.setattr(counting, "_ALMOST_ALL", -1)
    counted = counting.count(OneLayer.of(net), specification_of(net.task), longest, 1e9)
    capped = {point["length"] for point in counted.accuracy if point["accuracy"] == -1}
    assert capped == {length for length, share in shares.items() if share < 1}


def test_an_output_within_rounding_of_the_threshold_is_undecided():
    def weights(tree):
        tree["readout"]["bias"][:] = -5, 1e-6

    net = network("tomita-1", weights, d_model=2, model_args="readout_bias=true")
    counted = counting.count(OneLayer.of(net), specification_of(net.task), 5, 1e9)
    assert counted.right_to == 0
    assert {(p["low"], p["accuracy"], p["high"]) for p in counted.accuracy} == {(0, 1, 1)}
    assert Prover(net, "uniform", (1, 5), 5, 5).decide().record["verdict"] == "unknown"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "longest"), [("dyck-1", 300), ("aa-star", 300), ("shuffle-2", 30), ("boolexp-3", 30)]
)
def test_the_papers_constructions_are_proved_to_a_length(name, longest):
    found = jflt.prove(jflt.construct(name), max_length=longest)
    assert (found["verdict"], found["right_to"]) == ("proved", longest)
    assert {point["low"] for point in found["exact_accuracy"]} == {1}


@pytest.mark.slow
def test_a_proof_that_runs_out_of_effort_says_how_far_it_came():
    found = jflt.prove(jflt.construct("dyck-1"), max_length=300, effort=0.002)
    assert found["verdict"] == "unknown"
    assert 20 < found["right_to"] < 300


@pytest.mark.parametrize("settings", [{"layers": 2}, {"pos": "sin"}, {"model": "lstm"}], ids=str)
def test_counts_do_not_decide_other_models(settings):
    assert OneLayer.of(network("dyck-1", **settings)) is None
