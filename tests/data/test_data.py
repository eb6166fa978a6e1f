"""Drawn strings: their splits, their targets, and how they are arranged in batches."""

import collections

import jax
import numpy as np
import pytest

import jflt
from jflt.data.buckets import bucket_steps
from jflt.data.dataset import Dataset
from jflt.data.sources import Epochs
from jflt.data.splits import Split, Splits
from jflt.languages.catalogue import PAPER
from jflt.languages.definitions import file_language
from jflt.models.parameters import initial_parameters
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.task import Batch, TaskSettings
from tests.building import experiment, spec


@pytest.mark.slow
@pytest.mark.parametrize("name", PAPER)
def test_default_splits(name):
    splits = experiment(name).splits()
    few_members = spec(jflt.language(name)).proposal is None
    for split, record in zip(splits, splits.describe(), strict=True):
        assert split.window[0] <= split.lengths.min() <= split.lengths.max() <= split.window[1]
        assert record["topped_up"] == 0
        assert bool(record["shared"]) == (few_members and split.name in ("validation", "bin0"))
        assert (record["distinct"] < record["strings"]) == (few_members and split.name == "train")
    if few_members:
        assert set(splits.validation.words) == set(splits.tests[0].words) >= set(splits.train.words)


def small(lang, **settings):
    return experiment(lang, **{"train_size": 100, "test_size": 20} | settings)


def test_splits_take_fresh_strings_first_and_say_when_there_are_none():
    config = small("parity", train_lengths="1-7", bins="1-7")  # 127 members
    assert [r["shared"] for r in config.splits().describe()] == [0, 0, 13]


def test_the_data_seed_alone_fixes_the_strings():
    first, again, other = (small("dyck-1", data_seed=seed).splits() for seed in (1, 1, 2))
    assert first.digest == again.digest != other.digest
    assert Splits(small("dyck-1", data_seed=1, bins="60-70").splits().seen) == Splits(first.seen)


def test_bins_follow_a_changed_training_window():
    assert small("dyck-1", train_lengths="2-20").data.bins == ((2, 20), (21, 70), (71, 120))


@pytest.mark.parametrize("targets", ["next", "symbols", "end"])
@pytest.mark.parametrize("bos", [False, True])
def test_targets_are_the_next_symbols(targets, bos):
    lang = jflt.language("anbncn")
    task, strings = (
        NextSymbols.create(spec(lang), TaskSettings(bos, targets=targets)),
        ["aabbcc", "abc", "aabcab"],
    )
    batch = task.encode([spec(lang).encode(string) for string in strings])
    assert (
        task.outputs.names
        == {"next": (*"abc", jflt.END), "symbols": tuple("abc"), "end": (jflt.END,)}[targets]
    )
    for row, string in enumerate(strings):
        start, padding = [0] if bos else [], [0] * (6 - len(string))
        assert batch.weights[row].tolist() == start + [1] * len(string) + padding
        for t in range(len(string)):
            legal = lang.next_symbols(string[: t + 1])
            assert batch.targets[row, t + bos].tolist() == [c in legal for c in task.outputs.names]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lang", "rows"),
    [
        ("aa-star", 1),
        ("abab-star", 1),
        ("tomita-1", 1),
        ("tomita-2", 1),
        ("anbn", 30),
        ("dyck-1", 32),
    ],
)
def test_shared_prefixes_and_buckets_keep_the_loss_and_gradient(lang, rows):
    config = small(lang, train_lengths="2-60", pos="sin", d_model=4, engine="xla", bos=rows > 1)
    dataset, engine = config.dataset(), config.engine()
    params = initial_parameters(engine.model, 0)
    steps = Epochs(dataset.training, 32).block(0)
    assert steps.lengths.shape[0] == 4 and steps.lengths.shape[1] <= rows
    plain = dataset.task.encode(dataset.splits.train.words)
    compute = jax.jit(engine.loss_and_gradient)
    for step in (0, 3):  # the last holds only four strings
        padded = Batch(*(np.resize(a[32 * step :], (32, *a.shape[1:])) for a in plain))
        buckets = jax.tree.map(lambda array, step=step: array[step], bucket_steps(steps, 3))
        for ours, theirs in zip(compute(params, buckets), compute(params, (padded,)), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("bos", [False, True])
def test_a_files_prefixes_are_shared_only_where_their_labels_agree(bos):
    def labelled(batch):
        """How many strings end a prefix with each history of symbols and labels."""
        counts = collections.Counter()
        for tokens, length, targets, weights in zip(*batch, strict=True):
            for end in range(1, length + 1):
                counts[tokens[:end].tobytes(), targets[:end].tobytes()] += weights[end - 1]
        return counts

    rng = np.random.default_rng(0)
    words = [tuple(rng.integers(2, size=rng.integers(1, 5))) for _ in range(200)]
    given = (rng.random((sum(map(len, words)), 9)) < 0.02).astype(np.uint8)
    task = NextSymbols.create(
        spec(file_language("file", ("a", "b"), tuple("123456789"))), TaskSettings(bos)
    )
    dataset = Dataset(task, Splits([Split.of("train", "train", (1, 4), words, targets=given)]))
    merged = Batch(*(array[0] for array in Epochs(dataset.training, len(words)).block(0)))
    assert labelled(merged) == labelled(task.encode(words, given))
    assert 2**4 < len(merged.lengths) < len(words) / 2


def test_buckets_hold_less_padding():
    steps = Epochs(
        small("parity", train_size=320, train_lengths="2-100").dataset().training, 32
    ).block(0)
    buckets = bucket_steps(steps, 3)
    assert sum(b.weights.sum() for b in buckets) == steps.weights.sum()
    assert sum(b.tokens.size for b in buckets) < 0.85 * steps.tokens.size


def test_reshuffling_changes_the_order_alone():
    dataset = small("parity").dataset()
    plain, first, again, second = (
        Epochs(dataset.training, 8, seed).block(epoch)
        for seed, epoch in ((None, 1), (0, 1), (0, 1), (0, 2))
    )
    np.testing.assert_array_equal(first.tokens, again.tokens)
    assert (first.tokens != second.tokens).any()
    np.testing.assert_array_equal(first.weights.sum(axis=(0, 1)), plain.weights.sum(axis=(0, 1)))


def test_the_constant_predictor():
    """In `tomita-4` the best constant allows both symbols, and is right where there is no 00."""
    dataset = small("tomita-4", train_lengths="2-12", test_size=200).dataset()
    strings = [dataset.task.language.decode(word) for word in dataset.splits.tests[0].words]
    assert 0 < dataset.records[2]["constant"] == np.mean(["00" not in s for s in strings])


@pytest.mark.parametrize("seed", [None, 0])
def test_batches_depend_on_the_step_alone(seed):
    source = Epochs(small("parity").dataset().training, 8, seed)
    third = source.block(2)
    source.block(0)
    np.testing.assert_equal(third, Epochs(small("parity").dataset().training, 8, seed).block(2))
    assert np.array_equal(third.tokens, source.block(1).tokens) == (seed is None)
