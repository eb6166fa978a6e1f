"""An ensemble on every core, against a separate process on each."""

import concurrent.futures as futures
import multiprocessing
import os
import statistics
import tempfile
from typing import Any

import jflt
from experiments.benchmark.measured import Measured
from experiments.benchmark.timing import seconds

_EPOCHS = {"fused": 60, "xla": 6, "torch": 2}


def measure() -> Measured:
    cores = sorted(os.sched_getaffinity(0))
    rows = []
    for engine in _EPOCHS:
        laps = [
            (_slowest([cores], engine), _slowest([[core] for core in cores], engine))
            for _ in range(3)
        ]
        together, apart = (statistics.median(times) for times in zip(*laps, strict=True))
        rows.append(
            {
                "engine": engine,
                "ensemble, s": f"{together:.1f}",
                "processes, s": f"{apart:.1f}",
                "efficiency": f"{apart / together:.0%}",
            }
        )
    return Measured({"cores": rows}, cores=len(cores))


def _slowest(core_sets: list[list[int]], engine: str) -> float:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, futures.ProcessPoolExecutor(len(core_sets), context) as pool:
        barrier = manager.Barrier(len(core_sets))
        return max(
            job.result()
            for job in [pool.submit(_train, cores, engine, barrier) for cores in core_sets]
        )


def _train(cores: list[int], engine: str, barrier: Any) -> float:
    os.sched_setaffinity(0, cores)

    settings: dict[str, Any] = {"engine": engine}
    if engine == "torch":
        import torch

        from experiments.benchmark.pytorch_engine import Recurrent

        torch.set_num_threads(len(cores))
        settings = {"model": Recurrent}

    def train(epochs: int) -> None:
        with tempfile.TemporaryDirectory() as out:
            seeds = tuple(range(2 * len(cores)))
            jflt.train(
                jflt.Config("shuffle-2", d_model=8, seeds=seeds, epochs=epochs, out=out, **settings)
            )

    train(1)
    barrier.wait()
    return seconds(lambda: train(_EPOCHS[engine]))
