"""`jflt.transduction`, which makes a task of any function on strings.

The function is tried on some 500 inputs before anything trains. These trials check it, give the
bound on the length of its answers, and go into its fingerprint. The classes at the end of the file
translate between jflt's words and the symbols that the function takes and returns.
"""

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

_Alphabet = str | Iterable[str] | Iterable[int]
_Sample = Callable[[Random, int, int], Iterable[Any] | None]

# A window is taken to be empty after this many proposals in a row have missed it. The second limit
# holds once a proposal has hit the window, and so has shown that it is not empty.
_MAX_MISSES = 1_000
_MAX_LATER_MISSES = 100_000
# A function may answer with a bool where the output alphabet has these symbols.
_TRUTH = {"false": 0, "true": 1}

# The number of trial inputs in each window. The fingerprint holds the answers to these draws, so
# they are part of the stored format.
_TRIALS = {(1, 4): 200, (5, 16): 200, (17, 50): 100, (51, 200): 20}
_LONG_TRIALS = {(201, 2_000): 20}  # These are for a sample that has no shorter inputs.


def transduction(
    alphabet: _Alphabet,
    output_alphabet: _Alphabet,
    answer: Callable[[Any], Any],
    *,
    name: str = "transduction",
    sample: _Sample | None = None,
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

    Example:
        >>> reverse = jflt.transduction("ab", "ab", lambda symbols: symbols[::-1])
        >>> reverse.answer("aab")
        ('b', 'a', 'a')
    """
    if not callable(answer):
        raise UsageError(f"answer must be a function of a tuple of symbols, not {answer!r:.60}.")
    if sample is not None and not callable(sample):
        raise UsageError(f"sample must be a function (rng, shortest, longest), not {sample!r:.60}.")
    # The digest is taken before the functions run, as they may fill caches that it would cover.
    digest = Code(answer, sample).digest
    code = _CheckedFunctions(name, _Symbols(alphabet), _Symbols(output_alphabet), answer, sample)
    inputs: Inputs = code.proposed if sample else ByLength(uniform(len(code.inputs.alphabet)))
    words = _trial_inputs(inputs, name)
    answers = list(map(code.answer, words))
    # Asking again in reverse order also exposes a function that remembers earlier inputs.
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
    rule = Rule(bounded.answer, inputs, knows_inputs=sample is None)
    return stored_transduction(name, code.inputs.alphabet, definition, rule)


def _trial_inputs(inputs: Inputs, name: str) -> list[Word]:
    """Draws the trial inputs, twice over, to check that the draws repeat.

    A custom `sample` need not serve every window, so a window on which it fails is left out.
    """
    failures: list[UsageError] = []

    def draw(trials: dict[Window, int]) -> list[Word]:
        rng, words = Random(0), []
        for window, count in trials.items():
            try:
                words += inputs(rng, count, window)
            except _SampleError as error:
                failures.append(error)
        return words

    for trials in (_TRIALS, _LONG_TRIALS):
        words = draw(trials)
        if not words:
            continue
        if words != draw(trials):
            raise UsageError(
                f"the sample of {name} is not deterministic; take all randomness from its `rng`."
            )
        return words
    if failures:
        raise failures[0]
    raise UsageError(f"the sample of {name} gave no input of 1 to 2,000 symbols.")


class _SampleError(UsageError):
    """A custom `sample` raised, perhaps only because it has no input of such a length."""


class _Symbols:
    """An alphabet as the user gave it, which translates to and from words.

    Symbols may be whole numbers. They are text to jflt, and stay numbers to the user's functions.

    Attributes:
        alphabet: The symbols as text.
    """

    def __init__(self, given: _Alphabet) -> None:
        if not isinstance(given, Iterable) or isinstance(given, Set):
            raise UsageError(f"an alphabet is a str or a list of symbols, not {given!r:.60}.")
        self._as_given: tuple[Any, ...] = (
            checked_alphabet(given) if isinstance(given, str) else tuple(given)
        )
        self.alphabet = checked_alphabet(
            str(symbol) if isinstance(symbol, numbers.Integral) else symbol
            for symbol in self._as_given
        )
        self._space = " " if any(len(symbol) > 1 for symbol in self.alphabet) else ""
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
        """Turns a sequence of symbols, text or a bare number into a word, or else gives None."""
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
        return tuple(map(self._as_given.__getitem__, word))

    def shown(self, word: Word) -> str:
        """Returns a word as an error message quotes it."""
        text = self._space.join(self.alphabet[symbol] for symbol in word)
        return repr(text if len(text) <= 80 else text[:80] + "...")


def _finished(given: Any) -> Any:
    """Reads a generator to its end, so that its errors arise where the caller catches them."""
    return tuple(given) if isinstance(given, Iterator) else given


@dataclasses.dataclass(frozen=True)
class _CheckedFunctions:
    """The user's two functions, called on words, with every result checked.

    Attributes:
        name: The transduction's name, for messages.
        inputs: The alphabet of the inputs.
        outputs: The alphabet of the answers.
        function: The `answer` of `jflt.transduction`.
        sample: Its `sample`, if one was given.
        length: The bound on an answer's length. It is None during the trials, which determine it.
    """

    name: str
    inputs: _Symbols
    outputs: _Symbols
    function: Callable[[Any], Any]
    sample: _Sample | None
    length: AnswerLength | None = None

    def answer(self, word: Word) -> Word:
        try:
            given = _finished(self.function(self.inputs.decode(word)))
        except Exception as error:
            advice = (
                ""
                if self.sample is not None
                else " If not every string is an input, give it a sample."
            )
            raise UsageError(
                f"{self.name} failed on {self.inputs.shown(word)}, given as a tuple of symbols "
                f"({failure(error)}).{advice}"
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
                f"but the limit is {self.length.most(len(word)):,}. Give jflt.transduction a "
                "longest_answer=(a, b) such that an input of n symbols never has an answer of more "
                "than a * n + b."
            )

    def proposed(self, rng: Random, count: int, window: Window) -> list[Word]:
        """Draws `count` inputs in the window with `sample`, or none if the window seems empty."""
        words: list[Word] = []
        misses = 0
        while len(words) < count:
            word = self._proposal(rng, window)
            if word is not None and window[0] <= len(word) <= window[1]:
                words.append(word)
                misses = 0
                continue
            misses += 1
            if misses > (_MAX_LATER_MISSES if words else _MAX_MISSES):
                return []
        return words

    def _proposal(self, rng: Random, window: Window) -> Word | None:
        assert self.sample is not None
        try:
            given = _finished(self.sample(rng, *window))
        except Exception as error:
            raise _SampleError(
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
