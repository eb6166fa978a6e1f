"""Aggregates each group of members into a score chosen on validation, and the paper's score."""

import itertools
import logging
import math
import os
import statistics
from collections.abc import Iterable, Sequence

from jflt._base import parsing
from jflt._base.containers import grouped_by
from jflt._base.errors import choose
from jflt._base.parsing import Record
from jflt.data.files import reading
from jflt.runs.config import names_in
from jflt.sweeps.records import Results, bins_of, read_results

DEFAULT_BY = ("lang", "model", "pos")
PAPER_BEST = 5
PASS_ACCURACY = 0.99


# Scores on different data say nothing about one another, so these are never pooled.
_NEVER_POOLED = [name for name in names_in("data") if name != "data_seed"]
_NAMING_FILES = ("lang", "data", *reading.FLAGS)
# Members that agree in all of these are seeds of one run.
CONFIGURATION = [*names_in("model", "recipe"), "lr", "max_epochs", "max_steps"]
_GROUPABLE = [*names_in("data", "origin"), *CONFIGURATION, "seed", "strings"]
_ALIASES = {"seeds": "seed", "epochs": "max_epochs", "steps": "max_steps"}


def tabulate(
    folder: str | os.PathLike[str], by: str | Sequence[str], members: bool
) -> tuple[list[Record], Results]:
    names = [
        choose("setting to group by", name, [*_GROUPABLE, *_ALIASES])
        for name in parsing.items("by", by)
    ]
    results = read_results(parsing.path(folder))
    warn_of_missing(results)
    if members:
        return results.members, results
    return aggregate(results.finished(), [_ALIASES.get(name, name) for name in names]), results


def warn_of_missing(results: Results) -> None:
    if results.missing:
        shown = "".join(f"\n  {name}: {why}" for name, why in list(results.missing.items())[:5])
        logging.getLogger("jflt").warning(
            "Points missing or unfinished: %d.%s", len(results.missing), shown
        )


def aggregate(members: list[Record], by: list[str]) -> list[Record]:
    by = [*by, *data_columns(members, by)]
    return [row for group in grouped(members, by) for row in _rows(group, by)]


def data_columns(members: list[Record], by: list[str]) -> list[str]:
    """Gives what else must label the rows, so that no two stand side by side on different data.

    Each language has its own lengths and sizes, which need a column only if they vary within it.
    """
    columns = [name for name in by if name in _NEVER_POOLED]
    for name in _NEVER_POOLED:
        groups = [members] if name == "task" else grouped(members, columns)
        if name not in columns and any(_varies(group, name) for group in groups):
            columns.append(name)
    # Version 1 of the task `state` drew other strings and had other outputs, so it is another task.
    on_state = [member for member in members if member["task"] == "state"]
    if "recipe_version" not in columns and _varies(on_state, "recipe_version"):
        columns.append("recipe_version")
    if _differ_in_strings(members, columns):
        columns.append("strings")
    return [name for name in columns if name not in by]


def _differ_in_strings(members: list[Record], columns: list[str]) -> bool:
    """A file may have changed under its name, and a sampler between releases."""
    one_name = grouped((member for member in members if member["files"]), _NAMING_FILES)
    one_draw = grouped(members, [*columns, "data_seed"])
    return any(_varies(g, "files") for g in one_name) or any(
        _varies(g, "strings") for g in one_draw
    )


def _varies(members: list[Record], name: str) -> bool:
    return len({member[name] for member in members}) > 1


def overlap_note(rows: list[Record]) -> str:
    """Warns of the languages whose scores are in part on strings that the models have seen."""
    seen = [row for row in rows if row["shared"] or row["validation_shared"]]
    if not seen:
        return ""
    names = ", ".join(dict.fromkeys(str(row["lang"]) for row in seen if "lang" in row))
    return (
        f"Not disjoint{names and f' ({names})'}: the validation split, or a bin marked (seen), "
        "repeats training strings, so a score there shows no generalisation."
    )


def labels_of(row: Record) -> Record:
    """Gives the settings that an aggregated row was grouped by."""
    return dict(itertools.takewhile(lambda item: item[0] != "bin", row.items()))


def grouped(members: Iterable[Record], names: Sequence[str]) -> list[list[Record]]:
    def key(member: Record) -> tuple:
        return tuple((member[name] is not None, member[name]) for name in names)

    return sorted(grouped_by(members, key), key=lambda group: key(group[0]))


def chosen_on_validation(group: list[Record]) -> tuple[list[Record], str]:
    """Gives the members of the best configuration, and what tells it from the others."""
    chosen = max(grouped(group, CONFIGURATION), key=validation_merit)
    return chosen, " ".join(f"{n}={chosen[0][n]}" for n in CONFIGURATION if _varies(group, n))


def samples_of(members: list[Record], field: str) -> list[float]:
    """Members trained on the same strings are not independent samples of the data."""
    if len(by_data := grouped(members, ["data_seed"])) > 1:
        return [_mean(same, field) for same in by_data]
    return [member[field] for member in members]


def _rows(group: list[Record], by: list[str]) -> list[Record]:
    chosen, settings = chosen_on_validation(group)
    rows = []
    for number, lengths in bins_of(chosen):
        scores = [member[f"selected_bin{number}"] for member in chosen]
        samples = samples_of(chosen, f"selected_bin{number}")
        low, high = interval(samples)
        rows.append(
            {name: group[0][name] for name in by}
            | {
                "bin": number,
                "split": chosen[0][f"name_bin{number}"],
                "lengths": lengths,
                "paper": papers_score(group, number),
                "runs": len(group),
                "selected": statistics.fmean(samples),
                "low": low,
                "high": high,
                "seeds": len(chosen),
                "data_varied": _varies(chosen, "data_seed"),
                "passed": statistics.fmean(score >= PASS_ACCURACY for score in scores),
                "proved": _proved(chosen, number),
                "constant": _mean(chosen, f"constant_bin{number}"),
                "trivial": mean_if_all(chosen, f"trivial_bin{number}"),
                "shared": _mean(chosen, f"shared_bin{number}"),
                "validation_shared": _mean(chosen, "validation_shared"),
                "early_stopped": any(member["status"] == "stopped" for member in group),
                "stalled": sum(member["status"] == "stalled" for member in chosen),
                "diverged": sum(member["status"] == "diverged" for member in chosen),
                "not_finite": _mean(chosen, f"not_finite_bin{number}"),
                "chosen": settings,
            }
        )
    return rows


def papers_score(members: list[Record], number: int) -> float | None:
    """Is None on a bin that `eval` added, as only the selected epoch was scored there."""
    best = [member[field] for member in members if (field := f"best_bin{number}") in member]
    return statistics.fmean(sorted(best, reverse=True)[:PAPER_BEST]) if best else None


def _proved(members: list[Record], number: int) -> float | None:
    """Is None until `prove` has looked at one of them. Any that it has not are not proved."""
    proofs = [member.get(f"proved_bin{number}") for member in members]
    return None if set(proofs) == {None} else statistics.fmean(map(bool, proofs))


def _mean(members: list[Record], field: str) -> float:
    return statistics.fmean(member[field] for member in members)


def mean_if_all(members: list[Record], field: str) -> float | None:
    return None if any(member[field] is None for member in members) else _mean(members, field)


def validation_merit(
    members: list[Record], accuracy: str = "validation_accuracy"
) -> tuple[float, float]:
    """Higher is better: the mean accuracy, and then the mean loss."""
    losses = [math.inf if m["validation_loss"] is None else m["validation_loss"] for m in members]
    return _mean(members, accuracy), -statistics.fmean(losses)


def interval(samples: list[float]) -> tuple[float | None, float | None]:
    """Student's 95% interval for the mean, cut to [0, 1]. One sample has none."""
    from scipy.special import stdtrit  # slow to import, and `jflt --help` loads this module

    if len(samples) < 2:
        return None, None
    error = statistics.stdev(samples) / math.sqrt(len(samples))
    mean, half = statistics.fmean(samples), float(stdtrit(len(samples) - 1, 0.975)) * error
    return max(0.0, mean - half), min(1.0, mean + half)
