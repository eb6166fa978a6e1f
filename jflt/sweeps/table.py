"""`table`: a sweep's aggregated rows, which a notebook shows as a table."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflt._base import tables
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.text import percent
from jflt.sweeps.aggregate import DEFAULT_BY, labels_of, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Table(list[Record]):
    """A list of flat records, with a figure."""

    def figure(self) -> "Figure":
        """Draws the selected accuracy by language and model, for you to change or to save."""
        from jflt._base import drawing
        from jflt.sweeps.heat_map import heat_map

        if not self or not {*DEFAULT_BY, "bin"} <= self[0].keys():
            raise UsageError(
                "the figure needs finished rows that are grouped by lang, model and pos."
            )
        with drawing.style():
            return heat_map(self)

    def _repr_html_(self) -> str:
        return tables.html(*as_cells(readable(self) if self and "bin" in self[0] else self))


def table(
    folder: str | os.PathLike[str], *, by: str | Sequence[str] = DEFAULT_BY, members: bool = False
) -> Table:
    """Aggregates the results in a folder. A warning is logged if points are missing.

    Args:
        folder: A sweep's folder, any folder of runs, or one run.
        by: The settings to group by. Data settings that vary are added to them.
        members: Whether to give each member's own scores, in place of the groups'.

    Returns:
        A flat record for each group and bin, or for each member; docs/sweeps.md has the fields.
        The list's method `figure` draws them.

    Raises:
        UsageError: The folder holds no results, or `by` names no setting.
    """
    return Table(tabulate(folder, by, members)[0])


def as_cells(records: Sequence[Record]) -> tuple[list[str], list[list[object]]]:
    headings = list(dict.fromkeys(key for record in records for key in record))
    return headings, [["" if r.get(key) is None else r[key] for key in headings] for r in records]


def readable(rows: Sequence[Record]) -> list[Record]:
    named = any(row["split"] != f"bin{row['bin']}" for row in rows)
    return [_readable(row, named) for row in rows]


def _readable(row: Record, named: bool) -> Record:
    interval = "-" if row["low"] is None else f"{percent(row['low'])} to {percent(row['high'])}"
    return (
        labels_of(row)
        | ({"split": row["split"]} if named else {})
        | {
            "lengths": row["lengths"] + " (seen)" * bool(row["shared"]),
            "paper": percent(row["paper"]),
            "runs": row["runs"],
            "selected": percent(row["selected"]) + " (early stop)" * row["early_stopped"],
            "95% interval": interval,
            "seeds": row["seeds"],
            "data": "varied" if row["data_varied"] else "fixed",
            "pass": percent(row["passed"]),
            **({} if row["proved"] is None else {"proved": percent(row["proved"])}),
            "constant": percent(row["constant"]),
            **({} if row["trivial"] is None else {"trivial": percent(row["trivial"])}),
            "chosen": row["chosen"],
        }
    )
