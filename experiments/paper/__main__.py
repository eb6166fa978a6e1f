"""Runs the paper's tables, going on from the stored results, and writes the comparison."""

import argparse
import re
from pathlib import Path

from experiments.paper import cells, heat_map, report, runner, store
from experiments.paper.design import HERE, SIZES, TABLES
from jflt import language
from jflt.training.devices import usable_cores


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.paper", description=__doc__)
    parser.add_argument("--table", choices=("all", *TABLES), default="all")
    parser.add_argument("--size", choices=SIZES, default="standard")
    parser.add_argument(
        "--lang", type=language, action="append", default=[], help="only this language"
    )
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument(
        "--results", type=Path, help="experiments/results, or sweeps/smoke for smoke"
    )
    parser.add_argument("--report_only", action="store_true", help="train nothing")
    flags = parser.parse_args()

    folder = flags.results or (Path("sweeps/smoke") if flags.size == "smoke" else store.RESULTS)
    if flags.size == "smoke" and folder.resolve() == store.RESULTS.resolve():
        parser.error("smoke runs are too short to be stored with the real results")
    if not flags.report_only:
        tables = TABLES if flags.table == "all" else (flags.table,)
        runner.run_tables(
            tables, flags.size, [lang.name for lang in flags.lang], folder, flags.workers
        )
    _write_reports(folder, flags.size)


def _write_reports(folder: Path, size: str) -> None:
    results = store.load(folder)
    compared = cells.compare(results, ("smoke",)) if size == "smoke" else cells.compare(results)
    docs = HERE.parents[1] / "docs" if folder.resolve() == store.RESULTS.resolve() else folder
    (folder / "comparison.csv").write_text(report.comparison_csv(compared))
    (docs / "reproduction.md").write_text(report.page(compared, results))
    heat_map.draw(compared, docs / "reproduction.png")
    headline = report.headline(compared, results)
    if docs != folder:
        readme = docs.parent / "README.md"
        marked = r"(?s)(?<=<!-- reproduction -->\n).*(?=<!-- /reproduction -->)"
        readme.write_text(re.sub(marked, f"{headline}\n", readme.read_text()))
    print(headline)


if __name__ == "__main__":
    main()
