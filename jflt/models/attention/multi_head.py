"""The usual kinds of multi-head self-attention.

Each is an `Attention` of `base.py`, and says only which keys a query sees and what becomes of the
result. `CausalAttention` is that of `--model=transformer`.
"""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jflt.models import caching
from jflt.models.attention.base import Attended, Attention, up_to_itself, whole_rows
from jflt.models.layers.dense import Features
from jflt.models.positions.base import Scores


class CausalAttention(Attention):
    """Each position sees itself and those before it (Vaswani et al. 2017)."""

    uses_cache: ClassVar[bool] = True

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        return self.attend_within(x, x, up_to_itself)


class BidirectionalAttention(Attention):
    """Each position sees the whole string, as in the encoder of Vaswani et al. (2017)."""

    causal: ClassVar[bool] = False

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        return self.attend_within(x, x, whole_rows(lengths))


class TensorProductAttention(Attention):
    """The attention of the TP-Transformer (Schlag et al. 2019), which is `--model=tp`.

    What each head reads is multiplied, feature by feature, by a *role* W x + b that is computed at
    the query's position. The attention is causal.
    """

    uses_cache: ClassVar[bool] = True

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        attended = self.attend_within(x, x, up_to_itself)
        return attended._replace(mixed=attended.mixed * self.project(x, "role"))


class SegmentAttention(Attention):
    """The attention of Transformer-XL (Dai et al. 2019), which is `--model=xl`.

    The string is cut into segments. A position sees its segment up to itself, and a *memory* of the
    positions before that segment. No gradient enters the memory. A layer's memory is the output of
    the layer below, so all segments can be computed at once, as the rows of one larger batch.

    Attributes:
        segment: The number of positions in a segment.
        memory: The number of positions in the memory.
    """

    segment: int
    memory: int
    uses_cache: ClassVar[bool] = True

    def _window(self, queries: Array) -> tuple[Array, Array]:
        return jnp.maximum(queries - queries % self.segment - self.memory, 0), queries + 1

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        """Makes a row of each segment and its memory, attends there, and joins the rows again.

        When the model decodes by steps, it attends to a window of the cached past instead.
        """
        if caching.current_step(self):
            return self.attend_within(x, x, self._window)
        width, batch, time = x.shape
        segment = min(self.segment, time)
        starts = segment * np.arange(math.ceil(time / segment))
        memory = min(self.memory, int(starts[-1]))
        # The first segment's memory and the end of the last segment are filled with zeros.
        padded = jnp.pad(x, ((0, 0), (0, 0), (memory, -time % segment)))
        rows = width, batch * len(starts)
        current = padded[..., memory:].reshape(*rows, segment)
        remembered = jax.lax.stop_gradient(padded)[..., starts[:, None] + np.arange(memory)]
        context = jnp.concatenate([remembered.reshape(*rows, memory), current], axis=-1)
        first_real = np.tile(np.maximum(memory - starts, 0), batch)[:, None, None]
        attended = self.attend_within(current, context, lambda queries: (first_real, queries + 1))

        def unfold(folded: Features) -> Features:
            """Joins the segments of each string into one row again."""
            return folded.reshape(width, batch, -1)[..., :time]

        def weights() -> Scores:
            """Places each segment's weights at their positions in the whole string."""
            by_segment = attended.weights().reshape(self.design.heads, batch, -1, memory + segment)
            queries = np.arange(time)[:, None]
            keys = queries - queries % segment + np.arange(memory + segment)
            spread = jnp.zeros((*by_segment.shape[:2], time, padded.shape[-1]))
            spread = spread.at[..., queries, keys].set(by_segment[:, :, :time])
            return spread[..., memory : memory + time]

        assert attended.values is not None
        return Attended(unfold(attended.mixed), unfold(attended.values), weights)
