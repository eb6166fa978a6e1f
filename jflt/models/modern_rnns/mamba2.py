"""Mamba-2 (Dao and Gu 2024), which is `--model=mamba2`. It follows `state-spaces/mamba`."""

import flax.linen as nn

from jflt.models.layers.initializers import PYTORCH_LINEAR, constant, fan_in_uniform
from jflt.models.modern_rnns.across_time import convolved, recurrence
from jflt.models.modern_rnns.base import Block
from jflt.models.modern_rnns.layers import (
    Stream,
    decay_after,
    learned,
    linear,
    linear_parts,
    log_of_uniform,
    merge_heads,
    split,
    split_heads,
    step_size,
)


class Mamba2Block(Block):
    """Each head keeps a matrix S, which decays as a whole. All heads share B and C.

        x, B, C = silu(convolution(W u));  Δ = softplus(w @ u + bias)
        S = exp(-Δ * A) * S + Δ * outer(B, x)
        output = W rms_norm((C @ S + D * x) * silu(W u))

    Attributes:
        heads: The number of heads, among which x is divided. Each has one Δ, one A and one D.
        expansion: x is this many times as wide as the model.
        state_size: The size of B and C.
        convolution: Whether the short convolution is there.
        negative_eigenvalues: Whether the decay is stretched from [0, 1] to [-1, 1].
    """

    heads: int
    expansion: int
    state_size: int
    convolution: bool
    negative_eigenvalues: bool

    def mix(self, u: Stream) -> Stream:
        inner, size, heads = self.expansion * self.d_model, self.state_size, self.heads
        sizes = inner, inner + 2 * size, heads
        gate, together, step_logits = linear_parts(u, "input", sizes, fan_in_uniform())
        together = convolved(
            together, self.convolution, "convolution", PYTORCH_LINEAR, use_bias=True
        )
        x, key, query = split(together, (inner, size, size))
        x, key, query = split_heads(x, heads), split_heads(key, 1), split_heads(query, 1)
        step = step_size(self, step_logits)
        log_rate = learned(self, "A_log", log_of_uniform(1, 16), heads)
        decay = self.show("decay", decay_after(step, log_rate, self.negative_eigenvalues))

        read = recurrence(self, query, key, step[..., None] * x, decay=decay[..., None])
        y = self.show("hidden", read) + learned(self, "D", constant(1.0), heads)[..., None] * x
        y = self.norm("inner_norm")(merge_heads(y) * nn.silu(gate))
        return linear(y, "out", self.d_model, fan_in_uniform(self.layers**-0.5))
