"""Puts a source's batches on the devices, and cuts them into stretches of steps."""

import dataclasses
import math
from typing import NamedTuple

from jflt.data.buckets import bucket_steps, even_widths
from jflt.data.dataset import Dataset
from jflt.data.sources import Source
from jflt.tasks.task import Batch
from jflt.training.devices import Placement

STRETCH_SECONDS = 10.0  # Progress can be saved, and a run interrupted, about this often.
_ACCELERATOR_SPEEDUP = 100


class Stretch(NamedTuple):
    """Some of the steps of one block. Which they are changes no shape, so nothing recompiles."""

    buckets: tuple[Batch, ...]
    first_step: int  # The block begins at this step.
    start: int
    stop: int
    widths: tuple[int, ...]  # If there are any, a step is cut to the narrowest that holds it.


@dataclasses.dataclass(frozen=True)
class Feeder:
    source: Source
    dataset: Dataset  # Other runs on the same strings share its caches.
    placement: Placement
    most_buckets: int
    step_seconds: float  # One member takes about this long on one core.

    def stretch(self, start: int, members: int, last: float) -> Stretch:
        """It ends with its block, at the next evaluation, or at the step `last`."""
        source = self.source
        number, within = divmod(start, source.steps_per_block)
        ends = (
            start + self._stretch_size(members),
            start - within + source.steps_per_block,
            start - start % source.steps_per_evaluation + source.steps_per_evaluation,
        )
        buckets = self._block(number)
        widths = even_widths(buckets[0], self.most_buckets) if source.varies_in_width else ()
        return Stretch(buckets, start - within, start, int(min(*ends, last)), widths)

    def _block(self, number: int) -> tuple[Batch, ...]:
        source, share = self.source, self.placement.share
        if source.is_periodic:  # Buckets are fitted to its batches, and others would compile again.
            return self.dataset.arranged.get(
                ("steps", source.key, self.most_buckets, self.placement),
                lambda: share(bucket_steps(source.block(0), self.most_buckets)),
            )
        return self.dataset.blocks.get(
            (source.key, number, self.placement), lambda: share((source.block(number),))
        )

    def _stretch_size(self, members: int) -> int:
        seconds = self.step_seconds * members / len(self.placement.devices)
        if not self.placement.on_cpu:
            seconds /= _ACCELERATOR_SPEEDUP
        return math.ceil(STRETCH_SECONDS / seconds)
