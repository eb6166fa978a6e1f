"""GPT's pretraining (Radford et al. 2018): after each symbol, give the next one's probability.

The loss is the usual cross-entropy of the symbol that follows. No model can always name that
symbol, so accuracy asks something else: a position is right if the symbols that the model finds
probable are exactly the legal ones.
"""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from jflt._base.parsing import Record
from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.tasks.floors import MemberCounter
from jflt.tasks.next_symbols import legal_after_each
from jflt.tasks.objectives import Array, Objective, Outputs, Softmax
from jflt.tasks.pretraining import Pretraining, draws_uniformly
from jflt.tasks.rows import Vocabulary
from jflt.tasks.task import Batch, TaskSettings

_FOLLOWS = 2  # A target is 0 for an illegal symbol, 1 for a legal one, and this for the next one.
# A symbol is probable from this share of the uniform probability on. The share is small because END
# may be as rare as one in the number of lengths.
_PROBABLE = 1 / 50


class LanguageModel(Pretraining):
    """A softmax over the symbols and END, whose targets mark both the legal and the next symbol."""

    name = "lm"

    @classmethod
    def create(cls, language: Language, settings: TaskSettings) -> Self:
        vocabulary = Vocabulary.of(language.alphabet, settings.bos)
        outputs = Outputs((*language.alphabet, END), NextToken())
        return cls(language, vocabulary, outputs, draws_uniformly(language, settings))

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        return legal_after_each(self.language.machine, words)

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        targets, end = self.targets_of(words), len(self.language.alphabet)
        following = [symbol for word in words for symbol in (*word[1:], end)]
        targets[np.arange(len(targets)), following] = _FOLLOWS
        return self._batch(words, targets)

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        """The constant baseline, like accuracy, asks only which symbols are legal."""
        return super().baselines(words, batch._replace(targets=batch.targets > 0))

    def _least_loss(self, counter: MemberCounter, words: Sequence[Word]) -> float:
        return counter.entropy_after_first(words)


@dataclasses.dataclass(frozen=True)
class NextToken(Objective):
    """The loss is on the symbol that follows, and the columns that are on are the probable ones."""

    def losses(self, logits: Array, targets: Array) -> Array:
        return Softmax().losses(logits, (targets == _FOLLOWS).argmax(axis=-1, keepdims=True))

    def terms(self, columns: int) -> int:
        return 1

    def probabilities(self, logits: Array) -> Array:
        return Softmax().probabilities(logits)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= _PROBABLE / probabilities.shape[-1]

    def chance(self, columns: int, targets: np.ndarray) -> float:
        """The guess tosses a coin for whether each symbol is probable."""
        return 0.5**columns

    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        # Only NaN differs from itself. Unlike `np.isnan`, this test also runs under JAX.
        is_number = probabilities == probabilities
        return ((self.decide(probabilities) == (targets > 0)) & is_number).all(axis=-1)

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        return self.is_right(self.probabilities(logits), targets)
