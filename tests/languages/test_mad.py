"""The strings and the score of the MAD tasks, against the definitions of Poli et al. (2024)."""

import collections
import itertools
from random import Random

import numpy as np
import pytest

import jflt
from jflt.languages.catalogue import TOKEN_TASKS
from jflt.languages.tokens.source import ScoredOutputs


def examples(name, count=100, length=None, split="test", **parameters):
    lengths = length and (length, length)
    pairs = jflt.language(name, **parameters).examples(count, lengths, split=split)
    return [(tokens.tolist(), targets.tolist()) for tokens, targets in pairs]


@pytest.mark.parametrize("name", ["mad-recall", "mad-noisy-recall"])
def test_recall_scores_the_values_of_keys_that_came_earlier(name):
    seen = set()
    for tokens, targets in examples(name):
        assert len(tokens) == 128
        value_of, expected = {}, []
        for key, value in zip(tokens[::2], tokens[1::2], strict=True):
            expected += [value_of.get(key, -100), -100]
            if key < 16:
                assert key < 8 <= value < 16
                assert value_of.setdefault(key, value) == value
            else:
                assert value >= 16
        assert targets == expected
        assert targets[-2] != -100
        seen.update(tokens)
    assert seen == set(range(32 if "noisy" in name else 16))


def test_an_odd_length_leaves_the_last_value_out():
    for tokens, targets in examples("mad-recall", length=7):
        assert targets[-1] == tokens[tokens.index(tokens[-1]) + 1]


def test_the_last_key_is_uniform_among_the_different_keys():
    keys = [tokens[::2] for tokens, _ in examples("mad-recall", 4_000, length=8, vocabulary=4)]
    is_majority = [row[:3].count(row[3]) == 2 for row in keys if len(set(row[:3])) == 2]
    assert np.mean(is_majority) == pytest.approx(1 / 2, abs=0.04)  # By occurrence it would be 2/3.


@pytest.mark.parametrize("noise", [0.2, 0.8, 1.0])
def test_noise_spares_the_last_pair_and_one_more(noise):
    rows = np.array([tokens for tokens, _ in examples("mad-noisy-recall", 300, noise=noise)])
    assert (rows >= 16).mean() == pytest.approx(noise * 62 / 64, abs=0.012)


@pytest.mark.parametrize("name", ["mad-recall", "mad-noisy-recall", "mad-fuzzy-recall"])
def test_recall_trains_on_every_next_token(name):
    for tokens, targets in examples(name, 20, split="train"):
        assert targets[:-1] == tokens[1:]


def fuzzy_pairs(string):
    """Cuts a string of fuzzy recall, without its padding, into pairs of a key and a value."""
    runs = [tuple(run) for _, run in itertools.groupby(string, lambda token: token >= 7)]
    return list(zip(runs[::2], runs[1::2], strict=True))


@pytest.mark.parametrize("length", [13, 24, 128])
@pytest.mark.parametrize(("split", "key_sizes"), [("train", {1, 2, 3}), ("test", {3})])
def test_fuzzy_recall_repeats_a_planted_pair(length, split, key_sizes):
    source = TOKEN_TASKS["mad-fuzzy-recall"]
    drawn, sizes = source.draw(np.random.default_rng(0), 200, length, split), set()
    for tokens, targets, scored in zip(*(array.tolist() for array in drawn[:3]), strict=True):
        string = [*tokens, targets[-1]]
        padding = string.count(15)
        assert 2 <= padding <= 12
        assert string[:padding] == [15] * padding
        pairs, value_of, expected = fuzzy_pairs(string[padding:]), {}, [False] * padding
        for key, value in pairs:
            assert max(key) < 7 <= min(value)
            assert len({*key, *value}) == len(key) + len(value)
            expected += [False] * len(key) + [key in value_of] * len(value)
            assert value_of.setdefault(key, value) == value
            sizes.add((len(key), len(value)))
        assert pairs[-1] in pairs[:-1]
        assert scored == expected[1:]
    assert sizes == set(itertools.product(key_sizes, {1, 2, 3}))


def test_the_probe_is_planted_anywhere():
    places = []
    for tokens, targets in examples("mad-fuzzy-recall", 500):
        pairs = fuzzy_pairs([token for token in [*tokens, targets[-1]] if token != 15])
        places.append(pairs.index(pairs[-1]) / (len(pairs) - 2))
    assert np.quantile(places, [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.08)


@pytest.mark.parametrize("copied", [16, 96])
def test_selective_copying_asks_for_the_tokens_that_are_not_blank(copied):
    for tokens, targets in examples("mad-selective-copying", copied=copied):
        before, after = tokens[: -copied - 1], tokens[-copied - 1 :]
        assert after == [15] + [14] * copied
        assert before.count(14) == 256 - 2 * copied - 1
        assert before[-1] < 14
        assert targets == [-100] * (256 - copied) + [token for token in before if token < 14]


def test_each_blank_chooses_its_token_independently():
    drawn = examples("mad-selective-copying", 4_000, length=8, copied=2)
    firsts = collections.Counter(np.argmax(np.array(tokens) != 14) for tokens, _ in drawn)
    shares = [firsts[blanks] / 4_000 for blanks in range(4)]
    assert shares == pytest.approx([1 / 8, 3 / 8, 3 / 8, 1 / 8], abs=0.03)


def memorized(**settings):
    found = set()
    for tokens, targets in examples("mad-memorization", 200, **settings):
        assert tokens[1::2] == [255] * 16
        assert targets[::2] == [-100] * 16
        found.update(zip(tokens[::2], targets[1::2], strict=True))
    return found


def test_memorization_has_one_map_in_all_splits():
    keys, values = zip(*sorted(memorized(split="train") | memorized(split="test")), strict=True)
    assert keys == tuple(range(127))
    assert len(set(values)) == 127
    assert set(values) <= set(range(127, 255))
    assert memorized(map_seed=1) != memorized()


def test_accuracy_is_averaged_over_tokens():
    def macro_accuracy(predicted, targets):
        labels = np.stack([targets, np.ones_like(targets)], axis=1)
        outputs = [ScoredOutputs(np.eye(16)[predicted], labels, len(labels))]
        return TOKEN_TASKS["mad-recall"].scores(outputs)["macro_accuracy"]

    assert macro_accuracy([8, 8, 8, 8], [8, 8, 8, 9]) == 1 / 2
    assert macro_accuracy([8, 8, 3, 9], [8, 8, 8, 9]) == pytest.approx((2 / 3 + 1 + 0) / 3)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        (name, parameter)
        for name, source in TOKEN_TASKS.items()
        for parameter in source.parameters
        if not name.startswith("flip-flop")  # test_flip_flop_reads.py measures its two shares.
    ],
)
def test_every_parameter_changes_the_examples_and_the_identity(name, parameter):
    usual = jflt.language(name)
    value = usual.parameters[parameter]
    other = not value if isinstance(value, bool) else value + type(value)(1.5 if value else 1)
    changed = jflt.language(name, **{parameter: min(other, 0.9) if parameter == "noise" else other})

    def drawn(task):
        words = task.sampler(task.defaults.train_lengths, "paper").independent(20, Random(0))
        return [(word, word.labels.tolist()) for word in words]

    assert drawn(changed) != drawn(usual)
    assert changed.fingerprint != usual.fingerprint


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("mad-noisy-recall", {"vocabulary": 17}), ("mad-fuzzy-recall", {"vocabulary": 6})],
)
def test_too_small_a_vocabulary_is_refused(name, parameters):
    with pytest.raises(jflt.UsageError, match="must be at least"):
        jflt.language(name, **parameters)
