"""Holds a network to a task that judges a string as a whole: a classifier's, or a transduction."""

import abc
import dataclasses
from collections.abc import Sequence, Set
from random import Random

import numpy as np

from jflt._base.parsing import Record, Window
from jflt.languages.machine import Word
from jflt.languages.transduction import NoAnswerError
from jflt.tasks.transduce import Transduce
from jflt.training.network import Network


@dataclasses.dataclass(frozen=True)
class Examiner(abc.ABC):
    network: Network
    sampler: str

    @abc.abstractmethod
    def wrong_positions(self, words: Sequence[Word]) -> list[np.ndarray]:
        """Flags the wrong positions among those of each word that count."""

    @abc.abstractmethod
    def outcome(self, word: Word) -> Record:
        """Gives what is `expected` and what is `predicted`, as the command `predict` does."""

    @property
    def knows_questions(self) -> bool:
        """Says whether `is_question` can be trusted. If not, only drawn strings are asked."""
        return True

    def is_question(self, word: Word) -> bool:
        return True

    def draw(self, window: Window, count: int, rng: Random, seen: Set[Word]) -> list[Word]:
        task = self.network.task
        return task.draw(task.language.sampler(window, self.sampler), count, rng, seen, False).words

    def mistakes(self, words: Sequence[Word]) -> list[Word]:
        """The shortest come first."""
        judged = zip(words, self.wrong_positions(words), strict=True)
        return sorted((word for word, wrong in judged if wrong.any()), key=lambda w: (len(w), w))


class OfClassifier(Examiner):
    def wrong_positions(self, words: Sequence[Word]) -> list[np.ndarray]:
        task = self.network.task
        outputs = np.array([own[-1] for own in self.network.predict(words)]).reshape(-1, 1)
        return list(~task.objective.is_right(outputs, task.targets_of(words))[:, None])

    def outcome(self, word: Word) -> Record:
        task, (outputs,) = self.network.task, self.network.predict([word])
        expected = task.targets_of([word])[0]
        return {"expected": task.named(expected), "predicted": task.named(outputs[-1])}


@dataclasses.dataclass(frozen=True)
class OfTransducer(Examiner):
    task: Transduce

    def wrong_positions(self, words: Sequence[Word]) -> list[np.ndarray]:
        written = self.network.written(self.task, words)
        return list(map(self.task.wrong_positions, written, self.task.language.answers(words)))

    def outcome(self, word: Word) -> Record:
        lang = self.task.language
        (expected,), (got,) = lang.answers([word]), self.network.answers([word])
        return {
            "expected": list(lang.answer_symbols(expected)),
            "predicted": list(lang.answer_symbols(got)),
        }

    @property
    def knows_questions(self) -> bool:
        return bool(self.task.language.rule and self.task.language.rule.knows_inputs)

    def is_question(self, word: Word) -> bool:
        try:
            return self.knows_questions and bool(self.task.language.answers([word]))
        except NoAnswerError:
            return False


def examiner_of(network: Network, sampler: str) -> Examiner:
    if isinstance(network.task, Transduce):
        return OfTransducer(network, sampler, network.task)
    return OfClassifier(network, sampler)
