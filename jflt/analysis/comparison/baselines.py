"""The results of the built-in models on the default suite, which ship with the package.

With them, `bench` has to train only the new model. `python -m experiments.baselines` trains the
built-in models and stores them here.

stored_baselines/ has one file for each task, whose name ends in a digest of that task's settings.
Changing one task of the suite therefore leaves the baselines of the others valid. A file has a
*cell* for each model. A cell holds no entry but the scores of its members, from which the entry is
worked out just as for a model that was trained a moment ago. Its keys are:

    label          the model's name in a table, such as "transformer (relative)"
    model          its name in the catalogue
    model_digest   a digest of what the suite changes for this model, or null
    command        the command that repeats it
    skipped        why the model cannot take the task, or null
    trials         the members that were trained together, each with these keys:
        seeds      their seeds. The trial with the suite's seeds is the one that tables show.
        hardware   what they were trained on
        commit     the commit that trained them
        shared     the fields of sweeps/records.py that are equal in all of them
        members    the other fields, for each member
"""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.containers import grouped_by
from jflt._base.errors import UsageError, choose
from jflt._base.parsing import Record
from jflt.analysis.comparison.entries import skipped_entry, summarize
from jflt.analysis.comparison.score_table import STORED
from jflt.analysis.comparison.theory.rules import theory_of
from jflt.models.options import split_outside_brackets
from jflt.runs.storage import files
from jflt.runs.storage.header import with_later_settings
from jflt.sweeps.records import flat_settings
from jflt.sweeps.suite import title_of

FOLDER = Path(__file__).parent / "stored_baselines"
# The models that a reviewer would ask for, and few enough to tell apart in a figure.
MAIN = (
    "transformer",
    "llama",
    "lstm",
    "mamba",
    "mamba2",
    "gated-deltanet",
    "deltanet (negative_eigenvalues, products=2)",
    "stack-rnn",
)


@dataclasses.dataclass(frozen=True)
class StoredTask:
    """The stored baselines of one task.

    Attributes:
        name: The task's name in its suite.
        digest: The digest of the task's settings.
        kind: The task's class.
        seeds: The seeds that the suite asks for.
        cells: The cell of each model, by its label.
    """

    name: str
    digest: str
    kind: str
    seeds: list[int]
    cells: dict[str, Record]

    def entry(self, label: str, fresh: bool = False) -> Record | None:
        """Works out a model's entry, or returns None if those seeds of it are not stored.

        With `fresh` it is the entry of the first trial that shares no seed with the suite.
        """
        cell = self.cells.get(label)
        if not cell:
            return None
        if cell["skipped"]:
            return skipped_entry(self.name, self.kind, label, cell["skipped"]) | {"stored": True}
        for trial in cell["trials"]:
            is_fresh = set(self.seeds).isdisjoint(trial["seeds"])
            if is_fresh if fresh else trial["seeds"] == self.seeds:
                members = members_of(trial)
                entry = summarize(members, self.name, label, self.kind, {})
                entry |= theory_of(members[0], members[0]["lang"])
                return entry | {"stored": True, "hardware": trial["hardware"]}
        return None


def trial_of(members: Sequence[Record], hardware: str | None, commit: str | None) -> Record:
    """Packs the records of some members, so that what they share is stored only once."""
    first = members[0]
    shared = {key: value for key, value in first.items() if all(m[key] == value for m in members)}
    return {
        "seeds": sorted({member["seed"] for member in members}),
        "hardware": hardware,
        "commit": commit,
        "shared": shared,
        "members": [{key: m[key] for key in m if key not in shared} for m in members],
    }


def members_of(trial: Record) -> list[Record]:
    """Unpacks a trial. A setting that jflt has gained since it was stored is at its default."""
    shared = flat_settings(with_later_settings({})) | trial["shared"]
    return [shared | member for member in trial["members"]]


def path_of(name: str, digest: str) -> Path:
    return FOLDER / f"{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:60]}-{digest}.json"


def read_tasks(suite: Mapping[str, Any]) -> dict[str, StoredTask]:
    """Returns the stored tasks that have the settings of this `Suite.about`, by their names.

    A cell is left out if the suite now gives its model other settings than it was trained with.
    """
    tasks = {}
    for name, digest in suite["task_digests"].items():
        if not (path := path_of(name, digest)).exists():
            continue
        stored, changes = files.read_document(path), suite["model_digests"][name]
        with files.reading(path):
            cells = {
                cell["label"]: cell
                for cell in stored["cells"]
                if cell["model_digest"] == changes.get(cell["model"])
            }
            tasks[name] = StoredTask(name, digest, stored["class"], stored["seeds"], cells)
    return tasks


def write_task(task: StoredTask) -> Path:
    """Writes a task's file, with one line for each member so that a change is easy to review."""
    document = {
        "format": files.FORMAT,
        "task": task.name,
        "digest": task.digest,
        "class": task.kind,
        "seeds": task.seeds,
        "cells": [task.cells[label] for label in sorted(task.cells)],
    }
    with files.writing(FOLDER):
        FOLDER.mkdir(exist_ok=True)
    path = path_of(task.name, task.digest)
    files.write_bytes(path, f"{_as_lines(document)}\n".encode())
    return path


def _as_lines(value: Any, indent: str = "") -> str:
    """Writes JSON in which only what holds a list of records is spread over several lines."""

    def is_records(item: Any) -> bool:
        return isinstance(item, list) and any(isinstance(part, dict) for part in item)

    deeper = indent + " "
    if is_records(value):
        lines = ",\n".join(deeper + _as_lines(item, deeper) for item in value)
        return f"[\n{lines}\n{indent}]"
    if isinstance(value, dict) and any(map(is_records, value.values())):
        lines = ",\n".join(f'{deeper}"{key}": {_as_lines(value[key], deeper)}' for key in value)
        return f"{{\n{lines}\n{indent}}}"
    return json.dumps(value, allow_nan=False)


def stored_entries(suite: Mapping[str, Any] | None, against: Any) -> list[Record]:
    """Returns the entries of the stored baselines that are to stand beside some runs.

    A baseline has no entry for a task on which it is not stored.

    Args:
        suite: Describes the runs' suite, or is None if they have none.
        against: "main", "all", "none", or labels as a table shows them. A model's name with a
            star, such as "ssm*", means all its variants. None means "main", but is no error if
            nothing is stored for this suite.

    Raises:
        UsageError: Baselines are asked for but none are stored for the suite, or a name is unknown.
    """
    # A label may hold a comma, as in `deltanet (negative_eigenvalues, products=2)`.
    given = split_outside_brackets(against) if isinstance(against, str) else against
    names = list(map(str, parsing.items("against", given or "main")))
    if names == ["none"]:
        return []
    tasks = read_tasks(suite) if suite else {}
    stored = sorted({label for task in tasks.values() for label in task.cells})
    if not stored:
        if against is None:
            return []
        whose = title_of(suite) if suite else "runs outside a suite"
        raise UsageError(
            f"no baselines are stored for {whose}. They exist only for the tasks of the present "
            "default suite; leave --against out."
        )

    labels = dict.fromkeys(label for name in names for label in _labels_named(name, stored))
    entries = (task.entry(label) for label in labels for task in tasks.values())
    return [entry for entry in entries if entry]


def _labels_named(name: str, stored: Sequence[str]) -> list[str]:
    """Returns the labels that one item of `against` means, out of those that are stored."""
    main = [label for label in MAIN if label in stored]
    groups = {"main": main, "all": [*main, *stored]} | {label: [label] for label in stored}
    for variants in grouped_by(stored, lambda label: label.partition(" ")[0]):
        model = variants[0].partition(" ")[0]
        groups[f"{model}*"] = variants
        groups.setdefault(model, variants)  # A model may be stored only in a variant.
    # A label may be copied from a table with its mark, or typed without its spaces.
    written = name.removesuffix(STORED).replace(" ", "")
    name = next((group for group in groups if group.replace(" ", "") == written), name)
    if name.endswith("*"):
        return groups[choose("baseline", name, [group for group in groups if "*" in group])]
    return groups[choose("baseline", name, [group for group in groups if "*" not in group])]
