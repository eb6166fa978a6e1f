"""Seeded properties of the readers, on files that the standard library's writers make."""

import csv
import io
import json
from random import Random

import pytest

import jflt
from jflt.data.files.layouts import read_corpus
from jflt.data.files.reading import Reading
from tests.data.test_plain_files import INPUTS

ALPHABETS = [
    *map(tuple, ("01", "xy", "()[]", 'a,;"', "1e+", "αβ")),
    *map(str.split, ("PUSH POP", "0 1 10 11", "and true false", "a b input")),
]
LABELS = [("0", "1"), ("FALSE", "TRUE"), ("no", "yes"), ("0.0", "1.0")]


def dataset(rng):
    """Gives the strings, their labels, and each string as text."""
    alphabet = rng.choice(ALPHABETS)
    strings = [tuple(rng.choices(alphabet, k=rng.randint(0, 9))) for _ in range(25)]
    gap = " " if max(map(len, alphabet)) > 1 or rng.random() < 0.3 else ""
    return strings, [rng.random() < 0.5 for _ in strings], list(map(gap.join, strings))


def as_csv(rng, strings, members, texts):
    spelled, header = rng.choice(LABELS), rng.choice([None, ["String", "label", "note"]])
    cells = [str(list(string)) for string in strings] if rng.random() < 0.2 else texts
    rows = [[cell, spelled[member]] for cell, member in zip(cells, members, strict=True)]
    if header:
        rows = [header, *([*row, rng.choice(["", '5" disk', "two\nlines"])] for row in rows)]
    order = rng.sample(range(len(rows[0])), len(rows[0]))
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=rng.choice(",;\t"),
        quoting=csv.QUOTE_ALL,
        lineterminator="\n",
    )
    writer.writerows([row[at] for at in order] for row in rows)
    return "csv", text.getvalue()


def as_text(rng, strings, members, texts):
    spelled = rng.choice(LABELS)
    lines = [f"{text}\t{spelled[member]}" for text, member in zip(texts, members, strict=True)]
    return "txt", rng.choice(["", "string\tlabel\n"]) + "\n".join(lines)


def as_json(rng, strings, members, texts):
    pairs = zip(rng.choice([strings, texts]), members, strict=True)
    records = [{"string": string, "label": member} for string, member in pairs]
    if rng.random() < 0.5:
        return "json", json.dumps(records, indent=rng.choice([None, 1]))
    return "jsonl", "\n".join(map(json.dumps, records))


def as_abbadingo(rng, strings, members, texts):
    lines = [f"{int(m)} {len(s)} {' '.join(s)}" for s, m in zip(strings, members, strict=True)]
    return "dat", "\n".join([f"{len(strings)} {len(set().union(*strings))}", *lines])


@pytest.mark.parametrize("write", [as_csv, as_text, as_json, as_abbadingo])
def test_what_is_written_is_read_with_or_without_its_alphabet(tmp_path, write):
    """A stored run reads its files again with the alphabet that it first found in them."""
    for seed in range(60):
        strings, members, texts = dataset(rng := Random(seed))
        suffix, text = write(rng, strings, members, texts)
        path, encoding = tmp_path / f"{seed}.{suffix}", rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        path.write_text(text, encoding, newline=rng.choice(["\n", "\r\n"]))
        for reading in (Reading(), Reading(alphabet=frozenset().union(*strings))):
            (split,) = read_corpus(path, reading).splits
            assert (split.strings, split.members) == (strings, members), seed


def test_no_line_of_plain_strings_is_dropped(tmp_path):
    for seed in range(100):
        strings, _, texts = dataset(Random(seed))
        (path := tmp_path / f"{seed}.txt").write_text("\n".join(texts), "utf-8")
        reading = Reading(alphabet=frozenset().union(*strings))
        assert read_corpus(path, reading).splits[0].strings == list(filter(None, strings)), seed


def test_a_damaged_file_is_read_or_refused_by_name(tmp_path):
    rng, outcomes = Random(0), set()
    sources = [path for path in sorted(INPUTS.iterdir()) if path.is_file()]
    insertions = [*map(str.encode, '\n\t,; "[]{}01y\0\ufeff'), b"\xff", b" END", b"label", b"null"]
    for number in range(600):
        content = bytearray((source := rng.choice(sources)).read_bytes()[:300])
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(content))
            content[at : at + rng.randint(0, 4)] = rng.choice(insertions)
        (path := tmp_path / f"{number}{source.suffix}").write_bytes(content)
        try:
            outcomes.add(jflt.audit(path)["splits"][0]["strings"] > 0)
        except jflt.UsageError as error:
            assert path.name in str(error)
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
