"""Trains the runs that the results lack, one on each core, and stores each as it ends."""

import concurrent.futures as futures
import dataclasses
import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

import jflt
from experiments.paper import cells, store
from experiments.paper.design import HERE, Key, runs_of

_RUNS_BETWEEN_CLEARING = 40  # of JAX's compiled programs, which would fill the memory
_runs_done = 0


def run_tables(
    tables: Sequence[str], size: str, langs: Sequence[str], folder: Path, workers: int
) -> None:
    """The cheapest language comes first, and is finished before the next begins."""
    wanted = {
        key: config
        for table in tables
        for key, config in runs_of(table, size).items()
        if not langs or key.lang in langs
    }
    commit = subprocess.run(
        ["git", "rev-parse", "--short", "HEAD"], cwd=HERE, capture_output=True, text=True
    ).stdout.strip()
    order = _languages_by_cost(_pending(wanted, size, store.load(folder)))
    running: dict[futures.Future[dict[str, Any]], Key] = {}
    # A process for each run keeps its CPU seconds apart from the others'.
    with futures.ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        while pending := _pending(wanted, size, store.load(folder)):
            waiting = sorted(
                pending.keys() - running.values(), key=lambda key: (order.index(key.lang), key)
            )
            for key in waiting[: workers - len(running)]:
                running[pool.submit(train, key, pending[key])] = key
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                record = future.result() | {"commit": commit}
                store.add(folder, record)
                print(
                    *running.pop(future),
                    record["best"],
                    f"{record['cpu_seconds']} s;",
                    len(pending) - 1,
                    "left",
                    flush=True,
                )


def _pending(
    wanted: dict[Key, jflt.Config], size: str, results: store.Results
) -> dict[Key, jflt.Config]:
    runs = dict(wanted)
    for cell in cells.published() if size != "smoke" else ():
        if cell.bin == 0 and all(key in wanted for key in cell.keys(size)):
            runs |= {
                key: runs_of(cell.table, "deep")[key] for key in cells.deep_keys(cell, results)
            }
    return {key: config for key, config in runs.items() if key not in results}


def _languages_by_cost(runs: dict[Key, jflt.Config]) -> list[str]:
    def seconds(lang: str) -> float:
        config = next(config for key, config in runs.items() if key.lang == lang)
        sizes = {"train_size": config.train_size, "test_size": config.test_size}
        with tempfile.TemporaryDirectory() as out:
            return jflt.sweep(out=out, lang=lang, layers=2, dry_run=True, points=[sizes])["points"][
                0
            ]["seconds"]

    return sorted({key.lang for key in runs}, key=seconds)


def train(key: Key, config: jflt.Config) -> dict[str, Any]:
    global _runs_done
    _runs_done += 1
    if _runs_done % _RUNS_BETWEEN_CLEARING == 0:
        jax.clear_caches()
    started = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        run = jflt.train(dataclasses.replace(config, out=out, threads=1))
    seconds = time.process_time() - started
    (member,) = run.result["members"]
    validation = member["scores"]["selected"]["validation"]
    record = key._asdict() | {name: member[name] for name in ("seed", "epochs", "status")}
    record |= {
        name: [round(score, 5) for score in member[name]] for name in ("best", "selected", "final")
    }
    record["validation"] = round(validation["accuracy"], 5)
    record["validation_loss"] = validation["loss"] and float(f"{validation['loss']:.5g}")
    if key.lang == "shuffle-2":  # the paper's strings never cross their brackets; these do
        record["interleaved"] = [score["accuracy"] for score in run.evaluate(sampler="uniform")]
    return record | {"cpu_seconds": round(seconds, 1)}
