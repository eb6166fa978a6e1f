"""The built-in scratchpad tasks against naive code, and the scratchpads of custom transductions."""

import collections
import csv
import itertools
import json
import re
from pathlib import Path

import pytest

import jflt
from jflt.languages.definitions import from_stored
from jflt.languages.transduction import NoAnswerError

LETTERS = "abcdefghijklmnopqrstuvwxyz"


def built_in(name, **parameters):
    return jflt.language(f"scratchpad-{name}", **parameters)


def naive_parity(text):
    steps = state = "E"
    for hint, bit in re.findall("([a-z]?)([01])", text):
        if bit == "1":
            state = "O" if state == "E" else "E"
            steps += hint + state
    return steps, state


def naive_addition(text):
    left, right = (re.sub("[a-z]", "", operand) for operand in text.split("+"))
    total = str(int(left) + int(right)).zfill(len(left))
    hints = re.findall(r"([a-z]?)\d", text.split("+")[0])
    return "".join(reversed(list(map(str.__add__, hints, total)))), total


@pytest.mark.parametrize(
    ("name", "hints", "text", "steps", "answer"),
    [
        ("parity", False, "0110", "EOE", "E"),
        ("parity", True, "a0b1c1d0", "EbOcE", "E"),
        ("addition", False, "054+037", "190", "091"),
        ("addition", True, "a0b5c4+a0b3c7", "c1b9a0", "091"),
        ("addition", True, "x0y9z9+x0y0z1", "z0y0x1", "100"),
    ],
)
def test_worked_examples(name, hints, text, steps, answer):
    task = built_in(name, hints=hints)
    assert (task.scratchpad(text), task.answer(text)) == (tuple(steps), tuple(answer))


@pytest.mark.parametrize("hints", [False, True])
@pytest.mark.parametrize(
    ("name", "naive"), [("parity", naive_parity), ("addition", naive_addition)]
)
def test_steps_and_answers_equal_naive_ones_and_keep_to_their_bounds(name, naive, hints):
    task, plain = built_in(name, hints=hints), built_in(name, hints=hints, scratchpad=False)
    bound = task.scratchpad_format.length
    longest = {"parity": 52, "addition": 105}[name] if hints else 120
    texts = task.sample(200, (1, 13)) + task.sample(200, (14, longest))
    for text in texts:
        steps, answer = task.scratchpad(text), task.answer(text)
        assert ("".join(steps), "".join(answer)) == naive(text)
        assert plain.answer(text) == answer
        assert task.answer_length.allows(len(text), len(answer))
        assert bound.allows(len(text), len(steps))
        whole = task.answer_length.after_scratchpad(bound)
        assert whole.allows(len(text), len(steps) + 1 + len(answer))
    assert plain.sample(200, (1, 13)) == texts[:200]
    with pytest.raises(jflt.UsageError, match="has no scratchpad"):
        plain.scratchpad(texts[0])


def test_hints_are_consecutive_and_start_anywhere():
    for name, length in (("parity", 40), ("addition", 81)):
        texts = built_in(name, hints=True).sample(1400, length)
        runs = collections.Counter(re.sub(r"\d", "", text.split("+")[-1]) for text in texts)
        assert runs.keys() == {LETTERS[first : first + 20] for first in range(7)}
        assert all(150 < count < 250 for count in runs.values())


def test_more_hints_allow_longer_inputs():
    with pytest.raises(jflt.UsageError, match=r"hint_count=26.*at most 52"):
        built_in("parity", hints=True).sample(1, 54)
    task = built_in("parity", hints="true", hint_count="28")
    assert task.sample(1, 56)[0][::2] == (*LETTERS, "aa", "ab")
    assert task.scratchpad("z 1 aa 1") == ("E", "z", "O", "aa", "E")


def test_operands_have_every_pair_of_sizes_equally_often():
    texts = built_in("addition").sample(2200, 15)
    sizes = collections.Counter(tuple(len(str(int(n))) for n in text.split("+")) for text in texts)
    assert sizes.keys() == {p for p in itertools.product(range(1, 7), repeat=2) if max(p) == 6}
    assert all(150 < count < 250 for count in sizes.values())


@pytest.mark.parametrize(
    ("name", "hints", "symbols", "longest", "form"),
    [
        ("parity", False, "01", 3, "[01]+"),
        ("parity", True, "01ab", 5, "[ab][01]|a[01]b[01]"),
        ("addition", False, "01+", 6, r"0[01]\+0[01]"),
    ],
)
def test_just_the_strings_of_the_right_form_are_inputs(name, hints, symbols, longest, form):
    task = built_in(name, hints=hints)
    for length in range(longest + 1):
        for text in map("".join, itertools.product(symbols, repeat=length)):
            if re.fullmatch(form, text):
                assert task.answer(text) and task.scratchpad(text)
            else:
                with pytest.raises(NoAnswerError):
                    task.answer(text)


def test_both_operands_have_the_same_hints():
    with pytest.raises(NoAnswerError, match="same hints"):
        built_in("addition", hints=True).answer("a0b1+b0c1")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"hint": True}, "no parameter 'hint'. It has: scratchpad, hints, hint_count"),
        ({"hints": "perhaps"}, "hints"),
        ({"hint_count": 50}, "give hints=true"),
        ({"hints": True, "hint_count": 703}, "hint_count"),
    ],
)
def test_bad_parameters_are_refused(parameters, cause):
    with pytest.raises(jflt.UsageError, match=cause):
        built_in("parity", **parameters)


def test_sample_describe_and_exports_show_the_scratchpad(cli):
    lang = "--lang=scratchpad-addition"
    for line in cli("sample", lang)[1].splitlines():
        text, steps, answer = re.split("  ->  |  ⇒  ", line)
        assert (steps, answer) == naive_addition(text)
    described = cli("describe", "--lang=scratchpad-parity")[1]
    assert re.search(r"scratchpad alphabet +E O\nscratchpad length +at most n \+ 1\n", described)
    assert re.search(r"(?m)^alphabet +0 1$", described)
    for out in ("a.csv", "a.tsv", "a.jsonl"):
        assert cli("sample", lang, "--count=5", f"--out={out}")[0] == 0
    samples = json.loads(cli("sample", lang, "--json")[1])["samples"]
    rows = [sample | {"input": sample["string"]} for sample in samples]
    rows += map(json.loads, Path("a.jsonl").read_text().splitlines())
    rows += csv.DictReader(Path("a.tsv").read_text().splitlines(), delimiter="\t")
    rows += csv.DictReader(Path("a.csv").read_text().splitlines())
    assert len(rows) == 18
    assert all((row["scratchpad"], row["answer"]) == naive_addition(row["input"]) for row in rows)


def last(tokens):
    return tokens[-1]


def test_a_custom_scratchpad_is_stored_and_enters_the_identity():
    def make(scratchpad):
        return jflt.transduction("ab", "ab", last, scratchpad=scratchpad, scratchpad_alphabet="AB")

    task = make(lambda tokens: "".join(tokens).upper() * 2)
    assert (task.scratchpad("ab"), task.answer("ab")) == (tuple("ABAB"), ("b",))
    assert task.scratchpad_format.length.most(7) == 14
    assert (
        from_stored(json.loads(json.dumps(task.stored))).scratchpad_format == task.scratchpad_format
    )
    other = make(lambda tokens: "".join(tokens[::-1]).upper() * 2)
    assert task.definition["behaviour"] != other.definition["behaviour"]
    assert "scratchpad" not in jflt.transduction("ab", "ab", last).definition


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"scratchpad": "ab"}, "scratchpad must be a function"),
        ({"longest_scratchpad": 3}, "need a scratchpad function"),
        ({"scratchpad": lambda t: "x"}, "not a string over its scratchpad_alphabet: a b"),
        (
            {"scratchpad": tuple, "longest_scratchpad": 3},
            r"limit is 3.*longest_scratchpad=\(a, b\)",
        ),
        ({"scratchpad": tuple, "longest_scratchpad": (1, 2, 3)}, "longest_scratchpad is a number"),
        ({"scratchpad": tuple, "scratchpad_alphabet": "ab⇒"}, "cannot have that symbol"),
        ({"scratchpad": lambda t: t[5]}, "failed on"),
    ],
)
def test_a_bad_scratchpad_is_refused(arguments, cause):
    with pytest.raises(jflt.UsageError, match=cause):
        jflt.transduction("ab", "ab", last, **arguments)


def test_a_scratchpad_must_be_deterministic():
    calls = itertools.count()
    with pytest.raises(jflt.UsageError, match="gave two scratchpads"):
        jflt.transduction("ab", "ab", last, scratchpad=lambda _: "ab"[next(calls) % 2])
