"""Draws a comparison's figure: accuracy against length, with a panel for each language."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from jflt._base.drawing import COLOURS, panels, wrapped
from jflt._base.parsing import Record
from jflt.analysis.comparison.score_table import ScoreTable
from jflt.sweeps.scores import SCORES

_MARKERS, _DASHES = "osD^vPX<>", ("-", "--", ":", "-.")
_COLUMNS = 4
_MAX_TICKS = 5


def length_curves(table: ScoreTable) -> Figure:
    """Draws a line for each model. A point stands at the end of a bin, and a band spans seeds."""
    langs = [
        lang for lang in table.langs if any(entry["bins"] for entry in table.row(lang).values())
    ]
    figure, all_axes = panels(len(langs), _COLUMNS, (2.4, 1.9), sharey=True)
    styles = _line_styles(table.models)
    for number, (axes, lang) in enumerate(zip(all_axes, langs, strict=True)):
        _draw_language(axes, table, lang, styles)
        if number % _COLUMNS == 0:
            axes.set_ylabel(wrapped(f"{SCORES[table.score].title}, %", 24, 2))

    drawn = {name for lang in langs for name, entry in table.row(lang).items() if entry["bins"]}
    drawn_styles = {model: style for model, style in styles.items() if model in drawn}
    _add_legend(figure, drawn_styles, min(_COLUMNS, len(langs)))
    return figure


def _line_styles(models: list[str]) -> dict[str, Record]:
    """Returns a style for each model. The first model leads the report, so its line is thicker."""
    return {
        model: {
            "color": COLOURS[number % len(COLOURS)],
            "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "markersize": 3.5,
            "linewidth": 2.2 if number == 0 and len(models) > 1 else 1.1,
        }
        for number, model in enumerate(models)
    }


def _draw_language(axes: Axes, table: ScoreTable, lang: str, styles: dict[str, Record]) -> None:
    entries = {name: entry for name, entry in table.row(lang).items() if entry["bins"]}
    models = [model for model in table.models if model in entries]
    opacity = min(0.12, 0.7 / len(table.models))
    ticks = set()
    for model in reversed(models):  # The first model is drawn last, on top of the others.
        bins = [record for record in entries[model]["bins"] if table.samples(record)]
        ends = [max(1, record["lengths"][1]) for record in bins]
        scores = [record[table.score] for record in bins]
        low = [100 * min(score["samples"]) for score in scores]
        high = [100 * max(score["samples"]) for score in scores]
        axes.fill_between(ends, low, high, color=styles[model]["color"], alpha=opacity, linewidth=0)
        axes.plot(ends, [100 * score["mean"] for score in scores], **styles[model])
        ticks.update(ends)
    # The panels share this axis, and a scaled score may lie below 0.
    every_bin = (record for entry in table.entries for record in entry["bins"])
    lowest = min([0.0, *(sample for record in every_bin for sample in table.samples(record))])
    axes.set(xscale="log", ylim=(100 * lowest - 4, 104), xlabel="length")

    title = f"{wrapped(lang, 30, 2)}\n({wrapped(entries[models[0]]['class'], 28, 1)})"
    if cautions := table.cautions(lang):
        title += f"\n{wrapped(', '.join(cautions), 30, 3)}"
    axes.set_title(title, size=8.5)
    shown = sorted(ticks)[:: math.ceil(len(ticks) / _MAX_TICKS) or 1]
    axes.set_xticks(shown, list(map(str, shown)))
    axes.xaxis.set_minor_locator(NullLocator())


def _add_legend(figure: Figure, styles: dict[str, Record], columns: int) -> None:
    """Puts the legend under the panels, and makes the figure taller by the room that it needs."""
    labels = [wrapped(model, 28, 3) for model in styles]
    most_lines = max(1 + label.count("\n") for label in labels)
    inches = math.ceil(len(labels) / columns) * (0.06 + 0.14 * most_lines)
    figure.set_figheight(figure.get_figheight() + 0.3 + inches)
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=8)
