"""Puts batches on the devices, and says which steps the loop takes next.

A `Source` (see `data/sources.py`) serves its batches in *blocks* of many steps. A block goes to
the devices whole. The loop works through it in *segments*: runs of steps that one compiled call
takes. Between two segments the loop can evaluate, save or stop.
"""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from jflt._base.errors import UsageError
from jflt.data.buckets import bucket_steps, even_widths, joined
from jflt.data.dataset import Dataset
from jflt.data.sources import Source
from jflt.tasks.task import Batch
from jflt.training.costs import Costs
from jflt.training.devices import Placement
from jflt.training.ensemble import Setup

SEGMENT_SECONDS = 10.0  # A segment takes about this long at most, so that progress can be saved.
_ACCELERATOR_SPEEDUP = 100  # A rough guess at how many CPU cores an accelerator is worth.


class Segment(NamedTuple):
    """Consecutive steps of one block. Which they are changes no shape, so nothing recompiles.

    Attributes:
        buckets: The whole block, on the devices. Its rows are split into buckets of similar
            length, and each bucket is [steps, rows, ...].
        block_start: The number of the block's first step.
        start: The number of the segment's first step.
        stop: The number of the first step after the segment.
        widths: If there are any, each batch is cut to the narrowest that holds its rows.
    """

    buckets: tuple[Batch, ...]
    block_start: int
    start: int
    stop: int
    widths: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Feeder:
    """Serves the batches of the runs that train together.

    Runs with the same strings in the same order share a source. If there are several sources, a
    block holds the steps of each, one after the other, and a member reads from its `block_offset`.

    Attributes:
        sources: The distinct sources.
        datasets: For each source, the datasets that it draws from, one for each head of the model.
        data_of_run: For each run, the index of its source and its datasets.
        key: Tells the batches of these sources from any others, in a cache.
        cache_owner: The dataset whose caches keep the blocks. Later runs on its strings find them.
        placement: The devices that receive the blocks.
        max_buckets: The most buckets, or widths, that a block is cut into.
        step_seconds: An estimate of one member's time for a step on one core.
    """

    sources: Sequence[Source]
    datasets: Sequence[Sequence[Dataset]]
    data_of_run: Sequence[int]
    key: Hashable
    cache_owner: Dataset
    placement: Placement
    max_buckets: int
    step_seconds: float

    @classmethod
    def for_runs(cls, setups: Sequence[Setup], costs: Costs, placement: Placement) -> "Feeder":
        """Builds the feeder of these runs, and raises a UsageError if they cannot share blocks."""
        distinct = {setup.data_key: setup for setup in setups}
        keys = tuple(distinct)
        sources = [setup.recipe.source(*setup.datasets) for setup in distinct.values()]
        if len({source.steps_per_block for source in sources}) > 1:
            raise UsageError("these runs cannot train together, as their epochs differ in length.")
        dataset = setups[0].datasets[0]
        return cls(
            sources=sources,
            datasets=[setup.datasets for setup in distinct.values()],
            data_of_run=[keys.index(setup.data_key) for setup in setups],
            key=keys,
            cache_owner=dataset,
            placement=placement,
            # A model with state must see each batch whole, so that the state moves once in a step.
            max_buckets=1 if setups[0].start.has_state else costs.engine.training_buckets,
            step_seconds=costs.step_seconds(dataset, sources[0]),
        )

    @property
    def steps_between_evaluations(self) -> int:
        return self.sources[0].steps_per_evaluation

    def block_offset(self, run_index: int) -> np.int32 | None:
        """Gives where a run's steps begin in a block, or None if all runs share one source."""
        if len(self.sources) == 1:
            return None
        return np.int32(self.data_of_run[run_index] * self.sources[0].steps_per_block)

    def segment(self, start: int, members: int, last_step: float) -> Segment:
        """Gives the segment that begins at the step `start`, for a group of this many members.

        It ends at the first of these: the end of its block, the next evaluation, `last_step`, and
        the step at which about `SEGMENT_SECONDS` will have passed.
        """
        source, period = self.sources[0], self.steps_between_evaluations
        block_number = start // source.steps_per_block
        block_start = block_number * source.steps_per_block
        stop = min(
            block_start + source.steps_per_block,
            (start // period + 1) * period,
            last_step,
            start + self._steps_in_time_limit(members),
        )
        buckets = self._block_on_devices(block_number)
        # Members on different strings would take different widths, and `vmap` computes them all.
        is_cut = source.varies_in_width and len(self.sources) == 1
        widths = even_widths(buckets[0], self.max_buckets) if is_cut else ()
        return Segment(buckets, block_start, start, int(stop), widths)

    def _block_on_devices(self, number: int) -> tuple[Batch, ...]:
        source, share = self.sources[0], self.placement.share
        key = self.key, source.key, self.placement
        # Buckets are fitted to a block's batches, and each new fit would compile again. So only a
        # source that repeats one block gets them.
        if source.is_periodic:
            return self.cache_owner.arranged.get(
                ("steps", key, self.max_buckets),
                lambda: share(bucket_steps(self._block(0), self.max_buckets)),
            )
        return self.cache_owner.blocks.get((key, number), lambda: share((self._block(number),)))

    def _block(self, number: int) -> Batch:
        return joined([source.block(number) for source in self.sources])

    def _steps_in_time_limit(self, members: int) -> int:
        seconds = self.step_seconds * members / len(self.placement.devices)
        if not self.placement.on_cpu:
            seconds /= _ACCELERATOR_SPEEDUP
        return math.ceil(SEGMENT_SECONDS / seconds)
