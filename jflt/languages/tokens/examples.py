"""`Example`, a string that carries its targets, and `Drawn`, a batch of them as arrays.

The targets of a token task need not follow from its tokens: in MQAR, filler can look just like a
query. So they cannot be computed when a string is encoded, and travel with it instead.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from jflt._base.errors import UsageError
from jflt.languages.machine import Word

IGNORED = -100  # The target of a position that is neither trained on nor scored, as in PyTorch.
MAX_TOKENS = 65_536  # The largest vocabulary, and the most outputs.

# The first two columns of `Example.labels`.
TARGET, IS_SCORED = 0, 1


class Example(tuple[int, ...]):
    """A word with a label for each of its tokens.

    It is equal to the plain word, so two examples with the same tokens count as one string when
    test strings are kept out of training.

    Attributes:
        labels: int32 [tokens, 2 or more]. The column TARGET has the target or IGNORED, and
            IS_SCORED has a 1 where the position is scored as well as trained on. Any further
            columns are the `notes` of `Drawn`.
    """

    labels: np.ndarray

    @classmethod
    def of(cls, tokens: Iterable[int], labels: np.ndarray) -> Self:
        example = cls(tokens)
        example.labels = labels
        return example


class Drawn(NamedTuple):
    """Examples of one length, as integer arrays [examples, length].

    Attributes:
        tokens: What the model reads.
        targets: What it should write at each position, or IGNORED.
        scored: A mask of the positions with a target that are also scored. None means all of them.
        notes: [examples, length, any number] whole numbers below 2**31 that a task's own scores
            need. They are stored with the examples, and a model never sees them.
    """

    tokens: np.ndarray
    targets: np.ndarray
    scored: np.ndarray | None = None
    notes: np.ndarray | None = None

    def examples(self) -> list[Example]:
        count, length = self.tokens.shape
        note_columns = 0 if self.notes is None else self.notes.shape[-1]
        labels = np.empty((count, length, 2 + note_columns), np.int32)
        labels[..., TARGET] = self.targets
        labels[..., IS_SCORED] = self.targets != IGNORED
        if self.scored is not None:
            labels[..., IS_SCORED] &= self.scored.astype(bool)
        if self.notes is not None:
            labels[..., 2:] = self.notes
        return list(map(Example.of, self.tokens.tolist(), labels))


def labels_of(words: Sequence[Word]) -> np.ndarray:
    """Gives the labels of all these examples end to end, as [tokens, 2 or more].

    Raises:
        UsageError: One of them is a plain word.
    """
    labels = [word.labels for word in words if isinstance(word, Example)]
    if len(labels) < len(words):
        raise UsageError(
            "a token task has targets only for the strings that it drew, and not for any other."
        )
    return np.concatenate(labels) if labels else np.zeros((0, 2), np.int32)


def with_labels(words: Sequence[Word], labels: np.ndarray) -> list[Word]:
    """Undoes `labels_of`, and gives each word its rows of the labels."""
    ends = itertools.pairwise(itertools.accumulate(map(len, words), initial=0))
    return [
        Example.of(word, labels[start:end]) for word, (start, end) in zip(words, ends, strict=True)
    ]
