"""The xLSTM with scalar memories (Beck et al. 2024), which is `--model=slstm`.

It follows `NX-AI/xlstm`. Its gates read its own last output, so the recurrence is not linear, and
runs as a loop over positions. That is what lets it track states which the linear models cannot.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jflt.models.layers.dense import EXACT
from jflt.models.layers.initializers import constant
from jflt.models.modern_rnns.layers import (
    Stream,
    exact_gelu,
    gated_feed_forward,
    head_norm,
    split_heads,
    starting_at,
)
from jflt.models.modern_rnns.mlstm import XlstmBlock
from jflt.models.recurrent.base import unroll

# With a maximum this low before it, the first token's input gate sets the maximum.
_NO_MAXIMUM = -1e30


class _State(NamedTuple):
    """The state of the cells. `cell` and `normaliser` are kept divided by exp(maximum)."""

    hidden: Float[Array, "heads size batch"]
    cell: Float[Array, "heads size batch"]
    normaliser: Float[Array, "heads size batch"]
    maximum: Float[Array, "heads size batch"]


class SlstmBlock(XlstmBlock):
    """An LSTM with an exponential input gate, whose cell c is divided by a normaliser n.

        i = exp(W silu(convolution(u)) + R h + bias)
        f = sigmoid(W silu(convolution(u)) + R h + bias)
        c = f * c + i * tanh(W u + R h + bias);  n = f * n + i
        h = sigmoid(W u + R h + bias) * c / n
        output = layer_norm(h)

    Every W and R, and the norm, act within each head. A network that is gated by GELU follows.
    """

    def mix(self, u: Stream) -> Stream:
        heads, size = self.heads, self.d_model // self.heads
        convolved = self.convolved(u)

        # The columns of the gates are in the order i, f, the cell's input, and the output gate.
        forget_bias = 5 - 12 * np.linspace(0, 1, size) ** (0.3 + 1.3 * self.depth)
        initial_bias = starting_at(np.pad(forget_bias, (size, 2 * size)))
        bias = self.param("bias", initial_bias, (heads, 4 * size), size)
        recurrent = self.param("hidden_kernel", constant(0.0), (heads, size, 4 * size), size)
        kernel = self.param("kernel", self.input_init(self.d_model), (heads, size, 4 * size), size)
        halves = [
            jnp.einsum("bthi,hio->hobt", split_heads(x, heads), half, precision=EXACT)
            for x, half in zip((convolved, u), jnp.split(kernel, 2, axis=-1), strict=True)
        ]
        drives = jnp.concatenate(halves, axis=1) + bias[..., None, None]

        def step(state: _State, drive: Float[Array, "heads gates batch"]) -> _State:
            logits = drive + jnp.einsum("hio,hib->hob", recurrent, state.hidden, precision=EXACT)
            log_input, forget, candidate, output_gate = jnp.split(logits, 4, axis=1)
            log_kept = nn.log_sigmoid(forget) + state.maximum
            # The maximum cancels in c / n, so it needs no gradient.
            maximum = jax.lax.stop_gradient(jnp.maximum(log_kept, log_input))
            kept, written = jnp.exp(log_kept - maximum), jnp.exp(log_input - maximum)
            cell = kept * state.cell + written * jnp.tanh(candidate)
            normaliser = kept * state.normaliser + written
            return _State(nn.sigmoid(output_gate) * cell / normaliser, cell, normaliser, maximum)

        zeros = jnp.zeros((heads, size, len(u)), u.dtype)
        hidden = unroll(self, step, _State(zeros, zeros, zeros, zeros + _NO_MAXIMUM), drives).hidden
        hidden = self.show("hidden", hidden.transpose(2, 3, 0, 1), is_state=True)
        return head_norm(hidden, "inner_norm")

    def feed_forward(self, u: Stream, hidden: int) -> Stream:
        up = self.input_init(self.d_model)
        return gated_feed_forward(u, hidden, exact_gelu, up, self.output_init)
