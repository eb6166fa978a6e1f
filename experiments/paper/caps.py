"""The most that a Transformer can score when positions never reach its values.

With `none` or `relative`, attention over one repeated symbol averages equal values, so the outputs
after `a` and after `aaa` are the same. A string whose targets change during its opening run is
therefore wrong, whatever the weights.
"""

import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import jflt
from experiments.paper.cells import Cell, members_of, score
from experiments.paper.design import Results
from jflt.languages.machine import Word
from jflt.runs.experiment import resolve
from jflt.tasks.task import Task

Caps = dict[str, list[float]]  # Each language has a percentage for each bin.

SCHEMES = ("none", "relative")
DECIDES_WITHIN = 2  # points
_FILE = "caps.json"


def cap(task: Task, words: Sequence[Word]) -> float:
    """Gives the percentage of the words whose targets stay the same through their opening run."""
    openings = [tuple(next(itertools.groupby(word))[1]) for word in words]
    targets = {opening: task.targets_of([opening]) for opening in set(openings)}
    steady = sum((targets[opening] == targets[opening][0]).all() for opening in openings)
    return round(100 * int(steady) / len(words), 2)


def of_language(lang: str) -> list[float]:
    experiment = resolve(jflt.Config(lang))
    return [cap(experiment.task, split.words) for split in experiment.splits().tests]


def load(folder: Path) -> Caps:
    return json.loads((folder / _FILE).read_text())["caps"] if (folder / _FILE).exists() else {}


def complete(folder: Path, languages: Iterable[str]) -> Caps:
    """Adds the languages that the folder lacks. Caps are stored, as drawing the bins is slow."""
    caps = load(folder)
    caps |= {lang: of_language(lang) for lang in sorted(set(languages) - caps.keys())}
    (folder / _FILE).write_text(json.dumps({"format": 1, "caps": caps}) + "\n")
    return caps


def decides(cell: Cell, results: Results, caps: Caps) -> bool:
    """Says whether the cell's best run stands at a cap that is under 100%."""
    if cell.pos not in SCHEMES or cell.ours is None or cell.language not in caps:
        return False
    most = caps[cell.language][cell.bin]
    return (
        most < 100 and most - score(members_of(cell, results), cell.bin, best=1) <= DECIDES_WITHIN
    )
