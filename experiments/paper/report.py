"""Turns the stored runs and the published scores into the reproduction's page and data files."""

import collections
import dataclasses
import statistics

from experiments import pages
from experiments.members import by_bin, cpu_hours
from experiments.paper import caps, misses, runner
from experiments.paper import cells as comparison
from experiments.paper.cells import MATCH, Cell
from experiments.paper.claims import CLAIMS, LEARNS, Claim, Scores, exceptions
from experiments.paper.design import HERE, TABLES, Key, Results, runs_of
from jflt import Config
from jflt._base.tables import markdown
from jflt._base.text import listed

_SAID_OF = {  # one claim, and several
    "holds": ("holds", "hold"),
    "holds in part": ("holds in part", "hold in part"),
    "fails": ("fails", "fail"),
    "not judged yet": ("is not judged yet", "are not judged yet"),
}


def texts(
    cells: list[Cell], results: Results, retrials: misses.Retrials, capped: caps.Caps
) -> dict[str, str]:
    """Gives the page and its data files, by their paths under docs/results/."""
    retried = [run for runs in retrials.values() for run in runs.values()]
    needed = runner.still_needed(_full_grid(), "full", results)
    causes = [misses.cause(cell, results, retrials) for cell in misses.large_misses(cells)]
    explained = {suspect.folder: causes.count(suspect.name) for suspect in misses.SUSPECTS}
    at_a_cap = [cell for cell in cells if caps.decides(cell, results, capped)]
    between = [cell for cell in cells if cell.ours is not None and not _is_in_a_corner(cell)]
    page = pages.filled(
        HERE / "page.md",
        headline=headline(cells),
        in_corners=sum(map(_is_in_a_corner, cells)),
        between=len(between),
        matched_between=sum(abs(cell.gap) <= MATCH for cell in between),
        cost=cost(cells, results),
        skipped=len(_full_grid().keys() - results.keys() - needed.keys()),
        learns=LEARNS,
        claims=_claims(cells),
        exceptions=_exceptions(cells, results),
        leanings=_leanings(cells),
        within=caps.DECIDES_WITHIN,
        at_a_cap=len(at_a_cap),
        misses=len(causes),
        explained=explained,
        unexplained=len(causes) - sum(explained.values()),
        retrials=len(retried),
        retrial_hours=cpu_hours(retried),
        interleaved=_interleaved(cells, results),
    )
    return {
        "reproduction.md": page,
        "data/reproduction.csv": _every_score(cells),
        "data/reproduction-misses.csv": _misses(cells, results, retrials),
        "data/reproduction-caps.csv": _caps(at_a_cap, results, capped),
    }


def headline(cells: list[Cell]) -> str:
    """Gives the main finding, for the page and the README."""
    gaps = [abs(cell.gap) for cell in cells if cell.ours is not None]
    matched = sum(gap <= MATCH for gap in gaps)
    unrun = f", and {len(cells) - len(gaps)} have not been run" if len(gaps) < len(cells) else ""
    return (
        f"jflt matches {matched} of the paper's {len(cells)} scores ({matched / len(cells):.0%}) "
        f"to within {MATCH} points{unrun}. The paper makes {len(CLAIMS)} claims. If we report "
        f"the models with the best test scores, as it does, {_verdict_counts(cells, 'ours')}. "
        f"If we pick the models by validation, {_verdict_counts(cells, 'ours_selected')}."
    )


def _is_in_a_corner(cell: Cell) -> bool:
    """Says whether both scores are near 0, or both near 100."""
    both = cell.accuracy, cell.ours or 0
    return cell.ours is not None and (max(both) <= MATCH or min(both) >= 100 - MATCH)


def _verdict_counts(cells: list[Cell], column: str) -> str:
    """Counts the claims by their verdict, as in "6 of the claims hold and 2 fail"."""
    counts = collections.Counter(claim.verdict(Scores(cells, column)) for claim in CLAIMS)
    if counts["holds"] == len(CLAIMS):
        return "all of the claims hold"
    found = [verdict for verdict in _SAID_OF if counts[verdict]]
    return listed(
        f"{counts[verdict]}{' of the claims' if verdict == found[0] else ''} "
        f"{_SAID_OF[verdict][counts[verdict] > 1]}"
        for verdict in found
    )


def _full_grid() -> dict[Key, Config]:
    return {key: config for table in TABLES for key, config in runs_of(table, "full").items()}


def cost(cells: list[Cell], results: Results) -> str:
    """Says what the runs cost. Each that is left is taken to cost the mean of those like it."""
    spent = f"{len(results):,} runs took {cpu_hours(results.values()):.1f} CPU hours"
    if not (left := runner.still_needed(_full_grid(), "full", results)):
        return f"Every score on this page comes from the full grid, whose {spent}."
    seconds = collections.defaultdict(list)
    for key, member in results.items():
        seconds[key.kind].append(member["cpu_seconds"])
    full = sum(cell.size == "full" for cell in cells)
    text = f"{full} scores rest on the full grid. The {spent}"
    if any(key.kind not in seconds for key in left):
        return f"{text}."
    hours = sum(statistics.fmean(seconds[key.kind]) for key in left) / 3600
    return f"{text}, and the other {len(left):,} would take about {hours:,.1f} more."


def _claims(cells: list[Cell]) -> str:
    def judged(claim: Claim, column: str) -> str:
        scores = Scores(cells, column)
        outcomes = dict(claim.outcomes(scores))
        against = ", ".join(case for case, passed in outcomes.items() if not passed)
        count = f"{sum(outcomes.values())} of {len(outcomes)}"
        if len(outcomes) < len(claim.cases):
            count += f" run, of {len(claim.cases)}"
        return f"{claim.verdict(scores)} ({count}{against and f'; not {against}'})"

    rows = [
        f"| {c.text} | {c.rule} | {judged(c, 'ours')} | {judged(c, 'ours_selected')} |"
        for c in CLAIMS
    ]
    return "\n".join(
        [
            markdown(
                ("Claim", "A case passes if", "Chosen on the test strings", "Chosen on validation"),
                [],
            ),
            *rows,
        ]
    )


def _model(cell: Cell) -> str:
    """Names a cell's model as the page's tables do."""
    return f"{cell.model}, {cell.pos}" if cell.pos else cell.model


def _exceptions(cells: list[Cell], results: Results) -> str:
    rows = [
        (cell.language, _model(cell), f"{count} of {cell.runs}")
        for cell, count in exceptions(cells, results)
    ]
    return markdown(("Language", "Model", "Runs that learn it"), rows)


def _leanings(cells: list[Cell]) -> str:
    gaps = collections.defaultdict(list)
    for cell in cells:
        if cell.ours is not None:
            gaps["bare" if cell.model == "bare" else _model(cell)].append(cell.gap)
    rows = [
        [
            model,
            len(model_gaps),
            sum(gap < -MATCH for gap in model_gaps),
            sum(gap > MATCH for gap in model_gaps),
        ]
        for model, model_gaps in sorted(gaps.items())
    ]
    return markdown(("Model", "Scores", "jflt's is lower", "jflt's is higher"), rows)


def _interleaved(cells: list[Cell], results: Results) -> str:
    rows = []
    for cell in cells:
        if (cell.language, cell.bin) == ("shuffle-2", 0) and (
            members := comparison.members_of(cell, results)
        ):
            chosen = comparison.chosen_on_validation(members)
            scores = (by_bin(100 * s for s in chosen[kind]) for kind in ("selected", "interleaved"))
            rows.append([_model(cell), *scores])
    return markdown(("Model", "Well nested", "Crossing"), rows) if rows else "Not run yet."


def _every_score(cells: list[Cell]) -> str:
    names = [field.name for field in dataclasses.fields(Cell)]
    headings = ["paper" if name == "accuracy" else name for name in names]
    return pages.csv_text(headings, map(dataclasses.astuple, cells))


_PLACE = ("language", "model", "pos", "layers", "bin")  # These fields tell cells apart.


def _place(cell: Cell) -> list[object]:
    return [getattr(cell, name) for name in _PLACE]


def _caps(cells: list[Cell], results: Results, capped: caps.Caps) -> str:
    rows = []
    for cell in cells:
        best = comparison.score(comparison.members_of(cell, results), cell.bin, best=1)
        rows.append(
            [*_place(cell), capped[cell.language][cell.bin], best, cell.ours, cell.accuracy]
        )
    return pages.csv_text((*_PLACE, "cap", "best_run", "ours", "paper"), rows)


def _misses(cells: list[Cell], results: Results, retrials: misses.Retrials) -> str:
    """Has a row for each finished retrial of a large miss, or one row if there is none."""

    def about(trial: misses.Trial) -> list[object]:
        strings = retrials[trial.suspect.folder][trial.keys[0]].get("strings")
        change = f"{trial.suspect.name} ({strings})" if strings else trial.suspect.name
        return [change, len(trial.keys), trial.before, trial.after, *trial.shift]

    of_trial = ("change", "retried_runs", "before", "after", "shift_low", "shift_high")
    rows = []
    for cell in misses.large_misses(cells):
        of_cell = [*_place(cell), cell.accuracy, cell.ours, misses.cause(cell, results, retrials)]
        done = [about(t) for t in misses.trials(cell, results, retrials) if t.after is not None]
        rows += [of_cell + trial for trial in done or [[None] * len(of_trial)]]
    return pages.csv_text((*_PLACE, "paper", "ours", "cause", *of_trial), rows)
