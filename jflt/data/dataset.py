"""A task's splits as arrays, each built when first needed and then kept."""

import functools
from typing import NamedTuple

import numpy as np

from jflt._base.containers import LruCache
from jflt._base.parsing import Record
from jflt.data import prefixes
from jflt.data.splits import Splits
from jflt.languages.machine import Word
from jflt.tasks.task import Batch, Task


class Rows(NamedTuple):
    """One padded row for each string, and the row that can compute it; see `prefixes`."""

    batch: Batch
    carriers: np.ndarray


class Dataset:
    def __init__(self, task: Task, splits: Splits) -> None:
        self.task = task
        self.splits = splits
        self.arranged = LruCache(8)  # The runs on this data share its arrays on their devices.
        self.blocks = LruCache(
            4
        )  # Members take turns, so they need the same few blocks of batches.

    def label(self) -> None:
        """Computes every target now, as a user's function may fail on any string."""
        _ = self.training, self._scored

    @functools.cached_property
    def training(self) -> Rows:
        train = self.splits.train
        return self._rows(self.task.encode(train.words, train.targets, training=True))

    @functools.cached_property
    def scored_words(self) -> list[Word]:
        return [word for split in self.splits.scored for word in split.words]

    @functools.cached_property
    def scored_rows(self) -> tuple[Batch, np.ndarray]:
        """Gives the merged rows of all scored splits, and the number of each row's split.

        Rows that cannot be merged stay in the order of their strings.
        """
        batch, numbers = self._scored
        return prefixes.merge_rows(*self._rows(batch), numbers)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        """Says how many positions count in each scored split."""
        batch, numbers = self._scored
        counts = np.bincount(numbers, np.count_nonzero(batch.weights, axis=1))
        return {split.name: int(n) for split, n in zip(self.splits.scored, counts, strict=True)}

    @functools.cached_property
    def baselines(self) -> dict[str, Record]:
        """Gives, for each scored split, what is scored there without learning the task."""
        batch, numbers = self._scored
        return {
            split.name: self.task.baselines(split.words, Batch(*(a[numbers == n] for a in batch)))
            for n, split in enumerate(self.splits.scored)
        }

    @functools.cached_property
    def records(self) -> list[Record]:
        """Gives what a result says about each split."""
        return [own | self.baselines.get(own["name"], {}) for own in self.splits.describe()]

    @functools.cached_property
    def _scored(self) -> tuple[Batch, np.ndarray]:
        splits = self.splits.scored
        given = [split.targets for split in splits if split.targets is not None]
        batch = self.task.encode(self.scored_words, np.concatenate(given) if given else None)
        return batch, np.repeat(np.arange(len(splits)), [len(split.lengths) for split in splits])

    def _rows(self, batch: Batch) -> Rows:
        if self.task.layout.shares_prefixes:
            return Rows(batch, prefixes.find_carriers(batch))
        return Rows(batch, np.arange(len(batch.lengths)))
