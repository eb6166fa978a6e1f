"""The fused kernel's AVX2 build against that of an earlier release, on one core.

Each of the two versions runs in a process of its own, and they take many short turns, so that a
busy machine slows both alike. On a processor with AVX-512, both are built without it.
The page shows only the present times. The comparison is printed and stored, for those who tune the
kernel.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from experiments.benchmark.measured import Measured, machine, milliseconds, times
from experiments.benchmark.subject import NARROW_TO_WIDE, label

_ROOT = Path(__file__).parents[2]
_RELEASE = "6dc6450"  # Its kernel was tuned for AVX-512 alone.
_TURNS = 21
# These have about 5,000 parameters.
_SMALL: list[dict[str, Any]] = [
    {"pos": "rotary", "d_model": 16, "heads": 2, "layers": 2},
    {"model": "lstm", "d_model": 20, "layers": 2},
    {"model": "gru", "d_model": 22, "layers": 2},
]
# A worker uses only what both versions have. For each line of settings, it trains one epoch, and
# prints the CPU seconds of a step and the summed loss.
_WORKER = """
import functools, json, sys, time
from experiments.benchmark.subject import Subject

subject_of = functools.cache(lambda line: Subject(**json.loads(line)))
for line in sys.stdin:
    subject, started = subject_of(line), time.process_time()
    loss = float(subject.train().loss_sum[0])
    print(json.dumps([(time.process_time() - started) / subject.steps, loss]), flush=True)
"""

Worker = Callable[[dict[str, Any]], list[float]]


def measure() -> Measured:
    if "AVX" not in machine():
        return Measured({"avx2": [], "avx2_small": []})
    with tempfile.TemporaryDirectory() as release:
        folders = "jflt", "experiments/__init__.py", "experiments/benchmark"
        archive = subprocess.check_output(["git", "archive", _RELEASE, *folders], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        with _worker(Path(release)) as before, _worker(_ROOT) as now:
            five, small = (_rows(shapes, before, now) for shapes in (NARROW_TO_WIDE, _SMALL))
    return Measured({"avx2": five, "avx2_small": small})


def _rows(shapes: list[dict[str, Any]], before: Worker, now: Worker) -> list[dict[str, Any]]:
    rows, gains = [], []
    for shape in shapes:
        strings = 128 if shape["d_model"] > 32 else 512
        settings = shape | {"engine": "fused", "train_size": strings, "test_size": 20}
        (_, old_loss), (_, new_loss) = before(settings), now(settings)  # These turns compile.
        assert abs(new_loss / old_loss - 1) < 1e-3, (shape, old_loss, new_loss)
        turns = [(before(settings)[0], now(settings)[0]) for _ in range(_TURNS)]
        gains.append(statistics.median(old / new for old, new in turns))
        old, new = (milliseconds(statistics.median(laps)) for laps in zip(*turns, strict=True))
        rows.append({"model": label(shape), _RELEASE: old, "now": new, "gain": times(gains[-1])})
    return [*rows, {"model": "geometric mean", "gain": times(statistics.geometric_mean(gains))}]


@contextlib.contextmanager
def _worker(root: Path) -> Iterator[Worker]:
    """Starts a process with the jflt that is in `root`."""
    env = os.environ | {"PYTHONPATH": str(root)}
    if "AVX512" in machine():
        env["JFLT_CXXFLAGS"] = "-march=native -mno-avx512f"
    command, pipe = [sys.executable, "-c", _WORKER], subprocess.PIPE
    with subprocess.Popen(command, cwd=root, env=env, stdin=pipe, stdout=pipe, text=True) as worker:

        def train(settings: dict[str, Any]) -> list[float]:
            assert worker.stdin and worker.stdout
            print(json.dumps(settings), file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline())

        yield train
