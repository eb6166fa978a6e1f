"""The paper's theory: what can be built, and what no weights can do."""

import itertools
from random import Random

import numpy as np
import pytest

import jflt
from jflt.analysis.counterexamples.examiners import examiner_of
from jflt.analysis.counterexamples.stress import pumped_prefixes
from jflt.models.parameters import layout_of
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.task import TaskSettings
from jflt.training.network import Network
from tests.building import build, spec
from tests.oracles import ORACLES, can_be_completed, strings_of_length

LONG = 10_000
WORST_CASES = {  # a counter of 0 or 1 at the very end, after both the least and the most rounding
    "dyck-1": ["()" * 5_000, "(" * 5_000 + ")" * 5_000, "(" + "()" * 4_999 + ")"],
    "shuffle-2": ["[" + "()" * 4_999 + "]", "([" * 2_500 + ")" * 2_500 + "]" * 2_500],
    "shuffle-6": ["a" + "<(>)" * 2_499 + "b{}"],
    "boolexp-3": ["~" * 9_999 + "0", ">" * 3_333 + "1" * 6_667, "~" + "+0" * 4_999 + "1"],
    "boolexp-5": ["~" * 4 + "-" * 1_999 + "0" * 7_997],
    "aa-star": ["a" * LONG],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WORST_CASES)
def test_every_short_live_prefix_equals_the_oracle(name):
    built = jflt.construct(name)
    alphabet = built.language.alphabet
    length = {1: 40, 2: 10, 4: 6, 5: 5, 7: 4, 12: 3}[len(alphabet)]
    every = (s for n in range(1, length + 1) for s in strings_of_length(alphabet, n))
    live = [string for string in every if can_be_completed(name, alphabet, string)]
    for string, output in zip(live, built.predict(live), strict=True):
        legal = [can_be_completed(name, alphabet, string + symbol) for symbol in alphabet]
        assert (output[-1] > 0.5).tolist() == [*legal, ORACLES[name](string)], string


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "engine"), [*((name, "fused") for name in WORST_CASES), ("boolexp-3", "xla")]
)
def test_constructions_hold_at_length_10000(name, engine):
    network = jflt.construct(name, engine=engine)._network
    lang = jflt.language(name)
    assert all(len(s) == LONG and lang.accepts(s) for s in WORST_CASES[name])
    words = network.encode(WORST_CASES[name])
    if engine == "fused":
        words += pumped_prefixes(spec(lang).machine, LONG, Random(0))
        words += network.encode(lang.sample(1, (LONG - 200, LONG)))
    assert examiner_of(network, "uniform").shortest_mistake(words) is None


def test_beyond_its_stated_length_a_construction_would_fail_and_is_refused():
    built = jflt.construct("dyck-1")
    assert built._network.predict([(0, 1) * 15_000 + (0,)])[0][-1, 1] < 0.5
    assert built.predict(["()" * 5_000])[0].shape == (built.holds_to, 3)
    for use in (built.activations, lambda string: built.predict([string])):
        with pytest.raises(jflt.UsageError, match="holds to 10,000 symbols, not 10,001"):
            use("()" * 5_000 + "(")


@pytest.mark.parametrize("seed", range(4))
def test_random_stateless_machines(seed):
    rng, counters = Random(seed), 1 + seed % 3
    updates = {symbol: [rng.randint(-2, 2) for _ in range(counters)] for symbol in "a$<"}
    updates["&"] = [-100 if seed == 3 else -amount for amount in updates["a"]]
    patterns = itertools.product(updates, itertools.product((False, True), repeat=counters))
    accepted = {pattern for pattern in patterns if rng.random() < 0.5}
    built = jflt.construct(jflt.StatelessMachine(updates, lambda *pattern: pattern in accepted))
    strings = [*strings_of_length(updates, 5), "a" * 5_000 + "&" * 5_000, "a&" * 4_999 + "$<"]
    for string, output in zip(strings, built.predict(strings), strict=True):
        is_zero = np.cumsum([updates[symbol] for symbol in string], axis=0) == 0
        expected = [
            (s, tuple(zero)) in accepted for s, zero in zip(string, is_zero.tolist(), strict=True)
        ]
        assert (output[:, 0] > 0.5).tolist() == expected


def test_other_names_are_refused():
    with pytest.raises(jflt.UsageError, match="no construction for parity"):
        jflt.construct("parity")
    with pytest.raises(jflt.UsageError, match="same 1 to 10 counters"):
        jflt.StatelessMachine({"a": [1], "b": [1, 2]}, lambda *_: True)


def random_outputs(name, strings, kind="transformer", layers=1, pos="none", bos=False):
    """[draws of the weights, strings, columns], at each string's last position."""
    task = NextSymbols.create(spec(name), TaskSettings(bos=bos, targets="next"))
    sizes = {"d_model": 8, "heads": 2, "d_ffn": 16, "max_length": 0, "model_args": {}}
    model = build(
        kind,
        vocabulary=task.vocabulary.size,
        columns=len(task.outputs.names),
        layers=layers,
        pos=pos,
        **sizes,
    )
    draws = np.random.default_rng(0).normal(0, 0.4, (25, layout_of(model).size)).astype(np.float32)
    networks = (Network(task, model, params) for params in draws)
    return np.array([[output[-1] for output in n.predict(n.encode(strings))] for n in networks])


def spread(outputs):
    return np.ptp(outputs, axis=1).max()


@pytest.mark.parametrize("kind", ["transformer", "bare"])
def test_lemma_c3_one_layer_cannot_see_where_a_reset_is(kind):
    strings = ["((#()", "#((()"]
    assert [jflt.language("reset-dyck-1").accepts(string) for string in strings] == [True, False]
    assert spread(random_outputs("reset-dyck-1", strings, kind)) < 1e-6
    assert spread(random_outputs("reset-dyck-1", strings, kind, layers=2)) > 1e-3


@pytest.mark.parametrize(("name", "symbol"), [("aa-star", "a"), ("parity", "1"), ("d-3", "a")])
def test_lemma_c4_and_d_n_a_run_of_one_symbol_gives_one_output(name, symbol):
    strings = [symbol * n for n in (1, 2, 3)]
    assert len({frozenset(jflt.language(name).next_symbols(string)) for string in strings}) > 1
    assert spread(random_outputs(name, strings, layers=3)) < 1e-5
    assert spread(random_outputs(name, strings, bos=True)) > 1e-3
