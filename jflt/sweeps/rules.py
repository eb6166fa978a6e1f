"""The papers' own rules for one score from many members. Each looks at the test strings."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

from jflt._base.parsing import Record
from jflt.sweeps.aggregate import CONFIGURATION, grouped, papers_score


class Rule(NamedTuple):
    text: str
    # It takes the members, the prefix of their field for the suite's score, and a bin's number.
    apply: Callable[[list[Record], str, int], float | None]


def _best_seed(members: list[Record], field: str, number: int) -> float:
    return max(member.get(f"{field}_bin{number}", 0.0) for member in members)


def _fitted_seeds(members: list[Record], field: str, number: int) -> float | None:
    fitted = [m for m in members if m["selected_bin0"] == 1 and f"{field}_bin{number}" in m]
    means = (
        statistics.fmean(member[f"{field}_bin{number}"] for member in same)
        for same in grouped(fitted, CONFIGURATION)
    )
    return max(means, default=None)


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
}
