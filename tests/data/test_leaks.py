"""No other run or language trains on a test string, unless `shared` counts it."""

import shutil

import numpy as np
import pytest

import jflt
from jflt.runs import fine_tuning

MODEL = {"model": "rnn", "d_model": 2, "test_size": 50}


def batches_of(run):
    """Reads the strings back from the tokens of the batches that the run's steps were fed."""
    experiment, steps = run.experiment, run.members[0].step
    source, task = experiment.recipe.source(*experiment.datasets(run.splits)), experiment.task
    strings = set()
    for step in range(steps):
        number, within = divmod(step, source.steps_per_block)
        if not within:
            block = source.block(number)
        for row, length in zip(block.tokens[within], block.lengths[within], strict=True):
            strings.add("".join(np.take(task.vocabulary.tokens, row[task.vocabulary.bos : length])))
    return strings


def scored_strings(run):
    return [set(map(run.experiment.task.language.text, s.words)) for s in run.splits.scored]


def shared(run):
    return [split["shared"] for split in run.result["splits"][1:]]


def train(lang, out, **settings):
    return jflt.train(jflt.Config(lang, out=out, **MODEL | settings))


@pytest.mark.slow
@pytest.mark.parametrize("length", [{"epochs": 1, "train_size": 900}, {"steps": 130}])
@pytest.mark.parametrize("also", ["first", "parity+dyck-1"])
def test_no_language_trains_on_the_test_strings_of_the_first(tmp_path, length, also):
    windows = {"task": "classify", "train_lengths": "10-12", "bins": "10-12"}
    run = train("majority", tmp_path / "new", also=also, **windows, **length)
    assert not batches_of(run) & set().union(*scored_strings(run))
    assert shared(run) == [0, 0]

    earlier = train("majority", tmp_path / "old", also=also, recipe_version=1, **windows, **length)
    leaked = [len(batches_of(earlier) & strings) for strings in scored_strings(earlier)]
    assert all(0 < leaks <= counted for leaks, counted in zip(leaked, shared(earlier), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("length", [{"epochs": 1, "train_size": 100}, {"steps": 60}])
def test_what_cannot_be_kept_out_is_counted(tmp_path, length):
    windows = {"task": "classify", "train_lengths": "3-6", "bins": "3-6", "test_size": 20}
    run = train("majority", tmp_path, also="first", **windows, **length)
    leaked = [len(batches_of(run) & strings) for strings in scored_strings(run)]
    assert leaked[1] > 0
    assert all(leaks <= counted for leaks, counted in zip(leaked, shared(run), strict=True))
    assert all("shared:first" in split for split in run.result["splits"])


@pytest.mark.parametrize("length", [{"epochs": 1, "train_size": 1500}, {"steps": 60}])
def test_a_fine_tuned_run_avoids_the_strings_of_its_source_and_of_that_ones(tmp_path, length):
    windows = {"task": "classify", "train_lengths": "10-12", "bins": "10-12"}
    small = windows | {"epochs": 1, "train_size": 60}
    source = train("first", tmp_path / "source", data_seed=1, **windows, **length)
    seen = batches_of(source)
    plain = train("majority", tmp_path / "plain", **small)
    assert len(scored_strings(plain)[1] & seen) > 5

    train("parity", tmp_path / "between", init_from=source.folder, **small)
    run = train("majority", tmp_path / "run", init_from=tmp_path / "between", **small)
    assert not seen & set().union(*scored_strings(run)) and shared(run) == [0, 0]

    shutil.rmtree(tmp_path / "source")
    shutil.rmtree(tmp_path / "between")
    (record,) = jflt.restore(run.folder).evaluate("10-10", test_size=1024)
    assert record["shared"] > 0.25 * record["strings"]  # Few strings are left at this length.
    assert jflt.train(run.config).result == run.result


def test_a_small_language_counts_the_strings_of_the_source(tmp_path):
    windows = {"train_lengths": "2-10", "bins": "2-10", "epochs": 1}
    source = train("tomita-4", tmp_path / "source", train_size=1050, **windows)
    run = train("tomita-4", tmp_path / "run", train_size=60, init_from=source.folder, **windows)
    seen = words(source, "train", "validation") | words(run, "train", "validation")
    assert shared(run)[1] == len(words(run, "test") & seen) > 0


def words(run, *roles):
    return {word for s in run.splits if s.role in roles for word in s.words}


def test_a_source_that_is_too_long_to_draw_again_counts_its_whole_window(tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "_MOST_REDRAWN", 100)
    windows = {"train_lengths": "10-12", "bins": "10-12,13-14"}
    source = train("parity", tmp_path / "source", steps=5, **windows)
    run = train("parity", tmp_path / "run", init_from=source.folder, steps=5, **windows)
    assert shared(run) == [50, 50, 0]
    assert [record["shared"] for record in jflt.restore(run.folder).evaluate()] == [50, 0]
