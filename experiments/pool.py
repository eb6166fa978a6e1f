"""Trains the runs that a folder of results lacks, one on each core, and stores each as it ends."""

import argparse
import concurrent.futures as futures
import dataclasses
import itertools
import multiprocessing
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

import jflt
from experiments import store
from experiments.store import Key
from jflt.parsing import Record
from jflt.training.devices import usable_cores

_RUNS_BETWEEN_CLEARING = 40  # of JAX's compiled programs, which would fill the memory
_runs_begun = itertools.count(1)


def parser(module: str, description: str | None) -> argparse.ArgumentParser:
    """With the flags that every experiment has."""
    flags = argparse.ArgumentParser(f"python -m experiments.{module}", description=description)
    flags.add_argument("--workers", type=int, default=usable_cores())
    flags.add_argument("--results", type=Path, help="a folder in place of experiments/results")
    flags.add_argument("--report_only", action="store_true", help="train nothing")
    return flags


def run_all(
    folder: Path,
    key_type: type[Key],
    wanted: Callable[[dict[Key, Record]], Mapping[Key, jflt.Config]],
    summarize: Callable[[jflt.Run], Record],
    workers: int,
) -> None:
    """`wanted` gives the runs that the stored results call for, first things first.

    It is asked again after each run, so later runs may depend on earlier results.
    """

    def pending() -> dict[Key, jflt.Config]:
        done = store.load(folder, key_type)
        return {key: config for key, config in wanted(done).items() if key not in done}

    commit = subprocess.run(
        ["git", "rev-parse", "--short", "HEAD"], cwd=store.DOCS, capture_output=True, text=True
    ).stdout.strip()
    running: dict[futures.Future[Record], Key] = {}
    # Each process has one run at a time, which keeps its CPU seconds apart from the others'.
    context = multiprocessing.get_context("spawn")
    shares = context.Value("i"), workers
    with futures.ProcessPoolExecutor(workers, context, _take_cores, shares) as pool:
        while left := pending():
            waiting = [key for key in left if key not in running.values()]
            for key in waiting[: workers - len(running)]:
                running[pool.submit(_train, left[key], summarize)] = key
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                key, record = running.pop(future), future.result()
                store.add(folder, key._asdict() | record | {"commit": commit})
                print(*key, f"{record['cpu_seconds']} s;", len(left) - 1, "left", flush=True)


def _take_cores(taken: Any, workers: int) -> None:
    """A share of its own, as each worker's XLA would otherwise spread over all of them."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        with taken.get_lock():
            os.sched_setaffinity(0, cores[taken.value % len(cores) :: workers])
            taken.value += 1


def _train(config: jflt.Config, summarize: Callable[[jflt.Run], Record]) -> Record:
    if next(_runs_begun) % _RUNS_BETWEEN_CLEARING == 0:
        jax.clear_caches()
    started = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        run = jflt.train(dataclasses.replace(config, out=out, threads=1))
    seconds = round(time.process_time() - started, 1)
    return summarize(run) | {"cpu_seconds": seconds}
