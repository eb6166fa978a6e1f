"""GPT's pretraining (Radford et al. 2018): after each symbol, give the next one's probability."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jflt._base.parsing import Record
from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.tasks.floors import Counter
from jflt.tasks.next_symbols import legal_after_each
from jflt.tasks.objectives import Array, Objective, Softmax
from jflt.tasks.pretraining import Pretraining
from jflt.tasks.task import Batch

_FOLLOWS = 2  # A target is 0 for an illegal symbol, 1 for a legal one, and this for the next one.
# END may be as rare as one in the number of lengths, so a symbol is probable from a small share on.
_PROBABLE = 1 / 50  # of the uniform probability


@dataclasses.dataclass(frozen=True)
class NextToken(Objective):
    """The loss is on the symbol that follows. A position is right if the probable are the legal."""

    def losses(self, logits: Array, targets: Array) -> Array:
        return Softmax().losses(logits, (targets == _FOLLOWS).argmax(axis=-1, keepdims=True))

    def terms(self, columns: int) -> int:
        return 1

    def probabilities(self, logits: Array) -> Array:
        return Softmax().probabilities(logits)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= _PROBABLE / probabilities.shape[-1]

    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        is_number = probabilities == probabilities
        return ((self.decide(probabilities) == (targets > 0)) & is_number).all(axis=-1)

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        return self.is_right(self.probabilities(logits), targets)


class LanguageModel(Pretraining):
    name = "lm"

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        return dataclasses.replace(super().of(language, **settings), objective=NextToken())

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.language.alphabet, END

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        return legal_after_each(self.language.machine, words)

    def encode(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        targets, end = self.targets_of(words), len(self.language.alphabet)
        following = [symbol for word in words for symbol in (*word[1:], end)]
        targets[np.arange(len(targets)), following] = _FOLLOWS
        return super().encode(words, targets)

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        return super().baselines(words, batch._replace(targets=batch.targets > 0))

    def least_loss(self, counter: Counter, words: Sequence[Word], batch: Batch) -> float:
        return counter.entropy_after_first(words)
