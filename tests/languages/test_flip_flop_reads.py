"""The flip-flop tasks that are scored on the bits after reads, against a loop over each string."""

import collections

import pytest
from scipy import stats

import jflt
from tests.building import experiment
from tests.oracles import flip_flop

SYMBOLS = "01wri"
TASKS = [("flip-flop-reads", 0.8), ("flip-flop-sparse", 0.98), ("flip-flop-dense", 0.1)]


@pytest.mark.parametrize("name", [name for name, _ in TASKS])
def test_each_read_has_the_bit_last_written_as_its_target(name):
    for tokens, targets in jflt.language(name).examples(200, lengths=(4, 60)):
        string = "".join(SYMBOLS[token] for token in tokens)
        assert flip_flop(string)
        expected = [
            int(string[string.rindex("w", 0, place) + 1]) if symbol == "r" else -100
            for place, symbol in enumerate(string)
        ]
        assert targets.tolist() == expected


@pytest.mark.parametrize(("name", "test_ignores"), TASKS)
def test_only_the_test_strings_of_a_run_have_another_share_of_ignores(name, test_ignores):
    splits = experiment(name, train_size=60, test_size=60).dataset().splits
    shares = [(splits.train, 0.8), (splits.validation, 0.8), (*splits.tests, test_ignores)]
    for split, ignores in shares:
        assert {len(word) for word in split.words} == {512}
        seen = collections.Counter(SYMBOLS[token] for word in split.words for token in word[2:-2:2])
        expected = [60 * 254 * share for share in (ignores, (1 - ignores) / 2, (1 - ignores) / 2)]
        assert stats.chisquare([seen[symbol] for symbol in "iwr"], expected).pvalue > 0.001
        free = [w[i + 1] for w in split.words for i in range(0, 512, 2) if SYMBOLS[w[i]] != "r"]
        assert stats.binomtest(sum(free), len(free)).pvalue > 0.001


def test_an_odd_length_is_refused():
    with pytest.raises(jflt.UsageError, match="even and at least 4"):
        jflt.language("flip-flop-sparse").examples(1, lengths=(9, 9))
