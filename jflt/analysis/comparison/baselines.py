"""The entries of the built-in models on the default suite, which ship with the package.

With them, `bench` has to train only the new model. `python -m experiments.baselines` trains the
built-in models and writes baselines.json.
"""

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
    """Returns the entries of the stored baselines that are to stand beside some runs.

    Args:
        suite: Describes the runs' suite, or is None if they have none.
        against: "main", "all", "none", or names of models. None means "main" if the baselines are
            for this suite, and "none" otherwise.

    Raises:
        UsageError: Baselines are asked for but are for another suite, or a name is unknown.
    """
    stored = files.read_document(FILE)
    names = parsing.items("against", against or "main")
    is_same_suite = suite and all(suite[key] == value for key, value in stored["suite"].items())
    if names == ["none"] or (against is None and not is_same_suite):
        return []
    if not is_same_suite:
        raise UsageError(
            f"the stored baselines are for version {stored['suite']['version']} of the default "
            "suite; leave --against out."
        )

    by_label = {baseline["label"]: baseline for baseline in stored["baselines"]}
    # A model's name stands for all its variants, such as "transformer (relative)".
    groups = {"main": list(MAIN), "all": list(by_label)}
    for label in by_label:
        groups.setdefault(label.partition(" ")[0], []).append(label)
    labels = dict.fromkeys(
        label for name in names for label in groups[choose("baseline", name, groups)]
    )
    return [entry | {"stored": True} for label in labels for entry in by_label[label]["rows"]]


def apart_from_other_tasks(baseline: Record, trained: Sequence[Record]) -> Record:
    """Moves a baseline's entry to a separate row if the runs beside it had a different task.

    The task `state` depends on the recipe's version, so scores under two versions cannot share a
    row. The row is set apart by adding the version to the language's name.
    """
    if baseline["task"] != "state":
        return baseline
    version = baseline["recipe_version"]
    same_language = (entry for entry in trained if entry["lang"] == baseline["lang"])
    if any(entry["recipe_version"] == version for entry in same_language):
        return baseline
    return baseline | {"lang": f"{baseline['lang']} (recipe_version={version})"}
