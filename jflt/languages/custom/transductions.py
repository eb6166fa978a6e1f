"""`transduction`: a user's function as a task, tried on some inputs before anything trains."""

import dataclasses
import hashlib
import json
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from random import Random
from typing import Any

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt._base.user_code.fingerprint import Code
from jflt._base.user_code.importing import failure
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.machine import Word, checked_alphabet
from jflt.languages.sampling.transduction_inputs import ByLength, Inputs, uniform
from jflt.languages.transduction import Rule, Transduction, definition_of, stored_transduction

Alphabet = str | Iterable[str] | Iterable[int]
Sample = Callable[[Random, int, int], Iterable[Any] | None]

_MAX_MISSES = 1_000  # After so many proposals in a row outside a window, it is taken as empty.
_MAX_LATER_MISSES = 100_000  # This holds once a proposal has shown that it is not.
_TRUTH = {"false": 0, "true": 1}

# The fingerprint holds the answers to these draws, so they are part of the stored format.
_TRIALS = {(1, 4): 200, (5, 16): 200, (17, 50): 100, (51, 200): 20}
_LONG_TRIALS = {(201, 2_000): 20}  # These are for a sample that has no shorter inputs.


def transduction(
    alphabet: Alphabet,
    output_alphabet: Alphabet,
    answer: Callable[[Any], Any],
    *,
    name: str = "transduction",
    sample: Sample | None = None,
    longest_answer: int | tuple[int, int] | None = None,
) -> Transduction:
    """Makes a task from a function that answers a string with a string, or with a label.

    Args:
        alphabet: The symbols of an input: text, or whole numbers.
        output_alphabet: The symbols of an answer. Labels are answers of one symbol.
        answer: Takes a tuple of symbols, and gives a sequence of symbols, a `str` or one label.
        name: What results call the task.
        sample: `sample(rng, shortest, longest)` proposes an input. None and inputs of other
            lengths are discarded. By default the length is uniform, and so is each symbol.
        longest_answer: A number of symbols, or (a, b) for a * n + b where the input has n. It is
            where decoding stops. By default it is fitted to some 500 trial inputs.

    Returns:
        The transduction. A run stores its alphabets, and a fingerprint of its code and answers.

    Raises:
        UsageError: A function raises, gives a symbol outside its alphabet, or is not deterministic.
    """
    if not callable(answer):
        raise UsageError(f"answer must be a function of a tuple of symbols, not {answer!r:.60}.")
    if sample is not None and not callable(sample):
        raise UsageError(f"sample must be a function (rng, shortest, longest), not {sample!r:.60}.")
    digest = Code(answer, sample).digest  # This comes before they can fill any memo.
    code = Functions(name, Symbols(alphabet), Symbols(output_alphabet), answer, sample)
    inputs: Inputs = code.proposed if sample else ByLength(uniform(len(code.inputs.alphabet)))
    words = _trial_inputs(inputs, name)
    answers = list(map(code.answer, words))
    for word, first in reversed(list(zip(words, answers, strict=True))):
        if code.answer(word) != first:
            raise UsageError(
                f"{name} is not deterministic: it gave two answers to {code.inputs.shown(word)}."
            )
    if longest_answer is None:
        length = AnswerLength.extrapolating(zip(map(len, words), map(len, answers), strict=True))
    else:
        length = AnswerLength.given(longest_answer)
    bounded = dataclasses.replace(code, length=length)
    for word, found in zip(words, answers, strict=True):
        bounded.check_length(word, found)
    behaviour = hashlib.sha256(json.dumps([words, answers]).encode()).hexdigest()
    definition = definition_of("function", code.outputs.alphabet, length)
    definition |= {"behaviour": behaviour, "code": digest}
    return stored_transduction(
        name, code.inputs.alphabet, definition, Rule(bounded.answer, inputs, sample is None)
    )


def _trial_inputs(inputs: Inputs, name: str) -> list[Word]:
    """A sample need not serve every window, so one that it fails on is left out."""
    failures: list[UsageError] = []

    def draw(trials: dict[Window, int]) -> list[Word]:
        rng, words = Random(0), []
        for window, count in trials.items():
            try:
                words += inputs(rng, count, window)
            except SampleError as error:
                failures.append(error)
        return words

    for trials in (_TRIALS, _LONG_TRIALS):
        if not (words := draw(trials)):
            continue
        if words != draw(trials):
            raise UsageError(
                f"the sample of {name} is not deterministic; take all randomness from its `rng`."
            )
        return words
    raise next(
        iter(failures), UsageError(f"the sample of {name} gave no input of 1 to 2,000 symbols.")
    )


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
