"""Cuts rows that are sorted by length into a few buckets, each padded only to its own longest."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jflt.tasks.task import Batch

_WIDTH_STEP = 8  # widths are rounded up, so that similar data shares one compiled program
_LINEAR_WORK = 48  # a row of width n costs about n * (n + this): attention, and all else
_BUCKET_OVERHEAD = 20_000  # in the same units, what one more bucket must save to be worth it
CHUNK_POSITIONS = 4_096


def bucket_steps(steps: Batch, most: int) -> tuple[Batch, ...]:
    """Splits [steps, rows, ...] along its rows."""
    cuts = _cheapest_cuts(steps.lengths.max(axis=0), steps.tokens.shape[-1], most)
    return tuple(_cut(steps, start, stop, width) for start, stop, width in cuts)


def bucket_chunks(rows: Batch, most: int) -> tuple[tuple[Batch, ...], np.ndarray]:
    """Buckets of [chunks, rows, ...]; also where each given row lies once all are flattened."""
    order = np.argsort(-rows.lengths, kind="stable")
    ordered = Batch(*(array[None, order] for array in rows))
    places = np.empty_like(order)
    buckets, offset = [], 0
    for start, stop, width in _cheapest_cuts(ordered.lengths[0], rows.tokens.shape[-1], most):
        chunks = math.ceil((stop - start) / max(1, CHUNK_POSITIONS // width))
        size = math.ceil((stop - start) / chunks)
        bucket = _cut(ordered, start, stop, width)
        buckets.append(Batch(*(_fold(array[0], chunks, size) for array in bucket)))
        places[order[start:stop]] = offset + np.arange(stop - start)
        offset += chunks * size
    return tuple(buckets), places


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
    padding = np.zeros((chunks * size - len(array), *array.shape[1:]), array.dtype)
    return np.concatenate([array, padding]).reshape(chunks, size, *array.shape[1:])


def _cut(batch: Batch, start: int, stop: int, width: int) -> Batch:
    tokens, lengths, targets, weights = (array[:, start:stop] for array in batch)
    return Batch(tokens[:, :, :width], lengths, targets[:, :, :width], weights[:, :, :width])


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
