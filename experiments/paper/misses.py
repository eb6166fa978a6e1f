"""Looks for the cause of each cell that is far from the paper's. It never changes a cell.

A retrial trains some of a cell's runs again with one thing changed. That change is the cause if
those runs miss the paper without it and do not miss with it, and chance is not what moved them.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jflt
from experiments import members, records, training
from experiments.paper import cells
from experiments.paper.cells import Cell
from experiments.paper.design import Key, Results, runs_of
from experiments.paper.memories import WithMemories
from jflt._base.parsing import Record

LARGE_MISS = 20  # in points
UNKNOWN, NOT_FULL, NOT_RETRIED = "unknown", "awaits the full grid", "awaits a retrial"
_FEW_MEMBERS = ("anbn", "anbncn", "anbncndn")
_AUTHORS_DRAWS = 10_000

Retrials = dict[str, Results]  # They are held by the suspect's folder, under the first runs' keys.


class Suspect(NamedTuple):
    """A difference between the authors' experiment and ours, which a retrial removes."""

    name: str
    folder: str
    stages: Callable[[Cell, Results], list[list[Key]]]  # The cheapest set of runs comes first.
    change: Callable[[jflt.Config, Sequence[Path]], jflt.Config]
    best: int = cells.BEST  # Its score is the mean of this many runs.


class Trial(NamedTuple):
    """The score of the same runs without a suspect's change and, once they are done, with it."""

    suspect: Suspect
    keys: list[Key]
    before: float
    after: float | None = None
    shift: tuple[float, float] = (0, 0)  # This is the bootstrap interval of after less before.

    def explains(self, cell: Cell) -> bool:
        """A miss of 21 points becomes one of 19 by luck alone, so the move must be a clear one."""
        if self.after is None or _misses(self.after, cell):
            return False
        low, high = self.shift
        return abs(self.after - self.before) > cells.MATCH and not low <= 0 <= high


def _both_sizes(cell: Cell, results: Results) -> list[list[Key]]:
    return [cells.keys_at(cell, results, size) for size in ("standard", "full")]


def _few_members(cell: Cell, results: Results) -> list[list[Key]]:
    return _both_sizes(cell, results) if cell.language in _FEW_MEMBERS and cell.gap < 0 else []


def _one_layer_overshoots(cell: Cell, results: Results) -> list[list[Key]]:
    """The release's model needs an even width, and `WithMemories` has one layer."""
    if cell.model != "transformer" or cell.gap < 0 or _overshoots_without_relative(cell, results):
        return []
    relative = [key for key in cell.keys("standard") if key.pos == "relative"]
    return [[key for key in relative if key.layers == 1 and key.d_model % 2 == 0]]


def _overshoots_without_relative(cell: Cell, results: Results) -> bool:
    """A cell that pools schemes stays this high whatever becomes of its `relative` runs."""
    others = [run for run in cells.members_of(cell, results) if run["pos"] != "relative"]
    return bool(others) and cells.score(others, cell.bin) > cell.accuracy + LARGE_MISS


def _with_memories(config: jflt.Config, released: Sequence[Path]) -> jflt.Config:
    return dataclasses.replace(config, model=WithMemories, pos="none")


def _with_more_draws(config: jflt.Config, released: Sequence[Path]) -> jflt.Config:
    return dataclasses.replace(config, train_size=_AUTHORS_DRAWS)


def _on_other_strings(config: jflt.Config, released: Sequence[Path]) -> jflt.Config:
    """They are the authors' where a folder has the language, and otherwise a second draw."""
    for folder in released:
        if (data := folder / str(config.lang)).is_dir():
            from_files: dict[str, Any] = dict.fromkeys(
                ("train_size", "test_size", "train_lengths", "bins", "targets")
            )
            return dataclasses.replace(config, data=str(data), labels="file", **from_files)
    return dataclasses.replace(config, data_seed=1)


SUSPECTS = (
    Suspect("zero memories", "memories", _one_layer_overshoots, _with_memories, best=1),
    Suspect("10,000 draws", "draws", _few_members, _with_more_draws),
    Suspect("other strings", "retrials", _both_sizes, _on_other_strings),
)


def load_retrials(folder: Path) -> Retrials:
    return {suspect.folder: records.load(folder / suspect.folder, Key) for suspect in SUSPECTS}


def large_misses(compared: list[Cell]) -> list[Cell]:
    """A smoke run misses everything, so it has none."""
    return [cell for cell in compared if cell.size != "smoke" and abs(cell.gap) > LARGE_MISS]


def trials(cell: Cell, results: Results, retrials: Retrials) -> Iterator[Trial]:
    """Gives every trial that could explain the cell, in the order in which they are run."""
    for suspect in SUSPECTS:
        retried = retrials.get(suspect.folder, {})
        for keys in filter(None, suspect.stages(cell, results)):
            trial = _trial(suspect, keys, cell.bin, results, retried)
            if _misses(trial.before, cell) and (trial.before > cell.accuracy) == (cell.gap > 0):
                yield trial


def _trial(
    suspect: Suspect, keys: list[Key], bin: int, results: Results, retried: Results
) -> Trial:
    first = [results[key] for key in keys]
    before = cells.score(first, bin, suspect.best)
    if any(key not in retried for key in keys):
        return Trial(suspect, keys, before)
    again = [retried[key] for key in keys]
    shifts = cells.resampled(again, bin, suspect.best) - cells.resampled(first, bin, suspect.best)
    return Trial(
        suspect, keys, before, cells.score(again, bin, suspect.best), cells.central(shifts)
    )


def cause(cell: Cell, results: Results, retrials: Retrials) -> str:
    tried = list(trials(cell, results, retrials))
    for trial in tried:
        if trial.explains(cell):
            return trial.suspect.name
    if cell.size != "full":
        return NOT_FULL
    return NOT_RETRIED if any(trial.after is None for trial in tried) else UNKNOWN


def run_retrials(
    folder: Path, released: Sequence[Path], langs: list[str], workers: int | None
) -> None:
    """Retries each cell that misses on the full grid, until it is explained or nothing is left."""
    results = records.load(folder / "members", Key)
    for cell in large_misses(cells.compare(results)):
        if langs and cell.language not in langs:
            continue
        configs = runs_of(cell.table, "full") | runs_of(cell.table, "deep")
        while cause(cell, results, retrials := load_retrials(folder)) == NOT_RETRIED:
            suspect, keys, *_ = next(t for t in trials(cell, results, retrials) if t.after is None)
            wanted = {key: suspect.change(configs[key], released) for key in keys}
            training.train(folder / suspect.folder, wanted, _summarize, workers)


def _misses(score: float, cell: Cell) -> bool:
    return abs(score - cell.accuracy) > LARGE_MISS


def _summarize(run: jflt.Run, asked: list[int]) -> Record:
    record = members.compact(run.result["members"][asked[0]])
    if run.config.data or run.config.data_seed:
        return {"strings": "released" if run.config.data else "second draw"} | record
    return record
