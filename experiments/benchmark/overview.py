"""The finding and the figure that open the page, taken from its measured tables."""

from typing import Any

from matplotlib.figure import Figure

from jflt._base import drawing

FIGURE = "figures/speed.png"

Sections = dict[str, Any]


def _rows(sections: Sections, section: str, title: str) -> list[dict[str, Any]]:
    return next(table["rows"] for table in sections[section]["tables"] if table["title"] == title)


def _gain(cell: str) -> float:
    return float(cell.removesuffix("x"))


def finding(sections: Sections) -> str:
    plain = _gain(_rows(sections, "speed", "A training step")[-1]["fused gain"])
    with_sin = _rows(sections, "speed", "Other models on the fused engine")[-1]["PyTorch / sin"]
    by_width = _rows(sections, "width", "Positions and width")
    wide = next(row for row in by_width if row["model"].startswith("transformer d=64"))
    return (
        "On one core with AVX-512, a training step of a small Transformer is "
        f"{int(_gain(with_sin))} times as fast in jflt as in PyTorch if it has sinusoidal "
        f"positions, and {int(plain)} times as fast if it has none.\nThe gain falls as the model "
        f"grows, to {int(_gain(wide['gain over PyTorch']))} times at width 64."
    )


def figure(sections: Sections) -> Figure:
    """Has a bar for each model that was timed against PyTorch, coloured by what computes it."""
    fused = _rows(sections, "width", "Positions and width")
    on_xla = _rows(sections, "recurrences", "Mamba and Mamba-2 against PyTorch")
    gains = {
        "the fused engine": {row["model"]: row["gain over PyTorch"] for row in fused},
        "XLA with the linear recurrence": {
            f"{row['model']} d=64 l=2": row["gain"] for row in on_xla
        },
    }
    drawn, (axes,) = drawing.panels(1, 1, (5.6, 2.8))
    for colour, (engine, cells) in zip(drawing.COLOURS, gains.items(), strict=False):
        bars = axes.barh(list(cells), list(map(_gain, cells.values())), color=colour, label=engine)
        axes.bar_label(bars, list(cells.values()), padding=2)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("speed of a training step, as a multiple of PyTorch's")
    axes.legend()
    return drawn
