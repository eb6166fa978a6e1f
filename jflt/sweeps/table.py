"""`jflt.table`: the aggregated rows of a sweep, and their wording for people.

aggregate.py computes the rows, which hold fractions. `readable` words them with percentages and
remarks, for the command `table` and for notebooks.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflt._base import tables
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.text import not_finite_remark, percent, window, with_remarks
from jflt.models.catalogue import has_setting
from jflt.sweeps.aggregate import DEFAULT_BY, labels_of, tabulate
from jflt.sweeps.records import failed_bin
from jflt.sweeps.scores import DEFAULT_SCORE, SCORES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXACT_MATCH, _PAPERS_RULE = "strings right (%)", "by paper's rule (%)"
_PASSED, _PROVED = "seeds at 99%", "seeds proved"
_OF_SEEDS = "a mean over the seeds, with the settings and the epoch that did best on validation."
# What each column of `readable` means, unless it only names the row.
_MEANINGS = {
    _EXACT_MATCH: _OF_SEEDS,
    **dict.fromkeys(SCORES, _OF_SEEDS),
    "95% interval": "the uncertainty of that mean, estimated from how much the seeds differ.",
    _PASSED: "how many seeds get at least 99% of the strings right.",
    _PROVED: "how many seeds `jflt prove` has proved right on every string up to these lengths.",
    "data": "fixed if all seeds had the same strings, and varied if not.",
    "constant": "the percent of strings right with the best output that never changes.",
    "trivial": "the same for the best rule that looks only at a string's length, at a count, or at "
    "its first and last symbols.",
    "chosen": "the settings that did best on validation, among those that the row covers.",
    _PAPERS_RULE: "the mean of the row's five best models (or of all, if it has fewer), each at "
    "its best epoch on this bin.",
    "models": "how many trained models the row covers, which counts all its settings and seeds.",
}


class Table(list[Record]):
    """The list of flat records that `jflt.table` returns. A notebook shows it as a table."""

    def figure(self) -> "Figure":
        """Draws the selected score by language and model, for you to change or to save."""
        from jflt._base import drawing
        from jflt.sweeps.heat_map import heat_map

        if not self or not {*DEFAULT_BY, "bin"} <= self[0].keys():
            raise UsageError(
                "the figure needs finished rows that are grouped by lang, model and pos."
            )
        with drawing.style():
            return heat_map(self)

    def _repr_html_(self) -> str:
        shown = readable(self) if self and "bin" in self[0] else readable_members(self)
        return tables.html(*as_cells(shown))


def table(
    folder: str | os.PathLike[str],
    *,
    by: str | Sequence[str] = DEFAULT_BY,
    members: bool = False,
    score: str = DEFAULT_SCORE,
) -> Table:
    """Aggregates the results in a folder. A warning is logged if points are missing.

    Args:
        folder: A sweep's folder, any folder of runs, or one run.
        by: The settings to group by. Data settings that vary are added to them.
        members: Whether to give each member's own scores, in place of the groups'.
        score: What `selected` and its interval measure: "accuracy" for exact match, or another
            score of docs/reference/scores.md. They are None for a run that was stored without it.

    Returns:
        A flat record for each group and bin, or for each member; docs/reference/sweeps.md has the
        fields. The list's method `figure` draws them.

    Raises:
        UsageError: The folder holds no results, `by` names no setting, or `score` no score.

    Example:
        for row in jflt.table("sweeps/first", by="lang,model"):
            print(row["lang"], row["model"], row["lengths"], row["selected"])
    """
    rows, _ = tabulate(folder, by, members, score)
    return Table(rows)


def as_cells(records: Sequence[Record]) -> tuple[list[str], list[list[object]]]:
    """Returns headings and rows. A field that a record lacks, or that is None, is left empty."""
    headings = list(dict.fromkeys(key for record in records for key in record))

    def cells(record: Record) -> list[object]:
        return ["" if record.get(key) is None else record[key] for key in headings]

    return headings, [cells(record) for record in records]


def readable(rows: Sequence[Record], all_scores: bool = False) -> list[Record]:
    """Words aggregated rows for people. The paper's score is there only with `all_scores`."""
    has_split_names = any(row["split"] != f"bin{row['bin']}" for row in rows)
    has_varied_data = any(row["data_varied"] for row in rows)
    return [_readable(row, has_split_names, has_varied_data, all_scores) for row in rows]


def legend_of(headings: Sequence[str]) -> list[str]:
    """Returns a sentence for each of these headings of `readable` that needs one."""
    return [f"{heading}: {_MEANINGS[heading]}" for heading in headings if heading in _MEANINGS]


def readable_members(members: Sequence[Record], all_scores: bool = False) -> list[Record]:
    """Words members' records for people. The final and best scores need `all_scores`."""
    hidden = () if all_scores else ("best_bin", "final_bin")
    shown = []
    for member in members:
        verdict = None
        if member["verdict"]:
            verdict = short_verdict(member | {"failed_bin": failed_bin(member)})
        kept = {name: value for name, value in member.items() if not name.startswith(hidden)}
        shown.append(kept | {"verdict": verdict})
    return shown


def short_verdict(proof: Record) -> str:
    """Words a verdict for a table's cell, so that a bounded proof is never taken for a full one.

    Args:
        proof: A record with `verdict`, `right_to` and `failed_bin`, as `jflt.prove` gives.

    Returns:
        For example "proved for every length", "proved up to length 200" or "refuted".
    """
    if proof["verdict"] == "refuted":
        return "refuted"
    if proof["right_to"] is None:
        return "proved for every length"
    if proof["failed_bin"]:
        return f"refuted by the test bin {window(proof['failed_bin'])}"
    if proof["verdict"] == "proved":
        return f"proved up to length {proof['right_to']:,}"
    return "unknown"


def remarks_on(row: Record) -> list[str]:
    """Lists what a reader must know about the selected score of an aggregated row."""
    remarks = ["early stop"] if row["early_stopped"] else []
    remarks += [
        f"{row[how]} of {row['seeds']} {how}" for how in ("stalled", "diverged") if row[how]
    ]
    return remarks + not_finite_remark(row["not_finite"])


def _readable(
    row: Record, has_split_names: bool, has_varied_data: bool, all_scores: bool
) -> Record:
    """Gives one row of the table as it is shown, with percentages and plain headings."""

    def of_seeds(share: float) -> str:
        return f"{round(share * row['seeds'])} of {row['seeds']}"

    shown = labels_of(row)
    if shown.get("pos") == "none" and "model" in shown and not has_setting(shown["model"], "pos"):
        shown["pos"] = "-"
    if has_split_names:
        shown["split"] = row["split"]
    shown["lengths"] = f"{row['lengths']} (seen)" if row["shared"] else row["lengths"]
    is_exact_match = row["score"] == DEFAULT_SCORE
    heading = _EXACT_MATCH if is_exact_match else row["score"]
    shown[heading] = with_remarks(percent(row["selected"]), remarks_on(row))
    has_interval = row["low"] is not None
    shown["95% interval"] = (
        f"{percent(row['low'])} to {percent(row['high'])}" if has_interval else "-"
    )
    shown[_PASSED] = of_seeds(row["passed"])
    if row["proved"] is not None:
        shown[_PROVED] = of_seeds(row["proved"])
    if has_varied_data:
        shown["data"] = "varied" if row["data_varied"] else "fixed"
    if is_exact_match:  # The baselines are known only as exact match.
        shown["constant"] = percent(row["constant"])
    if is_exact_match and row["trivial"] is not None:
        shown["trivial"] = percent(row["trivial"])
    if row["chosen"]:
        shown["chosen"] = row["chosen"]
    if all_scores:
        shown |= {_PAPERS_RULE: percent(row["paper"]), "models": row["runs"]}
    return shown
