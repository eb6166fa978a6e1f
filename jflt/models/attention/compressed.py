"""The attention of Liu et al. (2018) for long texts, which is `--model=compressed`."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jflt.models.attention import softmax
from jflt.models.attention.base import Attended, Attention
from jflt.models.layers.dense import Dense, Features
from jflt.models.positions.base import Heads, Products, Scores


class CompressedAttention(Attention):
    """Causal attention that is local in layers 0, 2, 4, ... and compressed in the others.

    A local layer cuts the string into blocks, and a query sees only its block. A compressed layer
    shortens the keys and the values by a strided convolution, which turns each group of tokens into
    one *slot*, and a query sees the slots of the groups before it.

    Attributes:
        block_size: The number of positions in a block.
        compression: The number of tokens in a slot. At 0, every layer is local.
    """

    block_size: int
    compression: int

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        if not self.compression or self.design.layer % 2 == 0:
            return self.attend_within(
                x, x, lambda query: (query - query % self.block_size, query + 1)
            )
        queries, keys, values = self.queries_keys_values(x, x)
        keys, values = self._slots(keys, "key_slots"), self._slots(values, "value_slots")
        # A query sees a slot once its last token is past; no scheme has a distance to a slot.
        rule = softmax.Rule(
            Products(), lambda query: (0, query // self.compression + 1), self.log_length
        )

        def weights() -> Scores:
            """Shows each slot query its last token."""
            by_slot = rule.weights(queries, keys, 0)
            ends = np.maximum(self.compression * np.arange(keys.shape[-1]) - 1, 0)
            return jnp.zeros((*by_slot.shape[:-1], x.shape[-1])).at[..., ends].add(by_slot)

        return Attended(rule.attend(queries, keys, values, 0).reshape(x.shape), None, weights)

    def _slots(self, heads: Heads, name: str) -> Heads:
        """Compresses keys or values along time, to [heads, head size, batch, slots].

        Slot 0 is the first token itself, so that every query has something to see.
        """
        x, size = heads.reshape(-1, *heads.shape[2:]), self.compression
        count = max(1, (x.shape[-1] - 1) // size)
        whole = jnp.pad(x, ((0, 0), (0, 0), (0, size)))[..., : count * size]
        groups = jnp.moveaxis(whole.reshape(*x.shape[:2], count, size), -1, 0)
        convolve = Dense(len(x), self.design.preset.ffn, name=name)
        slots = convolve(groups.reshape(-1, *groups.shape[2:]))
        return self.split_heads(jnp.concatenate([x[..., :1], slots], axis=-1))
