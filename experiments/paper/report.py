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
from experiments.paper import cells as comparison
from experiments.paper import misses
from experiments.paper.cells import Cell
from experiments.paper.claims import CLAIMS, LEARNS, Scores
from experiments.paper.design import HERE, TABLES, Key, Results, runs_of
from jflt.cli.formats import markdown

MATCH = 10  # in points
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


def page(cells: list[Cell], results: Results, retrials: misses.Retrials) -> str:
    template = (HERE / "page.md").read_text()
    retried = [run for kind in retrials for run in kind.values()]
    return template.format(
        headline=headline(cells, results),
        learns=f"{LEARNS:.0f}",
        claims=_claims(cells),
        misses=_misses(results, retrials),
        memories=_memories(results, retrials),
        leanings=_leanings(cells),
        retrials=len(retried),
        retrial_hours=cpu_hours(retried),
        larger_grid=_larger_grid(cells, results),
        interleaved=_interleaved(cells, results),
        tables="\n\n".join(
            _table(number, list(rows))
            for number, rows in itertools.groupby(cells, lambda c: c.table)
        ),
    )


def headline(cells: list[Cell], results: Results) -> str:
    gaps = [abs(cell.gap) for cell in cells if cell.ours is not None]
    matched = sum(gap <= MATCH for gap in gaps)
    unrun = f"; {len(cells) - len(gaps)} have not been run" * (len(gaps) < len(cells))
    verdicts = collections.Counter(claim.verdict(Scores(cells, "ours")) for claim in CLAIMS)
    counts = ", ".join(
        f"{count} {_SAID_OF[verdict][count > 1]}" for verdict, count in sorted(verdicts.items())
    )
    hours = cpu_hours(results.values())
    return (
        f"{matched} of the paper's {len(cells)} cells ({matched / len(cells):.0%}) are matched "
        f"within {MATCH} points{unrun}. Of its {len(CLAIMS)} claims, {counts}. "
        f"The {len(results):,} runs took {hours:.1f} CPU hours. {_projection(results)}"
    )


def _projection(results: Results) -> str:
    """Each run that is left is taken to cost the mean of those like it."""

    def kind(key: Key) -> tuple:
        return key.lang, key.model, key.pos, key.layers

    seconds: dict[tuple, list[float]] = {}
    for key, member in results.items():
        seconds.setdefault(kind(key), []).append(member["cpu_seconds"])
    full = {key for table in TABLES for key in runs_of(table, "full")}
    known = [key for key in full if kind(key) in seconds]
    hours = sum(statistics.fmean(seconds[kind(key)]) for key in known) / 3600
    scope = (
        "the whole paper"
        if len(known) == len(full)
        else f"the same languages ({len(known):,} of {len(full):,} runs)"
    )
    return f"The full grid for {scope} is projected at {hours:,.0f} CPU hours."


def _claims(cells: list[Cell]) -> str:
    def judged(claim: Any, column: str) -> str:
        scores = Scores(cells, column)
        outcomes = dict(claim.outcomes(scores))
        against = ", ".join(case for case, passed in outcomes.items() if not passed)
        count = f"{sum(outcomes.values())} of {len(outcomes)}" + f" run, of {len(claim.cases)}" * (
            len(outcomes) < len(claim.cases)
        )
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
    language = cell.language + " (corrected labels)" * (cell.language == "tomita-3")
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


def _leanings(cells: list[Cell]) -> str:
    gaps = collections.defaultdict(list)
    for cell in cells:
        if cell.ours is not None:
            gaps[f"{cell.model} {cell.pos}".strip()].append(cell.gap)
    rows = [
        [model, len(own), sum(gap < -MATCH for gap in own), sum(gap > MATCH for gap in own)]
        for model, own in sorted(gaps.items())
    ]
    return markdown(("model", "cells", "ours is lower", "ours is higher"), rows)


def _misses(results: Results, retrials: misses.Retrials) -> str:
    rows = []
    for cell in misses.large_misses(results):
        retrial = misses.data_trial(cell, results, retrials)
        ours = f"{cell.ours:.1f}", cell.runs, f"{misses.best_run(cell, results):.1f}"
        found = "{:.1f} ({})".format(*retrial) if retrial else ""
        cause = misses.cause(cell, results, retrials)
        rows.append([cell.table, *_name(cell), cell.bin, cell.accuracy, *ours, found, cause])
    headings = ("table", "language", "model", "bin", "paper", "ours", "runs", "best run")
    return markdown((*headings, "on other data", "likely cause"), rows)


def _memories(results: Results, retrials: misses.Retrials) -> str:
    tried = {
        cell: scores
        for cell in misses.large_misses(results)
        if (scores := misses.memory_trial(cell, results, retrials))
    }
    if not tried:
        return "Not run yet."
    rows = [
        [cell.language, cell.bin, cell.accuracy, f"{plain:.1f}", f"{remembering:.1f}"]
        for cell, (plain, remembering) in tried.items()
    ]
    gaps = [remembering - cell.accuracy for cell, (_, remembering) in tried.items()]
    above, below = (sum(sign * gap > misses.LARGE_MISS for gap in gaps) for sign in (1, -1))
    return (
        markdown(("language", "bin", "paper", "without memories", "with them"), rows)
        + f"\n\nWith them, {len(gaps) - above - below} of these {len(gaps)} are within "
        f"{misses.LARGE_MISS} points of the paper, {above} above that and {below} below."
    )


def _larger_grid(cells: list[Cell], results: Results) -> str:
    """Of the cells that have been run at both sizes."""
    rows = []
    counter_cells = (cell for cell in cells if cell.table == "8")
    for name, group in itertools.groupby(counter_cells, _name):
        bins = list(group)
        standard, full = (
            comparison.members_of(bins[0], results, (size,)) for size in ("standard", "full")
        )
        if standard and full:
            figures = (
                [cell.accuracy for cell in bins],
                [comparison.five_best(standard, cell.bin) for cell in bins],
                [comparison.single_best(standard, cell.bin) for cell in bins],
                [comparison.five_best(full, cell.bin) for cell in bins],
            )
            rows.append([*name, *map(by_bin, figures)])
    headings = ("language", "model", "paper", "standard", "its best run", "full")
    return markdown(headings, rows) if rows else "Not run yet."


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
        rows.append([*name, *figures[:2], figures[2] + " †" * bins[0].early_stopped, bins[0].runs])
    return f"### Table {number}\n\n" + markdown(
        ("language", "model", "paper", "ours", "selected", "runs"), rows
    )
