"""Runs the studies on MQAR and RegBench, going on from the stored runs, and writes their page."""

from experiments import records, training
from experiments.in_context import design, report


def main() -> None:
    parser = training.parser("in_context", __doc__)
    parser.add_argument("--lang", choices=("mqar", "regbench"), help="only this study")
    flags = parser.parse_args()
    root = flags.results or records.RESULTS
    folder = root / "in-context"
    for key, config in design.RUNS.items():
        if not flags.report_only and flags.lang in (None, key.lang):
            training.train(folder, {key: config}, design.summarize, flags.workers)
    page = records.pages_for(root) / "results" / "in-context.md"
    page.parent.mkdir(exist_ok=True)
    page.write_text(report.page(records.load(folder, design.Key)))
    print(f"Wrote {page}")


if __name__ == "__main__":
    main()
