"""The figures of one run."""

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

_LABELLED_SYMBOLS = 40
_MOST_MAPS = 16


def length_curve(curve: list[Record], train_lengths: Sequence[int]) -> Figure:
    figure, (axes,) = panels(1, 1, (6, 2.8))
    middles = [np.mean(point["lengths"]) for point in curve]
    low, high, strings, tokens = (
        [100 * p[key] for p in curve] for key in ("low", "high", "accuracy", "token_accuracy")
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
    kind = "state" if "state" in records[0] else "depth"
    keys, rates = [r[kind] for r in records], [100 * r["error_rate"] for r in records]
    figure, (axes,) = panels(1, 1, (6, 2.2 + inches_for(keys)))
    if isinstance(keys[0], str):
        axes.bar(range(len(keys)), rates)
        label_ticks(axes.xaxis, keys, 70)
    else:
        axes.bar(keys, rates)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    name = "automaton state" if kind == "state" else "depth: the sum of the counters"
    axes.set(xlabel=name, ylabel="positions wrong, %", ylim=(0, None))
    return figure


def errors_by_edits(records: list[Record]) -> Figure:
    figure, (axes,) = panels(1, 1, (6, 2.4))
    colours = [COLOURS[record["edits"] > 0] for record in records]
    axes.bar(range(len(records)), [100 * r["error_rate"] for r in records], color=colours)
    label_ticks(axes.xaxis, [record["edits"] or "member" for record in records], 70)
    axes.set(xlabel="edits that made a non-member", ylabel="strings wrong, %", ylim=(0, None))
    return figure


def _heads(activations: dict[str, np.ndarray], kind: str) -> list[tuple[str, np.ndarray]]:
    return [
        (f"{name.rpartition('/')[0]}, head {head}", weights)
        for name, array in activations.items()
        if name.endswith(f"/{kind}")
        for head, weights in enumerate(array)
    ][:_MOST_MAPS]


def attention_maps(activations: dict[str, np.ndarray], symbols: Sequence[str]) -> Figure | None:
    maps = _heads(activations, "attention_weights")
    return _maps(maps, symbols, lambda axes, own, title: draw_attention(axes, own, symbols, title))


def cross_attention_maps(
    activations: dict[str, np.ndarray], symbols: Sequence[str], written: Sequence[str]
) -> Figure | None:
    """Shows where in the input the model looks while it writes each token of its answer."""
    separator = len(symbols) - len(written)

    def draw(axes: Axes, weights: np.ndarray, title: str) -> Any:
        axes.set(title=title, xlabel="input", ylabel="token written")
        part = weights[separator:, : separator + 1]
        return _draw_weights(axes, part, written, symbols[: separator + 1])

    return _maps(_heads(activations, "cross_attention_weights"), symbols, draw)


def _maps(
    maps: list[tuple[str, np.ndarray]], symbols: Sequence[str], draw: Callable[..., Any]
) -> Figure | None:
    if not maps:
        return None
    figure, all_axes = panels(
        len(maps), 4 if len(maps) > 4 else 2, (3.6 + inches_for(symbols),) * 2
    )
    images = [draw(axes, own, title) for axes, (title, own) in zip(all_axes, maps, strict=True)]
    figure.colorbar(images[0], ax=all_axes, label="attention weight", shrink=0.8)
    return figure


def draw_attention(axes: Axes, weights: np.ndarray, symbols: Sequence[str], title: str) -> Any:
    axes.set(title=title, xlabel="key", ylabel="query")
    return _draw_weights(axes, np.where(visible_keys(weights), weights, np.nan), symbols, symbols)


def _draw_weights(
    axes: Axes, weights: np.ndarray, queries: Sequence[str], keys: Sequence[str]
) -> Any:
    image = axes.imshow(weights, "viridis", norm=PowerNorm(0.5, 0, 1))
    if max(len(queries), len(keys)) <= _LABELLED_SYMBOLS:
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
    """Draws each counter's best coordinate along one string and, dotted, the scaled counter."""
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
            label=f"{record['target']} {record['counter']}, scaled",
        )
    axes.set(xlabel="position", ylabel=found[0]["activation"])
    if len(symbols) <= _LABELLED_SYMBOLS:
        label_ticks(axes.xaxis, symbols, 56)
        axes.set(xlabel="symbol")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)


def counter_tracks(network: Network, word: Word, correlations: list[Record]) -> Figure | None:
    if not correlations:
        return None
    figure, (axes,) = panels(1, 1, (7, 2.6 + inches_for(network.task.language.symbols(word))))
    return figure if track_counters(axes, network, word, correlations) else None


def track_counters(
    axes: Axes, network: Network, word: Word, correlations: list[Record]
) -> list[Record]:
    """Draws where the paper finds counters: in attention's output, or in an LSTM's cell."""
    kinds = (("attention_output", "counter/position"), ("cell", "counter"))
    fitting = (r for r in correlations if (r["activation"].split("/")[1], r["target"]) in kinds)
    candidates = grouped_by(fitting, lambda record: record["activation"])
    found = max(candidates, key=lambda records: sum(abs(r["r"]) for r in records), default=[])
    if found:
        lang, bos = network.task.language, network.task.vocabulary.bos
        targets = np.array(
            [lang.machine.counters(state) for state in lang.machine.trace(word)], float
        )
        if found[0]["target"] == "counter/position":
            targets /= np.arange(1, len(word) + 1)[:, None] + bos
        features = network.activations([word])[0][found[0]["activation"]][bos:]
        _draw_counters(axes, features, targets, found, [lang.alphabet[symbol] for symbol in word])
    return found
