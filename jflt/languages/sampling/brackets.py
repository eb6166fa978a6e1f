"""The paper's distribution of balanced brackets, for `dyck-1`, `shuffle-n` and `reset-dyck-1`.

The paper expands a grammar in which S becomes (S), SS or nothing, with odds 2 : 1 : 1. An S that
lies inside `hi` symbols of brackets, or that comes out longer than `hi`, becomes nothing.

Expanding at random would miss a window of long strings 99 times in 100, so this computes the
distribution of sizes once and then expands conditioned on the size. The distribution is the same.

Here the size of a string is its number of pairs of brackets, and `most` is the largest size that
the window allows. The room of an S is how many more levels of brackets it may open.
"""

import bisect
import functools
from random import Random

import numpy as np

from jflt.languages.machine import Word
from jflt.languages.sampling.census import LONG

_WRAP, _SPLIT = 0.5, 0.25  # The chances of the rules (S) and SS.
_SETTLED = 1e-12  # An iteration ends when no chance changes by more than this.
# Larger sizes seldom recur, and their weights would fill the memory.
_MOST_CACHED_PAIRS = LONG // 2


def sample_brackets(types: int, rng: Random, lo: int, hi: int) -> Word | None:
    """Proposes well-nested brackets of `types` types. Symbol 2i opens type i; 2i + 1 closes it."""
    if (lo + 1) // 2 > hi // 2:
        return None
    return expand(types, rng, draw_pairs(rng, lo, hi), hi)


def draw_pairs(rng: Random, lo: int, hi: int) -> int:
    """Draws only the size of a string. The window must hold an even length."""
    fewest = (lo + 1) // 2
    return fewest + _pick(rng, _size_weights(fewest, hi // 2))


def expand(types: int, rng: Random, pairs: int, hi: int) -> Word:
    """Expands S, given that it yields `pairs` pairs in a window that ends at `hi`."""
    most = hi // 2
    word: list[int] = []
    # A stack of what is still to be written: closing brackets, and each S as its room and size.
    pending: list[int | tuple[int, int]] = [(most, pairs)]
    while pending:
        item = pending.pop()
        if isinstance(item, int):
            word.append(item)
            continue
        room, pairs = item
        if pairs == 0:
            continue
        weights = _rule_weights if pairs <= _MOST_CACHED_PAIRS else _rule_weights.__wrapped__
        left = _pick(rng, weights(most, min(room, len(_sizes(most)) - 1), pairs))
        if left:  # The rule is SS, with `left` pairs on the left.
            pending += [(room, pairs - left), (room, left)]
        else:
            opening = 2 * rng.randrange(types)
            word.append(opening)
            pending += [opening + 1, (room - 1, pairs - 1)]
    return tuple(word)


def _pick(rng: Random, cumulative: np.ndarray) -> int:
    """Draws an index, given the cumulative sums of the weights."""
    return bisect.bisect(cumulative.data, rng.random() * cumulative[-1], hi=len(cumulative) - 1)


@functools.lru_cache(maxsize=8)
def _sizes(most: int) -> list[np.ndarray]:
    """Returns [room][pairs]: the chance that an S with that much room yields that many pairs.

    The list ends early where more room no longer changes the distribution.
    """
    if 2 * most > LONG:
        return [_settled_sizes(most)] * 2
    by_room = [np.eye(1, most + 1)[0]]  # With no room, the size is 0.
    padded = 2 ** (2 * most).bit_length()
    while len(by_room) <= most:
        inner = sizes = by_room[-1]
        for _ in range(200):  # S is on both sides of the rule SS, so iterate to the fixed point.
            # The size of SS is a sum of two sizes, so its distribution is a convolution.
            doubled = np.fft.irfft(np.fft.rfft(sizes, padded) ** 2)[: most + 1]
            last, sizes = sizes, _SPLIT * doubled.clip(min=0)
            sizes[1:] += _WRAP * inner[:-1]
            sizes[0] = 1 - sizes[1:].sum()
            if abs(sizes - last).max() < _SETTLED:
                break
        by_room.append(sizes)
        if abs(sizes - inner).max() < _SETTLED:
            break
    return by_room


def _settled_sizes(most: int) -> np.ndarray:
    """Returns the last entry of `_sizes` in closed form, for long strings.

    A long string is never nested deep enough for the room to matter. With e the chance of nothing,
    the chances of the sizes are the coefficients of 2 - x - sqrt((2 - e)^2 - 4x + x^2).
    """
    from scipy import optimize  # It is slow to import.

    def sizes(nothing: float) -> np.ndarray:
        root = [2 - nothing, -2 / (2 - nothing)]
        for n in range(1, most):
            root.append(((4 * n - 2) * root[n] - (n - 2) * root[n - 1]) / ((n + 1) * root[0] ** 2))
        return np.array([nothing, -1 - root[1], *np.negative(root[2:])])

    # Without the limit of `most`, the chance would be the lower end.
    unlimited = 2 - 3**0.5
    return sizes(
        optimize.brentq(lambda e: sizes(e).sum() - 1, unlimited, unlimited + 2 / most, xtol=1e-16)
    )


@functools.lru_cache(maxsize=8)
def _size_weights(fewest: int, most: int) -> np.ndarray:
    """Returns the cumulative weights of the sizes from `fewest` to `most`."""
    return _sizes(most)[-1][fewest:].cumsum()


@functools.lru_cache(maxsize=1 << 13)
def _rule_weights(most: int, room: int, pairs: int) -> np.ndarray:
    """Returns the cumulative weights of (S), and then of SS with 1, 2, ... pairs on the left.

    An SS with an empty side is the same S again, so it is left out.
    """
    inner, sizes = _sizes(most)[room - 1 : room + 1]
    splits = _SPLIT * sizes[1:pairs] * sizes[pairs - 1 : 0 : -1]
    return np.concatenate([[_WRAP * inner[pairs - 1]], splits]).cumsum()
