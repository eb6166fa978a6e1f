"""Runs the study of model variants, going on from the stored results, and writes its page."""

from experiments import members, pool, store
from experiments.variants import design, report


def main() -> None:
    parser = pool.parser("variants", __doc__)
    parser.add_argument("--lang", choices=design.EPOCHS, action="append", help="only this one")
    parser.add_argument("--model", choices=design.MODELS, action="append", help="only this one")
    flags = parser.parse_args()
    folder = (flags.results or store.RESULTS) / "variants"
    wanted = {
        key: design.config_of(key)
        for key in design.all_keys()
        if key.lang in (flags.lang or design.EPOCHS) and key.model in (flags.model or design.MODELS)
    }
    if not flags.report_only:
        pool.run_all(folder, design.Key, lambda _: wanted, members.of_ensemble, flags.workers)
    page = store.pages_for(folder.parent) / "variants.md"
    page.write_text(report.page(store.load(folder, design.Key)))
    print(f"Wrote {page}")


if __name__ == "__main__":
    main()
