"""What theory says beside an entry, and what a custom model's outcomes are said to suggest."""

import csv

import pytest

from jflt.analysis.comparison.theory.rules import theory_of
from jflt.analysis.comparison.theory.suggestion import suggestion

NEGATIVE = "negative_eigenvalues=true"


def verdict(model, lang, task="next", **settings):
    usual = {"pos": "none", "bos": False, "layers": 2, "model_args": ""}
    found = theory_of(usual | {"model": model, "task": task} | settings, lang)
    assert (found["theory"] is None) == (found["theory_source"] is None)
    return found["theory"]


@pytest.mark.parametrize(
    ("model", "lang", "task", "settings", "wanted"),
    [
        ("transformer", "d-2", "next", {"bos": True}, "can"),
        ("transformer", "d-2", "next", {}, "cannot"),
        ("transformer", "d-2", "next", {"bos": True, "pos": "rotary"}, None),
        ("transformer", "shuffle-2", "next", {}, "can"),
        ("transformer", "majority", "classify", {"bos": True}, "can"),
        ("transformer", "flip-flop", "next", {"bos": True}, "cannot"),
        ("transformer", "tomita-4", "next", {"bos": True}, "cannot"),
        # These languages are outside C-RASP, but their targets follow from the last symbol.
        ("transformer", "regex:(a|b)*b", "state", {"bos": True}, None),
        ("transformer", "regex:(b|ab)*", "next", {"bos": True}, None),
        ("llama", "a-5", "state", {"pos": "rotary"}, "cannot"),
        ("transformer", "a-5", "state", {"pos": "path"}, None),
        ("looped", "a-5", "state", {}, None),
        ("lstm", "a-5", "state", {}, "can"),
        ("lstm", "shuffle-2", "next", {}, "can"),
        ("lstm", "dyck-2", "next", {}, "cannot"),
        ("gru", "dyck-1", "next", {}, "cannot"),
        ("rnn", "anbn", "next", {}, "cannot"),
        ("rnn", "anbn", "next", {"model_args": "relu=true"}, None),  # Its state has no bound.
        ("rnn", "parity", "next", {"model_args": "relu=true"}, "can"),
        ("gru", "dyck-2-3", "next", {}, "can"),
        ("gru", "dyck-8-9", "next", {}, None),  # It is regular, but too large for a table.
        ("gru", "majority", "next", {"targets": "symbols"}, None),  # Any symbol may always follow.
        ("stack-rnn", "dyck-2", "next", {}, "can"),
        ("stack-rnn", "huang-repeat-copy", "transduce", {}, None),
        ("mamba", "flip-flop", "next", {}, "can"),
        ("mamba2", "parity", "state", {}, "cannot"),
        ("mlstm", "parity", "next", {"targets": "symbols"}, None),
        ("ssm", "parity", "state", {"model_args": NEGATIVE}, "can"),
        ("ssm", "z-5", "state", {"model_args": NEGATIVE}, "cannot"),
        ("deltanet", "parity", "state", {}, "cannot"),
        ("deltanet", "parity", "state", {"model_args": "products=3"}, None),
        ("deltanet", "z-5", "state", {"model_args": NEGATIVE}, "can"),
        ("deltanet", "z-5", "state", {"model_args": NEGATIVE, "layers": 1}, "cannot"),
        ("deltanet", "a-5", "state", {"model_args": NEGATIVE}, None),
        ("deltanet", "a-5", "state", {"model_args": f"{NEGATIVE},products=2"}, "can"),
        ("deltanet", "s-5", "state", {"model_args": f"{NEGATIVE},products=2"}, None),
        ("mamba3", "parity", "state", {}, None),
        ("rwkv7", "huang-repeat-copy", "transduce", {}, "cannot"),
        ("lstm", "mqar", "tokens", {}, None),
        ("lstm", "parity", "lm", {}, None),
        ("gru", "dyck-1", "next", {"data": "strings.txt"}, None),
        ("mine:Model", "parity", "state", {}, None),
    ],
)
def test_a_verdict_minds_its_conditions(model, lang, task, settings, wanted):
    assert verdict(model, lang, task, **settings) == wanted


def test_no_verdict_contradicts_a_known_answer(reference):
    models = {
        "transformer-no-positions": ("transformer", {}),
        "transformer-sinusoids": ("transformer", {"pos": "sin"}),
        "diagonal-ssm": ("ssm", {}),
        "deltanet-positive": ("deltanet", {}),
        "deltanet-negative": ("deltanet", {"model_args": NEGATIVE, "layers": 1}),
        "deltaproduct": ("deltanet", {"model_args": f"{NEGATIVE},products=2", "layers": 1}),
    }
    langs = {"reverse": "chomsky-reverse-string", "copy": "huang-repeat-copy"}
    settled = 0
    with (reference / "published" / "known_answers.csv").open() as lines:
        for row in csv.DictReader(lines):
            model, settings = models.get(row["architecture"], (row["architecture"], {}))
            lang = langs.get(row["task"], row["task"])
            task = "state" if lang in ("z-5", "s-3", "a-5") else "next"
            task = "classify" if lang == "majority" else task
            found = verdict(model, lang, task, bos=lang in ("d-2", "majority"), **settings)
            assert found in (None, "can" if row["outcome"] == "generalises" else "cannot"), row
            settled += found is not None
    assert settled >= 25


CLASSES = {"parity": "periodic", "z-5": "periodic", "a-5": "non-solvable", "dyck-1": "counter"}
OUTCOMES = {"g": "generalizes", "f": "fits_only", "n": "does_not_fit", "?": None}


def entries(model, letters):
    return [
        {"model": model, "lang": lang, "class": kind, "outcome": OUTCOMES[letter]}
        for (lang, kind), letter in zip(CLASSES.items(), letters, strict=False)
    ]


def test_a_suggestion_claims_only_what_generalizes():
    stored = entries("lstm", "gggg") + entries("delta", "ggff") + entries("partial", "gg")
    assert suggestion(entries("mine", "ggnf"), stored) == (
        "The results suggest that this model can count in cycles (parity and z-5). "
        "A larger model or longer training might fit a-5. "
        "It generalizes on the same tasks as the stored baseline delta."
    )
    assert "count in cycles (parity, but not z-5)" in (
        text := suggestion(entries("mine", "gfnn"), stored)
    )
    assert text.endswith("baseline delta, except on z-5.")
    assert "No stored baseline" in suggestion(entries("mine", "nngg"), stored)
    assert "baseline" not in suggestion(entries("mine", "gg"), stored)
    assert "baseline" not in suggestion(entries("mine", "nnnn"), stored)
    assert suggestion(entries("mine", "??"), stored) is None
