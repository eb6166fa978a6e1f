"""Runs the studies of modern recurrent models, going on from stored runs, and writes the page."""

from experiments import pages, records, training
from experiments.modern_rnns import design, report


def main() -> None:
    parser = training.parser("modern_rnns", __doc__)
    parser.add_argument("--study", choices=design.STUDIES, help="only this study")
    _, langs, models = (list(dict.fromkeys(values)) for values in zip(*design.KEYS, strict=True))
    parser.add_argument("--model", choices=models, action="append", help="only this model or --pos")
    parser.add_argument("--lang", choices=langs, action="append", help="only this language")
    parser.add_argument("--parts", type=int, default=1, help="processes that share the runs")
    parser.add_argument("--part", type=int, default=0, help="which of them this is, from 0")
    flags = parser.parse_args()
    if not 0 <= flags.part < flags.parts:
        parser.error("--part must be at least 0, and less than --parts.")
    root = flags.results or records.RESULTS
    chosen = [
        key
        for key in design.KEYS
        if flags.study in (None, key.study)
        and key.model in (flags.model or models)
        and key.lang in (flags.lang or langs)
    ]
    for key in () if flags.report_only else chosen[flags.part :: flags.parts]:
        runs = {key: design.config_of(key)}
        training.train(design.folder_of(root, key), runs, design.summary, flags.workers)
    results = design.load(root)
    texts = {report.PAGE.name: report.page(results)}
    pages.write(root, texts, {report.PAGE.stem: lambda: report.figure(results)})


if __name__ == "__main__":
    main()
