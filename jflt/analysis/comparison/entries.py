"""An *entry* is how one model did on one language, with its settings chosen on validation alone."""

import dataclasses
import statistics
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
from jflt.sweeps.records import Results, bins_of

CLASSES = (
    "regular",
    "star-free",
    "periodic",
    "non-solvable",
    "counter",
    "context-free",
    "context-sensitive",
)
FIELDS = {"accuracy": "selected", "token_accuracy": "tokens"}  # A member's record has these names.
_PAPER = "Bhattamishra, Ahuja and Goyal (2020), arXiv 2009.11264"


@dataclasses.dataclass(frozen=True)
class Found:
    entry: Record
    folder: Path  # It holds the best of the chosen members.
    member: Record
    published: list[Record]


def entries_of(results: Results, by: Sequence[str], suite: Mapping | None) -> list[Found]:
    """`by` names the settings that tell models apart. Languages on other data are other rows."""
    found = []
    members = results.finished()
    for of_lang in aggregate.grouped(members, ["lang"]):
        differing = aggregate.data_columns(of_lang, ["lang", *by])
        for group in aggregate.grouped(of_lang, [*differing, *by]):
            about = ", ".join(f"{name}={group[0][name]}" for name in differing)
            lang = group[0]["lang"] + (f" ({about})" if about else "")
            found.append(_found(group, lang, label_of(group[0], by), results, suite or {}))
    return found


def label_of(member: Mapping, by: Sequence[str]) -> str:
    """A model's options stand in brackets, as in `transformer (rotary, dropout=0.1)`."""
    parts = [member["pos"]] if "pos" in by and has_setting(member["model"], "pos") else []
    parts = [part for part in parts if part != "none"]
    if "model_args" in by and member["model_args"]:
        parts.append(member["model_args"].replace("=true", "").replace(",", ", "))
    others = (name for name in by if name not in ("model", "pos", "model_args"))
    parts += [f"{name}={member[name]}" for name in others if member.get(name) is not None]
    return member["model"] + (f" ({', '.join(parts)})" if parts else "")


def skipped_entry(lang: str, kind: str, model: str, reason: str) -> Record:
    blank = dict.fromkeys(("task", "params", "chosen", "evidence", "recipe_version"))
    about = {"lang": lang, "class": kind, "model": model, "stored": False}
    return about | blank | {"seeds": [], "steps": [], "statuses": [], "bins": [], "skipped": reason}


def _found(group: list[Record], lang: str, model: str, results: Results, suite: Mapping) -> Found:
    chosen, settings = aggregate.chosen_on_validation(group)
    best = max(chosen, key=lambda member: aggregate.validation_merit([member]))
    folder = results.folders[best["point"]]
    experiment = RunFolder(folder).header().experiment if (folder / files.CONFIG).exists() else None
    kind = suite.get("classes", {}).get(best["lang"])
    if not kind and (experiment or best["lang"] in CATALOGUE):
        kind = class_of(experiment.settings["lang"] if experiment else best["lang"])
    bins = []
    for number, lengths in bins_of(chosen):
        own: Record = {"lengths": list(parsing.window("bins", lengths, shortest=0))}
        own["split"] = best[f"name_bin{number}"]
        own |= {score: _summary(chosen, f"{field}_bin{number}") for score, field in FIELDS.items()}
        own |= {
            n: aggregate.mean_if_all(chosen, f"{n}_bin{number}")
            for n in ("constant", "trivial", "shared", "not_finite")
        }
        if rule := suite.get("rule"):
            own["by_rule"] = RULES[rule].apply(group, FIELDS[suite["score"]], number)
        bins.append(own)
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
    return Found(entry, folder, best, _published(experiment, lang) if experiment else [])


def _steps_taken(members: list[Record], results: Results) -> list[int]:
    """Counts updates and not epochs, as an epoch has fewer of them with a larger batch.

    The list is empty for a model that was trained elsewhere.
    """
    folders = {member["point"]: results.folders[member["point"]] for member in members}
    if not all((folder / files.HISTORY).exists() for folder in folders.values()):
        return []
    trained = {point: RunFolder(folder).members() for point, folder in folders.items()}
    return [trained[member["point"]][member["member"]].step for member in members]


def _summary(members: list[Record], field: str) -> Record:
    samples = aggregate.samples_of(members, field)
    low, high = aggregate.interval(samples)
    return {"mean": statistics.fmean(samples), "low": low, "high": high, "samples": samples}


def class_of(lang: object) -> str:
    """A regular language that is not star-free is periodic, or has a group that is not solvable."""
    try:
        found = describe(lang)  # type: ignore[arg-type]
    except UsageError:
        return "other"
    if found["class"] == "regular" and found["solvable"] is not None:
        return "periodic" if found["solvable"] else "non-solvable"
    if found["class"] in CLASSES:
        return found["class"]
    return "transduction" if "output_alphabet" in found else "other"


def _published(experiment: Experiment, lang: str) -> list[Record]:
    lo, hi = experiment.data.bins[-1]
    about = {"lang": lang, "lengths": f"{lo}-{hi}", "source": _PAPER}
    return [
        about | {"model": own.label, "percent": round(100 * own.accuracies[-1], 1)}
        for own in published_for(experiment)
        if len(own.accuracies) == len(experiment.data.bins)
    ]
