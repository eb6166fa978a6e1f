"""The published cells, each beside the same figure from our runs."""

import csv
import dataclasses
import math
import statistics
from pathlib import Path
from typing import Any

from experiments.members import merit
from experiments.paper.design import Key, Results, runs_of

PUBLISHED = Path(__file__).parents[2] / "third_party" / "bhattamishra2020" / "published.csv"
_REAL_SIZES = ("full", "standard")
NEEDS_DEPTH_BELOW = 90.0  # in bin 0, with positions


@dataclasses.dataclass(frozen=True)
class Cell:
    """Accuracies are percentages. Ours are None until every run of the cell is done."""

    table: str
    language: str
    model: str
    pos: str
    layers: str
    bin: int
    accuracy: float
    ours: float | None = None
    ours_selected: float | None = None
    runs: int = 0
    early_stopped: bool = False

    @property
    def gap(self) -> float:
        """Ours less the paper's. Until the cell is run it is NaN, which passes no comparison."""
        return math.nan if self.ours is None else self.ours - self.accuracy

    def keys(self, size: str) -> list[Key]:
        return [
            key
            for key in runs_of(self.table, size)
            if (key.lang, key.model) == (self.language, self.model)
            and (not self.pos or key.pos in self.pos.split("+"))
            and self.layers in ("", str(key.layers))
        ]


def published() -> list[Cell]:
    with PUBLISHED.open(newline="") as file:
        rows: list[dict[str, Any]] = list(csv.DictReader(file))
    for row in rows:
        row.update(bin=int(row["bin"]), accuracy=float(row["accuracy"]))
    return [Cell(**row) for row in rows]


def deep_keys(cell: Cell, results: Results, size: str = "standard") -> list[Key]:
    """The four-layer runs that a cell calls for, once its own runs are done."""
    keys = cell.keys(size)
    if cell.model != "transformer" or cell.pos == "none" or not all(key in results for key in keys):
        return []
    return (
        cell.keys("deep")
        if five_best([results[key] for key in keys], 0) < NEEDS_DEPTH_BELOW
        else []
    )


def members_of(
    cell: Cell, results: Results, sizes: tuple[str, ...] = _REAL_SIZES
) -> list[dict[str, Any]]:
    """Of the first of `sizes` that is complete; a part of a grid never counts."""
    for size in sizes:
        keys = cell.keys(size) + (deep_keys(cell, results) if size != "smoke" else [])
        if all(key in results for key in keys):
            return [results[key] for key in keys]
    return []


def chosen_on_validation(members: list[dict[str, Any]]) -> dict[str, Any]:
    return max(members, key=lambda member: merit([member]))


def compare(results: Results, sizes: tuple[str, ...] = _REAL_SIZES) -> list[Cell]:
    return [_filled(cell, members_of(cell, results, sizes)) for cell in published()]


def _filled(cell: Cell, members: list[dict[str, Any]]) -> Cell:
    if not members:
        return cell
    return dataclasses.replace(
        cell,
        ours=round(five_best(members, cell.bin), 2),
        ours_selected=round(100 * chosen_on_validation(members)["selected"][cell.bin], 2),
        runs=len(members),
        early_stopped=any(member["status"] == "stopped" for member in members),
    )


def single_best(members: list[dict[str, Any]], bin: int) -> float:
    return 100 * max(member["best"][bin] for member in members)


def five_best(members: list[dict[str, Any]], bin: int) -> float:
    return 100 * statistics.fmean(sorted(member["best"][bin] for member in members)[-5:])
