"""`transduction`: a user's function as a task, tried on some inputs before anything trains."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from random import Random
from typing import Any

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt._base.user_code.fingerprint import Code
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.custom.functions import Alphabet, Functions, Sample, SampleError, Symbols
from jflt.languages.machine import Word
from jflt.languages.sampling.transduction_inputs import ByLength, Inputs, uniform
from jflt.languages.transduction import Rule, Transduction, definition_of, stored_transduction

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
