"""What the pretraining tasks share: they learn from members alone, and their loss has a floor."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from jflt._base.parsing import Record
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.tasks.floors import Counter, TooManyStatesError
from jflt.tasks.task import Batch, Task


@dataclasses.dataclass(frozen=True)
class Pretraining(Task):
    shares_prefixes = False

    is_uniform: bool = False  # The members of one length are all equally likely.

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        is_uniform = not settings["data"] and language.is_uniform(settings["sampler"])
        return dataclasses.replace(super().of(language, **settings), is_uniform=is_uniform)

    @abc.abstractmethod
    def least_loss(self, counter: Counter, words: Sequence[Word], batch: Batch) -> float:
        """Gives the floor, summed over the positions that count."""

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        return super().baselines(words, batch) | {"floor": self._floor(words, batch)}

    def _floor(self, words: Sequence[Word], batch: Batch) -> float | None:
        if not self.is_uniform:
            return None
        try:
            least = self.least_loss(Counter(self.language.machine), words, batch)
        except TooManyStatesError:
            return None
        return max(0.0, least / float(batch.weights.sum()))
