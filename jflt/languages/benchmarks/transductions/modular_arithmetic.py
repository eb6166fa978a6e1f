"""Arithmetic modulo 5 for three tasks of `chomsky.py`, as answers and as inputs.

    FLAT        1+2*3-4         an expression without brackets
    NESTED      ((1+2)*(-3))    an expression with brackets and negation
    EQUATION    (x+(-2))=1      an equation in one unknown, without multiplication

Expressions are evaluated by a finite automaton, with a stack of its states for the brackets. Nested
inputs are drawn for a vector of lengths, and laid end to end in one uint8 vector.
"""

import itertools

import numpy as np

from jflt.languages.machine import Word
from jflt.languages.sampling.transduction_inputs import digits, starts_of, words_of
from jflt.languages.transduction import NoAnswerError

MODULUS = 5

# The input alphabets of the three tasks.
FLAT, NESTED, EQUATION = "01234+-*_", "01234+-*()x", "01234+-()x="
_PLUS, _MINUS, _TIMES, _OPEN, _CLOSE, _UNUSED = range(5, 11)  # These are indices into NESTED.
_UNKNOWN, _EQUALS = EQUATION.index("x"), EQUATION.index("=")
# Lengths 1 and 2 are too short for an equation. The released code has these inputs there instead.
EQUATION_STAND_INS: dict[int, list[Word]] = {1: [(0,)], 2: [(0, 0)]}

# A state is the sum of the finished terms, the product so far, and whether an operand is due.
_State = tuple[int, int, bool]
_STATES = [*itertools.product(range(MODULUS), range(MODULUS), (True, False))]
_START, _DEAD = _STATES.index((0, 1, True)), len(_STATES)
# The value of an expression that ends in each state, or _UNUSED if none can end there.
_VALUES = [_UNUSED if due else (total + term) % MODULUS for total, term, due in _STATES] + [_UNUSED]


def _step(state: _State, symbol: int, negation: bool) -> int:
    """Returns the number of the next state. With `negation`, a minus may precede an operand."""
    total, term, due = state
    if due and symbol < MODULUS:
        after = total, term * symbol % MODULUS, False
    elif due and symbol == _MINUS and negation:
        after = total, -term % MODULUS, True
    elif not due and symbol in (_PLUS, _MINUS):
        after = (total + term) % MODULUS, 1 if symbol == _PLUS else MODULUS - 1, True
    elif not due and symbol == _TIMES:
        after = total, term, True
    else:
        return _DEAD
    return _STATES.index(after)


def _arcs(negation: bool) -> list[list[int]]:
    """Returns [state][symbol]: the next state. The last row is that of the dead state."""
    live = [[_step(state, symbol, negation) for symbol in range(len(NESTED))] for state in _STATES]
    return [*live, [_DEAD] * len(NESTED)]


_FLAT_ARCS, _NESTED_ARCS = _arcs(negation=False), _arcs(negation=True)


def flat_value(word: Word) -> Word:
    """Answers `chomsky-modular-arithmetic`, in which * comes before + and -."""
    state = _START
    for symbol in word:
        state = _FLAT_ARCS[state][symbol]
    if _VALUES[state] == _UNUSED:
        raise NoAnswerError("digits must alternate with + - *, and a digit comes first and last.")
    return (_VALUES[state],)


def nested_value(word: Word | bytes) -> Word:
    """Answers `chomsky-modular-arithmetic-brackets`."""
    state, outer = _START, []
    for symbol in word:
        if symbol == _OPEN:
            outer.append(state)
            state = _START
        elif symbol == _CLOSE and outer:  # The value in the brackets is read as one digit.
            state = _NESTED_ARCS[outer.pop()][_VALUES[state]]
        else:
            state = _NESTED_ARCS[state][symbol]
    if outer or _VALUES[state] == _UNUSED:
        raise NoAnswerError("its digits, operators and brackets do not form an expression.")
    return (_VALUES[state],)


def _translation(source: str, target: str, unknown: str) -> bytes:
    """Returns a table for `bytes.translate`, from the indices of one alphabet to another's.

    The symbol x becomes `unknown`, and a symbol that the target lacks becomes x.
    """
    indices = []
    for symbol in source:
        if symbol == "x":
            indices.append(target.index(unknown))
        else:
            indices.append(target.index(symbol if symbol in target else "x"))
    return bytes(indices).ljust(256, b"\0")


_AT_ZERO, _AT_ONE = (_translation(EQUATION, NESTED, digit) for digit in "01")
_AS_EQUATION = np.frombuffer(_translation(NESTED, EQUATION, "x"), np.uint8)


def solution(word: Word) -> Word:
    """Answers `chomsky-solve-equation`. The left side is linear, so two values of x fix it."""
    if word in EQUATION_STAND_INS.get(len(word), ()):
        return (0,)
    left = bytes(word[:-2])
    if left.count(_UNKNOWN) != 1 or word[-2] != _EQUALS or word[-1] >= MODULUS:
        raise NoAnswerError("an equation is an expression with one x, then = and a digit.")
    (offset,) = nested_value(left.translate(_AT_ZERO))
    (at_one,) = nested_value(left.translate(_AT_ONE))
    return ((word[-1] - offset) * (at_one - offset) % MODULUS,)  # A slope of ±1 is its own inverse.


def flat_expressions(generator: np.random.RandomState, count: int, length: int) -> list[Word]:
    """Draws expressions of an odd length, in which digits and operators alternate."""
    rows = digits(generator, MODULUS, (count, length))
    rows[:, 1::2] = _PLUS + digits(generator, 3, (count, length // 2))
    return words_of(rows)


def nested_expressions(generator: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    """Draws an expression of each length."""
    symbols = digits(generator, MODULUS, lengths.sum())
    _nest(generator, symbols, starts_of(lengths), lengths, operators=3)
    return symbols


def equations(generator: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    """Draws an equation of each length: an expression, = and its value, with one digit made x."""
    symbols, starts, sizes = (
        digits(generator, MODULUS, lengths.sum()),
        starts_of(lengths),
        lengths - 2,
    )
    values = _nest(generator, symbols, starts, sizes, operators=2)
    symbols, ends = _AS_EQUATION[symbols], starts + sizes
    symbols[ends], symbols[ends + 1] = _EQUALS, values
    # The unknown replaces the first digit at or after a uniform place, wrapping round at the end.
    places = np.flatnonzero(symbols < MODULUS)
    following = places[np.searchsorted(places, starts + generator.randint(sizes))]
    first = places[np.searchsorted(places, starts)]
    symbols[np.where(following < ends, following, first)] = _UNKNOWN
    return symbols


def _nest(
    generator: np.random.RandomState,
    symbols: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    operators: int,
) -> np.ndarray:
    """Makes spans of random digits into expressions, in place, and returns their values.

    Up to size 4 the expressions are d, -d, (d) and (-d). A larger one is (left op right). A call
    does one level of all the trees at once, and their depth is logarithmic.

    Args:
        generator: The source of all randomness.
        symbols: uint8 [total length]. Digits, of which some are overwritten.
        starts: [spans]. Where each span starts.
        sizes: [spans]. How long each span is.
        operators: How many of +, - and * are used.
    """
    bracketed, negative, inner = sizes >= 3, (sizes == 2) | (sizes == 4), sizes > 4
    symbols[starts[bracketed]], symbols[(starts + sizes - 1)[bracketed]] = _OPEN, _CLOSE
    middles = starts + sizes // 2
    symbols[middles[negative] - 1] = _MINUS
    values = symbols[middles] * np.where(negative, -1, 1)
    if inner.any():
        starts, sizes = starts[inner] + 1, sizes[inner] - 3
        split = generator.randint(1, sizes)
        chosen = digits(generator, operators, len(sizes))
        symbols[starts + split] = _PLUS + chosen
        parts = np.append(starts, starts + split + 1), np.append(split, sizes - split)
        left, right = _nest(generator, symbols, *parts, operators).reshape(2, -1)
        values[inner] = np.choose(chosen, (left + right, left - right, left * right))
    return values % MODULUS
