"""`Source`, which serves the training batches, and the sources that need no sampler.

A source serves its batches in *blocks* of many steps, so that a whole block can go to the device at
once. A block depends on its number alone, so a resumed run trains on the same batches as one that
was never stopped. `fresh.py` has the sources that draw every batch anew.
"""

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
    """Serves one batch for each step, in blocks that all have one shape.

    Attributes:
        steps_per_evaluation: After this many steps, the members are scored.
        steps_per_block: The number of steps in a block.
        is_periodic: Whether every block has the same batches.
        varies_in_width: Whether many steps have only rows that are far shorter than the block's
            width, so that it pays to cut a step to its longest row.
    """

    steps_per_evaluation: int
    steps_per_block: int
    is_periodic: bool
    varies_in_width = False

    @abc.abstractmethod
    def block(self, number: int) -> Batch:
        """Gives [steps, rows, ...]. In a periodic source, each step's longest row comes first."""

    @property
    @abc.abstractmethod
    def key(self) -> Hashable:
        """Gives a key for caches. On one dataset, sources with equal keys serve equal blocks."""


class Epochs(Source):
    """Passes over fixed strings. One block is one epoch.

    Args:
        rows: The encoded training strings.
        batch_size: The strings of one step.
        shuffle_seed: The seed of a new order for each epoch, or None to keep the strings' order.
    """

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
    """Serves a network with several heads. Each batch is of one language, and they take turns.

    Args:
        sources: The source of each head.
        tasks: The task of each head.
        eval_every: The steps between evaluations, or 0 to evaluate after each block.
    """

    def __init__(self, sources: Sequence[Source], tasks: Sequence[Task], eval_every: int) -> None:
        self.steps_per_block = sum(source.steps_per_block for source in sources)
        self.steps_per_evaluation = eval_every or self.steps_per_block
        self.is_periodic = sources[0].is_periodic
        self.varies_in_width = any(source.varies_in_width for source in sources)
        self._sources, self._tasks = sources, tuple(tasks)

    def block(self, number: int) -> Batch:
        blocks = [for_head(source.block(number), head) for head, source in enumerate(self._sources)]
        # Ordering steps by the share of their block that precedes them spreads each head evenly.
        shares = [np.arange(len(block.lengths)) / len(block.lengths) for block in blocks]
        order = np.argsort(np.concatenate(shares), kind="stable")
        return map_arrays(lambda array: array[order], joined(blocks))

    @property
    def key(self) -> Hashable:
        # Runs with different further languages may share the dataset of the first.
        return "in turn", self._tasks, self._sources[0].key
