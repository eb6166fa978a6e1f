"""Draws a comparison's figure: accuracy against length, with a panel for each language."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from jflt._base.drawing import COLOURS, panels, wrapped
from jflt._base.parsing import Record
from jflt.analysis.comparison.score_table import ScoreTable
from jflt.sweeps.scores import SCORES

_MARKERS, _DASHES = "osD^vPX<>", ("-", "--", ":", "-.")
_COLUMNS = 4
_MAX_TICKS = 5
_TRAINING_SHADE = "0.88"
_SEED_STYLE: Record = {"linewidth": 0.6, "alpha": 0.6}
_LEFT_MARGIN = 1.8  # The axis starts at the end of the shortest bin, divided by this.


def length_curves(table: ScoreTable) -> Figure:
    """Draws a line for each model, over a shade on the training lengths.

    A point is the mean over the seeds at the end of a bin. The first model also has a thin line for
    each seed, since a mean can hide that some seeds succeed and others fail.
    """
    langs = [
        lang for lang in table.langs if any(entry["bins"] for entry in table.row(lang).values())
    ]
    figure, all_axes = panels(
        len(langs), _COLUMNS, (1.75, 1.6) if len(langs) > 2 else (2.8, 2.2), sharey=True
    )
    styles = _line_styles(table.models)
    for number, (axes, lang) in enumerate(zip(all_axes, langs, strict=True)):
        _draw_language(axes, table, lang, styles)
        if number % _COLUMNS == 0:
            axes.set_ylabel(wrapped(f"{SCORES[table.score].title}, %", 20, 3), size=8)

    drawn = {name for lang in langs for name, entry in table.row(lang).items() if entry["bins"]}
    drawn_styles = {table.figure_name(m): style for m, style in styles.items() if m in drawn}
    _add_legend(figure, drawn_styles, min(_COLUMNS, len(langs)))
    return figure


def _line_styles(models: list[str]) -> dict[str, Record]:
    """Returns a style for each model.

    The first model leads the report, so its line is thicker, and no other has its colour.
    """
    first, *others = COLOURS
    return {
        model: {
            "color": others[(number - 1) % len(others)] if number else first,
            "linestyle": _DASHES[max(0, number - 1) // len(others) % len(_DASHES)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "markersize": 3.5,
            "linewidth": 2.2 if number == 0 and len(models) > 1 else 1.1,
        }
        for number, model in enumerate(models)
    }


def _draw_language(axes: Axes, table: ScoreTable, lang: str, styles: dict[str, Record]) -> None:
    entries = {name: entry for name, entry in table.row(lang).items() if entry["bins"]}
    models = [model for model in table.models if model in entries]
    ticks: set[int] = set()
    for model in reversed(models):  # The first model is drawn last, on top of the others.
        bins = [record for record in entries[model]["bins"] if table.samples(record)]
        ends = [max(1, record["lengths"][1]) for record in bins]
        scores = [record[table.score] for record in bins]
        if model == table.models[0]:
            for seed in zip(*(score["samples"] for score in scores), strict=True):
                percents = [100 * sample for sample in seed]
                axes.plot(ends, percents, color=styles[model]["color"], **_SEED_STYLE)
        axes.plot(ends, [100 * score["mean"] for score in scores], **styles[model])
        ticks.update(ends)
    # The panels share this axis, and a scaled score may lie below 0.
    every_bin = (record for entry in table.entries for record in entry["bins"])
    lowest = min([0.0, *(sample for record in every_bin for sample in table.samples(record))])
    axes.set(xscale="log", ylim=(100 * lowest - 5, 105))
    axes.set_xlabel("length (log scale)", size=8, labelpad=1)
    axes.tick_params(labelsize=7.5)
    _shade_training_lengths(axes, entries[models[0]]["train_lengths"], ticks)

    name = table.short_name(lang)
    title = f"{wrapped(name, 24, 2)}\n({wrapped(entries[models[0]]['class'], 22, 1)})"
    if cautions := table.cautions(lang):
        title += f"\n{wrapped(', '.join(cautions), 24, 3)}"
    axes.set_title(title, size=8)
    shown = sorted(ticks)[:: math.ceil(len(ticks) / _MAX_TICKS) or 1]
    axes.set_xticks(shown, list(map(str, shown)))
    axes.xaxis.set_minor_locator(NullLocator())


def _shade_training_lengths(axes: Axes, train_lengths: list[int], ends: set[int]) -> None:
    """Shades the lengths, and sets the axis to show that shade and the `ends` of all the bins."""
    shortest, longest = (max(1, length) for length in train_lengths)
    left, right = min({longest, *ends}) / _LEFT_MARGIN, 1.15 * max({longest, *ends})
    # The shade reaches a little beyond both ends, so that a single length is still to be seen.
    axes.axvspan(shortest / 1.05, longest * 1.05, color=_TRAINING_SHADE, linewidth=0, zorder=0)
    axes.set_xlim(left, right)


def _add_legend(figure: Figure, styles: dict[str, Record], columns: int) -> None:
    """Puts the legend under the panels, and makes the figure taller by the room that it needs."""
    labels = [wrapped(model, 24, 3) for model in styles]
    handles: list[Line2D | Patch] = [Line2D([], [], **style) for style in styles.values()]
    labels += ["each seed of the first model", "training lengths"]
    handles += [Line2D([], [], color=COLOURS[0], **_SEED_STYLE), Patch(color=_TRAINING_SHADE)]
    most_lines = max(1 + label.count("\n") for label in labels)
    inches = math.ceil(len(labels) / columns) * (0.06 + 0.14 * most_lines)
    figure.set_figheight(figure.get_figheight() + 0.3 + inches)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=8)
