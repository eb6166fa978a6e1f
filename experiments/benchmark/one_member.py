"""What one member of a wide model gains from every core."""

import os
from typing import Any

from experiments.benchmark.report import Table, milliseconds
from experiments.benchmark.subject import Subject, label
from experiments.benchmark.timing import race

_CASES: list[tuple[dict[str, Any], int]] = [
    ({"pos": "sin", "d_model": 64, "heads": 8, "layers": 5}, 32),
    ({"model": "lstm", "d_model": 256, "layers": 1}, 32),
    ({"model": "lstm", "d_model": 256, "layers": 1}, 256),
]


def measure() -> list[Table]:
    cores = len(os.sched_getaffinity(0))
    method = (
        f"Milliseconds for a step on `shuffle-2`, on one core and on {cores}, update included. "
        "Median of five turns."
    )
    rows = [_row(shape, batch_size, cores) for shape, batch_size in _CASES]
    return [Table(title="One member on every core", method=method, rows=rows)]


def _row(shape: dict[str, Any], batch_size: int, cores: int) -> dict[str, Any]:
    sizes: dict[str, Any] = {"batch_size": batch_size, "train_size": 1_024, "test_size": 20}
    alone, shared = (Subject(**shape, **sizes, engine="fused") for _ in range(2))
    shared.engine = shared.engine.on_cores(cores)
    seconds = race({"one core": alone.train, "all cores": shared.train})
    return (
        {"model": label(shape), "strings": batch_size}
        | {name: milliseconds(elapsed / alone.steps) for name, elapsed in seconds.items()}
        | {"efficiency": f"{seconds['one core'] / seconds['all cores'] / cores:.0%}"}
    )
