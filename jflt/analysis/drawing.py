"""What all figures share: a style that is safe for colour-blind readers, and their files."""

import io
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, without its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # `$` is a symbol like any other
    "text.usetex": False,
}


def style() -> Any:
    """Figures are made and rendered inside this context."""
    return matplotlib.rc_context(_STYLE)


def panels(
    count: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, list[Axes]]:
    """`size` is that of one panel, in inches."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns + 0.6, size[1] * rows), layout="constrained")
    axes = list(np.ravel(figure.subplots(rows, columns, squeeze=False, **options)))
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def rendered(figure: Figure, kind: str, dpi: int = 160) -> bytes:
    file = io.BytesIO()
    figure.savefig(
        file, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None
    )
    return file.getvalue()
