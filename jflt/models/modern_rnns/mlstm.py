"""The xLSTM with matrix memories (Beck et al. 2024), which is `--model=mlstm`.

It follows `NX-AI/xlstm`. `XlstmBlock` holds what it shares with the sLSTM.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jflt.models import caching
from jflt.models.layers.dense import EXACT
from jflt.models.layers.initializers import PYTORCH_LINEAR, Initializer, constant, normal
from jflt.models.modern_rnns.across_time import ShortConvolution, recurrence, take_step
from jflt.models.modern_rnns.base import Block
from jflt.models.modern_rnns.layers import (
    Norm,
    Stream,
    head_norm,
    learned,
    linear,
    linear_parts,
    split_heads,
    starting_at,
)

_BLOCK_SIZE = 4  # of the block-diagonal matrices that give queries, keys and values


class XlstmBlock(Block):
    """A block with xLSTM's norms and initial weights.

    Attributes:
        heads: The number of heads.
        convolution: Whether the short convolution is there.
    """

    heads: int
    convolution: bool

    def convolved(self, x: Stream) -> Stream:
        """Computes silu(convolution(x)). Without the convolution, the authors drop the SiLU too."""
        if not self.convolution:
            return x
        return ShortConvolution(PYTORCH_LINEAR, silu=True, name="convolution")(x)

    @property
    def output_init(self) -> Initializer:
        """How a matrix starts that writes to the residual stream."""
        return normal(2 / (self.layers * math.sqrt(self.d_model)))

    @staticmethod
    def input_init(d_model: int) -> Initializer:
        """Says how the other matrices start, including the embedding and the readout."""
        return normal(math.sqrt(2 / (5 * d_model)))

    embedding_init = readout_init = input_init

    @staticmethod
    def norm(name: str) -> nn.Module:
        return Norm(1e-5, centred=True, name=name)


class MlstmBlock(XlstmBlock):
    """Each head keeps a matrix S and a normaliser n, behind an exponential input gate.

        x = W u;  c = silu(convolution(x));  q = W c;  k = W c / sqrt(head size);  v = W x
        i = exp(w @ [q, k, v] + bias);  f = sigmoid(w @ [q, k, v] + bias)
        S = f * S + i * outer(k, v);  n = f * n + i * k
        h = q @ S / max(|q @ n|, 1)
        output = W((layer_norm(h) + D * c) * silu(W u))

    Since i can overflow, S and n are kept divided by exp(m), for a running maximum m.

    Attributes:
        expansion: x is this many times as wide as the model.
    """

    expansion: int

    def mix(self, u: Stream) -> Stream:
        inner, heads = self.expansion * self.d_model, self.heads
        x, gate = linear_parts(u, "input", (inner, inner), self.input_init(self.d_model))
        c = self.convolved(x)
        q, k = self._block_diagonal(c, "query_kernel"), self._block_diagonal(c, "key_kernel")
        v = self._block_diagonal(x, "value_kernel")

        together = jnp.concatenate([q, k, v], axis=-1)
        log_input, forget = linear_parts(together, "gates", (heads, heads), constant(0.0))
        log_input += learned(self, "input_bias", normal(0.1), heads)
        forget += learned(self, "forget_bias", starting_at(np.linspace(3, 6, heads)), heads)
        log_forget = nn.log_sigmoid(self.show("forget_logits", forget))
        log_input = self.show("input_logits", log_input)
        before, maximum = self._running_maximum(log_input, log_forget)
        decay = jnp.exp(log_forget + (before - maximum))[..., None]
        written = jnp.exp(log_input - maximum)[..., None] / math.sqrt(inner // heads)

        # n is one more column of S, whose value is always 1.
        q, k, v = (split_heads(part, heads) for part in (q, k, v))
        values = jnp.concatenate([written * v, written], axis=-1)
        read, weight = jnp.split(recurrence(self, q, k, values, decay=decay), [v.shape[-1]], -1)
        h = read / (jnp.maximum(jnp.abs(weight), jnp.exp(-maximum)[..., None]) + 1e-6)

        y = head_norm(self.show("hidden", h), "inner_norm")
        y += learned(self, "D", constant(1.0), inner) * c
        return linear(y * nn.silu(gate), "out", self.d_model, self.output_init)

    def _block_diagonal(self, x: Stream, name: str) -> Stream:
        """Multiplies each four features by a matrix of their own, or fewer if four do not fit."""
        inner = x.shape[-1]
        size = math.gcd(inner, _BLOCK_SIZE)
        count = inner // size
        blocks = self.param(name, self.input_init(self.d_model), (count, size, size), size)
        # One product with the whole matrix is faster than many tiny products.
        whole = blocks[:, :, None] * jnp.eye(count, dtype=x.dtype)[:, None, :, None]
        return jnp.tensordot(x, whole.reshape(inner, inner), 1, precision=EXACT)

    def _running_maximum(self, log_input: Stream, log_forget: Stream) -> tuple[Stream, Stream]:
        """Computes m = max(m + log f, log i, 0), and returns it before and after each position.

        Any m gives the same h, up to the 1e-6 in its denominator. So m needs no gradient, and its
        floor of 0, which the authors do not have, changes nothing but to keep exp(-m) finite.
        """
        floored, log_forget = jax.lax.stop_gradient((jnp.maximum(log_input, 0), log_forget))
        if caching.current_step(self):

            def step(before: Array) -> tuple[tuple[Array, Array], Array]:
                after = jnp.maximum(before + log_forget, floored)
                return (before, after), after

            return take_step(self, "maximum", jnp.zeros_like(floored), step)
        forgotten = jnp.cumsum(log_forget, axis=1)
        after = forgotten + jax.lax.cummax(floored - forgotten, axis=1)
        return jnp.pad(after[:, :-1], ((0, 0), (1, 0), (0, 0))), after
