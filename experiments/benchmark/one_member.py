"""What one member of a wide model gains from every core."""

import os
from typing import Any

from experiments.benchmark.measured import Measured, milliseconds
from experiments.benchmark.subject import Subject, label
from experiments.benchmark.timing import race

_CASES: list[tuple[dict[str, Any], int]] = [
    ({"pos": "sin", "d_model": 64, "heads": 8, "layers": 5}, 32),
    ({"model": "lstm", "d_model": 256, "layers": 1}, 32),
    ({"model": "lstm", "d_model": 256, "layers": 1}, 256),
]


def measure() -> Measured:
    cores = len(os.sched_getaffinity(0))
    rows = [_row(shape, batch_size, cores) for shape, batch_size in _CASES]
    return Measured({"one_member": rows}, cores=cores)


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
