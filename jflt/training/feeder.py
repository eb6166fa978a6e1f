"""Puts batches on the devices, and cuts them into stretches of steps."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from jflt.data.buckets import bucket_steps, even_widths, joined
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
    sources: Sequence[Source]  # A block has the steps of each, one after the other.
    key: Hashable  # It tells their strings from any others.
    dataset: Dataset  # Other runs on the same strings share its caches.
    placement: Placement
    most_buckets: int
    step_seconds: float  # One member takes about this long on one core.

    def shift(self, source: int) -> np.int32 | None:
        """Says where this source's steps begin in a block, if there are others."""
        return np.int32(source * self.sources[0].steps_per_block) if self.sources[1:] else None

    def stretch(self, start: int, members: int, last: float) -> Stretch:
        """It ends with its block, at the next evaluation, or at the step `last`."""
        source = self.sources[0]
        number, within = divmod(start, source.steps_per_block)
        ends = (
            start + self._stretch_size(members),
            start - within + source.steps_per_block,
            start - start % source.steps_per_evaluation + source.steps_per_evaluation,
        )
        buckets = self._block(number)
        # Members on different strings would take different widths, and `vmap` computes them all.
        is_cut = source.varies_in_width and len(self.sources) == 1
        widths = even_widths(buckets[0], self.most_buckets) if is_cut else ()
        return Stretch(buckets, start - within, start, int(min(*ends, last)), widths)

    def _block(self, number: int) -> tuple[Batch, ...]:
        source, share = self.sources[0], self.placement.share
        key = self.key, source.key, self.placement
        if source.is_periodic:  # Buckets are fitted to its batches, and others would compile again.
            return self.dataset.arranged.get(
                ("steps", key, self.most_buckets),
                lambda: share(bucket_steps(self._joined(0), self.most_buckets)),
            )
        return self.dataset.blocks.get((key, number), lambda: share((self._joined(number),)))

    def _joined(self, number: int) -> Batch:
        return joined([source.block(number) for source in self.sources])

    def _stretch_size(self, members: int) -> int:
        seconds = self.step_seconds * members / len(self.placement.devices)
        if not self.placement.on_cpu:
            seconds /= _ACCELERATOR_SPEEDUP
        return math.ceil(STRETCH_SECONDS / seconds)
