"""Reads the parse tree that a Tree Transformer induces (Wang et al. 2019, algorithm 1).

In each layer, that model gives every pair of neighbouring symbols a *link* from 0 to 1, which says
how strongly they belong to one constituent. A tree comes from splitting the string at weak links.
"""

from collections.abc import Sequence

import numpy as np

from jflt._base.parsing import Record
from jflt.languages.machine import Word
from jflt.training.network import Network

_JOINED = 0.8  # In one layer, a span whose links are all stronger is not split.

Span = tuple[int, int]  # the start and the stop of a slice


def constituents(links: Sequence[np.ndarray]) -> list[Span]:
    """Returns the spans of the tree, each before the spans inside it.

    A span is split at its weakest link, and its parts are looked at one layer lower.

    Args:
        links: For each layer, the lowest first, the [symbols - 1] links between neighbours.
    """
    found = set()
    waiting = [(0, len(links[0]) + 1, len(links) - 1)]  # Each is a start, a stop and a layer.
    while waiting:
        start, stop, layer = waiting.pop()
        if stop - start > 1:
            found.add((start, stop))
        if stop - start <= 2:
            continue
        weakest, lower = start + int(links[layer][start : stop - 1].argmin()), max(0, layer - 1)
        if links[layer][weakest] <= _JOINED:
            waiting += [(start, weakest + 1, lower), (weakest + 1, stop, lower)]
        elif layer:
            waiting.append((start, stop, lower))
    return sorted(found, key=lambda span: (span[0], -span[1]))


def induced_tree(network: Network, word: Word) -> Record | None:
    """Returns the tree of one word, or None for a model without links.

    The record has the `string`, its `spans`, and the `tree` as text, such as "⟨⟨a b⟩ c⟩".
    """
    task = network.task
    (activations,) = network.activations([word])
    names = [name for name in activations if name.endswith("/links")]
    names.sort(key=lambda name: (len(name), name))  # so that layer10 comes after layer9
    if not names or not word:
        return None
    first = task.vocabulary.start_tokens + 1  # A position holds its link with the one before it.
    links = [activations[name][first:, 0] for name in names]
    if len(links[0]) != len(word) - 1:  # The row holds more than the word, such as an answer.
        return None
    spans = constituents(links)

    starts, stops = [start for start, _ in spans], [stop for _, stop in spans]
    text = " ".join(
        "⟨" * starts.count(position) + symbol + "⟩" * stops.count(position + 1)
        for position, symbol in enumerate(task.language.symbols(word))
    )
    return {"string": task.language.text(word), "spans": list(map(list, spans)), "tree": text}
