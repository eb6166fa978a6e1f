"""How a `Run` shows itself: the figure of its learning curves, and its table in a notebook.

This module loads matplotlib, so `run.py` imports it only when something is to be drawn.
"""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jflt._base import drawing, tables
from jflt._base.parsing import Record
from jflt._base.text import shown_score, window


def learning_curves(history: list[Record], splits: list[Record], selected_epoch: int) -> Figure:
    """Draws one member's loss and accuracy against the epoch, in two panels.

    If an evaluation follows a number of steps, as with `--steps`, the axis shows the steps.

    Args:
        history: That member's records of `Run.history`.
        splits: The `splits` of the run's result.
        selected_epoch: The epoch that did best on validation, which gets a dotted line.
    """
    unit = "step" if any(split.get("fresh") for split in splits) else "epoch"
    times = {record["epoch"]: record[unit] for record in history}
    size = 2 if len(times) > 10 else 6  # A lone evaluation has no line, and must still be seen.
    with drawing.style():
        figure, (loss_axes, accuracy_axes) = drawing.panels(2, 2, (3.6, 2.6))
        for split in splits:
            if split["role"] == "train":
                continue
            records = [record for record in history if record["split"] == split["name"]]
            epochs = [record[unit] for record in records]
            percents = [100 * record["accuracy"] for record in records]
            accuracy_axes.plot(epochs, percents, ".-", markersize=size, label=_label_of(split))
            if split["role"] == "validation":
                for key, label in (("loss", "validation"), ("train_loss", "training")):
                    losses = np.array([record[key] for record in records], float).clip(min=1e-12)
                    loss_axes.plot(epochs, np.log10(losses), ".-", markersize=size, label=label)
        loss_axes.set(ylabel="log10 of the loss")
        accuracy_axes.set(ylabel="strings right, %", ylim=(-3, 103))
        for axes in (loss_axes, accuracy_axes):
            axes.axvline(times.get(selected_epoch, 0), color="0.5", linestyle=":", label="best")
            axes.set(xlabel=unit, xlim=(0, 1.05 * max(times.values(), default=1)))
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        loss_axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=0.8)
        accuracy_axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _label_of(split: Record) -> str:
    label = f"lengths {window(split['lengths'])}" if split["role"] == "test" else "validation"
    return f"{label} (may overlap training)" if split["shared"] else label


def notebook_html(title: str, result: Record, curves: Figure | None) -> str:
    """Returns what a notebook shows for a run: each member's test accuracies, and a figure.

    Args:
        title: The names of the language and the model.
        result: The run's result document.
        curves: The figure to put under the table, or None if nothing has been trained yet.
    """
    bins = [window(split["lengths"]) for split in result["splits"] if split["role"] == "test"]
    rows = []
    for index, member in enumerate(result["members"]):
        # The validation split comes first, and the test bins follow it.
        test_scores = list(member["scores"].get("selected", {}).values())[1:]
        about = [index, member["seed"], member["lr"], member["status"]]
        rows.append([*about, *map(shown_score, test_scores)])
    html = tables.html_paragraphs([f"{title}. Percent of strings right."])
    html += tables.html(["member", "seed", "lr", "status", *bins], rows)
    return html if curves is None else html + drawing.inline(curves)
