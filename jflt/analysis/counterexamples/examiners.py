"""Holds a network to its task: which strings may be asked, and where is each answered wrongly?"""

import abc
import dataclasses
from collections.abc import Sequence, Set
from random import Random

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Record, Window
from jflt.analysis.counterexamples.judge import Judge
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

    @property
    def judge(self) -> Judge:
        return Judge(self.network.task, self.network.predict, longest=self.network.longest)

    def outcome(self, word: Word) -> Record:
        """Gives what is `expected` and what is `predicted`, as the command `predict` does."""
        return self.judge.outcome(word)

    def described(self, mistake: Word, right_to: int) -> Record:
        """Gives a counterexample's record, where everything up to `right_to` symbols is right."""
        text = (task := self.network.task).language.text(mistake)
        about = {"prefix": text, "length": len(mistake), "shortest": len(mistake) == right_to + 1}
        return ({} if task.labels_each_symbol else {"string": text}) | about | self.outcome(mistake)

    @property
    def knows_questions(self) -> bool:
        """Says whether `is_question` can be trusted. If not, only drawn strings are asked."""
        return True

    def is_question(self, word: Word) -> bool:
        return True

    def question_near(self, word: Word) -> Word | None:
        """Mends a word that may not be asked, if that is easy."""
        return word if self.is_question(word) else None

    def draw(self, window: Window, count: int, rng: Random, seen: Set[Word]) -> list[Word]:
        task = self.network.task
        return task.draw(task.sampler(window, self.sampler), count, rng, seen, False).words

    def mistakes(self, words: Sequence[Word]) -> list[Word]:
        """The shortest come first."""
        judged = zip(words, self.wrong_positions(words), strict=True)
        return sorted((word for word, wrong in judged if wrong.any()), key=lambda w: (len(w), w))


class OfPrefixes(Examiner):
    """Serves a task with a target after each symbol."""

    def wrong_positions(self, words: Sequence[Word]) -> list[np.ndarray]:
        return self.judge.wrong_positions(words)

    def is_question(self, word: Word) -> bool:
        return bool(word) and self.network.task.language.machine.run(word) is not None

    def question_near(self, word: Word) -> Word | None:
        """Leaves out each symbol that would kill the prefix."""
        machine, kept = self.network.task.language.machine, []
        state = machine.start
        for symbol in word:
            if (after := machine.step(state, symbol)) is not None:
                kept.append(symbol)
                state = after
        return tuple(kept) or None

    def mistakes(self, words: Sequence[Word]) -> list[Word]:
        """Gives only the shortest wrong prefix."""
        return [word] if (word := self.judge.shortest_mistake(words)) else []


class OfClassifier(Examiner):
    def wrong_positions(self, words: Sequence[Word]) -> list[np.ndarray]:
        task = self.network.task
        outputs = np.array([own[-1] for own in self.network.predict(words)]).reshape(-1, 1)
        return list(~task.objective.is_right(outputs, task.targets_of(words))[:, None])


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
    if not network.task.has_right_answers:
        raise UsageError(
            f"--task={network.task.name} asks for symbols that no model can always know, so there "
            "is nothing to prove or refute. Fine-tune the run with --init_from first."
        )
    if isinstance(network.task, Transduce):
        return OfTransducer(network, sampler, network.task)
    return (OfPrefixes if network.task.labels_each_symbol else OfClassifier)(network, sampler)
