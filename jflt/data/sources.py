"""Sources of training batches. Each is a pure function of the step, so a resume draws the same."""

import abc
import math
from collections.abc import Hashable

import numpy as np

from jflt.data import prefixes
from jflt.data.dataset import Rows
from jflt.tasks.task import Batch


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
