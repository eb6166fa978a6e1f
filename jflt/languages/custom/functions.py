"""Calls the functions of a user's transduction on symbols, and checks what they give."""

import dataclasses
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from random import Random
from typing import Any

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt._base.user_code.importing import failure
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.machine import Word, checked_alphabet

Alphabet = str | Iterable[str] | Iterable[int]
Sample = Callable[[Random, int, int], Iterable[Any] | None]

_MAX_MISSES = 1_000  # After so many proposals in a row outside a window, it is taken as empty.
_MAX_LATER_MISSES = 100_000  # This holds once a proposal has shown that it is not.
_TRUTH = {"false": 0, "true": 1}


class SampleError(UsageError):
    """A user's sample raised, perhaps only because it has no input of such a length."""


class Symbols:
    """An alphabet. Its whole numbers are text to jflt, and stay numbers to the user's functions."""

    def __init__(self, given: Alphabet) -> None:
        if not isinstance(given, Iterable) or isinstance(given, Set):
            raise UsageError(f"an alphabet is a str or a list of symbols, not {given!r:.60}.")
        self._own: tuple[Any, ...] = (
            checked_alphabet(given) if isinstance(given, str) else tuple(given)
        )
        self.alphabet = checked_alphabet(
            str(symbol) if isinstance(symbol, numbers.Integral) else symbol for symbol in self._own
        )
        self._space = " " * any(len(symbol) > 1 for symbol in self.alphabet)
        self._indices: dict[str | int, int] = {}
        for index, symbol in enumerate(self.alphabet):
            self._indices[symbol] = index
            if re.fullmatch("0|-?[1-9][0-9]{0,18}", symbol):
                self._indices[int(symbol)] = index
            elif symbol.lower() in _TRUTH:
                self._indices.setdefault(_TRUTH[symbol.lower()], index)

    def __str__(self) -> str:
        return " ".join(self.alphabet)[:200]

    def encode(self, given: Any) -> Word | None:
        """Takes symbols in order, text, or a bare number; gives None for anything else."""
        try:
            if not isinstance(given, tuple | list | str):
                if isinstance(given, Set | Mapping):
                    return None
                if isinstance(given, numbers.Integral | np.bool_):
                    number = int(given)
                    given = (number,) if number in self._indices else str(number)
            symbols = given.split() if self._space and isinstance(given, str) else given
            return tuple(map(self._indices.__getitem__, symbols))
        except (KeyError, TypeError, ValueError):
            return None

    def decode(self, word: Word) -> tuple[Any, ...]:
        return tuple(map(self._own.__getitem__, word))

    def shown(self, word: Word) -> str:
        text = self._space.join(self.alphabet[symbol] for symbol in word)
        return repr(text[:80] + "..." * (len(text) > 80))


def _finished(given: Any) -> Any:
    """A generator runs the user's code only as it is read."""
    return tuple(given) if isinstance(given, Iterator) else given


@dataclasses.dataclass(frozen=True)
class Functions:
    name: str
    inputs: Symbols
    outputs: Symbols
    function: Callable[[Any], Any]
    sample: Sample | None
    length: AnswerLength | None = None

    def answer(self, word: Word) -> Word:
        try:
            given = _finished(self.function(self.inputs.decode(word)))
        except Exception as error:
            raise UsageError(
                f"{self.name} failed on {self.inputs.shown(word)}, given as a tuple of symbols "
                f"({failure(error)})."
                + " If not every string is an input, give it a sample."
                * (self.sample is None)
            ) from error
        if (answer := self.outputs.encode(given)) is None:
            raise UsageError(
                f"{self.name} answers {self.inputs.shown(word)} with {given!r:.80}, which is not "
                f"a string over its output alphabet: {self.outputs}"
            )
        self.check_length(word, answer)
        return answer

    def check_length(self, word: Word, answer: Word) -> None:
        if self.length and not self.length.allows(len(word), len(answer)):
            raise UsageError(
                f"{self.name} answers {self.inputs.shown(word)} with {len(answer):,} symbols, "
                f"where {self.length.most(len(word)):,} were provided for. Give jflt.transduction "
                "a longest_answer=(a, b) such that no input of n has more than a * n + b."
            )

    def proposed(self, rng: Random, count: int, window: Window) -> list[Word]:
        words: list[Word] = []
        misses = 0
        while len(words) < count:
            word = self._proposal(rng, window)
            if word is not None and window[0] <= len(word) <= window[1]:
                words.append(word)
                misses = 0
            elif (misses := misses + 1) > (_MAX_LATER_MISSES if words else _MAX_MISSES):
                return []
        return words

    def _proposal(self, rng: Random, window: Window) -> Word | None:
        assert self.sample is not None
        try:
            given = _finished(self.sample(rng, *window))
        except Exception as error:
            raise SampleError(
                f"the sample of {self.name} failed for lengths {window[0]}-{window[1]} "
                f"({failure(error)}). It is called as sample(rng, shortest, longest), and may "
                "give None where it has no input."
            ) from error
        if given is None:
            return None
        if (word := self.inputs.encode(given)) is None:
            raise UsageError(
                f"the sample of {self.name} gave {given!r:.80}, which is not a string over its "
                f"alphabet: {self.inputs}"
            )
        return word
