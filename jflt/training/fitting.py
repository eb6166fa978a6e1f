"""Fits a group to its devices, by what its compiled programs say that they need."""

from typing import Any

from jflt._base.resources import require_memory
from jflt.data.buckets import CHUNK_POSITIONS
from jflt.training import programs
from jflt.training.costs import Costs
from jflt.training.scoring import Scorer


def fit(costs: Costs, scorer: Scorer, training: tuple, params: Any) -> tuple[int, int]:
    """Gives the size that the group may have, and the positions in a chunk of its scoring.

    `training` holds the arguments of its next steps. The costs' formula only makes the first
    guess, which is most often right, so that nothing is compiled just to be measured.
    """
    placement, size, positions = scorer.placement, len(params), CHUNK_POSITIONS
    if not placement.vmapped:  # The kernel and PyTorch allocate where the compiler cannot see.
        return size, positions
    room, on_each = placement.room(), size // len(placement.devices)
    if not placement.on_cpu:  # A CPU's chunk is sized for its cache.
        positions = costs.chunk_positions(room / on_each)
    while positions > CHUNK_POSITIONS and scorer.bytes_needed(params, positions) > room:
        positions //= 2
    scoring = scorer.bytes_needed(params, positions)
    needed = max(scoring, programs.train_steps.bytes_needed(*training))
    if needed > room and on_each > 1:
        return placement.group_size(len(scorer.owners), needed / on_each), positions
    require_memory("one batch of this model", needed, placement.device_memory())
    return size, positions
