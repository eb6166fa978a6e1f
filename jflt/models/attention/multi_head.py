"""Multi-head self-attention: causal, bidirectional, with roles, or over segments."""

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
    """Binds what each head reads to a role computed at its query (Schlag et al. 2019)."""

    uses_cache: ClassVar[bool] = True

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        attended = self.attend_within(x, x, up_to_itself)
        return attended._replace(mixed=attended.mixed * self.project(x, "role"))


class SegmentAttention(Attention):
    """Sees its own segment and a memory of the states before it (Dai et al. 2019).

    No gradient enters the memory. A layer's memory is the layer below's output, so all segments
    are computed at once, as rows of one batch.
    """

    segment: int
    memory: int
    uses_cache: ClassVar[bool] = True

    def _window(self, queries: Array) -> tuple[Array, Array]:
        return jnp.maximum(queries - queries % self.segment - self.memory, 0), queries + 1

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        if caching.current_step(self):
            return self.attend_within(x, x, self._window)
        width, batch, time = x.shape
        segment = min(self.segment, time)
        starts = segment * np.arange(math.ceil(time / segment))
        memory = min(self.memory, int(starts[-1]))
        padded = jnp.pad(x, ((0, 0), (0, 0), (memory, -time % segment)))
        rows = width, batch * len(starts)
        current = padded[..., memory:].reshape(*rows, segment)
        remembered = jax.lax.stop_gradient(padded)[..., starts[:, None] + np.arange(memory)]
        context = jnp.concatenate([remembered.reshape(*rows, memory), current], axis=-1)
        first_real = np.tile(np.maximum(memory - starts, 0), batch)[:, None, None]
        attended = self.attend_within(current, context, lambda queries: (first_real, queries + 1))

        def unfold(folded: Features) -> Features:
            return folded.reshape(width, batch, -1)[..., :time]

        def weights() -> Scores:
            by_segment = attended.weights().reshape(self.design.heads, batch, -1, memory + segment)
            queries = np.arange(time)[:, None]
            keys = queries - queries % segment + np.arange(memory + segment)
            spread = jnp.zeros((*by_segment.shape[:2], time, padded.shape[-1]))
            spread = spread.at[..., queries, keys].set(by_segment[:, :, :time])
            return spread[..., memory : memory + time]

        assert attended.values is not None
        return Attended(unfold(attended.mixed), unfold(attended.values), weights)
