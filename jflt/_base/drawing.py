"""What all figures share: a style that is safe for colour-blind readers, and their files."""

import base64
import io
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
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


def wrapped(label: object, width: int, lines: int = 4) -> str:
    """Breaks a label into short lines, and cuts the middle out of one that still does not fit."""
    found = [
        part for line in str(label).split("\n") for part in textwrap.wrap(line, width) or [line]
    ]
    if len(found) > lines:
        found[lines // 2 : len(found) - (lines - 1) // 2] = ["…"]
    return "\n".join(found)


def shortened(label: object, width: int = 24) -> str:
    text = str(label)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def inches_for(labels: Iterable[object]) -> float:
    """Gives the room that the longest of these tick labels takes, beyond one character's."""
    return 0.1 * (max(len(shortened(label)) for label in labels) - 1)


def label_ticks(axis: XAxis, labels: Sequence[object], room: int, **style: Any) -> None:
    """Labels 0, 1, ..., upright if they need more than `room` characters side by side."""
    texts = [shortened(label) for label in labels]
    needed = len(texts) * (max(map(len, texts)) + 0.4)
    axis.set_ticks(range(len(texts)), texts, rotation=90 * (needed > room), **style)


def rendered(figure: Figure, kind: str, dpi: int = 160) -> bytes:
    file = io.BytesIO()
    figure.savefig(
        file, format=kind, dpi=dpi, metadata={"CreationDate": None} if kind == "pdf" else None
    )
    return file.getvalue()


def inline(figure: Figure) -> str:
    """Gives HTML that holds the picture itself."""
    with style():
        png = base64.b64encode(rendered(figure, "png", 90)).decode()
    return f'<img src="data:image/png;base64,{png}">'
