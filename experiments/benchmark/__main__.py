"""Measures each section in a process of its own, and writes docs/results/benchmark.md."""

import argparse
import concurrent.futures as futures
import json
import multiprocessing
import os
from pathlib import Path

from experiments.benchmark import overview, report
from jflt._base import drawing

_ROOT = Path(__file__).parents[2]
_FIGURES, _PAGE = _ROOT / "experiments/results/benchmark.json", _ROOT / "docs/results/benchmark.md"
_SECTIONS = (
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
    parser.add_argument("--only", choices=_SECTIONS, action="append")
    for name in parser.parse_args().only or _SECTIONS:
        cores = os.sched_getaffinity(0)
        if name != "accelerator":
            os.environ["JAX_PLATFORMS"] = "cpu"
        os.sched_setaffinity(0, cores if name in _ON_ALL_CORES else {min(cores)})
        with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            tables = process.submit(report.measure, name).result()
        os.sched_setaffinity(0, cores)
        os.environ.pop("JAX_PLATFORMS", None)

        stored = json.loads(_FIGURES.read_text()) if _FIGURES.exists() else {}
        stored[name] = {"machine": report.machine(), "tables": tables}
        sections = {section: stored[section] for section in _SECTIONS if section in stored}
        _FIGURES.write_text(json.dumps({"format": 1} | sections, indent=1) + "\n")
        _PAGE.write_text(report.page(sections))
        with drawing.style():
            drawn = drawing.rendered(overview.figure(sections), "png", 120)
        (_ROOT / "docs" / overview.FIGURE).write_bytes(drawn)
        print(report.tables_of({name: sections[name]}), flush=True)


if __name__ == "__main__":
    main()
