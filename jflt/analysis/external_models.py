"""`score`: judges a model that was trained outside jflt, and is given as a Python function.

The function gets the length curve and the search for a counterexample that `analyze` gives a run.
Its scores on test bins can also be stored as a result.json, which `compare` and `table` then read
as they read a run's.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.counterexamples.error_rates import find_failures, not_finite_field
from jflt.analysis.counterexamples.examiners import Examiner, examiner_of_function
from jflt.analysis.counterexamples.search import default_max_length
from jflt.data.dataset import Dataset
from jflt.languages.definitions import language
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.runs.config import Config, names_in, parse_setting
from jflt.runs.experiment import Experiment, resolve
from jflt.runs.storage import files
from jflt.runs.storage.header import stored_settings
from jflt.training.selection import bin_accuracies, scaled

# The `engine` of a result that `score` stored. Its spelling is part of the stored format.
_EXTERNAL_ENGINE = "elsewhere"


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
        name: The model's name in `compare` and `table`.
        parameters: The model's number of parameters, which they show.

    Returns:
        The length curve, the errors by state and a counterexample; see docs/analysis.md. With
        `bins` or `out`, also "bins": a record for each.

    Raises:
        UsageError: `predict_fn` gives another shape or values outside [0, 1], no member has
            such a length, or `out` holds a run.

    Example:
        def always_even(strings):
            return [np.ones((len(string), 1)) for string in strings]

        assert jflt.score(always_even, "parity")["counterexample"]["prefix"] == "1"
    """
    lang = language(lang)
    lang.machine.is_member(())  # A transduction raises here, before the function is called.
    window = parsing.window("train_lengths", train_lengths or lang.defaults.train_lengths)
    max_length = parsing.integer(
        "max_length", max_length or default_max_length(window), window[0], parsing.MAX_LENGTH
    )
    examiner = examiner_of_function(
        predict_fn, lang, parse_setting("targets", targets), parse_setting("sampler", sampler)
    )
    found = find_failures(examiner, (window[0], max_length), parsing.seed("seed", seed))
    if bins is None and out is None:
        return found

    # Draw the splits that a run with these settings would have, and score the function on them.
    data = {"train_lengths": window, "bins": bins, "sampler": sampler, "data_seed": seed}
    experiment = resolve(Config(lang, targets=examiner.task.settings["targets"], **data))
    dataset = experiment.dataset()
    scores = {
        split.name: _scores(examiner, split.words, dataset.chances[split.name])
        for split in dataset.splits.scored
    }
    if out is not None:
        result = _as_result(experiment, dataset, scores, str(name), parameters)
        _store(parsing.path(out), result | {"counterexample": found["counterexample"]})
    tests = (split for split in dataset.records if split["role"] == "test")
    return found | {"bins": [split | scores[split["name"]] for split in tests]}


def _scores(examiner: Examiner, words: list[Word], chance: float | None) -> Record:
    wrong = examiner.wrong_positions(words)
    token_accuracy = 1 - float(np.concatenate(wrong).mean())
    last_accuracy = 1 - float(np.mean([flags[-1] for flags in wrong]))
    return {
        "accuracy": 1 - float(np.mean([flags.any() for flags in wrong])),
        "token_accuracy": token_accuracy,
        "last_accuracy": last_accuracy,
        "scaled_accuracy": scaled(token_accuracy, chance),
        "scaled_last_accuracy": scaled(last_accuracy, chance),
        "loss": None,
    } | not_finite_field(examiner, words, wrong)


def _as_result(
    experiment: Experiment, dataset: Dataset, scores: Record, name: str, parameters: int | None
) -> Record:
    """Returns the content of a result.json that has one member, one epoch and no recipe."""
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
        "engine": _EXTERNAL_ENGINE,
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
