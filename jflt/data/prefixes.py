"""Computes a string that is a prefix of another only once.

A causal model gives a prefix the same outputs in every string that starts with it. So the shorter
string's weights are added to the longer one's row, and the loss and its gradient stay the same.
The strings `ab`, `ab` and `abab`, for example, become the one row `abab` with the weights 3 3 1 1.

The *carrier* of a row is a row that starts with it, and that is the prefix of no longer row. Of any
rows that have the same carrier, the longest therefore starts with all the others.
"""

import itertools

import numpy as np

from jflt.tasks.task import Batch


def find_carriers(batch: Batch) -> np.ndarray:
    """Gives [rows], the index of each row's carrier."""
    # Targets are part of a row's key, as a file may label one prefix in two ways.
    token_bytes = batch.tokens[..., None].view(np.uint8)
    row_bytes = np.concatenate([token_bytes, np.packbits(batch.targets, axis=-1)], axis=-1)
    keys = [row[:length].tobytes() for row, length in zip(row_bytes, batch.lengths, strict=True)]
    carriers = np.arange(len(keys))
    # In sorted order, a string that is a prefix of any other is a prefix of the next.
    last_to_first = sorted(range(len(keys)), key=keys.__getitem__, reverse=True)
    for next_row, row in itertools.pairwise(last_to_first):
        if keys[next_row].startswith(keys[row]):
            carriers[row] = carriers[next_row]
    return carriers


def merge_rows(batch: Batch, carriers: np.ndarray, groups: np.ndarray) -> tuple[Batch, np.ndarray]:
    """Merges the rows of each group that share a carrier into the longest of them.

    Args:
        batch: [rows, ...].
        carriers: [rows], as `find_carriers` gives them.
        groups: [rows], the number of each row's split or step. Rows merge only within a group.

    Returns:
        The merged rows in the order of their groups, and the group of each.
    """
    order = np.lexsort((-batch.lengths, carriers, groups))  # By group, carrier and falling length.
    starts_group = np.diff(groups[order], prepend=-1) != 0
    starts_carrier = np.diff(carriers[order], prepend=-1) != 0
    is_kept = starts_group | starts_carrier
    kept, absorbed = order[is_kept], order[~is_kept]
    absorbed_into = (is_kept.cumsum() - 1)[~is_kept]
    weights = batch.weights[kept]
    np.add.at(weights, absorbed_into, batch.weights[absorbed])
    merged = Batch(batch.tokens[kept], batch.lengths[kept], batch.targets[kept], weights)
    return merged, groups[kept]


def into_steps(batch: Batch, carriers: np.ndarray, order: np.ndarray, batch_size: int) -> Batch:
    """Deals strings out to the steps of one epoch, and merges the rows of each step.

    Args:
        batch: [strings, ...].
        carriers: [strings], as `find_carriers` gives them.
        order: The indices of the strings, in the order in which they are trained on.
        batch_size: The strings of one step.

    Returns:
        [steps, rows, ...], with the longest row of each step first and any empty rows last.
    """
    merged, steps = merge_rows(batch, carriers, np.argsort(order) // batch_size)
    by_length = np.lexsort((-merged.lengths, steps))
    rows_in_step = np.arange(len(steps)) - np.searchsorted(steps, steps)
    # The shape must not depend on the order, or reshuffling would compile again.
    rows = min(batch_size, len(np.unique(carriers)))

    def stack(array: np.ndarray) -> np.ndarray:
        stacked = np.zeros((steps[-1] + 1, rows, *array.shape[1:]), array.dtype)
        stacked[steps, rows_in_step] = array[by_length]
        return stacked

    return Batch(*map(stack, merged))
