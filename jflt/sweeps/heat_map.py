"""Draws the rows of `jflt.table` as a heat map, with languages down the side and models across.

It is apart from table.py so that printing a table does not load Matplotlib.
"""

import numpy as np
from matplotlib.figure import Figure

from jflt._base.drawing import panels, wrapped
from jflt._base.parsing import Record
from jflt._base.text import percent
from jflt.models.catalogue import has_setting
from jflt.sweeps.aggregate import DEFAULT_BY, grouped, labels_of
from jflt.sweeps.scores import DEFAULT_SCORE, SCORES

_BINS = ("shortest bin", "longest bin")


def heat_map(rows: list[Record]) -> Figure:
    """Draws the selected score by language and model, in the shortest and the longest bin."""
    cells = _cells(rows)
    languages, models = (sorted(set(names)) for names in zip(*cells, strict=True))
    row_labels = [wrapped(label, 30) for label in languages]
    column_labels = [wrapped(label, 12) for label in models]
    widest = max(len(part) for label in row_labels for part in label.split("\n"))
    row_height = 0.15 + 0.15 * max(label.count("\n") + 1 for label in row_labels)
    # A panel grows with its labels and its cells. The sizes are in inches.
    size = (0.8 + 0.04 * widest + 0.95 * len(models), 1.6 + row_height * len(languages))
    figure, all_axes = panels(2, 2, size, sharey=True)
    for index, (axes, title) in enumerate(zip(all_axes, _BINS, strict=True)):
        values = np.full((len(languages), len(models)), np.nan)
        for (language, model), by_bin in cells.items():
            y, x = languages.index(language), models.index(model)
            accuracy = by_bin[index]["selected"]
            if accuracy is None:  # The run was stored without this score.
                continue
            values[y, x] = 100 * accuracy
            axes.text(
                x,
                y,
                percent(accuracy) + ("\nnot finite" if by_bin[index].get("not_finite") else ""),
                ha="center",
                va="center",
                color="black" if accuracy > 0.6 else "white",
            )
        image = axes.imshow(values, "viridis", vmin=0, vmax=100, aspect="auto")
        axes.set_xticks(range(len(models)), column_labels, fontsize=8)
        axes.set_yticks(range(len(languages)), row_labels)
        axes.set(title=title, xlabel="model")
    all_axes[0].set(ylabel="language")
    score = rows[0]["score"]
    label = "strings right" if score == DEFAULT_SCORE else SCORES[score].title
    figure.colorbar(image, ax=all_axes, label=f"{label}, %")
    return figure


def _cells(rows: list[Record]) -> dict[tuple[str, str], tuple[Record, Record]]:
    """Returns the rows of the shortest and the longest bin, by the labels of language and model."""
    cells = {}
    for group in grouped(rows, list(labels_of(rows[0]))):
        shortest, longest = group[0], group[-1]
        labels = labels_of(shortest)
        data = [f"{name}={value}" for name, value in labels.items() if name not in DEFAULT_BY]
        language, model = " ".join([shortest["lang"], *data]), shortest["model"]
        if has_setting(model, "pos"):
            model += f"\n{shortest['pos']}"
        cells[language, model] = shortest, longest
    return cells
