"""Sums, products and square roots of binary numbers of any size, as answers and as inputs.

In a word, symbols 0 and 1 are the bits, 2 is the operator and 3 is `=`. `chomsky.py` writes sums
and products lowest bit first, and `huang.py` writes its sums highest bit first.

The functions that draw inputs take a vector of lengths, and return the inputs laid end to end in
one uint8 vector, as `AllAtOnce` expects.
"""

import math
import operator
from collections.abc import Callable

import numpy as np

from jflt.languages.machine import Word
from jflt.languages.sampling.transduction_inputs import digits, starts_of
from jflt.languages.transduction import NoAnswerError

_OPERATOR, _EQUALS = 2, 3
_AS_TEXT, _AS_BITS = bytes.maketrans(b"\0\1\2\3", b"01|="), bytes.maketrans(b"01", b"\0\1")

# Lengths 1 and 2 are too short for two operands. The released code has these inputs there instead.
STAND_INS: dict[int, list[Word]] = {1: [(0,)], 2: [(0, 0), (1, 0), (0, 1)]}


def _bits(number: int, width: int = 0) -> Word:
    """Writes a number highest bit first, with leading zeros up to `width`."""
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
    """Answers `chomsky-binary-addition`."""
    if _is_stand_in(word):
        return word if word[-1] else word[:1]
    return _result(word[::-1], operator.add)[::-1]


def product_lowest_first(word: Word) -> Word:
    """Answers `chomsky-binary-multiplication`."""
    if _is_stand_in(word):
        return (0,) * (len(word) - 1)
    return _result(word[::-1], operator.mul)[::-1]


def sum_highest_first(word: Word) -> Word:
    """Answers `huang-addition`, whose inputs end in `=`."""
    if word[-1:] != (_EQUALS,):
        raise NoAnswerError("it must end in =.")
    return _result(word[:-1], operator.add)


def square_root(word: Word) -> Word:
    """Answers `chomsky-compute-sqrt`: the root, rounded down, in half as many bits, rounded up."""
    if not word:
        raise NoAnswerError("a number has at least one bit.")
    return _bits(math.isqrt(int(bytes(word).translate(_AS_TEXT), 2)), (len(word) + 1) // 2)


def positive_numbers(generator: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    """Draws uniform bits of each length, and draws again where they are all 0."""
    bits = digits(generator, 2, lengths.sum())
    is_zero = np.maximum.reduceat(bits, starts_of(lengths)) == 0
    if is_zero.any():
        bits[np.repeat(is_zero, lengths)] = positive_numbers(generator, lengths[is_zero])
    return bits


def positive_operands(generator: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    """Draws two positive numbers with the operator at a uniform place between them."""
    first = generator.randint(1, lengths - 1)  # The width of the first operand.
    sizes = np.stack([first, lengths - 1 - first], axis=1).ravel()
    return np.insert(positive_numbers(generator, sizes), starts_of(sizes)[1::2], _OPERATOR)


def sums_without_leading_zeros(generator: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    """Draws inputs such as `101+11=`. An operand of more than one bit starts with 1."""
    symbols, starts = digits(generator, 2, lengths.sum()), starts_of(lengths)
    first = generator.randint(1, lengths - 2)  # The width of the first operand.
    symbols[starts] |= first > 1
    symbols[starts + first + 1] |= lengths - 2 - first > 1
    symbols[starts + first], symbols[starts + lengths - 1] = _OPERATOR, _EQUALS
    return symbols
