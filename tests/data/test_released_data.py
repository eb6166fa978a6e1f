"""Targets and samplers against the datasets that the paper's authors released."""

import csv
import itertools

import numpy as np
import pytest

import jflt
from jflt.languages.catalogue import PAPER
from tests.building import experiment, spec

RELEASED = [
    *("aa-star", "abab-star", "ab-d-bc", "abcde", "anbn", "anbncn", "boolexp-3", "boolexp-5"),
    *("d-2", "d-4", "d-12", "dyck-1", "shuffle-2", "shuffle-4", "parity"),
    *(f"tomita-{n}" for n in (1, 2, 3, 4, 5, 7)),
]


def in_released_code(name, targets):
    """[positions, columns] to the bytes of the authors' labels."""
    if name.startswith("anbn") or name == "abcde":
        size = targets.shape[1] - 1
        last_legal = size - targets[:, ::-1].argmax(axis=1)
        letters = np.frombuffer(b"abcde"[:size] + b"T", np.uint8)[last_legal]
        if name != "abcde":
            letters = np.where(targets.sum(axis=1) == 2, ord("a") + size, letters)
        return letters.astype(np.uint8).tobytes()
    closing_only = name.startswith(("dyck", "shuffle"))
    return (targets[:, 1::2] if closing_only else targets).tobytes().translate(b"01".ljust(256))


def wrongly_labelled(name, source):
    lang = jflt.language(name)
    strings = [line.removesuffix("T") for line in source.read_text().split()]
    labels = source.with_name(source.name.replace("src", "tgt")).read_bytes().split()
    batch = experiment(name).task.encode([spec(lang).encode(s) for s in strings])
    return [
        string
        for string, label, targets in zip(strings, labels, batch.targets, strict=True)
        if in_released_code(name, targets[: len(string)]) != label
    ]


def test_every_released_language_is_checked(reference):
    folders = (reference / "bhattamishra2020" / "data").iterdir()
    assert {folder.name for folder in folders if folder.is_dir()} == set(RELEASED)


@pytest.mark.slow
@pytest.mark.parametrize("name", RELEASED)
def test_targets_equal_the_released_labels(reference, name):
    sources = sorted((reference / "bhattamishra2020" / "data" / name).glob("*src*.txt"))
    assert len(sources) >= 3
    wrong = [string for source in sources for string in wrongly_labelled(name, source)]
    if name == "tomita-3":  # the release forbids 0 after an odd run of 1s, though 00 may follow
        assert len(wrong) == 13_903
    else:
        assert wrong == []


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(PAPER) - {"reset-dyck-1", "012-02", "aaaa-star"}))
def test_training_sets_resemble_the_released_ones(reference, name):
    with (reference / "bhattamishra2020" / "statistics.csv").open() as file:
        (row,) = (r for r in csv.DictReader(file) if (r["language"], r["split"]) == (name, "train"))
    config = experiment(name, test_size=1)
    words = set(config.splits().train.words)
    runs = [len(list(itertools.groupby(word))) for word in words]
    assert config.data.train_size == int(row["strings"])
    assert np.mean([len(word) for word in words]) == pytest.approx(
        float(row["mean_length"]), rel=0.06
    )
    assert np.mean(runs) == pytest.approx(float(row["mean_runs"]), rel=0.06)


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_as_many_bounded_strings_start_shallow_as_in_the_release(reference, depth):
    """That share is the most that a model without positions can score."""
    (folder,) = (reference / "bhattamishra2020").glob(f"*data/d-{depth}")
    released = (folder / "train_src.txt").read_text().split()
    drawn = experiment(f"d-{depth}", test_size=1).splits().train.words
    theirs = np.mean([not string.startswith("a" * depth) for string in released])
    ours = np.mean([word[:depth] != (0,) * depth for word in drawn])
    # Three standard errors of the difference between two samples.
    assert ours == pytest.approx(theirs, abs=3 * np.sqrt(2 * theirs * (1 - theirs) / len(drawn)))
