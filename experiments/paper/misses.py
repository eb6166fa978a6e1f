"""Looks for the cause of each cell that is far from the paper's. It never changes a cell."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import jflt
from experiments import members, pool, store
from experiments.paper import cells
from experiments.paper.cells import Cell
from experiments.paper.design import Key, Results, runs_of
from experiments.paper.memories import WithMemories
from jflt.parsing import Record

LARGE_MISS = 20  # in points
_OTHER_STRINGS, _WITH_MEMORIES = "retrials", "memories"  # folders of results


class Retrials(NamedTuple):
    """Runs trained again with one thing changed, under the keys of the first."""

    other_strings: Results
    with_memories: Results

    @classmethod
    def load(cls, folder: Path) -> "Retrials":
        return cls(*(store.load(folder / name, Key) for name in (_OTHER_STRINGS, _WITH_MEMORIES)))


def large_misses(results: Results) -> list[Cell]:
    """At the real sizes; a smoke run misses everything."""
    return [cell for cell in cells.compare(results) if abs(cell.gap) > LARGE_MISS]


def best_run(cell: Cell, results: Results) -> float:
    return cells.single_best(cells.members_of(cell, results), cell.bin)


def grid_explains(cell: Cell, results: Results) -> bool:
    """The best of 12 runs is about as far up as the five best of 54. More runs lower no score."""
    is_full = all(key in results for key in cell.keys("full"))
    return cell.gap < 0 and not is_full and best_run(cell, results) >= cell.accuracy - LARGE_MISS


def memory_keys(cell: Cell, results: Results) -> list[Key]:
    """The one-layer runs that the release could have made, if they overshoot by themselves."""
    if (cell.model, cell.pos) != ("transformer", "relative") or cell.gap < 0:
        return []
    keys = [key for key in cell.keys("standard") if key.layers == 1 and key.d_model % 2 == 0]
    return keys if _best_of(keys, results, cell) > cell.accuracy + LARGE_MISS else []


def memory_trial(cell: Cell, results: Results, retrials: Retrials) -> tuple[float, float] | None:
    """The best of those runs without the zero memories, and with them."""
    keys = memory_keys(cell, results)
    if not keys or not all(key in retrials.with_memories for key in keys):
        return None
    return _best_of(keys, results, cell), _best_of(keys, retrials.with_memories, cell)


def data_trial(cell: Cell, results: Results, retrials: Retrials) -> tuple[float, str] | None:
    """The cell's score from the same runs on other strings, and which strings those were."""
    keys = _keys(cell, results)
    if not all(key in retrials.other_strings for key in keys):
        return None
    runs = [retrials.other_strings[key] for key in keys]
    return cells.five_best(runs, cell.bin), runs[0]["strings"]


def cause(cell: Cell, results: Results, retrials: Retrials) -> str:
    if grid_explains(cell, results):
        return "the smaller grid"
    if memory_keys(cell, results):
        scores = memory_trial(cell, results, retrials)
        return _judged("the memories", scores[1] if scores else None, cell)
    data = data_trial(cell, results, retrials)
    return _judged("the data", data[0] if data else None, cell)


def _judged(suspect: str, score: float | None, cell: Cell) -> str:
    if score is None:
        return "not retried yet"
    return suspect if abs(score - cell.accuracy) <= LARGE_MISS else "unknown"


def run_retrials(folder: Path, released: Path, langs: list[str], workers: int) -> None:
    results = store.load(folder / "members", Key)
    remembering: dict[Key, jflt.Config] = {}
    redrawn: dict[Key, jflt.Config] = {}
    for cell in large_misses(results):
        if grid_explains(cell, results) or cell.language not in (langs or [cell.language]):
            continue
        configs = runs_of(cell.table, "full") | runs_of(cell.table, "deep")
        if keys := memory_keys(cell, results):
            remembering |= {key: _with_memories(configs[key]) for key in keys}
        else:
            redrawn |= {k: _on_other_strings(configs[k], released) for k in _keys(cell, results)}
    pool.run_all(folder / _WITH_MEMORIES, Key, lambda _: remembering, _summarize, workers)
    pool.run_all(folder / _OTHER_STRINGS, Key, lambda _: redrawn, _summarize_strings, workers)


def _best_of(keys: list[Key], results: Results, cell: Cell) -> float:
    return cells.single_best([results[key] for key in keys], cell.bin)


def _keys(cell: Cell, results: Results) -> list[Key]:
    return [store.key_of(member, Key) for member in cells.members_of(cell, results)]


def _with_memories(config: jflt.Config) -> jflt.Config:
    return dataclasses.replace(config, model=WithMemories, pos="none")


def _on_other_strings(config: jflt.Config, released: Path) -> jflt.Config:
    """The authors' where `released` has the language, and otherwise a second draw."""
    if not (data := released / str(config.lang)).is_dir():
        return dataclasses.replace(config, data_seed=1)
    from_files: dict[str, Any] = dict.fromkeys(
        ("train_size", "test_size", "train_lengths", "bins", "targets")
    )
    return dataclasses.replace(config, data=str(data), labels="file", **from_files)


def _summarize(run: jflt.Run) -> Record:
    return members.compact(run.result["members"][0])


def _summarize_strings(run: jflt.Run) -> Record:
    return {"strings": "released" if run.config.data else "second draw"} | _summarize(run)
