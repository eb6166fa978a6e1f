"""`jflt.transduction`, which makes a task of any function on strings.

The function is tried on some 500 inputs before anything trains. These trials check it, give the
bound on the length of its answers, and go into its fingerprint. A function that writes a
scratchpad is tried in the same way. The classes at the end of the file translate between jflt's
words and the symbols that the functions take and return.
"""

import dataclasses
import hashlib
import json
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from random import Random
from typing import Any, NamedTuple

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt._base.user_code.fingerprint import Code
from jflt._base.user_code.importing import failure
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.machine import Word, checked_alphabet
from jflt.languages.sampling.transduction_inputs import ByLength, Inputs, uniform
from jflt.languages.transduction import (
    END_OF_SCRATCHPAD,
    Rule,
    ScratchpadFormat,
    Transduction,
    definition_of,
    stored_transduction,
)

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


class _Role(NamedTuple):
    """The words in which messages speak of one of the user's functions, and of what it gives."""

    verb: str
    noun: str
    alphabet: str


_ANSWER = _Role("answers", "answer", "output alphabet")
_SCRATCHPAD = _Role("works through", "scratchpad", "scratchpad_alphabet")


def transduction(
    alphabet: _Alphabet,
    output_alphabet: _Alphabet,
    answer: Callable[[Any], Any],
    *,
    name: str = "transduction",
    sample: _Sample | None = None,
    longest_answer: int | tuple[int, int] | None = None,
    scratchpad: Callable[[Any], Any] | None = None,
    scratchpad_alphabet: _Alphabet | None = None,
    longest_scratchpad: int | tuple[int, int] | None = None,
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
        scratchpad: Takes what `answer` takes, and gives the steps that a model writes before its
            answer. The model is trained on both, and is scored on its answer alone.
        scratchpad_alphabet: The symbols of those steps. By default they are the output alphabet.
        longest_scratchpad: Bounds the steps, as `longest_answer` bounds the answer.

    Returns:
        The transduction. A run stores its alphabets, and a fingerprint of its code and answers.

    Raises:
        UsageError: A function raises, gives a symbol outside its alphabet, or is not deterministic.

    Example:
        >>> reverse = jflt.transduction("ab", "ab", lambda symbols: symbols[::-1])
        >>> reverse.answer("aab")
        ('b', 'a', 'a')
        >>> parity = jflt.transduction(
        ...     [0, 1], [0, 1], lambda t: sum(t) % 2, scratchpad=lambda t: np.cumsum(t) % 2
        ... )
        >>> parity.scratchpad("110"), parity.answer("110")
        (('1', '0', '0'), ('0',))
    """
    if not callable(answer):
        raise UsageError(f"answer must be a function of a tuple of symbols, not {answer!r:.60}.")
    if sample is not None and not callable(sample):
        raise UsageError(f"sample must be a function (rng, shortest, longest), not {sample!r:.60}.")
    if scratchpad is None and (scratchpad_alphabet is not None or longest_scratchpad is not None):
        raise UsageError("scratchpad_alphabet and longest_scratchpad need a scratchpad function.")
    if scratchpad is not None and not callable(scratchpad):
        raise UsageError(
            f"scratchpad must be a function of a tuple of symbols, not {scratchpad!r:.60}."
        )
    # The digest is taken before the functions run, as they may fill caches that it would cover.
    functions = (answer, sample) if scratchpad is None else (answer, sample, scratchpad)
    digest = Code(*functions).digest
    code = _CheckedFunctions(name, _Symbols(alphabet), _Symbols(output_alphabet), answer, sample)
    inputs: Inputs = code.proposed if sample else ByLength(uniform(len(code.inputs.alphabet)))
    words = _trial_inputs(inputs, name)
    answers, length = _tried(code, words, longest_answer)
    rule = Rule(code.within(length), inputs, knows_inputs=sample is None)
    trials, scratchpad_format = [words, answers], None
    if scratchpad is not None:
        symbols = code.outputs if scratchpad_alphabet is None else _Symbols(scratchpad_alphabet)
        if END_OF_SCRATCHPAD in code.inputs.alphabet + code.outputs.alphabet + symbols.alphabet:
            raise UsageError(
                f"jflt ends each scratchpad with {END_OF_SCRATCHPAD}, so {name} cannot have that "
                "symbol. Leave it out, or choose another."
            )
        steps = dataclasses.replace(code, outputs=symbols, function=scratchpad, role=_SCRATCHPAD)
        scratchpads, steps_length = _tried(steps, words, longest_scratchpad)
        trials.append(scratchpads)
        scratchpad_format = ScratchpadFormat(symbols.alphabet, steps_length)
        rule = dataclasses.replace(rule, scratchpad=steps.within(steps_length))
    behaviour = hashlib.sha256(json.dumps(trials).encode()).hexdigest()
    definition = definition_of("function", code.outputs.alphabet, length, scratchpad_format)
    definition |= {"behaviour": behaviour, "code": digest}
    return stored_transduction(name, code.inputs.alphabet, definition, rule)


def _tried(
    code: "_CheckedFunctions", words: list[Word], longest: Any
) -> tuple[list[Word], AnswerLength]:
    """Runs a function on the trial inputs, and returns its results and the bound on their length.

    `longest` is the bound that the user gave, or None to fit one.
    """
    results = list(map(code.answer, words))
    # Asking again in reverse order also exposes a function that remembers earlier inputs.
    for word, first in reversed(list(zip(words, results, strict=True))):
        if code.answer(word) != first:
            raise UsageError(
                f"{code.name} is not deterministic: it gave two {code.role.noun}s to "
                f"{code.inputs.shown(word)}."
            )
    if longest is None:
        length = AnswerLength.extrapolating(zip(map(len, words), map(len, results), strict=True))
    else:
        length = AnswerLength.given(longest, f"longest_{code.role.noun}")
    bounded = dataclasses.replace(code, length=length)
    for word, found in zip(words, results, strict=True):
        bounded.check_length(word, found)
    return results, length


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
        outputs: The alphabet of what `function` gives.
        function: The `answer` of `jflt.transduction`, or its `scratchpad`.
        sample: Its `sample`, if one was given.
        length: The bound on an answer's length. It is None during the trials, which determine it.
        role: Which of the two `function` is, for messages.
    """

    name: str
    inputs: _Symbols
    outputs: _Symbols
    function: Callable[[Any], Any]
    sample: _Sample | None
    length: AnswerLength | None = None
    role: _Role = _ANSWER

    def within(self, length: AnswerLength) -> Callable[[Word], Word]:
        """Returns `answer` with a check that its results keep to this bound."""
        return dataclasses.replace(self, length=length).answer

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
                f"{self.name} {self.role.verb} {self.inputs.shown(word)} with {given!r:.80}, "
                f"which is not a string over its {self.role.alphabet}: {self.outputs}"
            )
        self.check_length(word, answer)
        return answer

    def check_length(self, word: Word, answer: Word) -> None:
        if self.length and not self.length.allows(len(word), len(answer)):
            raise UsageError(
                f"{self.name} {self.role.verb} {self.inputs.shown(word)} with {len(answer):,} "
                f"symbols, but the limit is {self.length.most(len(word)):,}. Give "
                f"jflt.transduction a longest_{self.role.noun}=(a, b) such that the "
                f"{self.role.noun} for an input of n symbols never has more than a * n + b."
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
