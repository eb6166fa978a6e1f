"""`transduction`: a user's function as a task, tried on some inputs before anything trains."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any

from jflt._base.errors import UsageError
from jflt._base.importing import failure
from jflt._base.parsing import Window
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.inputs import ByLength, Inputs, uniform
from jflt.languages.machine import Word, checked_alphabet
from jflt.languages.transduction import Rule, Transduction, definition_of, stored_transduction

_Alphabet = str | Sequence[str]
_Sample = Callable[[Random, int, int], Iterable[str] | None]

# The fingerprint is of the answers to these draws, so they are part of the stored format.
_TRIALS = {(1, 4): 200, (5, 16): 200, (17, 50): 100, (51, 200): 20}
_MAX_MISSES = 1_000  # After so many proposals in a row outside a window, it is taken as empty.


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
        alphabet: The symbols of an input.
        output_alphabet: The symbols of an answer. Labels are answers of one symbol.
        answer: Takes a tuple of symbols, and gives a sequence of symbols or a `str`.
        name: What results call the task.
        sample: `sample(rng, shortest, longest)` proposes an input, and those of other lengths are
            discarded. By default the length is uniform, and so is each symbol.
        longest_answer: A number of symbols, or (a, b) for a * n + b where the input has n. It is
            where decoding stops. By default it is fitted to some 500 trial inputs.

    Returns:
        The transduction. A run stores only its alphabets and a fingerprint of its answers.

    Raises:
        UsageError: A function raises, gives a symbol outside its alphabet, or is not deterministic.
    """
    if not callable(answer):
        raise UsageError(f"answer must be a function of a tuple of symbols, not {answer!r:.60}.")
    code = _Code(name, _Symbols(alphabet), _Symbols(output_alphabet), answer, sample)
    inputs: Inputs = code.proposed if sample else ByLength(uniform(len(code.inputs.alphabet)))
    words = _trial_inputs(inputs, name)
    answers = list(map(code.answer, words))
    for word, first in reversed(list(zip(words, answers, strict=True))):
        if code.answer(word) != first:
            raise UsageError(
                f"{name} is not deterministic: it gave two answers to {code.inputs.shown(word)}."
            )
    if longest_answer is None:
        length = AnswerLength.covering(zip(map(len, words), map(len, answers), strict=True))
    else:
        length = AnswerLength.given(longest_answer)
    bounded = dataclasses.replace(code, length=length)
    for word, found in zip(words, answers, strict=True):
        bounded.check_length(word, found)
    behaviour = hashlib.sha256(repr((words, answers)).encode()).hexdigest()
    definition = definition_of("function", code.outputs.alphabet, length) | {"behaviour": behaviour}
    return stored_transduction(name, code.inputs.alphabet, definition, Rule(bounded.answer, inputs))


def _trial_inputs(inputs: Inputs, name: str) -> list[Word]:
    def draw() -> list[Word]:
        rng = Random(0)
        return [word for window, count in _TRIALS.items() for word in inputs(rng, count, window)]

    if not (words := draw()):
        raise UsageError(f"the sample of {name} gave no input of 1 to 200 symbols.")
    if words != draw():
        raise UsageError(
            f"the sample of {name} is not deterministic; take all randomness from its `rng`."
        )
    return words


class _Symbols:
    def __init__(self, given: _Alphabet) -> None:
        self.alphabet = checked_alphabet(given)
        self._indices = {symbol: index for index, symbol in enumerate(self.alphabet)}
        self._space = " " * any(len(symbol) > 1 for symbol in self.alphabet)

    def __str__(self) -> str:
        return " ".join(self.alphabet)[:200]

    def encode(self, given: Any) -> Word:
        symbols = given.split() if self._space and isinstance(given, str) else given
        return tuple(map(self._indices.__getitem__, symbols))

    def decode(self, word: Word) -> tuple[str, ...]:
        return tuple(map(self.alphabet.__getitem__, word))

    def shown(self, word: Word) -> str:
        text = self._space.join(self.decode(word))
        return repr(text[:80] + "..." * (len(text) > 80))


@dataclasses.dataclass(frozen=True)
class _Code:
    """Calls the user's functions on symbols, and checks what they give."""

    name: str
    inputs: _Symbols
    outputs: _Symbols
    function: Callable[[Any], Any]
    sample: _Sample | None
    length: AnswerLength | None = None

    def answer(self, word: Word) -> Word:
        try:
            given = self.function(self.inputs.decode(word))
        except Exception as error:
            raise UsageError(
                f"{self.name} failed on {self.inputs.shown(word)} ({failure(error)})."
            ) from error
        try:
            answer = self.outputs.encode(given)
        except (KeyError, TypeError) as error:
            raise UsageError(
                f"{self.name} answers {self.inputs.shown(word)} with {given!r:.80}, which is not "
                f"a string over its output alphabet: {self.outputs}"
            ) from error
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
            elif (misses := misses + 1) > _MAX_MISSES * (100 if words else 1):
                return []
        return words

    def _proposal(self, rng: Random, window: Window) -> Word | None:
        assert self.sample is not None
        try:
            given = self.sample(rng, *window)
        except Exception as error:
            raise UsageError(
                f"the sample of {self.name} failed for lengths {window[0]}-{window[1]} "
                f"({failure(error)}). It is called as sample(rng, shortest, longest), and may "
                "give None."
            ) from error
        try:
            return None if given is None else self.inputs.encode(given)
        except (KeyError, TypeError) as error:
            raise UsageError(
                f"the sample of {self.name} gave {given!r:.80}, which is not a string over its "
                f"alphabet: {self.inputs}"
            ) from error
