"""The task of a `TokenTask`: at each position that has a target, name it with a softmax.

For "repeat the first token at the end", the tokens 5 2 7 have the targets -100 -100 5. Only the
last position is trained on and scored. The strings are `Example`s, which carry their targets, so
this file only lays those out as a batch.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from jflt._base.parsing import Record
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.languages.tokens.examples import IGNORED, IS_SCORED, TARGET, labels_of
from jflt.languages.tokens.source import ScoredOutputs, TokenSource
from jflt.languages.tokens.token_task import TokenTask
from jflt.tasks.objectives import Outputs, Softmax
from jflt.tasks.rows import RowLayout, ScoredAt, Vocabulary, symbol_positions
from jflt.tasks.task import Batch, Prediction, Task, TaskSettings

_PROBABILITIES_AT_ONCE = 2**24
_WIDEST_EVERYWHERE = 1_024  # Up to so many columns are computed at every position.


@dataclasses.dataclass(frozen=True)
class Tokens(Task):
    """A causal model reads the tokens, and has one column for each target."""

    name = "tokens"

    @classmethod
    def suits(cls, language: Language) -> bool:
        return isinstance(language, TokenTask)

    @classmethod
    def create(cls, language: Language, settings: TaskSettings) -> Self:
        vocabulary = Vocabulary.of(language.alphabet, settings.bos)
        source = _source_of(language)
        scores = _SourceScores(source) if source and source.has_scores else None
        softmax = Softmax(is_wide=len(language.output_alphabet) > _WIDEST_EVERYWHERE)
        outputs = Outputs(language.output_alphabet, softmax, further_scores=scores)
        return cls(language, vocabulary, outputs)

    @functools.cached_property
    def layout(self) -> RowLayout:
        source = _source_of(self.language)
        return RowLayout(
            self.vocabulary.start_tokens,
            ScoredAt.MARKED,
            # A target is one int32, and a string keeps two more for each of its labels.
            target_bytes=12,
            is_compression=source is not None and source.is_compression,
        )

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        labels = labels_of(words)
        targets = labels[labels[:, IS_SCORED] > 0, TARGET]
        return (targets[:, None] == np.arange(len(self.outputs.names))).astype(np.uint8)

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        """Training takes every position with a target, and scoring only those that are scored."""
        labels = labels_of(words)
        counts = labels[:, TARGET] != IGNORED if training else labels[:, IS_SCORED] > 0
        tokens, lengths = self.vocabulary.pad(words)
        is_symbol = symbol_positions(lengths, tokens.shape[1], self.vocabulary.bos)
        targets, weights = np.zeros_like(tokens), np.zeros(tokens.shape, np.float32)
        targets[is_symbol] = np.where(counts, labels[:, TARGET], 0)
        weights[is_symbol] = counts
        return Batch(tokens, lengths, targets[..., None], weights)

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        """Where several outputs are right, `constant` may give any of them, as a model may."""
        source = _source_of(self.language)
        always_right = []
        for word in words:
            labels = labels_of([word])
            is_right = source.right_outputs(labels[labels[:, IS_SCORED] > 0]) if source else None
            if is_right is None:
                return super().baselines(words, batch)
            always_right.append(is_right.all(axis=0))
        return {"constant": float(np.mean(always_right, axis=0).max())}

    def _prediction(
        self, word: Word, positions: Sequence[str], probabilities: np.ndarray
    ) -> Prediction:
        """A string that a user gives has no known targets."""
        predicted = [self.outputs.names_on(row) for row in probabilities]
        return Prediction(positions, probabilities, predicted, expected=None)


def _source_of(language: Language) -> TokenSource | None:
    return language.source if isinstance(language, TokenTask) else None


@dataclasses.dataclass(frozen=True)
class _SourceScores:
    """The `FurtherScores` of a source. It runs a few examples at a time, to keep memory small."""

    source: TokenSource

    def __call__(
        self, words: Sequence[Word], run: Callable[[Sequence[Word]], list[np.ndarray]]
    ) -> dict[str, float]:
        size = max(1, _PROBABILITIES_AT_ONCE // (max(map(len, words)) * self.source.sizes.outputs))

        def outputs() -> Iterator[ScoredOutputs]:
            for start in range(0, len(words), size):
                some = words[start : start + size]
                for word, probabilities in zip(some, run(some), strict=True):
                    after_start_symbol = probabilities[-len(word) :]
                    yield ScoredOutputs.of(word, after_start_symbol)

        return self.source.scores(outputs())
