"""What a sweep and a table cost beyond training."""

import tempfile
import time

import psutil

import jflt
from experiments.benchmark import processes
from experiments.benchmark.measured import Measured

_TINY = {
    "lang": "parity",
    "d_model": 4,
    "train_size": 32,
    "test_size": 8,
    "epochs": 1,
    "seeds": "0-9",
}
_POINTS, _PARTS = 1_000, 4


def measure() -> Measured:
    rows = []
    with tempfile.TemporaryDirectory() as out:
        for part in range(1, _PARTS + 1):
            started, points = time.perf_counter(), part * _POINTS // _PARTS
            report = jflt.sweep(out=out, data_seed=range(points), threads=1, **_TINY)  # type: ignore[arg-type]
            assert not report["failed"]
            each = (time.perf_counter() - started) * _PARTS / _POINTS
            rows.append(
                {
                    "points so far": points,
                    "seconds a point": f"{each:.2f}",
                    "MB in use": f"{psutil.Process().memory_info().rss / 1e6:,.0f}",
                }
            )
        table = processes.jflt("table", f"--run={out}")
    return Measured({"sweep": rows}, table_seconds=f"{table.seconds:.2f}")
