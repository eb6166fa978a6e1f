"""The figure of a table: languages by models."""

import numpy as np
from matplotlib.figure import Figure

from jflt._base.drawing import panels, wrapped
from jflt._base.parsing import Record
from jflt._base.text import percent
from jflt.models.catalogue import has_setting
from jflt.sweeps.aggregate import DEFAULT_BY, grouped, labels_of

_BINS = ("shortest bin", "longest bin")


def heat_map(rows: list[Record]) -> Figure:
    """Draws the selected accuracy by language and model, in the shortest and the longest bin."""
    cells = {}
    for group in grouped(rows, list(labels_of(rows[0]))):
        first = group[0]
        data = [
            f"{name}={value}" for name, value in labels_of(first).items() if name not in DEFAULT_BY
        ]
        model = first["model"]
        if has_setting(model, "pos"):
            model += f"\n{first['pos']}"
        cells[" ".join([first["lang"], *data]), model] = first, group[-1]
    languages, models = (sorted(set(names)) for names in zip(*cells, strict=True))
    lines = [wrapped(label, 30) for label in languages]
    columns = [wrapped(label, 12) for label in models]
    widest = max(len(part) for label in lines for part in label.split("\n"))
    row = 0.15 + 0.15 * max(label.count("\n") + 1 for label in lines)
    size = (0.8 + 0.04 * widest + 0.95 * len(models), 1.6 + row * len(languages))
    figure, all_axes = panels(2, 2, size, sharey=True)
    for index, (axes, title) in enumerate(zip(all_axes, _BINS, strict=True)):
        values = np.full((len(languages), len(models)), np.nan)
        for (language, model), ends in cells.items():
            y, x, accuracy = languages.index(language), models.index(model), ends[index]["selected"]
            values[y, x] = 100 * accuracy
            axes.text(
                x,
                y,
                percent(accuracy) + ("\nnot finite" if ends[index].get("not_finite") else ""),
                ha="center",
                va="center",
                color="black" if accuracy > 0.6 else "white",
            )
        image = axes.imshow(values, "viridis", vmin=0, vmax=100, aspect="auto")
        axes.set_xticks(range(len(models)), columns, fontsize=8)
        axes.set_yticks(range(len(languages)), lines)
        axes.set(title=title, xlabel="model")
    all_axes[0].set(ylabel="language")
    figure.colorbar(image, ax=all_axes, label="strings right, %")
    return figure
