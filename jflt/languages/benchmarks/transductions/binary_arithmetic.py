"""Sums, products and square roots of binary numbers of any size."""

import math
import operator
from collections.abc import Callable

import numpy as np

from jflt.languages.machine import Word
from jflt.languages.sampling.transduction_inputs import digits, starts_of
from jflt.languages.transduction import NoAnswerError

_OPERATOR, _EQUALS = 2, 3
_AS_TEXT, _AS_BITS = bytes.maketrans(b"\0\1\2\3", b"01|="), bytes.maketrans(b"01", b"\0\1")
STAND_INS: dict[int, list[Word]] = {1: [(0,)], 2: [(0, 0), (1, 0), (0, 1)]}


def _bits(number: int, width: int = 0) -> Word:
    """Writes the highest bit first."""
    return tuple(f"{number:b}".zfill(width).encode().translate(_AS_BITS))


def _result(word: Word, operation: Callable[[int, int], int]) -> Word:
    """Reads two operands and writes their result, each with the highest bit first."""
    first, _, second = bytes(word).translate(_AS_TEXT).partition(b"|")
    try:
        return _bits(operation(int(first, 2), int(second, 2)))
    except ValueError:
        raise NoAnswerError("it needs two binary numbers with one operator between them.") from None


def _is_stand_in(word: Word) -> bool:
    return len(word) in STAND_INS and _OPERATOR not in word


def sum_lowest_first(word: Word) -> Word:
    if _is_stand_in(word):
        return word if word[-1] else word[:1]
    return _result(word[::-1], operator.add)[::-1]


def product_lowest_first(word: Word) -> Word:
    if _is_stand_in(word):
        return (0,) * (len(word) - 1)
    return _result(word[::-1], operator.mul)[::-1]


def sum_highest_first(word: Word) -> Word:
    if word[-1:] != (_EQUALS,):
        raise NoAnswerError("it must end in =.")
    return _result(word[:-1], operator.add)


def square_root(word: Word) -> Word:
    if not word:
        raise NoAnswerError("a number has at least one bit.")
    return _bits(math.isqrt(int(bytes(word).translate(_AS_TEXT), 2)), (len(word) + 1) // 2)


def positive_numbers(state: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    bits = digits(state, 2, lengths.sum())
    is_zero = np.maximum.reduceat(bits, starts_of(lengths)) == 0
    if is_zero.any():
        bits[np.repeat(is_zero, lengths)] = positive_numbers(state, lengths[is_zero])
    return bits


def positive_operands(state: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    first = state.randint(1, lengths - 1)
    sizes = np.stack([first, lengths - 1 - first], axis=1).ravel()
    return np.insert(positive_numbers(state, sizes), starts_of(sizes)[1::2], _OPERATOR)


def sums_without_leading_zeros(state: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    symbols, starts = digits(state, 2, lengths.sum()), starts_of(lengths)
    first = state.randint(1, lengths - 2)
    symbols[starts] |= first > 1
    symbols[starts + first + 1] |= lengths - 2 - first > 1
    symbols[starts + first], symbols[starts + lengths - 1] = _OPERATOR, _EQUALS
    return symbols
