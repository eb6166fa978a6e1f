"""Rough memory and time of one member, from its engine's estimates, before anything is compiled."""

import dataclasses

from jflt._base.resources import require_memory
from jflt.data import drawing
from jflt.data.buckets import CHUNK_POSITIONS
from jflt.data.dataset import Dataset
from jflt.data.sources import Source
from jflt.data.spec import DataSpec
from jflt.engines.engine import Engine
from jflt.models.spec import BoundModel
from jflt.tasks.task import Task
from jflt.training.devices import Placement

_TRAINING_PASSES = 3  # A step costs about this many forward passes.


@dataclasses.dataclass(frozen=True)
class Costs:
    engine: Engine
    model: BoundModel
    task: Task
    data: DataSpec
    batch_size: int  # No step has more rows.

    def peak_bytes(self) -> int:
        """Gives the greater of what a training step and a chunk of scoring need."""
        step = self._working_bytes(self.batch_size, self.data.train_lengths[1], training=True)
        return max(step, self._scoring_bytes(CHUNK_POSITIONS))

    def chunk_positions(self, available: float) -> int:
        """Gives the size of the largest chunk of scoring that should fit in these bytes."""
        positions = CHUNK_POSITIONS
        while self._scoring_bytes(2 * positions) <= available:
            positions *= 2
        return positions

    def weight_bytes(self, members: float) -> float:
        """Each has two sets of weights and two moments, and a copy of these for a save."""
        return members * 32 * self.engine.parameters

    def require_memory(self, members: int) -> None:
        drawing.require_memory(self.task, self.batch_size, self.data.train_lengths[1])
        available = Placement.for_engine(self.engine).device_memory()
        require_memory("one batch of this model", self.peak_bytes(), available)
        require_memory(f"the weights of {members:,} members", self.weight_bytes(members))

    def step_seconds(self, dataset: Dataset, source: Source) -> float:
        """Estimates one core's time for a training step."""
        if source.is_periodic:  # Its rows are merged, which may save most of the work.
            key, steps = ("lengths", source.key), float(source.steps_per_block)
            lengths = dataset.arranged.get(key, lambda: source.block(0).lengths.ravel())
        else:
            lengths = dataset.training.batch.lengths
            steps = len(lengths) / self.batch_size
        return _TRAINING_PASSES * self.engine.forward_seconds(self.model, lengths) / steps

    def scoring_seconds(self, dataset: Dataset) -> float:
        return self.engine.forward_seconds(self.model, dataset.scored_rows[0].lengths)

    def _scoring_bytes(self, positions: int) -> int:
        lengths = [length for _, length in (self.data.validation_window, *self.data.bins)]
        rows = {n: max(1, positions // max(self.task.layout.width(n), 1)) for n in lengths}
        return max(self._working_bytes(rows[n], n, training=False) for n in lengths)

    def _working_bytes(self, rows: int, length: int, training: bool) -> int:
        time = max(self.task.layout.width(length), 1)
        floats = self.engine.activation_floats(self.model, rows, time, training)
        return 4 * (floats + 6 * self.engine.parameters)
