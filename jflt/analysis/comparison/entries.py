"""Turns the finished members of runs into entries.

An *entry* is how one model did on one language. Where the model was trained with several settings,
such as learning rates, one of them is chosen on validation alone, and the entry summarises its
seeds on each test bin. Entries are plain dictionaries, because they are returned and stored as the
`rows` that docs/comparing.md defines.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.published import published_for
from jflt.languages.catalogue import CATALOGUE
from jflt.languages.description import describe
from jflt.models.catalogue import has_setting
from jflt.runs.experiment import Experiment
from jflt.runs.storage import files
from jflt.runs.storage.folder import RunFolder
from jflt.sweeps import aggregate
from jflt.sweeps.aggregate import RULES
from jflt.sweeps.records import Results, bins_of, language_label
from jflt.sweeps.scores import SCORES

# The classes of languages, in the order in which a table lists them.
CLASSES = (
    "regular",
    "star-free",
    "periodic",
    "non-solvable",
    "counter",
    "context-free",
    "context-sensitive",
)
_PAPER = "Bhattamishra, Ahuja and Goyal (2020), arXiv 2009.11264"


@dataclasses.dataclass(frozen=True)
class TrainedEntry:
    """An entry that was made from runs, with what is needed to look for its evidence.

    Attributes:
        entry: The entry itself.
        folder: The run that holds `member`.
        member: The record of the entry's member that did best on validation.
        published: The scores that the first paper gives for the same language and task.
    """

    entry: Record
    folder: Path
    member: Record
    published: list[Record]


def entries_of(results: Results, by: Sequence[str], suite: Mapping | None) -> list[TrainedEntry]:
    """Returns an entry for each language and model that has a finished member.

    Runs on one language with different data cannot be compared. They get separate rows, named for
    the settings in which they differ.

    Args:
        results: The members of the runs.
        by: The settings that tell models apart.
        suite: Describes the runs' suite, if there is one.
    """
    entries = []
    for of_language in aggregate.grouped(results.finished(), ["lang", "lang_args"]):
        differing = aggregate.data_columns(of_language, ["lang", *by])
        for group in aggregate.grouped(of_language, [*differing, *by]):
            first = group[0]
            lang = _with_details(
                _language_of(first), [f"{name}={first[name]}" for name in differing]
            )
            entries.append(_entry_of(group, lang, label_of(first, by), results, suite or {}))
    return entries


def _language_of(member: Mapping) -> str:
    return language_label(member["lang"], member.get("lang_args"))


def label_of(member: Mapping, by: Sequence[str]) -> str:
    """Names a member's model by the settings in `by`, as in `transformer (rotary, dropout=0.1)`."""
    details = []
    if "pos" in by and has_setting(member["model"], "pos") and member["pos"] != "none":
        details.append(member["pos"])
    if "model_args" in by and member["model_args"]:
        details.append(member["model_args"].replace("=true", "").replace(",", ", "))
    for name in by:
        if name not in ("model", "pos", "model_args") and member.get(name) is not None:
            details.append(f"{name}={member[name]}")
    return _with_details(member["model"], details)


def _with_details(name: str, details: list[str]) -> str:
    return f"{name} ({', '.join(details)})" if details else name


def skipped_entry(lang: str, kind: str, model: str, reason: str) -> Record:
    """Returns the entry of a model that cannot take a task. `kind` is the language's class."""
    blank = dict.fromkeys(("task", "params", "chosen", "evidence", "recipe_version"))
    about = {"lang": lang, "class": kind, "model": model, "stored": False}
    return about | blank | {"seeds": [], "steps": [], "statuses": [], "bins": [], "skipped": reason}


def _entry_of(
    group: list[Record], lang: str, model: str, results: Results, suite: Mapping
) -> TrainedEntry:
    """Summarises all the members of one model on one language."""
    chosen, settings = aggregate.chosen_on_validation(group)
    best = max(chosen, key=lambda member: aggregate.validation_merit([member]))
    folder = results.folders[best["point"]]
    # A folder that `score` wrote has a result but no configuration.
    experiment = RunFolder(folder).header().experiment if (folder / files.CONFIG).exists() else None
    kind = suite.get("classes", {}).get(_language_of(best))
    if not kind and (experiment or best["lang"] in CATALOGUE):
        kind = class_of(experiment.settings["lang"] if experiment else best["lang"])

    bins = []
    for number, lengths in bins_of(chosen):
        record: Record = {
            "lengths": list(parsing.window("bins", lengths, shortest=0)),
            "split": best[f"name_bin{number}"],
        }
        for score in SCORES:
            record[score] = aggregate.summary_of(chosen, score, number)
        for field in ("constant", "trivial", "shared", "not_finite"):
            record[field] = aggregate.mean_if_all(chosen, f"{field}_bin{number}")
        if rule := suite.get("rule"):
            record["by_rule"] = RULES[rule].apply(group, SCORES[suite["score"]].field, number)
        bins.append(record)
    entry = {
        "lang": lang,
        "class": kind or "other",
        "model": model,
        "stored": False,
        "task": best["task"],
        "params": best["params"],
        "chosen": settings,
        "evidence": None,
        "seeds": [member["seed"] for member in chosen],
        "steps": _steps_taken(chosen, results),
        "statuses": [member["status"] for member in chosen],
        "recipe_version": best["recipe_version"],
        "bins": bins,
        "skipped": None,
    }
    return TrainedEntry(entry, folder, best, _published(experiment, lang) if experiment else [])


def _steps_taken(members: list[Record], results: Results) -> list[int]:
    """Counts updates and not epochs, as an epoch has fewer of them with a larger batch.

    The list is empty for a model that was trained outside jflt.
    """
    folders = {member["point"]: results.folders[member["point"]] for member in members}
    if not all((folder / files.HISTORY).exists() for folder in folders.values()):
        return []
    trained = {point: RunFolder(folder).members() for point, folder in folders.items()}
    return [trained[member["point"]][member["member"]].step for member in members]


def class_of(lang: object) -> str:
    """Returns a language's class in the table: one of CLASSES, "transduction" or "other".

    A regular language that is not star-free is "periodic" if all the groups in its syntactic monoid
    are solvable, and "non-solvable" otherwise.
    """
    try:
        description = describe(lang)  # type: ignore[arg-type]
    except UsageError:
        return "other"
    if description["class"] == "regular" and description["solvable"] is not None:
        return "periodic" if description["solvable"] else "non-solvable"
    if description["class"] in CLASSES:
        return description["class"]
    return "transduction" if "output_alphabet" in description else "other"


def _published(experiment: Experiment, lang: str) -> list[Record]:
    """Returns the first paper's scores on the last bin, if it ran the same experiment."""
    lo, hi = experiment.data.bins[-1]
    about = {"lang": lang, "lengths": f"{lo}-{hi}", "source": _PAPER}
    return [
        about | {"model": row.label, "percent": round(100 * row.accuracies[-1], 1)}
        for row in published_for(experiment)
        if len(row.accuracies) == len(experiment.data.bins)
    ]
