"""Decides which runs of the reproduction are still to do, and in what order."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import jflt
from experiments import members, pool, store
from experiments.paper import cells
from experiments.paper.design import Key, Results, runs_of
from jflt.parsing import Record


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
    done = store.load(folder, Key)
    left = {k: c for k, c in _with_deep_runs(wanted, size, done).items() if k not in done}
    order = _languages_by_cost(left)

    def in_order(results: Results) -> dict[Key, jflt.Config]:
        runs = _with_deep_runs(wanted, size, results)
        keys = sorted(runs)
        return {key: runs[key] for lang in order for key in keys if key.lang == lang}

    pool.run_all(folder, Key, in_order, summarize, workers)


def _with_deep_runs(
    wanted: dict[Key, jflt.Config], size: str, results: Results
) -> dict[Key, jflt.Config]:
    runs = dict(wanted)
    for cell in cells.published() if size != "smoke" else ():
        if cell.bin == 0 and all(key in wanted for key in cell.keys(size)):
            runs |= {
                key: runs_of(cell.table, "deep")[key] for key in cells.deep_keys(cell, results)
            }
    return runs


def _languages_by_cost(runs: dict[Key, jflt.Config]) -> list[str]:
    def seconds(lang: str) -> float:
        config = next(config for key, config in runs.items() if key.lang == lang)
        sizes = {"train_size": config.train_size, "test_size": config.test_size}
        with tempfile.TemporaryDirectory() as out:
            report = jflt.sweep(out=out, lang=lang, layers=2, dry_run=True, points=[sizes])
        return report["points"][0]["seconds"]

    langs = {key.lang for key in runs}
    return sorted(langs, key=seconds) if len(langs) > 1 else list(langs)


def summarize(run: jflt.Run) -> Record:
    (member,) = run.result["members"]
    record = members.compact(member)
    if run.config.lang == "shuffle-2":  # the paper's strings never cross their brackets; these do
        record["interleaved"] = [score["accuracy"] for score in run.evaluate(sampler="uniform")]
    return record
