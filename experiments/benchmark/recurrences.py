"""The models on `linear_recurrence` against a scan and against PyTorch, on one core."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmark import step_worker
from experiments.benchmark.measured import Measured, Rows, milliseconds, times
from experiments.benchmark.step_worker import Lap

_ROOT = Path(__file__).parents[2]
_RELEASE = "6dc6450"  # Its DeltaNet is a scan over positions.
_WIDTH, _LAYERS, _BATCH, _STATE_SIZE = 64, 2, 32, 16
_HEADS = {"deltanet": 4, "mamba": 1, "mamba2": 2}
_MAMBA2_CHUNKS = (4, 8, 16, 20, 32, 40, 64)
_GROWTH_BATCH, _GROWTH_LENGTHS = 4, (256, 1024, 4096)

Runner = Callable[[], Lap]


def measure() -> Measured:
    import transformers

    tables = {"deltanet": against_a_scan(), "mamba": against_pytorch(), "lengths": growth()}
    return Measured(tables, transformers=transformers.__version__)


def against_a_scan() -> Rows:
    rows = []
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", _RELEASE, "jflt"], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        for length, steps in ((40, 10), (256, 5)):
            with (
                _jflt("deltanet", _BATCH, length, steps, Path(release)) as before,
                _jflt("deltanet", _BATCH, length, steps) as now,
            ):
                old, new = _race({"before": before, "now": now}).values()
            np.testing.assert_allclose(new.loss, old.loss, rtol=1e-4)
            rows.append({"length": length} | _compared("scan", old, new))
    return rows


def against_pytorch() -> Rows:
    rivals = {
        "mamba": {"": _pytorch("mamba")},
        "mamba2": {size: _pytorch("mamba2", chunk_size=size) for size in _MAMBA2_CHUNKS},
    }
    rows = []
    for model in rivals:
        with _jflt(model, _BATCH, 40, 20) as runner:
            laps = _race({"jflt": runner, **rivals[model]})  # type: ignore[dict-item]
        ours = laps.pop("jflt")
        chunk, theirs = min(laps.items(), key=lambda item: item[1].cpu_seconds)
        sizes = f"{ours.parameters:,} and {theirs.parameters:,}"
        row = {"model": model, "parameters of jflt and PyTorch": sizes, "chunk": chunk}
        rows.append(row | _compared("PyTorch", theirs, ours))
    return rows


def growth() -> Rows:
    rows = []
    for model in _HEADS:
        shorter = None
        for length in _GROWTH_LENGTHS:
            with _jflt(model, _GROWTH_BATCH, length, 2) as runner:
                (lap,) = _race({model: runner}, turns=1).values()
            positions = _GROWTH_BATCH * length
            row = {
                "model": model,
                "length": f"{length:,}",
                "ms a step": milliseconds(lap.cpu_seconds),
                "µs a position": f"{lap.cpu_seconds / positions * 1e6:.0f}",
                "peak MB": f"{lap.peak_megabytes:,.0f}",
            }
            if shorter:
                added = (lap.peak_megabytes - shorter[1]) / (positions - shorter[0])
                row["kB a position"] = f"{added * 1e3:.0f}"
            shorter = positions, lap.peak_megabytes
            rows.append(row)
    return rows


def _compared(name: str, rival: Lap, ours: Lap) -> dict[str, Any]:
    return {
        name: milliseconds(rival.cpu_seconds),
        "jflt": milliseconds(ours.cpu_seconds),
        "gain": times(rival.cpu_seconds / ours.cpu_seconds),
    }


def _race(runners: Mapping[Any, Runner], turns: int = 3) -> dict[Any, Lap]:
    """Gives the median lap of each runner. They take turns, after one lap to warm up."""
    laps = [{name: run() for name, run in runners.items()} for _ in range(1 + turns)][1:]
    return {name: statistics.median_low(lap[name] for lap in laps) for name in runners}


@contextlib.contextmanager
def _jflt(model: str, batch: int, length: int, steps: int, root: Path = _ROOT) -> Iterator[Runner]:
    """Starts a worker with the jflt that is in `root`."""
    settings = {"model": model, "d_model": _WIDTH, "layers": _LAYERS, "heads": _HEADS[model]}
    arguments = json.dumps(settings), str(batch), str(length), str(steps)
    with subprocess.Popen(
        [sys.executable, "-P", step_worker.__file__, *arguments],
        env=os.environ | {"PYTHONPATH": str(root)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as worker:

        def run() -> Lap:
            assert worker.stdin and worker.stdout
            print(file=worker.stdin, flush=True)
            return Lap(*json.loads(worker.stdout.readline()))

        yield run


def _pytorch(model: str, **options: int) -> Runner:
    """Builds Hugging Face's model with the same sizes, and a readout as small as jflt's."""
    import torch
    import transformers

    torch.set_num_threads(1)
    if model == "mamba2":
        options |= {"num_heads": _HEADS[model], "head_dim": 2 * _WIDTH // _HEADS[model]}
        options |= {"n_groups": 1}
    sizes = {"hidden_size": _WIDTH, "num_hidden_layers": _LAYERS, "state_size": _STATE_SIZE}
    config = transformers.AutoConfig.for_model(model, vocab_size=3, **sizes, **options)
    body, readout = transformers.AutoModel.from_config(config), torch.nn.Linear(_WIDTH, 2, False)
    parameters = [*body.train().parameters(), *readout.parameters()]
    optimizer = torch.optim.SGD(parameters, step_worker.LEARNING_RATE)
    tokens, targets = torch.randint(2, (_BATCH, 40)), torch.randint(2, (_BATCH, 40, 2)).float()

    def run() -> Lap:
        started = time.process_time()
        optimizer.zero_grad()
        logits = readout(body(tokens, use_cache=False).last_hidden_state)
        loss = torch.nn.functional.mse_loss(logits.sigmoid(), targets)
        loss.backward()
        optimizer.step()
        seconds = time.process_time() - started
        return Lap(seconds, loss.item(), sum(x.numel() for x in parameters), 0)

    return run
