"""Time and memory at ten times the length, the data and the ensemble, and at length 10,000."""

import json
import tempfile

from experiments.benchmark.measured import Measured, times
from experiments.benchmark.processes import jflt, python

_BASE = {
    "d_model": 8,
    "pos": "sin",
    "train_size": 640,
    "test_size": 64,
    "train_lengths": "2-50",
    "bins": "2-50",
    "sampler": "uniform",
}
_GROWN: dict[str, dict] = {
    "none": {},
    "strings ten times as long": {"train_lengths": "20-500", "bins": "20-500"},
    "ten times as many strings": {"train_size": 6_400, "test_size": 640},
    "ten members": {"members": 10},
}
_EPOCH = """
import json, sys
from experiments.benchmark.subject import Subject
from experiments.benchmark.timing import race
settings = json.loads(sys.argv[1])
calls = settings.pop("members", 1) if settings["engine"] == "fused" else 1
subject = Subject(**settings)
print(race({0: lambda: [(subject.train(), subject.score()) for _ in range(calls)]}, 3)[0])
"""


def measure() -> Measured:
    return Measured(
        {
            "growth": [row for engine in ("fused", "xla") for row in _growth_rows(engine)],
            "long_strings": [row for pos in ("sin", "relative") for row in _long_rows(pos)],
        }
    )


def _growth_rows(engine: str) -> list[dict[str, str]]:
    runs = {
        what: python("-c", _EPOCH, json.dumps(_BASE | grown | {"engine": engine}))
        for what, grown in _GROWN.items()
    }
    return [
        {
            "engine": engine,
            "change": what,
            "ms": f"{float(usage.output) * 1e3:,.1f}",
        }
        | {
            "growth": times(float(usage.output) / float(runs["none"].output)),
            "peak MB": f"{usage.megabytes:,.0f}",
        }
        for what, usage in runs.items()
    ]


def _long_rows(pos: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as run:
        model = (f"--pos={pos}", "--d_model=32", "--heads=4", "--layers=2")
        jflt(
            "--lang=parity",
            *model,
            "--epochs=1",
            "--train_size=32",
            "--test_size=4",
            f"--out={run}",
        )
        long_bin = ("eval", f"--run={run}", "--bins=10000-10000", "--sampler=uniform")
        return [
            jflt(*long_bin, f"--engine={engine}").row(f"{pos}, {engine}")
            for engine in ("fused", "xla")
        ]
