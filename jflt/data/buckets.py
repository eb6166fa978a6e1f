"""Cuts rows that are sorted by length into a few buckets, each padded only to its own longest."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jflt.tasks.task import Batch

_WIDTH_STEP = 8  # widths are rounded up, so that similar data shares one compiled program
_LINEAR_WORK = 48  # a row of width n costs about n * (n + this): attention, and all else
_BUCKET_OVERHEAD = 20_000  # in the same units, what one more bucket must save to be worth it
CHUNK_POSITIONS = 4_096


def map_arrays(function: Callable[..., np.ndarray], *batches: Any) -> Any:
    """Applies a function to the matching arrays of some batches, as `jax.tree.map` would.

    It also reaches the arrays inside targets that are a named tuple, such as `HeadTargets`.
    """
    if not isinstance(batches[0], tuple):
        return function(*batches)
    return type(batches[0])(*(map_arrays(function, *parts) for parts in zip(*batches, strict=True)))


def bucket_steps(steps: Batch, most: int) -> tuple[Batch, ...]:
    """Splits [steps, rows, ...] along its rows."""
    cuts = _cheapest_cuts(steps.lengths.max(axis=0), steps.tokens.shape[-1], most)
    return tuple(_cut(steps, start, stop, width) for start, stop, width in cuts)


def bucket_chunks(
    datasets: Sequence[Batch], most: int, positions: int = CHUNK_POSITIONS
) -> tuple[tuple[Batch, ...], list[np.ndarray]]:
    """Gives buckets of [chunks, datasets, rows, ...], and where each dataset's rows lie in them."""
    orders = [np.argsort(-rows.lengths, kind="stable") for rows in datasets]
    ordered = joined(
        [
            Batch(*(a[None, order] for a in rows))
            for rows, order in zip(datasets, orders, strict=True)
        ]
    )
    lengths, longest = ordered.lengths.max(axis=0), ordered.tokens.shape[-1]
    places = np.arange(len(lengths))
    buckets = []
    for start, stop, width in _cheapest_cuts(lengths, longest, most):
        chunks = math.ceil((stop - start) / max(1, positions // width))
        size = math.ceil((stop - start) / chunks)
        buckets.append(Batch(*(_fold(a, chunks, size) for a in _cut(ordered, start, stop, width))))
        places[stop:] += chunks * size - (stop - start)
    return tuple(buckets), [places[np.argsort(order)] for order in orders]


def joined(blocks: Sequence[Batch]) -> Batch:
    """Pads all axes but the first, along which they are joined."""

    def join(*arrays: np.ndarray) -> np.ndarray:
        room = np.max([array.shape[1:] for array in arrays], axis=0)
        return np.concatenate(
            [np.pad(a, [(0, n) for n in (0, *room - a.shape[1:])]) for a in arrays]
        )

    return blocks[0] if len(blocks) == 1 else map_arrays(join, *blocks)


def even_widths(steps: Batch, most: int) -> tuple[int, ...]:
    """Gives at most `most` evenly spaced widths, the last of which holds every row."""
    widest = steps.tokens.shape[-1]
    rounded = (math.ceil(widest * n / most / _WIDTH_STEP) * _WIDTH_STEP for n in range(1, most + 1))
    return tuple(sorted({min(width, widest) for width in rounded}))


def chunks_of_few_shapes(
    lengths: Sequence[int], widest: int, positions: int = CHUNK_POSITIONS
) -> Iterator[tuple[list[int], int, int]]:
    """Groups rows of any lengths: yields their indices, and the rows and width to pad them to."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    while waiting:
        # Widths are powers of two, so that few programs are compiled.
        width = min(widest, max(16, 2 ** (lengths[waiting[-1]] - 1).bit_length()))
        rows = max(1, positions // width)
        chunk, waiting[-rows:] = waiting[-rows:], []
        yield chunk, rows, width


def _fold(array: np.ndarray, chunks: int, size: int) -> np.ndarray:
    padding = [(0, 0), (0, chunks * size - array.shape[1]), *[(0, 0)] * (array.ndim - 2)]
    return np.pad(array, padding).reshape(-1, chunks, size, *array.shape[2:]).swapaxes(0, 1)


def _cut(batch: Batch, start: int, stop: int, width: int) -> Batch:
    def cut(array: np.ndarray) -> np.ndarray:
        return array[:, start:stop, :width] if array.ndim > 2 else array[:, start:stop]

    return map_arrays(cut, batch)


def _cheapest_cuts(lengths: np.ndarray, longest: int, most: int) -> list[tuple[int, int, int]]:
    """Gives (start, stop, width) of at most `most` buckets over descending lengths."""
    widths = np.clip(-(-lengths // _WIDTH_STEP) * _WIDTH_STEP, 1, longest).tolist()
    places = [row for row in range(1, len(widths)) if widths[row] < widths[row - 1]]

    def buckets(cuts: list[int]) -> list[tuple[int, int, int]]:
        ends = itertools.pairwise([0, *sorted(cuts), len(widths)])
        return [(start, stop, widths[start]) for start, stop in ends]

    def cost(cuts: list[int]) -> int:
        work = sum((stop - start) * n * (n + _LINEAR_WORK) for start, stop, n in buckets(cuts))
        return work + _BUCKET_OVERHEAD * len(cuts)

    cuts: list[int] = []
    for _ in range(most - 1):
        cuts = min([cuts, *([*cuts, place] for place in places if place not in cuts)], key=cost)
    return buckets(cuts)
