"""Parity and decimal addition with a scratchpad, in the formats of Zhou et al. (2024).

Each task can be made without its scratchpad, for comparison, and with *index hints*. A hint is a
token before each digit that names its position, so that a model can find the digit by its content.
The hints of an input are consecutive and start at a random one, so that training meets them all.

    task        hints   input            scratchpad   answer
    parity      no      0110             EOE          E
                yes     a0b1c1d0         EbOcE        E
    addition    no      054+037          190          091
                yes     a0b5c4+a0b3c7    c1b9a0       091

In every alphabet the hints come last, so the other symbols have the same indices without them.
"""

import dataclasses
import functools
import itertools
import string
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt.languages.answer_lengths import LABEL, AnswerLength
from jflt.languages.language import Defaults
from jflt.languages.machine import Word
from jflt.languages.sampling.transduction_inputs import ByLength, words_of
from jflt.languages.transduction import NoAnswerError, Rule, ScratchpadFormat, Transduction

_LETTERS = string.ascii_lowercase
_HINTS = (*_LETTERS, *map("".join, itertools.product(_LETTERS, repeat=2)))  # a to z, aa to zz
_PLUS = 10  # This is the index of `+`, which follows the ten digits.
# By default a model is trained on inputs of up to so many digits, and tested on up to ten more.
_TRAINING_DIGITS, _TEST_DIGITS = 16, 26


@dataclasses.dataclass(frozen=True)
class _Options:
    """The parameters that `--lang_args` sets. Runs store only what differs from these defaults.

    Attributes:
        scratchpad: Whether the model writes the scratchpad before its answer.
        hints: Whether an index hint precedes each digit of the input.
        hint_count: How many different hints there are, and so the most digits in a number.
    """

    scratchpad: bool = True
    hints: bool = False
    hint_count: int = len(_LETTERS)

    @property
    def hint_names(self) -> tuple[str, ...]:
        return _HINTS[: self.hint_count] if self.hints else ()


class _TaskWithOptions(Transduction):
    """A transduction that `build(options)` made, and that it can make again with other options.

    `operands` says how many numbers an input has.
    """

    def __init__(
        self,
        build: Callable[[_Options], Transduction],
        options: _Options,
        *args: Any,
        operands: int,
        **named: Any,
    ) -> None:
        self._build, self._options, self._operands = build, options, operands
        super().__init__(*args, **named)

    @property
    def parameters(self) -> dict[str, Any]:
        return dataclasses.asdict(self._options)

    @property
    def changed_parameters(self) -> dict[str, Any]:
        values = sorted(self.parameters.items())
        return {name: value for name, value in values if value != getattr(_Options, name)}

    def require_window(self, window: Window) -> None:
        count, signs = self._options.hint_count, self._operands - 1
        longest = 2 * count * self._operands + signs
        if self._options.hints and window[1] > longest:
            raise UsageError(
                f"with hint_count={count}, an input of {self} has at most {longest} symbols, so it "
                f"cannot fill the lengths {window[0]}-{window[1]}. End them at {longest}, or raise "
                f"hint_count in --lang_args (at most {len(_HINTS)})."
            )

    def with_parameters(self, given: Mapping[str, Any]) -> Transduction:
        values = self.parameters
        for name in given:
            if name not in values:
                raise UsageError(
                    f"{self.name} has no parameter {name!r}. It has: {', '.join(values)}."
                )
        values |= given
        options = _Options(
            parsing.boolean("scratchpad", values["scratchpad"]),
            parsing.boolean("hints", values["hints"]),
            parsing.integer("hint_count", values["hint_count"], len(_LETTERS), len(_HINTS)),
        )
        if options.hint_count != _Options.hint_count and not options.hints:
            raise UsageError("hint_count counts the index hints; give hints=true with it.")
        return self._build(options)

    @property
    def facts(self) -> dict[str, Any]:
        return super().facts | {"parameters": self.parameters}


@functools.cache
def _parity(options: _Options) -> Transduction:
    """Makes `scratchpad-parity`: is the number of 1s even (E) or odd (O)?

    The scratchpad starts with E. For each 1 it then has any hint, and the parity so far.
    """
    task = _Parity(_Digits(base=2, first_hint=2, hints=options.hint_names))
    names = task.digits.hints
    return _TaskWithOptions(
        _parity,
        options,
        "scratchpad-parity",
        "E if the number of 1s is even, else O",
        ("0", "1", *names),
        "EO",
        LABEL,
        Rule(task.answer, ByLength(task.draw, task.has_length), scratchpad=task.scratchpad),
        task.digits.defaults(fewest=1, operands=1),
        operands=1,
        scratchpad_format=(
            ScratchpadFormat(("E", "O", *names), AnswerLength(1, 1)) if options.scratchpad else None
        ),
    )


@functools.cache
def _addition(options: _Options) -> Transduction:
    """Makes `scratchpad-addition`: the sum of two decimal numbers, highest digit first.

    The operands and the sum are padded with zeros to one digit more than the longer operand has.
    The scratchpad is the sum from its lowest digit on, in which order the carries are known.
    """
    task = _Addition(_Digits(base=10, first_hint=_PLUS + 1, hints=options.hint_names))
    names = task.digits.hints
    # An input of n symbols has two operands of (n - 1) / 2, which is ceil(n / 2) - 1.
    steps = ScratchpadFormat((*string.digits, *names), AnswerLength.told(Fraction(1, 2), -1))
    return _TaskWithOptions(
        _addition,
        options,
        "scratchpad-addition",
        "the decimal sum, highest digit first",
        (*string.digits, "+", *names),
        string.digits,
        AnswerLength(Fraction(1, 2 * task.digits.symbols_per_digit), -1, is_exact=True),
        Rule(task.answer, ByLength(task.draw, task.has_length), scratchpad=task.scratchpad),
        task.digits.defaults(fewest=2, operands=2),
        operands=2,
        scratchpad_format=steps if options.scratchpad else None,
    )


@dataclasses.dataclass(frozen=True)
class _Digits:
    """How a run of digits is written in an input, with or without a hint before each.

    Attributes:
        base: The digits are the first so many symbols of the alphabet.
        first_hint: The index of the first hint in the alphabet.
        hints: The names of the hints. There are none if the task has no hints.
    """

    base: int
    first_hint: int
    hints: tuple[str, ...]

    @property
    def symbols_per_digit(self) -> int:
        return 2 if self.hints else 1

    def count_in(self, symbols: int) -> int:
        """Counts the digits in a run of so many symbols, or gives 0 if there is no such run."""
        count, rest = divmod(symbols, self.symbols_per_digit)
        return 0 if rest or (self.hints and count > len(self.hints)) else count

    def read(self, run: Word) -> tuple[Word, Word]:
        """Returns the hints and the digits of a run, or raises `NoAnswerError`."""
        hints, digits = (run[::2], run[1::2]) if self.hints else ((), run)
        if not digits or max(digits) >= self.base or (hints and len(hints) != len(digits)):
            each = ", each after its hint" if self.hints else ""
            raise NoAnswerError(f"a number must consist of one or more digits{each}.")
        if hints:
            first = hints[0]
            if first < self.first_hint or hints != tuple(range(first, first + len(hints))):
                raise NoAnswerError("the digits must have consecutive hints, such as c, d and e.")
        return hints, digits

    def write(self, generator: np.random.RandomState, digits: np.ndarray) -> np.ndarray:
        """Puts any hints before digits [..., inputs, digits]. Each input draws its first hint."""
        if not self.hints:
            return digits
        inputs, count = digits.shape[-2:]
        offsets = generator.randint(len(self.hints) - count + 1, size=(inputs, 1))
        runs = np.repeat(digits, 2, axis=-1)
        runs[..., ::2] = self.first_hint + offsets + np.arange(count)
        return runs

    def defaults(self, fewest: int, operands: int) -> Defaults:
        """Gives the windows of lengths for inputs of so many runs of at least `fewest` digits."""

        def length(count: int) -> int:
            return operands * count * self.symbols_per_digit + operands - 1

        return Defaults(
            train_lengths=(length(fewest), length(_TRAINING_DIGITS)),
            further_bins=((length(_TRAINING_DIGITS) + 1, length(_TEST_DIGITS)),),
            test_size=500,
        )


@dataclasses.dataclass(frozen=True)
class _Parity:
    """The rule of parity. E and O have the indices of 0 and 1, so a hint keeps its index too."""

    digits: _Digits

    def answer(self, word: Word) -> Word:
        _, bits = self.digits.read(word)
        return (sum(bits) % 2,)

    def scratchpad(self, word: Word) -> Word:
        hints, bits = self.digits.read(word)
        steps = [0]
        for ones, place in enumerate(itertools.compress(range(len(bits)), bits), start=1):
            steps += (hints[place], ones % 2) if hints else (ones % 2,)
        return tuple(steps)

    def has_length(self, length: int) -> bool:
        return self.digits.count_in(length) > 0

    def draw(self, generator: np.random.RandomState, count: int, length: int) -> list[Word]:
        bits = generator.randint(2, size=(count, self.digits.count_in(length)))
        return words_of(self.digits.write(generator, bits))


@dataclasses.dataclass(frozen=True)
class _Addition:
    """The rule of addition. A scratchpad has no `+`, so there a hint's index is one lower."""

    digits: _Digits

    def answer(self, word: Word) -> Word:
        _, total = self._add(word)
        return total[::-1]

    def scratchpad(self, word: Word) -> Word:
        hints, total = self._add(word)
        if not hints:
            return total
        pairs = zip(reversed(hints), total, strict=True)
        return tuple(symbol for hint, digit in pairs for symbol in (hint - 1, digit))

    def has_length(self, length: int) -> bool:
        return length % 2 == 1 and self.digits.count_in(length // 2) >= 2

    def draw(self, generator: np.random.RandomState, count: int, length: int) -> list[Word]:
        """Draws uniformly among the pairs of sizes that give this length, and then the digits."""
        width = self.digits.count_in(length // 2)
        longer = width - 1
        # The pairs are (1, longer), ..., (longer, longer), ..., (longer, 1).
        pair = generator.randint(1, 2 * longer, size=(count, 1))
        sizes = np.minimum([pair, 2 * longer - pair], longer)  # [2, count, 1]
        places = np.arange(width, 0, -1)  # The units are place 1.
        lowest = ((places == sizes) & (sizes > 1)).astype(int)  # A number does not start with 0.
        operands = np.where(places <= sizes, generator.randint(lowest, 10), 0)
        left, right = self.digits.write(generator, operands)
        return words_of(np.hstack([left, np.full((count, 1), _PLUS), right]))

    def _add(self, word: Word) -> tuple[Word, Word]:
        """Returns an operand's hints, and the digits of the sum from the lowest on."""
        middle = len(word) // 2
        if len(word) % 2 == 0 or word[middle] != _PLUS:
            raise NoAnswerError("it must be two equally long numbers with + between them.")
        hints, left = self.digits.read(word[:middle])
        other_hints, right = self.digits.read(word[middle + 1 :])
        if hints != other_hints:
            raise NoAnswerError("both numbers must have the same hints.")
        if left[0] or right[0] or len(left) < 2:
            raise NoAnswerError("both numbers must start with an extra 0, as in 054+037.")
        total, carry = [], 0
        for first, second in zip(reversed(left), reversed(right), strict=True):
            carry, digit = divmod(first + second + carry, 10)
            total.append(digit)
        return hints, tuple(total)


TASKS = (_parity(_Options()), _addition(_Options()))
