"""Analysis of a model: the search for counterexamples, curves of errors, activations and probes."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import jflt
from jflt.analysis.probes import linear_probes
from jflt.models.parameters import initial_parameters
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.task import TaskSettings
from tests.building import spec
from tests.conftest import TINY
from tests.oracles import can_be_completed, strings_of_length


def flawed(name, is_flawed):
    """A perfect predictor of every symbol and END, except that it flips END after some prefixes."""
    lang = jflt.language(name)
    task = NextSymbols.create(spec(lang), TaskSettings(targets="next"))

    def predict(strings):
        outputs = task.encode(
            [spec(lang).encode(s) for s in strings]
        ).targets  # padded, as a batch is
        for row, string in enumerate(strings):
            for t in range(len(string)):
                outputs[row, t, -1] ^= is_flawed(string[: t + 1])
        return outputs

    return predict


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "prefix"), [("dyck-1", "(()()(("), ("boolexp-3", "+~01"), ("anbn", "a" * 31 + "b" * 9)]
)
def test_the_exhaustive_search_finds_a_lone_mistake(name, prefix):
    found = jflt.score(flawed(name, lambda p: p == prefix), name, max_length=60)
    example = found["counterexample"]
    assert (example["prefix"], example["shortest"], found["exhaustive_to"]) == (
        prefix,
        True,
        len(prefix) - 1,
    )
    assert set(example["expected"]) == jflt.language(name).next_symbols(prefix)
    assert set(example["predicted"]) == set(example["expected"]) ^ {jflt.END}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flaw"), [("shuffle-2", "[" * 37), ("parity", "1" * 45), ("tomita-4", "01" * 22)]
)
def test_stress_finds_what_sampling_misses_and_shrinks_it(name, flaw):
    found = jflt.score(flawed(name, lambda p: p.endswith(flaw)), name, max_length=100)
    assert found["counterexample"]["prefix"] == flaw and not found["counterexample"]["shortest"]
    assert 5 < found["exhaustive_to"] < 20


@pytest.mark.slow
def test_a_perfect_model_has_no_counterexample():
    found = jflt.score(jflt.construct("aa-star").predict, "aa-star", max_length=300)
    assert (found["counterexample"], found["exhaustive_to"], found["falls_under_99"]) == (
        None,
        300,
        None,
    )


@pytest.mark.slow
def test_the_length_curve_and_errors_by_state():
    found = jflt.score(
        flawed("parity", lambda p: len(p) >= 38 and p.count("1") % 2 == 1),
        "parity",
        train_lengths="2-10",
        sampler="uniform",
    )
    curve = found["length_curve"]
    assert [point["lengths"] for point in curve] == [[max(2, n), n + 4] for n in range(1, 100, 5)]
    assert (found["falls_under_99"], found["falls_under_50"]) == ([36, 40], [41, 45])
    for point in curve:
        interval = stats.binomtest(
            round(point["accuracy"] * point["strings"]), point["strings"]
        ).proportion_ci(method="wilson")
        assert (point["low"], point["high"]) == pytest.approx(tuple(interval), abs=1e-4)
    even, odd = found["errors_by_state"]
    assert (even["state"], even["error_rate"]) == ("even", 0) and odd["error_rate"] > 0.2


def test_states_without_names_are_called_as_describe_calls_them():
    lang = jflt.language("flip-flop")

    def wrong_after_a_read(strings):
        columns = [*lang.alphabet, jflt.END]
        return [
            np.array(
                [
                    [
                        (column in lang.next_symbols(s[: t + 1])) != (s[t] == "r")
                        for column in columns
                    ]
                    for t in range(len(s))
                ]
            )
            for s in strings
        ]

    found = jflt.score(wrong_after_a_read, lang, targets="next", max_length=12)
    arcs = jflt.describe(lang)["automaton"]["arcs"]
    failing = {record["state"] for record in found["errors_by_state"] if record["error_rate"]}
    assert failing == {f"q{target}" for _, symbol, target in arcs if symbol == "r"}


def test_errors_by_depth():
    found = jflt.score(
        flawed("dyck-1", lambda p: p.count("(") - p.count(")") == 3), "dyck-1", max_length=20
    )
    assert {r["depth"]: r["error_rate"] for r in found["errors_by_state"] if r["error_rate"]} == {
        3: 1
    }


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda strings: [], "an answer for each"),
        (lambda strings: [np.zeros((len(s) + 1, 1)) for s in strings], "one row after each symbol"),
        (lambda strings: [np.zeros((len(s), 7)) for s in strings], "7 columns"),
        (lambda strings: [np.full((len(s), 1), -3.0) for s in strings], "sigmoid"),
    ],
)
def test_a_function_of_the_wrong_kind_is_explained(function, cause):
    with pytest.raises(jflt.UsageError, match=cause):
        jflt.score(function, "parity")


@pytest.mark.slow
def test_a_trained_models_shortest_mistake_equals_brute_force(tmp_path):
    run = jflt.train(
        jflt.Config(**TINY | {"lang": "d-3", "epochs": 60, "lr": 0.02, "bos": True}, out=tmp_path)
    )
    found = jflt.score(run.predict, run.language, max_length=40)
    every = (
        s
        for n in range(1, len(found["counterexample"]["prefix"]) + 1)
        for s in strings_of_length("ab", n)
    )
    live = [string for string in every if can_be_completed("d-3", "ab", string)]
    wrong = [
        string
        for string, output in zip(live, run.predict(live), strict=True)
        if (output[-1] >= 0.5).tolist() != [can_be_completed("d-3", "ab", string + s) for s in "ab"]
    ]
    assert found["counterexample"]["prefix"] == wrong[0]


@pytest.mark.slow
def test_transformer_activations_fit_together(tmp_path):
    run = jflt.train(jflt.Config(**TINY, pos="relative", layers=2, bos=True, out=tmp_path))
    found, params = run.activations("01101"), run.params()
    weights, values = found["layer1/attention_weights"], found["layer1/values"]
    assert weights.shape == (2, 6, 6) and not np.triu(weights, 1).any()
    np.testing.assert_allclose(weights.sum(axis=-1), 1, atol=1e-6)
    attention = params["layer1"]["attention"]
    np.testing.assert_allclose(
        values, found["layer0/output"] @ attention["value"]["kernel"], atol=1e-6
    )
    mixed = np.hstack([weights[0] @ values[:, :2], weights[1] @ values[:, 2:]])
    np.testing.assert_allclose(
        found["layer1/attention_output"], mixed @ attention["out"]["kernel"], atol=1e-6
    )
    logits = found["layer1/output"][1:] @ params["readout"]["kernel"] + params["readout"]["bias"]
    np.testing.assert_allclose(1 / (1 + np.exp(-logits)), run.predict(["01101"])[0], atol=1e-6)


@pytest.mark.slow
def test_an_lstm_that_learned_parity_holds_its_state(tmp_path):
    run = jflt.train(jflt.Config("parity", model="lstm", epochs=3, out=tmp_path))
    found = run.activations("0110")
    assert found["layer0/cell"].shape == (4, 16)
    assert (np.abs(found["layer0/hidden"]) <= np.abs(np.tanh(found["layer0/cell"])) + 1e-6).all()
    for record in jflt.probe(run)["linear"]:
        assert (
            record["target"] == "state" and record["trained"] > 0.99 and record["untrained"] < 0.7
        )


def test_probes_find_the_counters_of_a_construction():
    network = jflt.construct("shuffle-2")._network
    untrained = dataclasses.replace(network, params=initial_parameters(network.model, 0))
    found = linear_probes.probe_network(
        network, untrained, network.encode(jflt.language("shuffle-2").sample(60))
    )
    wanted = ("layer0/attention_output", "counter/position")
    correlations, linear = (
        [r for r in found[kind] if (r["activation"], r["target"]) == wanted]
        for kind in ("correlations", "linear")
    )
    assert [(r["coordinate"], r["r"]) for r in correlations] == [
        (c, pytest.approx(1)) for c in (0, 1)
    ]
    assert all(
        record["trained"] == pytest.approx(1) and record["untrained"] < 0.999 for record in linear
    )
    assert found["uniformity"][0]["distance"] < 1e-6 < found["uniformity"][0]["untrained"]


def test_statistics_of_the_probes():
    rng = np.random.default_rng(0)
    noise, values, held_out = (
        rng.normal(size=(200, 60)),
        rng.normal(size=200),
        np.arange(200) >= 100,
    )
    np.testing.assert_allclose(
        linear_probes.pearson(noise, values), np.corrcoef(values, noise.T)[0, 1:]
    )
    assert (
        linear_probes._explained_variance(noise, values, held_out) < 0
    )  # fitted noise does not carry over
    assert linear_probes._classifier_accuracy(noise, np.int32(values > 0), held_out) < 0.65
    np.testing.assert_allclose(
        linear_probes.distance_from_uniform(np.eye(4)[None]), [[0, 1 / 2, 2 / 3, 3 / 4]], atol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "string", "counters"),
    [
        ("anbncn", "aaabbbc", (0, 2)),
        ("shuffle-2", "(([)", (1, 1)),
        ("boolexp-3", ">0+", (3,)),
        ("reset-dyck-1", "((#(", (1,)),
        ("d-3", "aab", (1,)),
    ],
)
def test_counters(name, string, counters):
    lang = jflt.language(name)
    assert (
        spec(lang).machine.counters(spec(lang).machine.trace(spec(lang).encode(string))[-1])
        == counters
    )


def test_no_string_is_longer_than_asked_and_the_curve_ends_at_the_samplers_limit(monkeypatch):
    def limited(strings):
        assert max(map(len, strings)) <= 20
        return flawed("shuffle-2", lambda prefix: True)(strings)

    monkeypatch.setattr("jflt.languages.benchmarks.counter_languages._LONGEST_COUNTED_SHUFFLE", 12)
    found = jflt.score(limited, "shuffle-2", max_length=20, sampler="uniform")
    assert found["length_curve"][-1]["lengths"] == [12, 12]
