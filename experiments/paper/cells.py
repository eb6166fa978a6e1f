"""The published cells, each beside the same figure from our runs."""

import dataclasses
import functools
import math
import statistics
from typing import Any

import numpy as np

from experiments.members import merit
from experiments.paper.design import Key, Results, runs_of
from jflt.analysis import published as paper

REAL_SIZES = ("full", "standard")
NEEDS_DEPTH_BELOW = 90.0  # in bin 0, with positions
MATCH = 10  # Scores within this many points agree.
BEST = 5  # A cell is the mean of this many runs.
_RESAMPLES = 2_000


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
    size: str = ""
    low: float | None = None  # These two bound the bootstrap interval of `ours`.
    high: float | None = None

    @property
    def gap(self) -> float:
        """Gives ours less the paper's, or NaN, which passes no comparison, until it is run."""
        return math.nan if self.ours is None else self.ours - self.accuracy

    def keys(self, size: str) -> list[Key]:
        return _keys(self.table, size, self.language, self.model, self.pos, self.layers)


@functools.cache
def _keys(table: str, size: str, language: str, model: str, pos: str, layers: str) -> list[Key]:
    return [
        key
        for key in runs_of(table, size)
        if (key.lang, key.model) == (language, model)
        and (not pos or key.pos in pos.split("+"))
        and layers in ("", str(key.layers))
    ]


@functools.cache
def published() -> list[Cell]:
    return [Cell(**row) for row in paper.cells()]


def deep_keys(cell: Cell, results: Results, size: str = "standard") -> list[Key]:
    """Gives the four-layer runs that a cell calls for, once its own runs are done."""
    keys = cell.keys(size)
    if cell.model != "transformer" or cell.pos == "none" or not all(key in results for key in keys):
        return []
    return cell.keys("deep") if score([results[key] for key in keys], 0) < NEEDS_DEPTH_BELOW else []


def is_settled(cell: Cell, results: Results, size: str = "full") -> bool:
    """Says whether five runs score 100% in each bin, so that no other can change the score."""
    best = [results[key]["best"] for key in cell.keys(size) if key in results]
    return bool(best) and all(scores.count(1) >= BEST for scores in zip(*best, strict=True))


def keys_at(cell: Cell, results: Results, size: str) -> list[Key]:
    """Gives the runs that make the cell at this size, or none while any that matters is missing."""
    keys = cell.keys(size) + (deep_keys(cell, results) if size != "smoke" else [])
    done = [key for key in keys if key in results]
    return done if done == keys or is_settled(cell, results, size) else []


def members_of(cell: Cell, results: Results) -> list[dict[str, Any]]:
    """Gives the runs behind a cell that `compare` has filled in."""
    return [results[key] for key in keys_at(cell, results, cell.size)] if cell.size else []


def chosen_on_validation(members: list[dict[str, Any]]) -> dict[str, Any]:
    return max(members, key=lambda member: merit([member]))


def compare(results: Results, sizes: tuple[str, ...] = REAL_SIZES) -> list[Cell]:
    """Each cell takes the first of `sizes` that is complete; a part of a grid never counts."""
    return [_filled(cell, results, sizes) for cell in published()]


def _filled(cell: Cell, results: Results, sizes: tuple[str, ...]) -> Cell:
    size = next((size for size in sizes if keys_at(cell, results, size)), "")
    cell = dataclasses.replace(cell, size=size)
    if not (members := members_of(cell, results)):
        return cell
    low, high = interval(members, cell.bin)
    return dataclasses.replace(
        cell,
        ours=round(score(members, cell.bin), 2),
        ours_selected=round(100 * chosen_on_validation(members)["selected"][cell.bin], 2),
        runs=len(members),
        early_stopped=any(member["status"] == "stopped" for member in members),
        low=round(low, 2),
        high=round(high, 2),
    )


def interval(members: list[dict[str, Any]], bin: int) -> tuple[float, float]:
    """Gives the central 95% of the five-best score, when the runs are redrawn with replacement."""
    in_order = sorted(members, key=lambda member: member["best"][bin])
    return central(resampled(in_order, bin))


def resampled(members: list[dict[str, Any]], bin: int, best: int = BEST) -> np.ndarray:
    """Gives the score of each resample. Lists of one length are redrawn alike, so they pair up."""
    scores = [100 * member["best"][bin] for member in members]
    # NumPy never changes the stream of this older generator.
    redrawn = np.random.RandomState(0).choice(scores, (_RESAMPLES, len(scores)))
    return np.sort(redrawn)[:, -best:].mean(axis=1)


def central(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, (2.5, 97.5))
    return float(low), float(high)


def score(members: list[dict[str, Any]], bin: int, best: int = BEST) -> float:
    """Gives the mean of the best runs, in percent."""
    return 100 * statistics.fmean(sorted(member["best"][bin] for member in members)[-best:])
