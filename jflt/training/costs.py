"""Estimates of a member's memory and time, from formulas that need nothing to be compiled.

They decide how many members form a group and how many steps form a segment, let a run that cannot
fit fail before it starts, and give a sweep its estimated time. `groups.fit` later checks the memory
against what the compiled programs need.
"""

import dataclasses

from jflt._base.resources import require_memory
from jflt.data import drawing
from jflt.data.buckets import CHUNK_POSITIONS
from jflt.data.dataset import Dataset
from jflt.data.sources import Source
from jflt.data.spec import DataSpec
from jflt.engines.engine import Engine
from jflt.models.spec import BoundModel
from jflt.tasks.task import Batch, Task
from jflt.training.devices import Placement

_TRAINING_PASSES = 3  # A step costs about this many forward passes.
_FLOAT_BYTES = 4
# A member has its latest and its selected weights and two moments, and a save copies these four.
_STORED_VECTORS = 8
_WORKING_VECTORS = 6  # A call holds about this many vectors of the parameters' size.


@dataclasses.dataclass(frozen=True)
class Costs:
    """What one member of a run costs.

    Attributes:
        engine: Computes the model, and has the formulas for its speed and its activations.
        model: The model's family and sizes.
        task: Says how many tokens a string takes.
        data: Has the lengths of the training strings and of the test bins.
        batch_size: The most rows that a step has.
    """

    engine: Engine
    model: BoundModel
    task: Task
    data: DataSpec
    batch_size: int

    def peak_bytes(self) -> int:
        """Gives the greater of what a training step and a chunk of scoring need."""
        step = self._working_bytes(self.batch_size, self.data.train_lengths[1], training=True)
        return max(step, self._scoring_bytes(CHUNK_POSITIONS))

    def chunk_positions(self, available: float) -> int:
        """Gives the most positions that can be scored at once in this many bytes."""
        positions = CHUNK_POSITIONS
        while self._scoring_bytes(2 * positions) <= available:
            if self.engine.positions_at_once(2 * positions) <= positions:
                break
            positions *= 2
        return positions

    def weight_bytes(self, members: float) -> float:
        """Gives the memory that this many members keep between their steps."""
        return members * _STORED_VECTORS * _FLOAT_BYTES * self.engine.parameters

    def require_memory(self, members: int) -> None:
        """Raises a UsageError unless one batch, and this many members' weights, can fit."""
        drawing.require_memory(self.task, self.batch_size, self.data.train_lengths[1])
        available = Placement.for_engine(self.engine).device_memory()
        require_memory("one batch of this model", self.peak_bytes(), available)
        require_memory(f"the weights of {members:,} members", self.weight_bytes(members))

    def step_seconds(self, dataset: Dataset, source: Source) -> float:
        """Estimates one core's time for a training step."""
        if source.is_periodic:  # Strings with a common prefix share a row, which saves work.
            key, steps = ("lengths", source.key), float(source.steps_per_block)
            lengths = dataset.arranged.get(key, lambda: source.block(0).lengths.ravel())
        else:
            lengths = dataset.training.batch.lengths
            steps = len(lengths) / self.batch_size
        share = _scored_share(dataset.training.batch)
        return _TRAINING_PASSES * self.engine.forward_seconds(self.model, lengths, share) / steps

    def scoring_seconds(self, dataset: Dataset) -> float:
        """Estimates one core's time for an evaluation."""
        batch, _ = dataset.scored_rows
        return self.engine.scoring_seconds(self.model, batch.lengths, _scored_share(batch))

    def _scoring_bytes(self, positions: int) -> int:
        """Gives the most that a chunk of this many positions needs, in any scored split."""
        needs, positions = [], self.engine.positions_at_once(positions)
        for _, longest in (self.data.validation_window, *self.data.bins):
            rows = max(1, positions // max(self.task.layout.width(longest), 1))
            needs.append(self._working_bytes(rows, longest, training=False))
        return max(needs)

    def _working_bytes(self, rows: int, length: int, training: bool) -> int:
        time = max(self.task.layout.width(length), 1)
        floats = self.engine.activation_floats(self.model, rows, time, training)
        return _FLOAT_BYTES * (floats + _WORKING_VECTORS * self.engine.parameters)


def _scored_share(batch: Batch) -> float:
    """Gives the share of a batch's positions that have a weight."""
    return int((batch.weights > 0).sum()) / max(1, int(batch.lengths.sum()))
