"""Sources of training batches. Each is a pure function of the step, so a resume draws the same."""

import abc
import math
from collections.abc import Hashable, Sequence

import numpy as np

from jflt.data import prefixes
from jflt.data.buckets import joined, map_arrays
from jflt.data.dataset import Rows
from jflt.tasks.heads import for_head
from jflt.tasks.task import Batch, Task


class Source(abc.ABC):
    """Serves one batch a step, in blocks of one shape."""

    steps_per_evaluation: int
    steps_per_block: int
    is_periodic: bool  # If so, every block has the same batches.
    varies_in_width = False  # If so, many a step has only rows that are far shorter than a block's.

    @abc.abstractmethod
    def block(self, number: int) -> Batch:
        """Gives [steps, rows, ...]. If it is periodic, each step's longest row comes first."""

    @property
    @abc.abstractmethod
    def key(self) -> Hashable:
        """On one dataset, sources with equal keys serve equal blocks."""


class Epochs(Source):
    """Passes over fixed strings, in their own order or in one that a seed redraws for each pass."""

    def __init__(self, rows: Rows, batch_size: int, shuffle_seed: int | None = None) -> None:
        self.steps_per_evaluation = math.ceil(len(rows.carriers) / batch_size)
        self.steps_per_block = self.steps_per_evaluation
        self.is_periodic = shuffle_seed is None
        self._rows, self._batch_size, self._seed = rows, batch_size, shuffle_seed

    def block(self, number: int) -> Batch:
        order = np.arange(len(self._rows.carriers))
        if self._seed is not None:
            # NumPy never changes the stream of this older generator.
            order = np.random.RandomState((self._seed, number)).permutation(order)
        return prefixes.into_steps(*self._rows, order, self._batch_size)

    @property
    def key(self) -> Hashable:
        return "epochs", self._batch_size, self._seed


class InTurn(Source):
    """Serves the heads of one body. A batch is of one language, and they take even turns."""

    def __init__(self, sources: Sequence[Source], tasks: Sequence[Task], eval_every: int) -> None:
        self.steps_per_block = sum(source.steps_per_block for source in sources)
        self.steps_per_evaluation = eval_every or self.steps_per_block
        self.is_periodic = sources[0].is_periodic
        self.varies_in_width = any(source.varies_in_width for source in sources)
        self._sources, self._tasks = sources, tuple(tasks)

    def block(self, number: int) -> Batch:
        blocks = [for_head(s.block(number), n) for n, s in enumerate(self._sources)]
        due = np.concatenate([np.arange(len(b.lengths)) / len(b.lengths) for b in blocks])
        order = np.argsort(due, kind="stable")
        return map_arrays(lambda array: array[order], joined(blocks))

    @property
    def key(self) -> Hashable:
        return "in turn", self._tasks, self._sources[0].key
