"""Turns the stored runs of the checks into their page, figure and data file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from experiments import members, pages
from experiments.checks.claims import CLAIMS, SOLVED, Claim, LossClaim
from experiments.checks.design import CHECKS, Results
from jflt._base import drawing
from jflt._base.tables import markdown
from jflt._base.text import window


def texts(results: Results) -> dict[str, str]:
    """Gives the page and its data file, by their paths under docs/results/."""
    rows = [
        (claim.text, claim.measured(results), "yes" if claim.holds(results) else "no")
        if _has_run(claim, results)
        else (claim.text, "", "not run yet")
        for claim in CLAIMS
    ]
    page = pages.filled(
        Path(__file__).with_name("page.md"),
        found=sum(verdict == "yes" for *_, verdict in rows),
        count=len(rows),
        claims=markdown(("Expectation", "Measured", "Met"), rows),
        short_strings=_short_strings(results),
        hours=members.cpu_hours(results.values()),
    )
    headings = "check", "language", "run", "seed", "lengths", "score", "value"
    return {
        "model-checks.md": page,
        "data/model-checks.csv": pages.csv_text(headings, _all(results)),
    }


def figure(results: Results) -> Figure:
    """Draws a row for each expectation about accuracy, with a mark for each seed."""
    shown = [claim for claim in CLAIMS if isinstance(claim, Claim) and _has_run(claim, results)]
    drawn, (axes,) = drawing.panels(1, 1, (9.2, 1.2 + 0.23 * len(shown)))
    for side, marker, colour in zip(("high", "low"), "ox", drawing.COLOURS, strict=False):
        points = [
            (100 * value, row)
            for row, claim in enumerate(shown)
            if (measure := getattr(claim, side))
            for value in measure.seeds(results)
        ]
        label = (
            "a seed that should do well"
            if side == "high"
            else "a seed to compare with, or that should fail"
        )
        axes.plot(*np.reshape(points, (-1, 2)).T, marker, color=colour, alpha=0.7, label=label)
    axes.axvline(100 * SOLVED, color="0.6", linestyle=":")
    axes.set_yticks(range(len(shown)), [claim.text for claim in shown])
    for label_of_row, claim in zip(axes.get_yticklabels(), shown, strict=True):
        label_of_row.set_fontweight("normal" if claim.holds(results) else "bold")
    axes.grid(axis="y", color="0.92")
    axes.set(xlabel="percent right", xlim=(-3, 103), ylim=(len(shown) - 0.4, -0.6))
    drawn.legend(loc="outside upper right", ncols=2)
    return drawn


def _has_run(claim: Claim | LossClaim, results: Results) -> bool:
    return CHECKS[claim.check].keys() <= results.keys()


def _short_strings(results: Results) -> str:
    names = {"distinct": "a set of distinct strings", "repeats": "a set with repeats"}
    rows = []
    for key in filter(results.__contains__, CHECKS["short-strings"]):
        seeds = (f"{100 * member['selected'][-1]:.1f}" for member in results[key]["members"])
        rows.append(
            (names.get(key.model.removeprefix("lstm, "), "fresh batches"), ", ".join(seeds))
        )
    return markdown(("Training strings", "Each seed's accuracy at lengths 101-500"), rows)


def _all(results: Results) -> Iterator[tuple[object, ...]]:
    """Yields every accuracy and loss of every seed on every test bin."""
    for check, keys in CHECKS.items():
        for key in filter(results.__contains__, keys):
            for member in results[key]["members"]:
                for test_bin, scores in zip(results[key]["bins"], member["scores"], strict=True):
                    for name, value in scores.items():
                        yield check, *key, member["seed"], window(test_bin["lengths"]), name, value
