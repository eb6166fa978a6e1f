"""The tree that a Tree Transformer induces from its links (Wang et al. 2019, algorithm 1)."""

from collections.abc import Sequence

import numpy as np

from jflt._base.parsing import Record
from jflt.languages.machine import Word
from jflt.training.network import Network

_JOINED = 0.8  # In one layer, a span whose links are all stronger is not split.

Span = tuple[int, int]


def constituents(links: Sequence[np.ndarray]) -> list[Span]:
    """Takes each layer's links between neighbours, the lowest layer first.

    A span is split at its weakest link, and its parts are looked at one layer lower.
    """
    found, waiting = set(), [(0, len(links[0]) + 1, len(links) - 1)]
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
    """Gives None for a model without links."""
    (named,) = network.activations([word])
    layers = sorted((n for n in named if n.endswith("/links")), key=lambda n: (len(n), n))
    if not layers or not word or network.task.layout.answering:
        return None
    first = network.task.vocabulary.bos + 1  # A position holds its link with the one before it.
    spans = constituents([named[name][first:, 0] for name in layers])
    text = " ".join(
        "⟨" * sum(start == t for start, _ in spans) + s + "⟩" * sum(e == t + 1 for _, e in spans)
        for t, s in enumerate(network.task.language.symbols(word))
    )
    return {"string": network.task.language.text(word), "spans": [*map(list, spans)], "tree": text}
