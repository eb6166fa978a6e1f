"""Random choices and look-ups that the samplers of this folder make for all rows at once."""

import numpy as np


def distinct(
    rng: np.random.Generator, shape: tuple[int, ...], population: int | np.ndarray, size: int
) -> np.ndarray:
    """Draws `size` different numbers below `population` in a uniform order, as [*shape, size].

    `population` may be an array that broadcasts to `shape`. The work does not grow with it.
    """
    # Number i is first drawn as a rank among those that the earlier ones have left. Going back
    # through the earlier ones, it then steps over each that it has reached.
    drawn = np.array(
        [rng.integers(population - i, size=shape, dtype=np.int32) for i in range(size)]
    )
    for i in reversed(range(size - 1)):
        drawn[i + 1 :] += drawn[i + 1 :] >= drawn[i]
    return np.moveaxis(drawn, 0, -1)


def first_occurrences(items: np.ndarray) -> np.ndarray:
    """Gives for each of `items` [rows, size] the first column of its row that equals it.

    For the row 7 4 7 4 9 that is 0 1 0 1 4.
    """
    order = items.argsort(axis=1, kind="stable")
    in_order = np.take_along_axis(items, order, axis=1)
    starts_run = np.ones(items.shape, bool)
    starts_run[:, 1:] = in_order[:, 1:] != in_order[:, :-1]
    run_start = np.maximum.accumulate(np.where(starts_run, np.arange(items.shape[1]), 0), axis=1)
    first = np.empty_like(order)
    np.put_along_axis(first, order, np.take_along_axis(order, run_start, axis=1), axis=1)
    return first
