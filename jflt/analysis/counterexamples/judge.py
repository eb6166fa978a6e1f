"""Holds any predictor to its language: where in each word is it wrong?"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.tasks.next_symbols import TARGETS, NextSymbols
from jflt.tasks.task import Task

_BATCH_POSITIONS = 100_000
_USER_BATCH_POSITIONS = 8_192  # another framework's attention may need this squared


@dataclasses.dataclass(frozen=True)
class Judge:
    task: Task
    predict: Callable[[Sequence[Word]], Sequence[np.ndarray]]
    batch_positions: int = _BATCH_POSITIONS
    longest: int = parsing.MAX_LENGTH  # It can read no more symbols.

    def outputs(self, words: Sequence[Word]) -> Iterator[np.ndarray]:
        for some in self._batches(words):
            yield from self.predict(some)

    def _batches(self, words: Sequence[Word]) -> Iterator[Sequence[Word]]:
        size = max(1, self.batch_positions // max([1, *map(len, words)]))
        return (words[first : first + size] for first in range(0, len(words), size))

    def wrong_positions(self, words: Sequence[Word]) -> list[np.ndarray]:
        """Flags the wrong positions of each word."""
        flags = []
        for some in self._batches(words):
            legal, outputs = self.task.targets_of(some), np.concatenate(self.predict(some))
            right = self.task.objective.is_right(outputs, legal)
            flags += np.split(~right, np.cumsum([len(word) for word in some[:-1]], dtype=int))
        return flags

    def not_finite(self, words: Sequence[Word], wrong: Sequence[np.ndarray]) -> Record:
        """Gives the field `not_finite` of a score on these words, or no field if it would be 0.

        Args:
            words: The scored words.
            wrong: The flags of each word's wrong positions. A probability that is not a number is
                never right, so only the words with a flag are run again.

        Returns:
            For example, `{"not_finite": 0.25}` if a quarter of the words have such an output.
        """
        failed = [word for word, flags in zip(words, wrong, strict=True) if flags.any()]
        count = sum(not np.isfinite(output).all() for output in self.outputs(failed))
        return {"not_finite": count / len(words)} if count else {}

    def shortest_mistake(self, words: Sequence[Word]) -> Word | None:
        """Gives the shortest prefix of any of these words whose last position is wrong."""
        judged = zip(words, self.wrong_positions(words), strict=True)
        mistakes = [word[: wrong.argmax() + 1] for word, wrong in judged if wrong.any()]
        return min(mistakes, key=lambda word: (len(word), word), default=None)

    def outcome(self, word: Word) -> Record:
        """Gives what is `expected` and what is `predicted` at the word's last position."""
        expected, predicted = self.task.targets_of([word])[-1], self.predict([word])[0][-1]
        return {"expected": self.task.named(expected), "predicted": self.task.named(predicted)}


def judge_function(
    function: Callable[[list[str]], Any], lang: Language, targets: str | None
) -> Judge:
    """Wraps a user's function from a list of strings to an array of probabilities for each."""

    def predict(words: Sequence[Word], columns: int | None) -> list[np.ndarray]:
        outputs = [
            np.asarray(output, float) for output in function([lang.decode(w) for w in words])
        ]
        if len(outputs) != len(words):
            raise UsageError(
                "predict_fn takes a list of strings and must give an array for each; it gave "
                f"{len(outputs)} for {len(words)}."
            )
        longest = max(map(len, words))
        for word, output in zip(words, outputs, strict=True):
            if (
                output.ndim != 2
                or len(output) not in (len(word), longest)
                or columns not in (None, output.shape[1])
            ):
                raise UsageError(
                    f"predict_fn gave shape {output.shape} for a string of {len(word)} symbols; "
                    f"it must be [{len(word)}, {columns or 'columns'}], one row after each symbol."
                )
        outputs = [output[: len(word)] for word, output in zip(words, outputs, strict=True)]
        if any(((output < 0) | (output > 1)).any() for output in outputs):
            raise UsageError("predict_fn gave values outside [0, 1]; apply a sigmoid to logits.")
        return outputs

    tasks = [
        NextSymbols(lang, targets=name)
        for name in ([targets] if targets else [lang.defaults.targets, *TARGETS])
    ]
    width = predict([(0,)], None)[0].shape[1]
    for task in tasks:
        if len(task.columns) == width:
            return Judge(task, lambda words: predict(words, width), _USER_BATCH_POSITIONS)
    widths = ", ".join(dict.fromkeys(f"{len(task.columns)} for {task.targets}" for task in tasks))
    raise UsageError(
        f"predict_fn gives {width} columns, and the targets of {lang.name} have {widths}."
    )
