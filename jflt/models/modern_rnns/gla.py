"""Gated linear attention (Yang et al. 2024), which is `--model=gla`.

It follows `fla-org/flash-linear-attention`, where it replaces the attention of a Llama-style layer.
Gated DeltaNet has the same surroundings, which `LinearAttentionBlock` holds for both.
"""

import math

import flax.linen as nn
import jax.numpy as jnp

from jflt.models.layers.initializers import constant, normal
from jflt.models.modern_rnns.across_time import recurrence
from jflt.models.modern_rnns.base import Block
from jflt.models.modern_rnns.layers import (
    Heads,
    Norm,
    Stream,
    gated_feed_forward,
    linear,
    linear_parts,
    merge_heads,
    split_heads,
)

WEIGHTS = normal(0.02)  # how every kernel of these two models starts
_TEMPERATURE = 16


class LinearAttentionBlock(Block):
    """A block whose heads are normalised and gated, and are followed by a SwiGLU network.

    Attributes:
        heads: The number of heads.
    """

    heads: int

    def gated_output(self, read: Heads, gate: Stream) -> Stream:
        """Computes W(rms_norm(read) * silu(gate)). The norm is in each head, with shared gains."""
        normalised = merge_heads(self.norm("inner_norm")(self.show("hidden", read)))
        return linear(normalised * nn.silu(gate), "out", self.d_model, WEIGHTS)

    def feed_forward(self, u: Stream, hidden: int) -> Stream:
        return gated_feed_forward(u, hidden, nn.silu, WEIGHTS, WEIGHTS)

    @staticmethod
    def norm(name: str) -> nn.Module:
        return Norm(1e-6, name=name)


class GlaBlock(LinearAttentionBlock):
    """Each head keeps a matrix S, of which each row decays by a gate of its own.

        q, k, v = W u;  decay = sigmoid(W W u + bias) ** (1 / 16)
        S = decay[:, None] * S + outer(k, v)
        read = q @ S / sqrt(key size)

    The keys of all heads together are half as wide as the model, and the values as wide.

    Attributes:
        gate_rank: The width between the two matrices that give the decay. None means the authors'
            16, or a quarter of `d_model` if that is less.
    """

    gate_rank: int | None

    def mix(self, u: Stream) -> Stream:
        width, heads = self.d_model, self.heads
        key_size = math.ceil(width / heads / 2)
        keys, rank = heads * key_size, self.gate_rank or min(16, math.ceil(width / 4))
        q, k, v, gate, narrow = linear_parts(u, "input", (keys, keys, width, width, rank), WEIGHTS)
        logits = linear(narrow, "decay_logits", keys, WEIGHTS, constant(0.0))
        decay = self.show("decay", jnp.exp(nn.log_sigmoid(logits) / _TEMPERATURE))
        q, k, v, decay = (split_heads(x, heads) for x in (q / math.sqrt(key_size), k, v, decay))
        return self.gated_output(recurrence(self, q, k, v, decay=decay), gate)
