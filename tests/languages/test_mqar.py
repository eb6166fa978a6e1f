"""MQAR's strings, against the definition of Arora et al. (2024)."""

import collections
import itertools
import subprocess
import sys

import numpy as np
import pytest

import jflt
from jflt.languages.benchmarks.in_context.draws import distinct, first_occurrences


def drawn(count, length, **parameters):
    examples = jflt.language("mqar", **parameters).examples(count, lengths=(length, length))
    return map(np.array, zip(*examples, strict=True))


@pytest.mark.parametrize(
    ("vocabulary", "pairs", "length"), [(64, 4, 32), (8192, 64, 512), (10, 4, 16), (65, 3, 13)]
)
def test_each_pair_is_listed_and_then_asked_for_once(vocabulary, pairs, length):
    all_tokens, all_targets = drawn(50, length, vocabulary=vocabulary, pairs=pairs)
    assert all_tokens.shape == all_targets.shape == (50, length)
    for tokens, targets in zip(all_tokens.tolist(), all_targets.tolist(), strict=True):
        listed = dict(zip(tokens[0 : 2 * pairs : 2], tokens[1 : 2 * pairs : 2], strict=True))
        assert len(listed) == len(set(listed.values())) == pairs
        assert all(
            1 <= key < vocabulary // 2 <= value < vocabulary for key, value in listed.items()
        )
        queries = [place for place, target in enumerate(targets) if target != -100]
        assert sorted((tokens[place], targets[place]) for place in queries) == sorted(
            listed.items()
        )
        assert all(2 * pairs <= place < length - 1 and place % 2 == 0 for place in queries)


def test_filler_often_repeats_a_key_and_then_has_no_target():
    tokens, targets = drawn(400, 512, pairs=64)
    has_decoy = [
        np.isin(row[128:][row_targets[128:] == -100], row[:128:2]).any()
        for row, row_targets in zip(tokens, targets, strict=True)
    ]
    assert np.mean(has_decoy) == pytest.approx(1 - (1 - 64 / 8192) ** 320, abs=0.05)
    assert ((targets != -100).sum(axis=1) == 64).all()


@pytest.mark.parametrize(("random_filler", "expected"), [(True, set(range(16))), (False, {0})])
def test_filler_is_any_token_or_zero(random_filler, expected):
    tokens, targets = drawn(100, 20, vocabulary=16, pairs=2, random_filler=random_filler)
    assert set(tokens[:, 4:][targets[:, 4:] == -100]) == expected


@pytest.mark.parametrize("power", [0.01, 1.0])
def test_slots_are_drawn_by_weight_without_replacement(power):
    tokens, _ = drawn(20_000, 12, vocabulary=16, pairs=2, power=power, random_filler=False)
    slots = [(tokens[:, 4::2] == tokens[:, [key]]).argmax(axis=1) for key in (0, 2)]
    counts = collections.Counter(zip(*slots, strict=True))
    weights = [(slot + 1) ** (power - 1) for slot in range(4)]
    for first, second in itertools.permutations(range(4), 2):
        chance = weights[first] / sum(weights) * weights[second] / (sum(weights) - weights[first])
        assert counts[first, second] / 20_000 == pytest.approx(chance, abs=0.01)


def test_two_processes_draw_the_same_strings():
    call = "jflt.language('mqar', vocabulary=64).examples(3, seed=5)"
    command = [sys.executable, "-c", f"import jflt; print({call})"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed == f"{jflt.language('mqar', vocabulary=64).examples(3, seed=5)}\n"


def test_impossible_sizes_are_refused():
    with pytest.raises(jflt.UsageError, match="at least 10"):
        jflt.language("mqar", vocabulary=9, pairs=4)
    with pytest.raises(jflt.UsageError, match="take 32 tokens"):
        jflt.language("mqar", pairs=8).examples(1, lengths=(8, 31))


def test_distinct_draws_every_arrangement_equally_often():
    rows = distinct(np.random.default_rng(0), (24_000,), 4, 3)
    counts = collections.Counter(map(tuple, rows.tolist()))
    assert set(counts) == set(itertools.permutations(range(4), 3))
    assert all(abs(count - 1_000) < 130 for count in counts.values())


def test_first_occurrences_agree_with_a_search():
    rows = np.random.default_rng(0).integers(5, size=(30, 40))
    expected = [[row.index(item) for item in row] for row in rows.tolist()]
    assert first_occurrences(rows).tolist() == expected
