"""Draws the paper's cells, ours, and their difference."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from experiments.paper.cells import Cell

_MODELS = ("none", "sin", "relative", "sin+relative", "lstm")
_BINS = 3


def draw(cells: list[Cell], path: Path) -> None:
    """Tables 8 and 9: a row for each language, and a column for each model and bin."""
    shown = [cell for cell in cells if cell.table in ("8", "9")]
    languages = list(dict.fromkeys(cell.language for cell in shown))
    paper, ours = np.full((2, len(languages), len(_MODELS) * _BINS), np.nan)
    for cell in shown:
        place = languages.index(cell.language), _MODELS.index(cell.pos or "lstm") * _BINS + cell.bin
        paper[place], ours[place] = cell.accuracy, np.nan if cell.ours is None else cell.ours

    figure = Figure(figsize=(13, 7), layout="constrained")
    panels = (
        ("paper", paper, "viridis", 0),
        ("jflt", ours, "viridis", 0),
        ("jflt minus paper", ours - paper, "PuOr", -100),
    )
    for axes, (title, values, colours, lowest) in zip(
        figure.subplots(1, 3, sharey=True), panels, strict=True
    ):
        image = axes.imshow(
            values,
            colormaps[colours].with_extremes(bad="0.75"),
            vmin=lowest,
            vmax=100,
            aspect="auto",
        )
        axes.set(title=title, xlabel="model; bins from left to right")
        axes.set_xticks(np.arange(len(_MODELS)) * _BINS + 1, _MODELS, fontsize=8)
        axes.set_yticks(range(len(languages)), languages, fontsize=8)
        for edge in range(1, len(_MODELS)):
            axes.axvline(edge * _BINS - 0.5, color="white", linewidth=2)
        figure.colorbar(image, location="bottom", label="points" if lowest else "accuracy, %")
    figure.savefig(path, dpi=80)
