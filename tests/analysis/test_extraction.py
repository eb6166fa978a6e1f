"""Automata learned from functions whose behaviour is known."""

import json
from pathlib import Path

import numpy as np
import pytest

import jflt
from tests.conftest import TINY


def predictor(name, lie=lambda prefix: False):
    """Gives the legal next symbols of a language, and their opposite where it is to lie."""
    machine = (lang := jflt.language(name)).machine
    symbols = range(len(lang.alphabet))

    def rows(string):
        state = machine.start
        for length, symbol in enumerate(string, 1):
            state = None if state is None else machine.step(state, lang.alphabet.index(symbol))
            legal = [state is not None and machine.step(state, s) is not None for s in symbols]
            yield np.array(legal) ^ lie(string[:length])

    return lambda strings: [np.array(list(rows(string)), float) for string in strings]


@pytest.mark.slow
def test_a_right_predictor_gives_the_languages_own_automaton(tmp_path):
    found = jflt.extract(predictor("d-3"), "d-3", targets="symbols", max_length=30, out=tmp_path)
    assert (found["states"], found["equivalent"], found["converged"]) == (4, True, True)
    assert (found["differences"], found["counterexample"]) == ([], None)
    assert json.loads((tmp_path / "extraction.json").read_text())["automaton"] == found["automaton"]
    assert (tmp_path / "automata.png").read_bytes().startswith(b"\x89PNG")


def test_a_bounded_counter_differs_from_dyck_1_just_past_its_bound():
    def bounded(strings):
        return predictor("d-4")([s.translate(str.maketrans("()", "ab")) for s in strings])

    found = jflt.extract(bounded, "dyck-1", targets="symbols", max_length=30)
    assert (found["states"], found["equivalent"], found["converged"]) == (5, False, True)
    first = found["differences"][0]
    assert (first["prefix"], first["predicted"], first["confirmed"]) == ("((((", [")"], True)
    assert found["counterexample"]["prefix"] == "(((("


@pytest.mark.slow
def test_a_predictor_that_is_not_regular_ends_at_the_budget():
    found = jflt.extract(
        predictor("dyck-1"), "dyck-1", targets="symbols", max_states=8, max_length=30
    )
    assert not found["converged"] and found["states"] <= 8 and found["counterexample"] is None
    assert found["differences"] and not any(
        difference["confirmed"] for difference in found["differences"]
    )


@pytest.mark.slow
def test_what_follows_a_dead_prefix_is_no_mistake():
    wild = predictor("tomita-4", lie=lambda prefix: "000" in prefix)
    found = jflt.extract(wild, "tomita-4", targets="symbols", max_length=20)
    assert (found["states"], found["equivalent"], found["counterexample"]) == (3, True, None)


def test_the_command_confirms_what_it_lists(cli):
    run = jflt.train(jflt.Config(**TINY, model="gru", out="run"))
    status, out, _ = cli("extract", "--run=run", "--max_states=6", "--max_length=20")
    found = json.loads(Path("run/extraction/extraction.json").read_text())
    assert status == 0 and found["differences"]
    assert "The automaton differs from the language." in " ".join(out.split())
    for difference in filter(lambda difference: difference["prefix"], found["differences"]):
        on = run.predict([difference["prefix"]])[0][-1] >= 0.5
        assert difference["predicted"] == [
            name for name, o in zip(run.columns, on, strict=True) if o
        ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs its language"),
        ({"lang": "tomita-4", "max_states": 1}, "max_states"),
        ({"lang": "chomsky-reverse-string"}, "transduction"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(jflt.UsageError, match=cause):
        jflt.extract(predictor("tomita-4"), **arguments)
