"""Gated DeltaNet (Yang, Kautz and Hatamizadeh 2025), which is `--model=gated-deltanet`.

It follows `fla-org/flash-linear-attention`. `--model=deltanet` with `gated=true` has the same
recurrence, but not this block's output gate, wider values and SwiGLU network.
"""

import math

import flax.linen as nn

from jflt.models.layers.initializers import DenseInit
from jflt.models.modern_rnns.across_time import convolved, recurrence
from jflt.models.modern_rnns.gla import WEIGHTS, LinearAttentionBlock
from jflt.models.modern_rnns.layers import (
    Stream,
    decay_after,
    learned,
    linear_parts,
    log_of_uniform,
    split,
    split_heads,
    step_size,
    unit_length,
)


class GatedDeltaNetBlock(LinearAttentionBlock):
    """Each head keeps a matrix S, lets it decay, and moves what it holds under a key to a value.

        q, k, v = silu(convolution(W u)), with q and k scaled to length 1
        Δ = softplus(w @ u + bias);  beta = sigmoid(w @ u)
        S = exp(-Δ * A) * S
        S = S + beta * outer(k, v - k @ S)
        read = q @ S / sqrt(key size)

    The keys of all heads together are 3/4 as wide as the model, and the values twice that.

    Attributes:
        convolution: Whether the short convolution is there.
        negative_eigenvalues: Whether beta is doubled. An update has the eigenvalue 1 - beta, which
            can then be negative.
    """

    convolution: bool
    negative_eigenvalues: bool

    def mix(self, u: Stream) -> Stream:
        heads = self.heads
        key_size = math.ceil(0.75 * self.d_model / heads)
        keys, values = heads * key_size, 2 * heads * key_size
        sizes = 2 * keys + values, values, heads, heads
        together, gate, beta, step_logits = linear_parts(u, "input", sizes, WEIGHTS)
        together = convolved(
            together, self.convolution, "convolution", DenseInit(WEIGHTS), use_bias=False
        )
        q, k, v = (split_heads(x, heads) for x in split(together, (keys, keys, values)))
        q, k = unit_length(q, length=key_size**-0.5), unit_length(k)

        largest_beta = 2 if self.negative_eigenvalues else 1
        beta = self.show("beta", largest_beta * nn.sigmoid(beta))[..., None]
        log_rate = learned(self, "A_log", log_of_uniform(1e-3, 16), heads)
        decay = self.show("decay", decay_after(step_size(self, step_logits), log_rate))[..., None]
        read = recurrence(self, q, k, beta * v, decay=decay, a=k, b=-decay * beta * k)
        return self.gated_output(read, gate)
