"""A task's splits as arrays, each built when first needed and then kept."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jflt._base.parsing import Record
from jflt._base.recent import Recent
from jflt.data import prefixes
from jflt.data.splits import Split, Splits
from jflt.tasks.task import Batch, Needs, Task


class Rows(NamedTuple):
    """One padded row for each string, and the row that can compute it; see `prefixes`."""

    batch: Batch
    carriers: np.ndarray


class Dataset:
    def __init__(self, task: Task, splits: Splits) -> None:
        self.task = task
        self.splits = splits
        self.arranged = Recent(8)  # The runs on this data share its arrays on their devices.
        self.blocks = Recent(4)  # Members take turns, so they need the same few blocks of batches.

    @functools.cached_property
    def training(self) -> Rows:
        return self._rows(self._encode([self.splits.train]))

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
        return {name: int(np.count_nonzero(b.weights)) for name, b in self._by_split().items()}

    @functools.cached_property
    def records(self) -> list[Record]:
        """Gives what a result says about each split."""
        more = {name: {"constant": _constant_accuracy(b)} for name, b in self._by_split().items()}
        return [record | more.get(record["name"], {}) for record in self.splits.describe()]

    @functools.cached_property
    def _scored(self) -> tuple[Batch, np.ndarray]:
        sizes = [len(split.lengths) for split in self.splits.scored]
        return self._encode(self.splits.scored), np.repeat(np.arange(len(sizes)), sizes)

    def _by_split(self) -> dict[str, Batch]:
        batch, numbers = self._scored
        return {
            split.name: Batch(*(array[numbers == number] for array in batch))
            for number, split in enumerate(self.splits.scored)
        }

    def _encode(self, splits: Sequence[Split]) -> Batch:
        given = [split.targets for split in splits if split.targets is not None]
        words = [word for split in splits for word in split.words]
        return self.task.encode(words, np.concatenate(given) if given else None)

    def _rows(self, batch: Batch) -> Rows:
        """A model that may look ahead gives a prefix other outputs in a longer string."""
        if self.task.needs is Needs.CAUSAL:
            return Rows(batch, prefixes.find_carriers(batch))
        return Rows(batch, np.arange(len(batch.lengths)))


def _constant_accuracy(batch: Batch) -> float:
    """Gives the accuracy of the best model whose output is the same at every position."""
    first = batch.targets[np.arange(len(batch.lengths)), batch.weights.argmax(axis=-1)]
    same = (batch.targets == first[:, None]).all(axis=-1) | (batch.weights == 0)
    _, counts = np.unique(first[same.all(axis=-1)], axis=0, return_counts=True)
    return int(counts.max(initial=0)) / len(first)
