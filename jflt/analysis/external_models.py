"""`score`: judges a model that was trained elsewhere, and can store the result."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.counterexamples.failures import find_breaks, reach
from jflt.analysis.counterexamples.judge import Judge, judge_function
from jflt.data.dataset import Dataset
from jflt.languages.definitions import language
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.runs.config import Config, names_in, parse_setting
from jflt.runs.experiment import Experiment, resolve
from jflt.runs.storage import files
from jflt.runs.storage.header import stored_settings
from jflt.training.selection import bin_accuracies


def score(
    predict_fn: Callable[[list[str]], Any],
    lang: str | Language,
    *,
    targets: str | None = None,
    train_lengths: Any = None,
    max_length: int | None = None,
    sampler: str = "paper",
    seed: int = 0,
    bins: Any = None,
    out: str | os.PathLike[str] | None = None,
    name: str = "elsewhere",
    parameters: int | None = None,
) -> dict[str, Any]:
    """Finds the length curve and a counterexample of any causal model, in any framework.

    Args:
        predict_fn: Takes a list of strings and gives a [time, columns] array of probabilities for
            each, as `Run.predict` does.
        lang: The language, or anything that `jflt.language` takes.
        targets: "next", "symbols" or "end". By default the columns are known by their number.
        train_lengths: The window that the model was trained on, by default the language's.
        max_length: The longest string to try, by default ten times that window's end.
        sampler: As for `Language.sample`. It draws the length curve's strings.
        seed: Fixes the strings.
        bins: Windows of lengths to score too, on the strings that a run with these settings has.
        out: A folder in which to store those scores, for `compare` and `table`.
        name: What they call the model.
        parameters: How many it has, for them to show.

    Returns:
        The length curve, the errors by state and a counterexample; see docs/analysis.md. With
        `bins` or `out`, also "bins": a record for each.

    Raises:
        UsageError: `predict_fn` gives another shape or values outside [0, 1], no member has
            such a length, or `out` holds a run.
    """
    spec = language(lang)
    spec.machine.is_member(())  # A transduction refuses this, before the user's model runs.
    window = parsing.window("train_lengths", train_lengths or spec.defaults.train_lengths)
    longest = parsing.integer(
        "max_length", max_length or reach(window), window[0], parsing.MAX_LENGTH
    )
    judge = judge_function(predict_fn, spec, parse_setting("targets", targets))
    span = window[0], longest
    found = find_breaks(judge, span, parse_setting("sampler", sampler), parsing.seed("seed", seed))
    if bins is None and out is None:
        return found
    data = {"train_lengths": window, "bins": bins, "sampler": sampler, "data_seed": seed}
    experiment = resolve(Config(language(lang), targets=judge.task.settings["targets"], **data))
    dataset = experiment.dataset()
    scores = {split.name: _scores(judge, split.words) for split in dataset.splits.scored}
    if out is not None:
        result = _result(experiment, dataset, scores, str(name), parameters)
        _store(parsing.path(out), result | {"counterexample": found["counterexample"]})
    tests = (split for split in dataset.records if split["role"] == "test")
    return found | {"bins": [split | scores[split["name"]] for split in tests]}


def _scores(judge: Judge, words: list[Word]) -> Record:
    wrong = judge.wrong_positions(words)
    return {
        "accuracy": 1 - float(np.mean([own.any() for own in wrong])),
        "token_accuracy": 1 - float(np.concatenate(wrong).mean()),
        "loss": None,
    } | judge.not_finite(words, wrong)


def _result(
    experiment: Experiment, dataset: Dataset, scores: Record, name: str, parameters: int | None
) -> Record:
    """It has the form of a run's result, with one member of one epoch and no recipe."""
    accuracies = bin_accuracies(scores)
    member = {"seed": 0, "lr": None, "epochs": 1, "max_epochs": 1, "selected_epoch": 1}
    member |= {"params": parameters and parsing.integer("parameters", parameters, most=10**15)}
    unknown = dict.fromkeys(names_in("model", "recipe"))
    return {
        "config": stored_settings(experiment.settings)
        | unknown
        | {"model": name, "pos": "none", "model_args": {}},
        "language": experiment.task.language.fingerprint,
        "model": name,
        "engine": "elsewhere",
        "strings_digest": dataset.splits.digest,
        "files_digest": None,
        "splits": dataset.records,
        "members": [
            member
            | dict.fromkeys(("best", "selected", "final"), accuracies)
            | {"status": "done", "train_loss": [], "scores": {"selected": scores, "final": scores}}
        ],
    }


def _store(folder: Path, result: Record) -> None:
    if (folder / files.CONFIG).exists():
        raise UsageError(f"{folder} holds a run; choose another out.")
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    files.write_document(folder / files.RESULT, result)
