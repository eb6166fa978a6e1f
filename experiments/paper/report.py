"""Turns the results and the published cells into comparison.csv and the reproduction's page."""

import collections
import csv
import dataclasses
import io
import itertools
import statistics
from collections.abc import Sequence
from typing import Any

from experiments.members import by_bin, cpu_hours
from experiments.paper import caps, misses, runner
from experiments.paper import cells as comparison
from experiments.paper.cells import MATCH, Cell
from experiments.paper.claims import CLAIMS, LEARNS, Scores, exceptions
from experiments.paper.design import HERE, TABLES, Key, Results, runs_of
from jflt import Config
from jflt._base.tables import markdown

_SAID_OF = {  # one claim, and several
    "holds": ("holds", "hold"),
    "holds in part": ("holds in part", "hold in part"),
    "fails": ("fails", "fail"),
    "not judged yet": ("is not judged yet", "are not judged yet"),
}


def comparison_csv(cells: list[Cell]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in dataclasses.fields(Cell))
    writer.writerows(map(dataclasses.astuple, cells))
    return text.getvalue()


def page(cells: list[Cell], results: Results, retrials: misses.Retrials, capped: caps.Caps) -> str:
    template = (HERE / "page.md").read_text()
    retried = [run for runs in retrials.values() for run in runs.values()]
    needed = runner.still_needed(_full_grid(), "full", results)
    return template.format(
        headline=headline(cells, results, retrials),
        skipped=len(_full_grid().keys() - results.keys() - needed.keys()),
        learns=f"{LEARNS:.0f}",
        claims=_claims(cells),
        exceptions=_exceptions(cells, results),
        leanings=_leanings(cells),
        within=caps.DECIDES_WITHIN,
        caps=_caps(cells, results, capped),
        misses=_misses(cells, results, retrials),
        retrials=len(retried),
        retrial_hours=cpu_hours(retried),
        interleaved=_interleaved(cells, results),
        tables="\n\n".join(
            _table(number, list(rows))
            for number, rows in itertools.groupby(cells, lambda c: c.table)
        ),
    )


def headline(cells: list[Cell], results: Results, retrials: misses.Retrials) -> str:
    gaps = [abs(cell.gap) for cell in cells if cell.ours is not None]
    matched = sum(gap <= MATCH for gap in gaps)
    unrun = f"; {len(cells) - len(gaps)} have not been run" if len(gaps) < len(cells) else ""
    causes = [misses.cause(cell, results, retrials) for cell in misses.large_misses(cells)]
    explained = sum(causes.count(suspect.name) for suspect in misses.SUSPECTS)
    return (
        f"{matched} of the paper's {len(cells)} cells ({matched / len(cells):.0%}) are matched "
        f"within {MATCH} points{unrun}. {len(causes)} miss by more than {misses.LARGE_MISS}, and "
        f"a retrial explains {explained} of those. Of the paper's {len(CLAIMS)} claims, "
        f"{_verdict_counts(cells, 'ours')} when scores are chosen on the test bins, as they are in "
        f"the paper and in those cells. When they are chosen on validation, "
        f"{_verdict_counts(cells, 'ours_selected')}. {_cost(cells, results)}"
    )


def _verdict_counts(cells: list[Cell], column: str) -> str:
    """Counts the claims by their verdict, as in "6 hold, 1 holds in part and 1 fails"."""
    counts = collections.Counter(claim.verdict(Scores(cells, column)) for claim in CLAIMS)
    *others, last = (
        f"{counts[verdict]} {said[counts[verdict] > 1]}"
        for verdict, said in _SAID_OF.items()
        if counts[verdict]
    )
    return f"{', '.join(others)} and {last}" if others else last


def _full_grid() -> dict[Key, Config]:
    return {key: config for table in TABLES for key, config in runs_of(table, "full").items()}


def _cost(cells: list[Cell], results: Results) -> str:
    """Each run that is left is taken to cost the mean of those like it."""
    spent = f"{len(results):,} runs took {cpu_hours(results.values()):.1f} CPU hours"
    if not (left := runner.still_needed(_full_grid(), "full", results)):
        return f"Every cell has the full grid, whose {spent}."
    seconds = collections.defaultdict(list)
    for key, member in results.items():
        seconds[key.kind].append(member["cpu_seconds"])
    full = sum(cell.size == "full" for cell in cells)
    text = f"{full} cells have the full grid. The {spent}"
    if any(key.kind not in seconds for key in left):
        return f"{text}."
    hours = sum(statistics.fmean(seconds[key.kind]) for key in left) / 3600
    return f"{text}, and the other {len(left):,} would take about {hours:,.1f} more."


def _claims(cells: list[Cell]) -> str:
    def judged(claim: Any, column: str) -> str:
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
                ("claim", "each case passes if", "by the paper's score", "on validation alone"), []
            ),
            *rows,
        ]
    )


def _name(cell: Cell) -> list[str]:
    language = "tomita-3 (corrected labels)" if cell.language == "tomita-3" else cell.language
    return [
        language,
        " ".join(
            filter(
                None,
                (
                    cell.model,
                    cell.pos,
                    cell.layers and f"({cell.layers} layers)".replace("(1 layers", "(1 layer"),
                ),
            )
        ),
    ]


def _exceptions(cells: list[Cell], results: Results) -> str:
    rows = [
        (cell.language, cell.pos, f"{count} of {cell.runs}")
        for cell, count in exceptions(cells, results)
    ]
    return markdown(("language", "positions", "runs that learn it"), rows)


def _leanings(cells: list[Cell]) -> str:
    gaps = collections.defaultdict(list)
    for cell in cells:
        if cell.ours is not None:
            gaps[f"{cell.model} {cell.pos}".strip()].append(cell.gap)
    rows = [
        [
            model,
            len(model_gaps),
            sum(gap < -MATCH for gap in model_gaps),
            sum(gap > MATCH for gap in model_gaps),
        ]
        for model, model_gaps in sorted(gaps.items())
    ]
    return markdown(("model", "cells", "ours is lower", "ours is higher"), rows)


def _caps(cells: list[Cell], results: Results, capped: caps.Caps) -> str:
    rows = []
    for cell in (cell for cell in cells if caps.decides(cell, results, capped)):
        best = comparison.score(comparison.members_of(cell, results), cell.bin, best=1)
        figures = capped[cell.language][cell.bin], best, cell.ours, cell.accuracy
        rows.append([*_name(cell), cell.bin, *(f"{figure:.1f}" for figure in figures)])
    return markdown(("language", "model", "bin", "cap", "best run", "ours", "paper"), rows)


def _misses(cells: list[Cell], results: Results, retrials: misses.Retrials) -> str:
    def in_words(trial: misses.Trial) -> str:
        change = retrials[trial.suspect.folder][trial.keys[0]].get("strings", trial.suspect.name)
        low, high = map(round, trial.shift)
        scores = f"{trial.before:.1f} → {trial.after:.1f} ({low:+} to {high:+})"
        return f"{change}, {len(trial.keys)} runs: {scores}"

    rows = []
    for cell in misses.large_misses(cells):
        done = (t for t in misses.trials(cell, results, retrials) if t.after is not None)
        about = [*_name(cell), cell.bin, cell.accuracy, f"{cell.ours:.1f}", _interval([cell])]
        found = "; ".join(map(in_words, done)), misses.cause(cell, results, retrials)
        rows.append([*about, cell.runs, *found])
    headings = ("language", "model", "bin", "paper", "ours", "interval", "runs")
    return markdown((*headings, "retrials", "cause"), rows)


def _interval(bins: list[Cell]) -> str:
    return " / ".join("-" if c.low is None else f"{c.low:.0f}-{c.high:.0f}" for c in bins)


def _interleaved(cells: list[Cell], results: Results) -> str:
    rows = []
    for cell in cells:
        if (cell.language, cell.bin) == ("shuffle-2", 0) and (
            members := comparison.members_of(cell, results)
        ):
            chosen = comparison.chosen_on_validation(members)
            rows.append(
                [
                    _name(cell)[1],
                    *(
                        by_bin(100 * s for s in chosen[kind])
                        for kind in ("selected", "interleaved")
                    ),
                ]
            )
    return markdown(("model", "well nested", "interleaved"), rows) if rows else "Not run yet."


def _table(number: str, cells: Sequence[Cell]) -> str:
    rows = []
    for name, group in itertools.groupby(cells, _name):
        bins = list(group)
        figures = [
            by_bin(getattr(cell, column) for cell in bins)
            for column in ("accuracy", "ours", "ours_selected")
        ]
        selected = f"{figures[2]} †" if bins[0].early_stopped else figures[2]
        rows.append([*name, *figures[:2], _interval(bins), selected, bins[0].size, bins[0].runs])
    return f"### Table {number}\n\n" + markdown(
        ("language", "model", "paper", "ours", "interval", "selected", "size", "runs"), rows
    )
