"""Batches that are drawn anew for each step, and the schedules that go with them."""

import collections
import dataclasses
import functools
import itertools
import math

import numpy as np
import pytest

import jflt
from jflt.training import batches
from jflt.training.optimizers import Schedule
from tests.building import experiment

SMALL = {"train_lengths": "1-12", "bins": "1-12,13-14", "test_size": 60, "d_model": 4}
REVERSAL = "chomsky-reverse-string"


def source_of(lang, **settings):
    resolved = experiment(lang, **SMALL | {"steps": 100} | settings)
    return resolved.recipe.source(resolved.dataset()), resolved.dataset()


def words_by_step(source, task, number):
    block, symbols = source.block(number), len(task.language.alphabet)
    return [
        [
            tuple(
                itertools.takewhile(
                    lambda token: token < symbols, row[task.vocabulary.bos : length].tolist()
                )
            )
            for row, length in zip(*step, strict=True)
        ]
        for step in zip(block.tokens, block.lengths, strict=True)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lang", "task"),
    [
        (REVERSAL, None),
        ("huang-repeat-copy", None),
        ("dyck-1", "next"),
        ("tomita-4", "state"),
        ("even-pairs", "classify"),
    ],
)
def test_batches_follow_from_the_seed_and_avoid_the_scored_strings(lang, task):
    source_of_lang = functools.partial(
        source_of, lang, task=task, train_lengths="1-24", bins="1-24"
    )
    source, dataset = source_of_lang()
    steps = words_by_step(source, dataset.task, 1)
    assert words_by_step(source, dataset.task, 0) != steps
    again, _ = source_of_lang(steps=7, eval_every=3)
    assert words_by_step(again, dataset.task, 1) == steps
    assert words_by_step(source_of_lang(data_seed=1)[0], dataset.task, 1) != steps

    drawn = {word for step in steps for word in step}
    for split, record in zip(dataset.splits, dataset.records, strict=True):
        if split.role != "train":
            leaked = drawn & set(split.words)
            assert len(leaked) <= record["shared"] and all(len(word) < 18 for word in leaked)
    assert dataset.splits.kept_out and not drawn & dataset.splits.kept_out

    words = [word for step in steps[:2] for word in step]
    expected, block = dataset.task.encode(words), source.block(1)
    for ours, theirs in zip(block, expected, strict=True):
        ours = ours[:2].reshape(-1, *ours.shape[2:])
        np.testing.assert_equal(ours[:, : theirs.shape[1]] if ours.ndim > 1 else ours, theirs)


def test_lengths_are_uniform_and_deletangs_batches_have_one_each():
    source, dataset = source_of(REVERSAL, batch_size=2)
    lengths = [set(map(len, step)) for step in words_by_step(source, dataset.task, 0)]
    assert {len(step_lengths) for step_lengths in lengths} == {1}
    counts = collections.Counter(step_lengths.pop() for step_lengths in lengths)
    assert all(counts[n] == pytest.approx(len(lengths) / 12, rel=0.3) for n in range(1, 13))


def test_a_curriculum_reaches_the_longest_length_halfway():
    source, dataset = source_of("huang-repeat-copy", curriculum=True, steps=120)
    longest = [max(map(len, step)) for step in words_by_step(source, dataset.task, 0)]
    assert all(length <= 2 + 11 * step / 60 for step, length in enumerate(longest))
    assert max(longest[:3]) == 1 and max(longest[25:30]) == 6 and max(longest[57:62]) == 12


@pytest.mark.parametrize("lang", ["tomita-4", "anbn", "first"])
def test_a_classifiers_curriculum_starts_where_there_are_both_labels(lang):
    source, _ = source_of(lang, task="classify", train_lengths="0-12", curriculum=True, steps=9_000)
    block = source.block(0)
    assert block.lengths.max() <= 4
    assert (block.targets[..., 0] * block.weights).sum(axis=-1).mean() == pytest.approx(
        0.5, abs=0.02
    )


def test_repeats_give_short_strings_their_share():
    def short_share(**settings):
        resolved = experiment(
            "even-pairs", task="classify", train_lengths="1-40", test_size=5, **settings
        )
        return np.mean(resolved.splits().train.lengths <= 4)

    assert short_share(train_size=2000) < 0.06 < short_share(train_size=2000, repeats=True) < 0.14


def test_steps_on_a_file_draw_from_its_training_strings(tmp_path):
    strings = [format(n, "b") for n in range(1, 60)]
    (path := tmp_path / "d.csv").write_text(
        "input,output\n" + "".join(f"{s},{s[::-1]}{s[0]}\n" for s in strings)
    )
    resolved = experiment(data=path, steps=5)
    steps = words_by_step(resolved.recipe.source(resolved.dataset()), resolved.task, 0)
    assert {word for step in steps for word in step} == set(resolved.splits().train.words)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fused", "xla"])
def test_a_resumed_run_is_the_same_and_nothing_compiles_again(
    tmp_path, monkeypatch, compilations, engine
):
    settings = SMALL | {"model": "rnn", "answer": "slots", "optimizer": "adam", "seeds": "0-1"}
    config = jflt.Config(REVERSAL, **settings, engine=engine, steps=300, eval_every=110)
    whole = jflt.train(dataclasses.replace(config, out=tmp_path / "whole"))
    assert [record["step"] for record in whole.history()[:9:3]] == [110, 220, 300]
    assert compilations.count("train_steps") == 1

    monkeypatch.setattr(batches, "SEGMENT_SECONDS", 1e-3)
    for steps in (57, 220, 300):
        parts = jflt.train(dataclasses.replace(config, out=tmp_path / "parts", steps=steps))
    assert compilations.count("train_steps") == 1
    for one, other in zip(whole.members, parts.members, strict=True):
        np.testing.assert_equal(one.weights.latest, other.weights.latest)
        assert one.history == other.history
    with pytest.raises(jflt.UsageError, match="different run"):
        jflt.train(dataclasses.replace(config, out=tmp_path / "parts", schedule="linear"))


def test_engines_agree_on_steps_that_xla_cuts_to_their_width(tmp_path):
    settings = SMALL | {"model": "rnn", "answer": "slots", "optimizer": "adam", "seeds": "0-1"}
    fused, xla = (
        jflt.train(jflt.Config(REVERSAL, **settings, engine=name, steps=30, out=tmp_path / name))
        for name in ("fused", "xla")
    )
    losses = [[member["train_loss"] for member in run.result["members"]] for run in (fused, xla)]
    np.testing.assert_allclose(*losses, atol=1e-5)


def test_an_evaluation_is_not_put_off_by_a_member_that_goes_further(tmp_path):
    settings = SMALL | {"model": "rnn", "answer": "slots", "optimizer": "adam", "engine": "xla"}
    points = [{"seeds": 0, "steps": 10}, {"seeds": 1, "steps": 25}]
    jflt.sweep(out=tmp_path, lang=REVERSAL, points=points, eval_every=20, **settings)
    members = jflt.table(tmp_path, members=True)
    assert [(m["steps"], m["epochs"], m["status"]) for m in members] == [
        (10, 1, "done"),
        (25, 2, "done"),
    ]


def test_another_unit_replaces_that_of_a_repeated_run(cli):
    flags = [f"--{name}={value}" for name, value in SMALL.items()]
    assert cli("--lang=parity", "--steps=2", "--curriculum", "--out=a", *flags)[0] == 0
    assert cli("--config=a", "--epochs=1", "--train_size=30", "--out=b")[0] == 0
    assert cli("--config=b", "--steps=3", "--out=c")[0] == 0
    configs = [jflt.restore(name).config for name in "abc"]
    assert [(c.steps, c.epochs, c.d_model) for c in configs] == [
        (2, None, 4),
        (None, 1, 4),
        (3, None, 4),
    ]


def test_schedules_equal_their_formulas():
    width, warmup = 512, 4_000
    vaswani = Schedule("inverse_sqrt", warmup)
    for step in (1, 10, 4_000, 4_001, 90_000):
        published = width**-0.5 * min(step**-0.5, step * warmup**-1.5)
        assert vaswani.rate((width * warmup) ** -0.5, step - 1) == pytest.approx(
            published, rel=1e-5
        )
    rates = [float(Schedule("linear", 2, 6).rate(1.0, step)) for step in range(7)]
    assert rates == pytest.approx([0.5, 1, 1, 0.75, 0.5, 0.25, 0])
    assert Schedule("cosine", 0, 8).rate(2.0, 2) == pytest.approx(1 + math.cos(math.pi / 4))
    assert experiment("parity", schedule="inverse_sqrt").config.warmup == warmup


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [{"eval_every": 1000}, {"eval_every": 4}, {"eval_every": 4, "plateau": 1, "patience": 2}],
)
def test_a_run_that_is_extended_between_evaluations_equals_one_that_never_stopped(tmp_path, more):
    settings = {"model": "gru", "d_model": 4, "seeds": "0-7", "lr": 0.2, "test_size": 20} | more
    settings |= {"train_lengths": "2-8", "bins": "9-10"}

    def train(folder, steps):
        return jflt.train(jflt.Config("shuffle-2", steps=steps, out=tmp_path / folder, **settings))

    closings_selected = 0
    for steps in (6, 7, 10, 14):
        run = train("extended", steps)
        for index, member in enumerate(run.result["members"]):
            if member["selected_epoch"] == member["epochs"]:
                closings_selected += 1
                np.testing.assert_equal(run.params(index), run.params(index, weights="final"))
    extended, direct = train("extended", 15), train("direct", 15)
    assert closings_selected
    for index in range(8):
        one, other = (run.result["members"][index] for run in (extended, direct))
        assert one | {"max_steps": 15} == other  # A stalled member keeps the limit that it had.
        np.testing.assert_equal(extended.params(index), direct.params(index))
