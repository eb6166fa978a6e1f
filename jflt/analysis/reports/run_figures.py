"""Draws the figures of one run, from the records that `member_analysis.py` measured.

There are three groups: where the model is wrong, its attention maps, and the activations that
follow a counter. A function returns None if the model has nothing of its kind to show.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jflt._base.containers import grouped_by
from jflt._base.drawing import COLOURS, inches_for, label_ticks, panels, shortened
from jflt._base.parsing import Record
from jflt.analysis.probes.linear_probes import visible_keys
from jflt.languages.machine import Word
from jflt.training.network import Network

_MAX_LABELLED_SYMBOLS = 40  # An axis for a longer string shows positions in place of symbols.
_MAX_MAPS = 16


def length_curve(curve: list[Record], train_lengths: Sequence[int]) -> Figure:
    """Draws accuracy against length, with the training lengths shaded."""
    figure, (axes,) = panels(1, 1, (6, 2.8))
    middles = [np.mean(point["lengths"]) for point in curve]
    low, high, strings, tokens = (
        [100 * point[key] for point in curve]
        for key in ("low", "high", "accuracy", "token_accuracy")
    )
    axes.axvspan(train_lengths[0], train_lengths[1], color="0.9", label="training lengths")
    axes.fill_between(
        middles, low, high, color=COLOURS[0], alpha=0.2, linewidth=0, label="95% interval"
    )
    axes.plot(middles, strings, "o-", color=COLOURS[0], markersize=3, label="strings")
    axes.plot(middles, tokens, "--", color=COLOURS[1], label="positions")
    axes.set(xlabel="length", ylabel="right, %", ylim=(-3, 103), xlim=(0, None))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def errors_by_state(records: list[Record]) -> Figure:
    """Draws the share of wrong positions in each state of an automaton, or at each depth."""
    kind = "state" if "state" in records[0] else "depth"
    keys = [record[kind] for record in records]
    rates = [100 * record["error_rate"] for record in records]
    figure, (axes,) = panels(1, 1, (6, 2.2 + inches_for(keys)))
    if isinstance(keys[0], str):
        axes.bar(range(len(keys)), rates)
        label_ticks(axes.xaxis, keys, 70)
    else:
        axes.bar(keys, rates)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    name = "state" if kind == "state" else "depth"
    axes.set(xlabel=name, ylabel="positions wrong, %", ylim=(0, None))
    return figure


def errors_by_edits(records: list[Record]) -> Figure:
    """Draws a classifier's error rate on members, and on non-members by their number of edits."""
    figure, (axes,) = panels(1, 1, (6, 2.4))
    colours = [COLOURS[1] if record["edits"] else COLOURS[0] for record in records]
    rates = [100 * record["error_rate"] for record in records]
    axes.bar(range(len(records)), rates, color=colours)
    label_ticks(axes.xaxis, [record["edits"] or "member" for record in records], 70)
    axes.set(xlabel="edits that made a non-member", ylabel="strings wrong, %", ylim=(0, None))
    return figure


def _heads(activations: dict[str, np.ndarray], kind: str) -> list[tuple[str, np.ndarray]]:
    """Returns a title and the [queries, keys] weights for each head of this kind of attention."""
    return [
        (f"{name.rpartition('/')[0]}, head {head}", weights)
        for name, array in activations.items()
        if name.endswith(f"/{kind}")
        for head, weights in enumerate(array)
    ][:_MAX_MAPS]


def attention_maps(activations: dict[str, np.ndarray], symbols: Sequence[str]) -> Figure | None:
    """Draws each head's attention weights on one string, whose tokens are `symbols`."""

    def draw(axes: Axes, weights: np.ndarray, title: str) -> Any:
        return draw_attention(axes, weights, symbols, title)

    return _grid_of_maps(_heads(activations, "attention_weights"), symbols, draw)


def cross_attention_maps(
    activations: dict[str, np.ndarray], symbols: Sequence[str], written: Sequence[str]
) -> Figure | None:
    """Shows where in the input the model looks while it writes each token of its answer."""
    separator = len(symbols) - len(written)

    def draw(axes: Axes, weights: np.ndarray, title: str) -> Any:
        axes.set(title=title, xlabel="input", ylabel="token written")
        part = weights[separator:, : separator + 1]
        return _draw_weights(axes, part, written, symbols[: separator + 1])

    return _grid_of_maps(_heads(activations, "cross_attention_weights"), symbols, draw)


def _grid_of_maps(
    maps: list[tuple[str, np.ndarray]], symbols: Sequence[str], draw: Callable[..., Any]
) -> Figure | None:
    """Calls `draw(axes, weights, title)` in a panel for each map, and adds one colour bar."""
    if not maps:
        return None
    columns, side = 4 if len(maps) > 4 else 2, 3.6 + inches_for(symbols)
    figure, all_axes = panels(len(maps), columns, (side, side))
    images = [
        draw(axes, weights, title) for axes, (title, weights) in zip(all_axes, maps, strict=True)
    ]
    figure.colorbar(images[0], ax=all_axes, label="attention weight", shrink=0.8)
    return figure


def draw_attention(axes: Axes, weights: np.ndarray, symbols: Sequence[str], title: str) -> Any:
    """Draws one head's [queries, keys] weights with masked keys blank, and returns the image."""
    axes.set(title=title, xlabel="key", ylabel="query")
    return _draw_weights(axes, np.where(visible_keys(weights), weights, np.nan), symbols, symbols)


def _draw_weights(
    axes: Axes, weights: np.ndarray, queries: Sequence[str], keys: Sequence[str]
) -> Any:
    image = axes.imshow(weights, "viridis", norm=PowerNorm(0.5, 0, 1))
    if max(len(queries), len(keys)) <= _MAX_LABELLED_SYMBOLS:
        label_ticks(axes.xaxis, keys, 56, fontsize=7)
        axes.set_yticks(range(len(queries)), [shortened(s) for s in queries], fontsize=7)
    return image


def _draw_counters(
    axes: Axes,
    features: np.ndarray,
    targets: np.ndarray,
    found: list[Record],
    symbols: Sequence[str],
) -> None:
    """Draws each counter's best coordinate along one string and, dotted, the counter fitted to it.

    `features` is [time, width] and `targets` is [time, counters]. `found` has the record of each
    counter's correlation.
    """
    for number, record in enumerate(found):
        colour, target = COLOURS[number % len(COLOURS)], targets[:, record["counter"]]
        values = features[:, record["coordinate"]]
        design = np.column_stack([target, np.ones(len(target))])
        axes.plot(
            values, color=colour, label=f"coordinate {record['coordinate']} (r = {record['r']:.2f})"
        )
        axes.plot(
            design @ np.linalg.lstsq(design, values)[0],
            ":",
            color=colour,
            label=f"{record['target']} (counter {record['counter']}), scaled",
        )
    axes.set(xlabel="position", ylabel=found[0]["activation"])
    if len(symbols) <= _MAX_LABELLED_SYMBOLS:
        label_ticks(axes.xaxis, symbols, 56)
        axes.set(xlabel="symbol")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)


def counter_tracks(network: Network, word: Word, correlations: list[Record]) -> Figure | None:
    """Draws the activations that follow the counters along one word, as `track_counters` does."""
    if not correlations:
        return None
    figure, (axes,) = panels(1, 1, (7, 2.6 + inches_for(network.task.language.symbols(word))))
    return figure if track_counters(axes, network, word, correlations) else None


def track_counters(
    axes: Axes, network: Network, word: Word, correlations: list[Record]
) -> list[Record]:
    """Draws the activation that follows the counters best, beside the counters themselves.

    It looks where the paper finds counters: in attention's output, or in an LSTM's cell.

    Args:
        axes: Where to draw.
        network: The probed network.
        word: The string along which to draw.
        correlations: What `jflt.probe` returns under "correlations".

    Returns:
        The records of the activation that was drawn. If there are none, nothing was drawn.
    """
    places = (("attention_output", "counter/position"), ("cell", "counter"))
    relevant = [
        record
        for record in correlations
        if (record["activation"].split("/")[1], record["target"]) in places
    ]
    by_activation = grouped_by(relevant, lambda record: record["activation"])
    if not by_activation:
        return []
    best = max(by_activation, key=lambda records: sum(abs(record["r"]) for record in records))

    lang, start = network.task.language, network.task.vocabulary.start_tokens
    targets = np.array([lang.machine.counters(state) for state in lang.machine.trace(word)], float)
    if best[0]["target"] == "counter/position":
        targets /= np.arange(1, len(word) + 1)[:, None] + start
    features = network.activations([word])[0][best[0]["activation"]][start:]
    _draw_counters(axes, features, targets, best, [lang.alphabet[symbol] for symbol in word])
    return best
