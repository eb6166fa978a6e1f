"""The entries of the built-in models on the default suite, which ship with the package."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError, choose
from jflt._base.parsing import Record
from jflt.runs.storage import files

FILE = Path(__file__).parent / "baselines.json"
# One model of each kind, few enough to tell apart in a figure.
MAIN = (
    "transformer",
    "transformer (relative)",
    "lstm",
    "ssm",
    "deltanet (negative_eigenvalues, products=2)",
    "stack-rnn",
)


def stored_entries(suite: Mapping[str, Any] | None, against: Any) -> list[Record]:
    """`against` is "main", "all", "none" or names of models. None is "main" where there are any."""
    stored = files.read_document(FILE)
    names = parsing.items("against", against or "main")
    if names == ["none"] or (against is None and not _has_baselines(suite, stored)):
        return []
    if not _has_baselines(suite, stored):
        raise UsageError(
            f"the stored baselines are for version {stored['suite']['version']} of the default "
            "suite; leave --against out."
        )
    by_label = {own["label"]: own for own in stored["baselines"]}
    groups = {"main": list(MAIN), "all": list(by_label)}
    for label in by_label:
        groups.setdefault(label.partition(" ")[0], []).append(label)
    labels = dict.fromkeys(
        own for name in names for own in groups[choose("baseline", name, groups)]
    )
    return [entry | {"stored": True} for label in labels for entry in by_label[label]["rows"]]


def apart_from_other_tasks(stored: Record, own: Sequence[Record]) -> Record:
    """Gives a baseline a row of its own if the runs beside it had another version of `state`."""
    if stored["task"] != "state":
        return stored
    version = stored["recipe_version"]
    beside = (entry for entry in own if entry["lang"] == stored["lang"])
    if any(entry["recipe_version"] == version for entry in beside):
        return stored
    return stored | {"lang": f"{stored['lang']} (recipe_version={version})"}


def _has_baselines(suite: Mapping[str, Any] | None, stored: Record) -> bool:
    return bool(suite) and all((suite or {})[key] == own for key, own in stored["suite"].items())
