"""Aggregates the members of a sweep into one row for each group and test bin.

The members (see records.py) are grouped by some settings, by default the language, the model and
the positional scheme. Within a group, a *configuration* is one choice of all other hyperparameters,
and its members differ only in their seeds. A row has two scores:

- `selected` is the mean over the seeds of the configuration that is best on validation. It is exact
  match, unless another of `SCORES` is asked for.
- `paper` follows Bhattamishra et al. (2020): the mean of the five best members, each at its best
  epoch on the test bin. It is chosen on the test strings, and so flatters the model.

`RULES`, at the end, has that rule and those of other papers, for setting a suite's results beside
published figures.
"""

import itertools
import logging
import math
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from jflt._base import parsing
from jflt._base.containers import grouped_by
from jflt._base.errors import choose
from jflt._base.parsing import Record
from jflt.data.files import reading
from jflt.runs.config import names_in
from jflt.sweeps.records import Results, bins_of, read_results
from jflt.sweeps.scores import DEFAULT_SCORE, SCORES

DEFAULT_BY = ("lang", "model", "pos")
PAPER_BEST = 5  # The paper averages this many members.
PASS_ACCURACY = 0.99  # A seed passes a bin with this accuracy or more.

# Scores on different data say nothing about one another, so these are never pooled.
_NEVER_POOLED = [name for name in names_in("data") if name != "data_seed"]
# Members that agree in these settings have read the same files in the same way.
_NAMING_FILES = ("lang", "data", *reading.FLAGS)
# Members that agree in all of these are seeds of one run.
CONFIGURATION = [*names_in("model", "recipe"), "lr", "max_epochs", "max_steps"]
_GROUPABLE = [*names_in("data", "origin"), *CONFIGURATION, "params", "seed", "strings"]
# `--by` also takes the names of the flags for these fields of a record.
_ALIASES = {"seeds": "seed", "epochs": "max_epochs", "steps": "max_steps"}


def tabulate(
    folder: str | os.PathLike[str],
    by: str | Sequence[str],
    members: bool,
    score: str = DEFAULT_SCORE,
) -> tuple[list[Record], Results]:
    """Reads a folder, and returns the rows of `jflt.table` with the results that they come from."""
    names = [
        choose("setting to group by", name, [*_GROUPABLE, *_ALIASES])
        for name in parsing.items("by", by)
    ]
    score = choose("score", score, SCORES)
    results = read_results(parsing.path(folder))
    warn_of_missing(results)
    if members:
        return results.members, results
    fields = [_ALIASES.get(name, name) for name in names]
    return aggregate(results.finished(), fields, score), results


def warn_of_missing(results: Results) -> None:
    """Logs how many points are missing or unfinished, with the reasons for the first five."""
    if results.missing:
        shown = "".join(f"\n  {name}: {why}" for name, why in list(results.missing.items())[:5])
        logging.getLogger("jflt").warning(
            "Points missing or unfinished: %d.%s", len(results.missing), shown
        )


def aggregate(members: list[Record], by: list[str], score: str = DEFAULT_SCORE) -> list[Record]:
    """Returns a row for each group of members and each test bin; see docs/reference/sweeps.md."""
    by = [*by, *data_columns(members, by)]
    return [row for group in grouped(members, by) for row in _rows(group, by, score)]


def data_columns(members: list[Record], by: list[str]) -> list[str]:
    """Returns the settings that must be added to `by`, so that no row pools different data.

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
    """Says whether equal settings gave different strings.

    A file may have changed under its name, and a sampler between releases.
    """
    from_files = [member for member in members if member["files"]]
    if any(_varies(group, "files") for group in grouped(from_files, _NAMING_FILES)):
        return True
    # A fine-tuned run's test strings avoid its source's, which does not make it another task.
    alike = grouped(members, [*columns, "data_seed", "init_weights"])
    return any(_varies(group, "strings") for group in alike)


def _varies(members: list[Record], name: str) -> bool:
    return len({member[name] for member in members}) > 1


def overlap_note(rows: list[Record]) -> str:
    """Returns a warning if some scores are on strings that the models have seen, or else ""."""
    seen = [row for row in rows if row["shared"] or row["validation_shared"]]
    if not seen:
        return ""
    names = ", ".join(dict.fromkeys(str(row["lang"]) for row in seen if "lang" in row))
    which = f" ({names})" if names else ""
    return (
        f"Not disjoint{which}: some training strings also occur in validation, or in a test bin "
        "that is marked (seen). The model may simply have memorised those."
    )


def labels_of(row: Record) -> Record:
    """Returns the settings by which an aggregated row was grouped, which precede its `bin`."""
    return dict(itertools.takewhile(lambda item: item[0] != "bin", row.items()))


def grouped(members: Iterable[Record], names: Sequence[str]) -> list[list[Record]]:
    """Groups records by these fields. The groups are sorted by their values, with None first."""

    def key(member: Record) -> tuple:
        return tuple((member[name] is not None, member[name]) for name in names)

    return sorted(grouped_by(members, key), key=lambda group: key(group[0]))


def chosen_on_validation(group: list[Record]) -> tuple[list[Record], str]:
    """Picks the configuration of a group that is best on validation.

    Returns:
        Its members, and the settings that tell it from the others, as in "d_model=8 lr=0.01".
    """
    chosen = max(grouped(group, CONFIGURATION), key=validation_merit)
    varied = [name for name in CONFIGURATION if _varies(group, name)]
    return chosen, " ".join(f"{name}={chosen[0][name]}" for name in varied)


def samples_of(members: list[Record], field: str) -> list[float]:
    """Returns independent samples of a score, for a confidence interval.

    Members that trained on the same strings are not independent samples of the data. So if there
    are several data seeds, each gives one sample, which is the mean of its members.
    """
    by_data = grouped(members, ["data_seed"])
    if len(by_data) > 1:
        return [_mean(same, field) for same in by_data]
    return [member[field] for member in members]


def summary_of(members: list[Record], score: str, number: int) -> Record:
    """Summarises one of `SCORES` on bin `number` over the members' seeds.

    Returns:
        Its `mean`, the ends `low` and `high` of its 95% interval, and the `samples`. If any member
        lacks the score, there are no samples and the others are None, as a mean of only some seeds
        would mislead.
    """
    field = f"{SCORES[score].field}_bin{number}"
    if any(member[field] is None for member in members):
        return {"mean": None, "low": None, "high": None, "samples": []}
    samples = samples_of(members, field)
    low, high = interval(samples, SCORES[score].least)
    return {"mean": statistics.fmean(samples), "low": low, "high": high, "samples": samples}


def _rows(group: list[Record], by: list[str], score: str) -> list[Record]:
    """Returns one group's rows, from its shortest bin to its longest."""
    chosen, settings = chosen_on_validation(group)
    rows = []
    for number, lengths in bins_of(chosen):
        accuracies = [member[f"selected_bin{number}"] for member in chosen]
        summary = summary_of(chosen, score, number)
        rows.append(
            {name: group[0][name] for name in by}
            | {
                "bin": number,
                "split": chosen[0][f"name_bin{number}"],
                "lengths": lengths,
                "paper": papers_score(group, number),
                "runs": len(group),
                "score": score,
                "selected": summary["mean"],
                "low": summary["low"],
                "high": summary["high"],
                "seeds": len(chosen),
                "data_varied": _varies(chosen, "data_seed"),
                "passed": statistics.fmean(value >= PASS_ACCURACY for value in accuracies),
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
    """Returns the mean of the five best members on bin `number`, each at its best epoch.

    It is None on a bin that `eval` added, as only the selected epoch was scored there.
    """
    field = f"best_bin{number}"
    best = [member[field] for member in members if field in member]
    return statistics.fmean(sorted(best, reverse=True)[:PAPER_BEST]) if best else None


def _proved(members: list[Record], number: int) -> float | None:
    """Returns the share of members proved right on a bin, or None if `prove` has seen none."""
    proofs = [member.get(f"proved_bin{number}") for member in members]
    return None if set(proofs) == {None} else statistics.fmean(map(bool, proofs))


def _mean(members: list[Record], field: str) -> float:
    return statistics.fmean(member[field] for member in members)


def mean_if_all(members: list[Record], field: str) -> float | None:
    """Returns the mean of a field, or None if any member has no value for it."""
    return None if any(member[field] is None for member in members) else _mean(members, field)


def validation_merit(
    members: list[Record], accuracy: str = "validation_accuracy"
) -> tuple[float, float]:
    """Returns a key that is higher for better members: by mean accuracy, and then by loss."""
    losses = [math.inf if m["validation_loss"] is None else m["validation_loss"] for m in members]
    return _mean(members, accuracy), -statistics.fmean(losses)


def interval(samples: list[float], least: float = 0.0) -> tuple[float | None, float | None]:
    """Returns Student's 95% interval for the mean, cut to [least, 1]. One sample has none."""
    from scipy.special import stdtrit  # It is slow to import, and `--help` loads this module.

    if len(samples) < 2:
        return None, None
    error = statistics.stdev(samples) / math.sqrt(len(samples))
    mean, half = statistics.fmean(samples), float(stdtrit(len(samples) - 1, 0.975)) * error
    return max(least, mean - half), min(1.0, mean + half)


class Rule(NamedTuple):
    """A paper's way to get one score from many members. Each such rule looks at the test strings.

    Attributes:
        text: Describes the rule in a report.
        apply: Takes the members, the `Score.field` of their score, and a bin's number. It returns
            None if no member qualifies.
    """

    text: str
    apply: Callable[[list[Record], str, int], float | None]


def _best_seed(members: list[Record], field: str, number: int) -> float | None:
    values = (member.get(f"{field}_bin{number}") for member in members)
    return max((value for value in values if value is not None), default=None)


def _fitted_seeds(members: list[Record], field: str, number: int) -> float | None:
    fitted = [
        m for m in members if m["selected_bin0"] == 1 and m.get(f"{field}_bin{number}") is not None
    ]
    means = (
        statistics.fmean(member[f"{field}_bin{number}"] for member in same)
        for same in grouped(fitted, CONFIGURATION)
    )
    return max(means, default=None)


def _fitted_seeds_of_chosen(members: list[Record], field: str, number: int) -> float | None:
    chosen, _ = chosen_on_validation(members)
    return _fitted_seeds(chosen, field, number)


RULES = {
    "best five": Rule(
        "the mean of the five best runs, each at its best epoch",
        lambda members, _, number: papers_score(members, number),
    ),
    "best seed": Rule("the best of all seeds and settings", _best_seed),
    "fitted seeds": Rule(
        "the mean of the seeds that are perfect on the first bin, at the best settings",
        _fitted_seeds,
    ),
    "fitted seeds of one configuration": Rule(
        "the mean of the seeds that are perfect on the first bin, at the settings that were chosen "
        "on validation",
        _fitted_seeds_of_chosen,
    ),
}
