"""What the three pretraining tasks share.

They learn from members alone, so their loss cannot reach 0: a language leaves open which member
comes. `Pretraining` reports the lowest loss that is possible, the *floor*, as a baseline.
`HiddenSymbols` adds what BERT's and XLNet's tasks have in common: they hide some symbols of a
member, and ask for them back.
"""

import abc
import dataclasses
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from jflt._base.parsing import Record
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.tasks.floors import MemberCounter, TooManyStatesError
from jflt.tasks.task import Batch, ModelCalls, Task, TaskSettings


def draws_uniformly(language: Language, settings: TaskSettings) -> bool:
    """Says whether a run with these settings draws all members of one length equally often."""
    return settings.sampler is not None and language.is_uniform(settings.sampler)


@dataclasses.dataclass(frozen=True)
class Pretraining(Task):
    """A task whose loss has a floor.

    Attributes:
        is_uniform: Whether the members of one length are all equally likely. The floor is known
            only if they are.
    """

    is_uniform: bool

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        """Adds `floor`, the lowest mean loss at a scored position, or None if it is not known."""
        return super().baselines(words, batch) | {"floor": self._floor(words, batch)}

    @abc.abstractmethod
    def _least_loss(self, counter: MemberCounter, words: Sequence[Word]) -> float:
        """Gives the floor, summed over the scored positions of all the words."""

    def _floor(self, words: Sequence[Word], batch: Batch) -> float | None:
        if not self.is_uniform:
            return None
        try:
            least = self._least_loss(MemberCounter(self.language.machine), words)
        except TooManyStatesError:
            return None
        return max(0.0, least / float(batch.weights.sum()))


class Question(NamedTuple):
    """One string with some of its symbols hidden.

    Attributes:
        tokens: What the model reads, without the start symbol.
        hidden: The symbol that is asked for at each hidden position of `tokens`.
        is_mismatched: For BERT's pair loss, whether the second part comes from another string.
    """

    tokens: list[int]
    hidden: dict[int, int]
    is_mismatched: bool = False


class HiddenSymbols(Pretraining):
    """A task that hides symbols, and has a softmax over the alphabet to name them.

    Its rows always begin with a start symbol. What is hidden is drawn from a generator that the
    strings themselves seed, so a resumed run asks the same. A scored string always has the same
    positions hidden, and in training they depend on the whole batch.
    """

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        """Every symbol has a target here, as `predict` hides each in turn."""
        symbols = [symbol for word in words for symbol in word]
        return np.eye(len(self.outputs.names), dtype=np.uint8)[symbols]

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        if training:
            rng = Random(str(words))
            return self._batch_of([self._ask(word, rng, words) for word in words])
        return self._batch_of([self._scored_question(word) for word in words])

    def predict(self, words: Sequence[Word], model: ModelCalls) -> list[np.ndarray]:
        """Each row is what the model says of one symbol, when that symbol alone is hidden."""
        predictions = []
        for word in words:
            outputs = model.run([self._hide(word, position) for position in range(len(word))])
            at_hidden = [row[1 + position] for position, row in enumerate(outputs)]
            shape = len(word), len(self.outputs.names)
            predictions.append(np.array(at_hidden, np.float32).reshape(shape))
        return predictions

    @abc.abstractmethod
    def _ask(self, word: Word, rng: Random, batch_words: Sequence[Word] = ()) -> Question:
        """Hides some symbols of a word. `batch_words` is given only in training."""

    @abc.abstractmethod
    def _hide(self, word: Word, position: int) -> Word:
        """Gives the tokens with which this one position is asked for."""

    def _scored_question(self, word: Word) -> Question:
        return self._ask(word, Random(str(word)))

    def _batch_of(self, questions: Sequence[Question]) -> Batch:
        tokens, lengths = self.vocabulary.pad([tuple(question.tokens) for question in questions])
        targets = np.zeros((*tokens.shape, 1), np.int32)
        weights = np.zeros(tokens.shape, np.float32)
        for row, question in enumerate(questions):
            positions = [1 + position for position in question.hidden]
            targets[row, positions, 0] = list(question.hidden.values())
            weights[row, positions] = 1
        return Batch(tokens, lengths, targets, weights)
