"""The decoder of Liu et al. (2018), whose layers are by turns local and memory-compressed."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jflt.models.attention import softmax
from jflt.models.attention.base import Attended, Attention
from jflt.models.layers.dense import Dense, Features
from jflt.models.positions.base import Heads, Products, Scores


class CompressedAttention(Attention):
    """A local layer sees its own block. A compressed one sees a slot for each few past tokens."""

    block_size: int
    compression: int  # At 0, every layer is local.

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        if not self.compression or self.design.layer % 2 == 0:
            return self.attend_within(x, x, lambda at: (at - at % self.block_size, at + 1))
        queries, keys, values = self.queries_keys_values(x, x)
        keys, values = self._slots(keys, "key_slots"), self._slots(values, "value_slots")
        # A query sees a slot once its last token is past; no scheme has a distance to a slot.
        rule = softmax.Rule(Products(), lambda at: (0, at // self.compression + 1), self.log_length)

        def weights() -> Scores:
            """Shows each slot at its last token."""
            by_slot = rule.weights(queries, keys, 0)
            ends = np.maximum(self.compression * np.arange(keys.shape[-1]) - 1, 0)
            return jnp.zeros((*by_slot.shape[:-1], x.shape[-1])).at[..., ends].add(by_slot)

        return Attended(rule.attend(queries, keys, values, 0).reshape(x.shape), None, weights)

    def _slots(self, heads: Heads, name: str) -> Heads:
        """Slot 0 is the first token itself, so that every query has something to see."""
        x, size = heads.reshape(-1, *heads.shape[2:]), self.compression
        count = max(1, (x.shape[-1] - 1) // size)
        whole = jnp.pad(x, ((0, 0), (0, 0), (0, size)))[..., : count * size]
        groups = jnp.moveaxis(whole.reshape(*x.shape[:2], count, size), -1, 0)
        convolve = Dense(len(x), self.design.preset.ffn, name=name)
        slots = convolve(groups.reshape(-1, *groups.shape[2:]))
        return self.split_heads(jnp.concatenate([x[..., :1], slots], axis=-1))
