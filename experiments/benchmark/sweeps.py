"""What a sweep and a table cost beyond training."""

import tempfile
import time

import psutil

import jflt
from experiments.benchmark import processes
from experiments.benchmark.report import Table

_TINY = {
    "lang": "parity",
    "d_model": 4,
    "train_size": 32,
    "test_size": 8,
    "epochs": 1,
    "seeds": "0-9",
}
_POINTS, _PARTS = 1_000, 4


def measure() -> list[Table]:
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
    return [
        Table(
            title="Overhead of a sweep",
            method="1,000 points of ten tiny members, with weights saved, on one core. The grid "
            "is widened in four parts, and all of the time counts as overhead.",
            rows=rows,
        ),
        Table(
            title="Reading a sweep",
            method="The whole process, on that sweep.",
            rows=[{"what": "jflt table, 10,000 members", "seconds": f"{table.seconds:.2f}"}],
        ),
    ]
