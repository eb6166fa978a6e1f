"""Measures each part in a process of its own, and writes docs/results/benchmark.md."""

import argparse
import concurrent.futures as futures
import json
import multiprocessing
import os

from experiments import pages, records
from experiments.benchmark import overview, report
from experiments.benchmark.measured import Measured, machine, measure

_PARTS = (
    "speed",
    "width",
    "avx2",
    "models",
    "recurrences",
    "transduction",
    "pytorch_engine",
    "prefixes",
    "growth",
    "cores",
    "one_member",
    "startup",
    "sweeps",
    "languages",
    "accelerator",
)
_ON_ALL_CORES = ("cores", "one_member", "startup", "accelerator")


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.benchmark", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=_PARTS, action="append", help="measure only this part")
    choice.add_argument(
        "--report_only", action="store_true", help="write the page from the stored results"
    )
    arguments = parser.parse_args()
    if arguments.report_only:
        _write_page(report.load())
        return
    for name in arguments.only or _PARTS:
        measured, parts = _measure_in_a_process(name), report.load()
        parts[name] = {"machine": machine(), "facts": measured.facts, "tables": measured.tables}
        report.STORED.write_text(json.dumps({"format": 2} | parts, indent=1) + "\n")
        for table, rows in measured.tables.items():
            print(f"{table}\n{report.whole_table(rows)}\n", flush=True)
        _write_page(parts)


def _measure_in_a_process(name: str) -> Measured:
    cores = os.sched_getaffinity(0)
    if name != "accelerator":
        os.environ["JAX_PLATFORMS"] = "cpu"
    os.sched_setaffinity(0, cores if name in _ON_ALL_CORES else {min(cores)})
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        measured = process.submit(measure, name).result()
    os.sched_setaffinity(0, cores)
    os.environ.pop("JAX_PLATFORMS", None)
    return measured


def _write_page(parts: report.Parts) -> None:
    figures = {"speed": lambda: overview.figure(report.tables_of(parts))}
    pages.write(records.RESULTS, report.texts(parts), figures)


if __name__ == "__main__":
    main()
