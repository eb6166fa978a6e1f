"""Sets the outcome of each stored run beside the known answer, and writes their page."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments import members
from experiments.known_answers.design import ANSWERS, FURTHER, Answer, Key
from jflt._base import drawing
from jflt._base.parsing import Record
from jflt._base.tables import markdown
from jflt.analysis.comparison.outcomes import FIT_ACCURACY, GENERALIZE_ACCURACY, TIMES_LONGER

Results = dict[Key, Record]

PAGE = Path("results") / "known-answers.md"
_BINS = ("training lengths", "three times as long")
_COLOURS = dict(
    zip(("generalizes", "fits_only", "fails", "does_not_fit"), drawing.COLOURS, strict=False)
)


def agreements(results: Results) -> int:
    """Counts the answers that were found. One that has not been run does not count."""
    return sum(_verdict(answer, results) == "yes" for answer in ANSWERS)


def page(results: Results) -> str:
    cells = [
        _row(answer.key, results)
        | {"known outcome": _in_words(answer.outcome), "agrees": _verdict(answer, results)}
        | {"source": answer.source}
        for answer in ANSWERS
    ]
    further = [_row(key, results) for key in FURTHER]
    return (
        (Path(__file__).parent / "page.md")
        .read_text()
        .format(
            agreements=agreements(results),
            count=len(ANSWERS),
            minutes=60 * members.cpu_hours(results.values()),
            cells=markdown(list(cells[0]), [list(row.values()) for row in cells]),
            further=markdown(list(further[0]), [list(row.values()) for row in further]),
        )
    )


def _verdict(answer: Answer, results: Results) -> str:
    if answer.key not in results:
        return "not run"
    return "yes" if answer.agrees_with(results[answer.key]["outcome"]) else "NO"


def _in_words(outcome: str) -> str:
    return outcome.replace("_", " ").replace("fails", "does not generalize")


def _row(key: Key, results: Results) -> dict[str, str]:
    row = {"model": key.architecture, "task": key.lang}
    if key not in results:
        return row | dict.fromkeys((*_BINS, "outcome"), "")
    for title, seeds in zip(_BINS, _deciding_bins(results[key]), strict=True):
        row[title] = ", ".join(f"{100 * accuracy:.0f}" for accuracy in seeds)
    return row | {"outcome": _in_words(results[key]["outcome"])}


def _deciding_bins(record: Record) -> tuple[list[float], list[float]]:
    """Returns each seed's accuracy on the first bin, and on the last bin that decides."""
    ends = [longest for _, longest in record["bins"]]
    return record["accuracy"][0], record["accuracy"][ends.index(TIMES_LONGER * ends[0])]


def figure(results: Results) -> bytes:
    """Draws a row for each answer with a dot for each seed, coloured by what is known."""
    order = list(_COLOURS)
    answers = sorted((a for a in ANSWERS if a.key in results), key=lambda a: order.index(a.outcome))
    with drawing.style():
        drawn = Figure((8.5, 1.2 + 0.2 * len(answers)), layout="constrained")
        panels = drawn.subplots(1, 2, sharey=True)
        for row, answer in enumerate(answers):
            for axes, seeds in zip(panels, _deciding_bins(results[answer.key]), strict=True):
                percents = [100 * accuracy for accuracy in seeds]
                axes.scatter(percents, [row] * len(seeds), c=_COLOURS[answer.outcome], alpha=0.6)
        for axes, title, mark in zip(
            panels, _BINS, (FIT_ACCURACY, GENERALIZE_ACCURACY), strict=True
        ):
            axes.axvline(100 * mark, color="0.4", linestyle=":")
            axes.set(title=title, xlabel="exact match, %", xlim=(-4, 104))
        labels = [f"{answer.architecture} on {answer.lang}" for answer in answers]
        panels[0].set_yticks(range(len(answers)), labels, size=7)
        panels[0].invert_yaxis()
        keys = [panels[0].scatter([], [], c=colour) for colour in _COLOURS.values()]
        names = [f"known: {_in_words(outcome)}" for outcome in order]
        drawn.legend(keys, names, loc="outside lower center", ncols=len(keys))
        return drawing.rendered(drawn, "png", 110)
