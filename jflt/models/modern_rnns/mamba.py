"""Mamba (Gu and Dao 2023), which is `--model=mamba`. It follows `state-spaces/mamba`."""

import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from jflt.models.layers.initializers import PYTORCH_LINEAR, constant, fan_in_uniform
from jflt.models.modern_rnns.across_time import convolved, recurrence
from jflt.models.modern_rnns.base import Block
from jflt.models.modern_rnns.layers import (
    Stream,
    decay_after,
    learned,
    linear,
    linear_parts,
    starting_at,
    step_size,
)


class MambaBlock(Block):
    """Each feature c of a widened input x keeps a vector h, which decays at rates A of its own.

        x = silu(convolution(W u));  B = W x;  C = W x;  Δ = softplus(W W x + bias)
        h[c] = exp(-Δ[c] * A[c]) * h[c] + Δ[c] * x[c] * B
        output = W((h @ C + D * x) * silu(W u))

    Attributes:
        expansion: x is this many times as wide as the model.
        state_size: The size of h.
        gate_rank: The width between the two matrices that give Δ. None means `d_model / 16`.
        convolution: Whether the short convolution is there.
        negative_eigenvalues: Whether the decay is stretched from [0, 1] to [-1, 1].
    """

    expansion: int
    state_size: int
    gate_rank: int | None
    convolution: bool
    negative_eigenvalues: bool

    def mix(self, u: Stream) -> Stream:
        inner, size = self.expansion * self.d_model, self.state_size
        rank = self.gate_rank or math.ceil(self.d_model / 16)
        x, gate = linear_parts(u, "input", (inner, inner), fan_in_uniform())
        x = convolved(x, self.convolution, "convolution", PYTORCH_LINEAR, use_bias=True)
        narrow, key, query = linear_parts(x, "selection", (rank, size, size), fan_in_uniform())
        logits = linear(narrow, "step_logits", inner, fan_in_uniform())
        step = self.show("step", step_size(self, logits))
        log_rate = learned(self, "A_log", starting_at(np.log(np.arange(1, size + 1))), inner, size)
        if self.negative_eigenvalues:
            decay = {"decay": decay_after(step[..., None], log_rate, may_be_negative=True)}
        else:  # The operator is faster if it computes these many decays itself.
            decay = {"step": step[..., None], "rate": jnp.exp(log_rate[0, 0])}

        # To the operator, each feature is a head with a single value. All share B and C.
        query, key = jnp.expand_dims(query, 2), jnp.expand_dims(key, 2)
        read = recurrence(self, query, key, (step * x)[..., None], None, **decay)[..., 0]
        y = self.show("hidden", read) + learned(self, "D", constant(1.0), inner) * x
        return linear(y * nn.silu(gate), "out", self.d_model, fan_in_uniform(self.layers**-0.5))
