"""Runs the search for a recipe, going on from the stored results; writes its page and flag file."""

from experiments import members, pool, store
from experiments.recipe import design, report
from jflt import Config


def main() -> None:
    flags = pool.parser("recipe", __doc__).parse_args()
    folder = (flags.results or store.RESULTS) / "recipe"

    def wanted(results: design.Results) -> dict[design.Key, Config]:
        return {key: design.config_of(key) for key in design.wanted(results)}

    if not flags.report_only:
        pool.run_all(folder, design.Key, wanted, members.of_ensemble, flags.workers)
    results, pages = store.load(folder, design.Key), store.pages_for(folder.parent)
    (pages / "recipe.md").write_text(report.page(results))
    if winner := design.winner(results):
        beside = report.HERE if pages == store.DOCS else pages
        (beside / "best.flags").write_text(report.flag_file(winner))
    print(f"Wrote {pages / 'recipe.md'}")


if __name__ == "__main__":
    main()
