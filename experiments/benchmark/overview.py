"""The figure that opens the page."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from experiments.benchmark.measured import Rows
from jflt._base import drawing

_NO_POSITIONS, _OTHERS, _SIN = drawing.COLOURS[5], drawing.COLOURS[1], drawing.COLOURS[0]


def figure(tables: dict[str, Rows]) -> Figure:
    """Draws the gain over PyTorch of the small Transformers, and beside them of larger models."""
    drawn, (small, large) = drawing.panels(2, 2, (4.2, 3.6), width_ratios=(5, 2))

    plain = [row for row in tables["step"] if not row["model"].startswith("lstm")]
    _bars(small, {n - 0.2: row["fused gain"] for n, row in enumerate(plain)}, _NO_POSITIONS)
    _bars(small, {n + 0.2: row["PyTorch / sin"] for n, row in enumerate(tables["schemes"])}, _SIN)
    sizes = [row["model"].removeprefix("transformer ") for row in tables["schemes"]]
    small.set_yticks(range(len(sizes)), sizes)
    small.get_yticklabels()[-1].set_fontweight("bold")
    small.axhline(len(sizes) - 1.5, color="grey", linewidth=0.5)
    small.set_title("Small Transformers")

    wide = {row["model"]: row["gain over PyTorch"] for row in tables["width"]}
    others = {name: wide[name] for name in ("transformer d=64 h=8 l=5", "lstm d=256 l=1")}
    others |= {f"{row['model']} d=64 l=2": row["gain"] for row in tables["mamba"]}
    for n, (name, gain) in enumerate(others.items()):
        _bars(large, {n: gain}, _SIN if name.startswith("transformer") else _OTHERS)
    large.set_yticks(range(len(others)), [name.replace(" ", "\n", 1) for name in others])
    large.set_title("Larger models")

    small.margins(x=0.12)
    large.set_xlim(0, small.get_xlim()[1] * 2 / 5)  # This gives both panels the same scale.
    large.set_ylim(-0.6, len(others) - 0.4)
    small.invert_yaxis()
    large.invert_yaxis()
    kinds = "Transformer, no positions", "Transformer, sinusoidal positions", "recurrent model"
    colours = [Patch(color=colour) for colour in (_NO_POSITIONS, _SIN, _OTHERS)]
    drawn.legend(colours, kinds, loc="outside upper center", ncols=3)
    drawn.supxlabel("speed of a training step, as a multiple of PyTorch's", fontsize="medium")
    return drawn


def _bars(axes: Axes, gains: dict[float, str], colour: str) -> None:
    """Draws a bar at each height, for a gain that is written like "4.9x"."""
    lengths = [float(gain.removesuffix("x")) for gain in gains.values()]
    bars = axes.barh(list(gains), lengths, height=0.4, color=colour)
    axes.bar_label(bars, list(gains.values()), padding=2)
