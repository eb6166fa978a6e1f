"""Rough memory and time of one member, from its engine's estimates."""

import dataclasses

from jflt._base import memory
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
        needs = [self._working_bytes(self.batch_size, self.data.train_lengths[1], training=True)]
        for _, length in (self.data.validation_window, *self.data.bins):
            rows = max(1, CHUNK_POSITIONS // max(self.task.width(length), 1))
            needs.append(self._working_bytes(rows, length, training=False))
        return max(needs)

    def require_memory(self, members: int) -> None:
        drawing.require_memory(self.task, self.batch_size, self.data.train_lengths[1])
        available = Placement.for_engine(self.engine).device_memory()
        memory.require("one batch of this model", self.peak_bytes(), available)
        # Each has two sets of weights and two moments, and a copy of these for a save.
        memory.require(f"the weights of {members:,} members", members * 32 * self.engine.parameters)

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

    def _working_bytes(self, rows: int, length: int, training: bool) -> int:
        time = max(self.task.width(length), 1)
        floats = self.engine.activation_floats(self.model, rows, time, training)
        return 4 * (floats + 6 * self.engine.parameters)
