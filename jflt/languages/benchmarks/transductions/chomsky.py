"""The 15 tasks of Delétang et al. (2023), as their released code defines them.

The tasks are graded by their level in the Chomsky hierarchy. `TASKS`, at the end, lists them all,
and the functions before it answer and draw the inputs of those that need more than a line.
"""

import dataclasses
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from jflt.languages.answer_lengths import LABEL, AnswerLength
from jflt.languages.benchmarks.transductions import binary_arithmetic, modular_arithmetic
from jflt.languages.machine import Word
from jflt.languages.sampling.transduction_inputs import (
    AllAtOnce,
    ByLength,
    Inputs,
    digits,
    starts_of,
    uniform,
    words_of,
)
from jflt.languages.transduction import DEFAULTS, NoAnswerError, Rule, Transduction

_DEFAULTS = dataclasses.replace(DEFAULTS, one_length_a_batch=True)
_REGULAR, _CONTEXT_FREE = "regular", "deterministic context-free"
_CONTEXT_SENSITIVE = "context-sensitive"
# Symbols 0 and 1 are the bits. In `stack-manipulation`, _PUSH pushes 0 and _PUSH + 1 pushes 1.
_POP, _PUSH = 2, 3
_HIDDEN, _FILLER = 2, 3  # These are ? and _ in `missing-duplicate-string`.


def _final_stack(word: Word) -> Word:
    """Answers `stack-manipulation`: runs the actions on the stack, and returns it from its top."""
    actions = bytes(word).lstrip(b"\0\1")
    if 0 in actions or 1 in actions:
        raise NoAnswerError("the stack's bits come before the first action.")
    stack = list(word[: len(word) - len(actions)])
    for action in actions:
        if action != _POP:
            stack.append(action - _PUSH)
        elif stack:
            stack.pop()
    return tuple(stack[::-1])


def _stacks_and_actions(generator: np.random.RandomState, lengths: np.ndarray) -> np.ndarray:
    """Draws inputs of `stack-manipulation`, each with at least one bit and one action."""
    first_actions = starts_of(lengths) + generator.randint(1, lengths)
    total = lengths.sum()
    is_bit = np.arange(total) < np.repeat(first_actions, lengths)
    return np.where(is_bit, digits(generator, 2, total), _POP + digits(generator, 3, total))


def _hidden_bit(word: Word) -> Word:
    """Answers `missing-duplicate-string`: the bit at the place of `?` in the other half."""
    if word == (1,):
        return word
    half, symbols = len(word) // 2, bytes(word)
    place = symbols.find(_HIDDEN, 0, 2 * half)
    if place >= 0:
        bit = word[(place + half) % (2 * half)]
        filled = symbols.replace(bytes([_HIDDEN]), b"\1" if bit else b"\0", 1)
        first = filled[:half]
        filler = bytes([_FILLER]) if len(word) % 2 else b""
        if filled == first + first + filler and not first.strip(b"\0\1"):
            return (bit,)
    raise NoAnswerError(
        "it needs some bits twice with one ? among them, and _ to end an odd length."
    )


def _duplicates(generator: np.random.RandomState, count: int, length: int) -> list[Word]:
    """Draws inputs of `missing-duplicate-string`. The only input of length 1 is `1`."""
    half = length // 2
    if not half:
        return [(1,)] * count
    rows = np.full((count, length), _FILLER)
    rows[:, :half] = rows[:, half : 2 * half] = digits(generator, 2, (count, half))
    rows[np.arange(count), generator.randint(2 * half, size=count)] = _HIDDEN
    return words_of(rows)


def _task(
    name: str,
    level: str,
    description: str,
    alphabets: tuple[str, str],
    length: AnswerLength,
    answer: Callable[[Word], Word],
    inputs: Inputs | None = None,
) -> Transduction:
    """Makes one task.

    Args:
        name: Its name, without the prefix.
        level: Its place in the Chomsky hierarchy.
        description: Its answers, in a few words.
        alphabets: The symbols of its inputs, and those of its answers.
        length: The length of an answer.
        answer: Answers an input. Both are words, so their symbols are indices into the alphabets.
        inputs: Draws inputs. By default the length and each symbol are uniform.
    """
    rule = Rule(answer, inputs or ByLength(uniform(len(alphabets[0]))))
    return Transduction(
        f"chomsky-{name}", description, *alphabets, length, rule, _DEFAULTS, level=level
    )


_BITS, _DIGITS = ("01", "01"), "01234"
_AS_LONG = AnswerLength.told(per_symbol=1)

TASKS = (
    _task(
        "even-pairs",
        _REGULAR,
        "1 if the first and last bits differ",
        _BITS,
        LABEL,
        lambda word: (int(word[:1] != word[-1:]),),
    ),
    _task(
        "modular-arithmetic",
        _REGULAR,
        "the value modulo 5, with * before + and -",
        (modular_arithmetic.FLAT, _DIGITS),
        LABEL,
        modular_arithmetic.flat_value,
        ByLength(modular_arithmetic.flat_expressions, lambda length: length % 2 == 1),
    ),
    _task(
        "parity-check",
        _REGULAR,
        "the number of 1s modulo 2",
        _BITS,
        LABEL,
        lambda word: (sum(word) % 2,),
    ),
    _task(
        "cycle-navigation",
        _REGULAR,
        "the place on a cycle of 5 after the moves",
        ("<=>", _DIGITS),
        LABEL,
        lambda word: ((sum(word) - len(word)) % 5,),  # A symbol's move is its index minus 1.
    ),
    _task(
        "stack-manipulation",
        _CONTEXT_FREE,
        "the stack from the top; p pops, a and b push 0 and 1",
        ("01pab", "01"),
        AnswerLength(per_symbol=1),
        _final_stack,
        AllAtOnce(_stacks_and_actions, stand_ins={1: [(0,), (1,)]}),
    ),
    _task(
        "reverse-string",
        _CONTEXT_FREE,
        "the input reversed",
        _BITS,
        _AS_LONG,
        lambda word: word[::-1],
    ),
    _task(
        "modular-arithmetic-brackets",
        _CONTEXT_FREE,
        "the value modulo 5 of a nested expression",
        (modular_arithmetic.NESTED, _DIGITS),
        LABEL,
        modular_arithmetic.nested_value,
        AllAtOnce(modular_arithmetic.nested_expressions),
    ),
    _task(
        "solve-equation",
        _CONTEXT_FREE,
        "the x that solves an equation modulo 5",
        (modular_arithmetic.EQUATION, _DIGITS),
        LABEL,
        modular_arithmetic.solution,
        AllAtOnce(modular_arithmetic.equations, stand_ins=modular_arithmetic.EQUATION_STAND_INS),
    ),
    _task(
        "duplicate-string",
        _CONTEXT_SENSITIVE,
        "the input twice",
        _BITS,
        AnswerLength.told(per_symbol=2),
        lambda word: word * 2,
    ),
    _task(
        "missing-duplicate-string",
        _CONTEXT_SENSITIVE,
        "the bit that ? hides in w w",
        ("01?_", "01"),
        LABEL,
        _hidden_bit,
        ByLength(_duplicates),
    ),
    _task(
        "odds-first",
        _CONTEXT_SENSITIVE,
        "bits 2, 4, ..., then bits 1, 3, ...",
        _BITS,
        _AS_LONG,
        lambda word: word[1::2] + word[::2],
    ),
    _task(
        "binary-addition",
        _CONTEXT_SENSITIVE,
        "the sum, lowest bit first",
        ("01+", "01"),
        AnswerLength(per_symbol=1),
        binary_arithmetic.sum_lowest_first,
        AllAtOnce(binary_arithmetic.positive_operands, stand_ins=binary_arithmetic.STAND_INS),
    ),
    _task(
        "binary-multiplication",
        _CONTEXT_SENSITIVE,
        "the product, lowest bit first",
        ("01*", "01"),
        AnswerLength(per_symbol=1, extra=-1),
        binary_arithmetic.product_lowest_first,
        AllAtOnce(binary_arithmetic.positive_operands, stand_ins=binary_arithmetic.STAND_INS),
    ),
    _task(
        "compute-sqrt",
        _CONTEXT_SENSITIVE,
        "the floor of the square root, highest bit first",
        _BITS,
        AnswerLength.told(per_symbol=Fraction(1, 2)),
        binary_arithmetic.square_root,
        AllAtOnce(binary_arithmetic.positive_numbers),
    ),
    _task(
        "bucket-sort",
        _CONTEXT_SENSITIVE,
        "the digits in ascending order",
        (_DIGITS, _DIGITS),
        _AS_LONG,
        lambda word: tuple(sorted(word)),
    ),
)
