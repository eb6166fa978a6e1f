"""Looks for the cause of each cell that is far from the paper's. It never changes a cell."""

import dataclasses
from pathlib import Path
from typing import Any

import jflt
from experiments import members, pool, store
from experiments.paper import cells
from experiments.paper.cells import Cell
from experiments.paper.design import Key, Results, runs_of
from jflt.parsing import Record

LARGE_MISS = 20  # in points


def large_misses(results: Results) -> list[Cell]:
    """At the real sizes; a smoke run misses everything."""
    compared = cells.compare(results)
    return [c for c in compared if c.ours is not None and abs(c.ours - c.accuracy) > LARGE_MISS]


def best_run(cell: Cell, results: Results) -> float:
    return cells.single_best(cells.members_of(cell, results), cell.bin)


def grid_explains(cell: Cell, results: Results) -> bool:
    """The best of 12 runs is about as far up as the five best of 54. More runs lower no score."""
    is_full = all(key in results for key in cell.keys("full"))
    is_below = cell.ours is not None and cell.ours < cell.accuracy
    return is_below and not is_full and best_run(cell, results) >= cell.accuracy - LARGE_MISS


def retrial(cell: Cell, results: Results, retrials: Results) -> tuple[float, str] | None:
    """The cell's score from the same runs on other strings, and which strings those were."""
    keys = _keys(cell, results)
    if not all(key in retrials for key in keys):
        return None
    return cells.five_best([retrials[key] for key in keys], cell.bin), retrials[keys[0]]["strings"]


def cause(cell: Cell, results: Results, retrials: Results) -> str:
    if grid_explains(cell, results):
        return "the smaller grid"
    if (found := retrial(cell, results, retrials)) is None:
        return "not retried yet"
    return "the data" if abs(found[0] - cell.accuracy) <= LARGE_MISS else "unknown"


def run_retrials(folder: Path, released: Path, langs: list[str], workers: int) -> None:
    """On the authors' strings where `released` has the language, and otherwise on a second draw."""
    results = store.load(folder / "members", Key)
    wanted: dict[Key, jflt.Config] = {}
    for cell in large_misses(results):
        if not grid_explains(cell, results) and cell.language in (langs or [cell.language]):
            configs = runs_of(cell.table, "full") | runs_of(cell.table, "deep")
            wanted |= {k: _on_other_strings(configs[k], released) for k in _keys(cell, results)}
    pool.run_all(folder / "retrials", Key, lambda _: wanted, _summarize, workers)


def _keys(cell: Cell, results: Results) -> list[Key]:
    return [store.key_of(member, Key) for member in cells.members_of(cell, results)]


def _on_other_strings(config: jflt.Config, released: Path) -> jflt.Config:
    if not (data := released / str(config.lang)).is_dir():
        return dataclasses.replace(config, data_seed=1)
    from_files: dict[str, Any] = dict.fromkeys(
        ("train_size", "test_size", "train_lengths", "bins", "targets")
    )
    return dataclasses.replace(config, data=str(data), labels="file", **from_files)


def _summarize(run: jflt.Run) -> Record:
    strings = "released" if run.config.data else "second draw"
    return {"strings": strings} | members.compact(run.result["members"][0])
