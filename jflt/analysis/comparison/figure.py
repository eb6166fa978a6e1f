"""Accuracy against length: a panel for each language, and a line for each model."""

import itertools
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from jflt._base.drawing import COLOURS, panels, wrapped
from jflt.analysis.comparison.standings import SCORE_NAMES, Standings

_MARKERS, _DASHES = "osD^vPX<>", ("-", "--", ":", "-.")
_MOST_TICKS = 5


def length_curves(standings: Standings) -> Figure:
    """A point stands at the end of its bin, and a band spans the seeds."""
    langs = [own for own in standings.langs if any(e["bins"] for e in standings.on(own).values())]
    figure, all_axes = panels(len(langs), 4, (2.4, 1.9), sharey=True)
    looks = zip(standings.models, itertools.cycle(_MARKERS))
    styles: dict[str, dict[str, Any]] = {
        model: {
            "color": COLOURS[number % len(COLOURS)],
            "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)],
            "marker": marker,
            "markersize": 3.5,
            "linewidth": 2.2 if number == 0 and len(standings.models) > 1 else 1.1,
        }
        for number, (model, marker) in enumerate(looks)
    }
    drawn, shade = set(), min(0.12, 0.7 / len(standings.models))
    for number, (axes, lang) in enumerate(zip(all_axes, langs, strict=True)):
        entries = {name: entry for name, entry in standings.on(lang).items() if entry["bins"]}
        ticks = set()
        for model in filter(entries.__contains__, reversed(standings.models)):
            ends = [max(1, own["lengths"][1]) for own in entries[model]["bins"]]
            scores = [own[standings.score] for own in entries[model]["bins"]]
            low, high = ([100 * edge(own["samples"]) for own in scores] for edge in (min, max))
            axes.fill_between(
                ends, low, high, color=styles[model]["color"], alpha=shade, linewidth=0
            )
            axes.plot(ends, [100 * own["mean"] for own in scores], **styles[model])
            ticks |= set(ends)
            drawn.add(model)
        axes.set(xscale="log", ylim=(-4, 104), xlabel="length")
        title = f"{wrapped(lang, 30, 2)}\n({wrapped(entries[model]['class'], 28, 1)})"
        if cautions := standings.cautions(lang):
            title += f"\n{wrapped(', '.join(cautions), 30, 3)}"
        axes.set_title(title, size=8.5)
        shown = sorted(ticks)[:: -(-len(ticks) // _MOST_TICKS)]
        axes.set_xticks(shown, list(map(str, shown)))
        axes.xaxis.set_minor_locator(NullLocator())
        if number % 4 == 0:
            axes.set_ylabel(f"{SCORE_NAMES[standings.score]}, %")
    models = [model for model in standings.models if model in drawn]
    labels, columns = [wrapped(model, 28, 3) for model in models], min(4, len(langs))
    lines = -(-len(labels) // columns) * (0.06 + 0.14 * max(1 + own.count("\n") for own in labels))
    figure.set_figheight(figure.get_figheight() + 0.3 + lines)
    handles = [Line2D([], [], **styles[model]) for model in models]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, fontsize=8)
    return figure
