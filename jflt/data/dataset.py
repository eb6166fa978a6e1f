"""A run's splits as arrays, each built when first needed and then kept."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflt.data import prefixes
from jflt.data.splits import Split, describe
from jflt.data.task import Batch, Task
from jflt.recent import Recent


class Dataset:
    def __init__(self, task: Task, splits: Sequence[Split]) -> None:
        self.task = task
        self.splits = list(splits)
        self.scored = [split for split in splits if split.role != "train"]
        self.arranged = Recent(8)  # arrays on devices, shared by the runs that use this data

    def steps(
        self, batch_size: int, shuffle: tuple[int, int] | None = None, share_prefixes: bool = True
    ) -> Batch:
        """One epoch as [steps, rows, ...], in the strings' own order or one fixed by `shuffle`."""
        batch, hosts = self._training
        order = np.arange(len(hosts))
        if not share_prefixes:
            hosts = order
        if shuffle:
            # NumPy never changes the stream of this older generator.
            order = np.random.RandomState(shuffle).permutation(order)
        return prefixes.into_steps(batch, hosts, order, batch_size)

    def scored_rows(self) -> tuple[Batch, np.ndarray]:
        """The merged rows of all scored splits, and the index in `scored` of each row's split."""
        batch, splits = self._scored
        return prefixes.merge_rows(batch, self._hosts(batch), splits)

    def computed_lengths(self, batch_size: int) -> list[np.ndarray]:
        """For each split, the lengths of the rows that are left once prefixes are shared."""

        def measure() -> list[np.ndarray]:
            rows, splits = self.scored_rows()
            scored = [rows.lengths[splits == index] for index in range(len(self.scored))]
            return [self.steps(batch_size).lengths.ravel(), *scored]

        return self.arranged.get(("lengths", batch_size), measure)

    @functools.cached_property
    def records(self) -> list[dict[str, Any]]:
        """What a result says about each split."""
        batch, splits = self._scored
        constant = {
            split.name: {
                "constant": _constant_accuracy(Batch(*(a[splits == index] for a in batch)))
            }
            for index, split in enumerate(self.scored)
        }
        return [record | constant.get(record["name"], {}) for record in describe(self.splits)]

    @functools.cached_property
    def _training(self) -> tuple[Batch, np.ndarray]:
        batch = self._batch(self.splits[:1])
        return batch, self._hosts(batch)

    @functools.cached_property
    def _scored(self) -> tuple[Batch, np.ndarray]:
        batch = self._batch(self.scored)
        sizes = [len(split.lengths) for split in self.scored]
        return batch, np.repeat(np.arange(len(sizes)), sizes)

    def _batch(self, splits: Sequence[Split]) -> Batch:
        given = [split.targets for split in splits if split.targets is not None]
        words = [word for split in splits for word in split.words]
        return self.task.batch(words, np.concatenate(given) if given else None)

    def _hosts(self, batch: Batch) -> np.ndarray:
        """A classifier scores whole strings, and may look ahead, so its rows are never merged."""
        if self.task.classifies:
            return np.arange(len(batch.lengths))
        return prefixes.find_hosts(batch)


def _constant_accuracy(batch: Batch) -> float:
    """The accuracy of the best model that gives the same output at every position."""
    last = batch.targets[np.arange(len(batch.lengths)), batch.lengths - 1]
    same = (batch.targets == last[:, None]).all(axis=-1) | (batch.weights == 0)
    _, counts = np.unique(last[same.all(axis=-1)], axis=0, return_counts=True)
    return int(counts.max(initial=0)) / len(last)
