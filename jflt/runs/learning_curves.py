"""The figure of a member's loss and accuracy while it trains."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jflt._base.drawing import panels
from jflt._base.parsing import Record
from jflt._base.text import window


def learning_curves(history: list[Record], splits: list[Record], selected_epoch: int) -> Figure:
    figure, (loss, accuracy) = panels(2, 2, (3.6, 2.6))
    for split in (split for split in splits if split["role"] != "train"):
        own = [record for record in history if record["split"] == split["name"]]
        epochs = [record["epoch"] for record in own]
        label = f"lengths {window(split['lengths'])}" if split["role"] == "test" else "validation"
        label += " (seen in training)" * bool(split["shared"])
        accuracy.plot(
            epochs, [100 * record["accuracy"] for record in own], ".-", markersize=2, label=label
        )
        if split["role"] == "validation":
            for key, label in (("loss", "validation"), ("train_loss", "training")):
                values = np.array([record[key] for record in own], float).clip(min=1e-12)
                loss.plot(epochs, np.log10(values), ".-", markersize=2, label=label)
    loss.set(ylabel="log10 of the loss")
    accuracy.set(ylabel="strings right, %", ylim=(-3, 103))
    for axes in (loss, accuracy):
        axes.axvline(selected_epoch, color="0.5", linestyle=":", label="selected")
        axes.set(xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    loss.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=0.8)
    accuracy.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
