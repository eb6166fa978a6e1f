"""The figures of a sweep."""

import numpy as np
from matplotlib.figure import Figure

from jflt._base.drawing import inches_for, label_ticks, panels
from jflt._base.parsing import Record
from jflt.sweeps.aggregate import grouped

_BINS = {"first_bin": "shortest bin", "last_bin": "longest bin"}


def effects(records: list[Record]) -> Figure | None:
    settings = grouped(records, ["setting"])
    if not settings:
        return None
    height = 2.2 + inches_for(record["value"] for record in records)
    figure, all_axes = panels(len(settings), 3, (2.6, height), sharey=True)
    for axes, own in zip(all_axes, settings, strict=True):
        places = np.arange(len(own))
        for shift, key in ((-0.2, "first_bin"), (0.2, "last_bin")):
            axes.bar(
                places + shift,
                [100 * record[key] for record in own],
                0.4,
                label=_BINS[key],
            )
        label_ticks(axes.xaxis, [record["value"] for record in own], 26)
        axes.set(xlabel=own[0]["setting"], ylabel="strings right, %", ylim=(0, 100))
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
