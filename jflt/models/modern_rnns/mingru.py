"""The minimal GRU (Feng et al. 2024), which is `--model=mingru`.

It follows `BorealisAI/minRNNs`, with both of the optional sublayers there, and without dropout.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from jflt.models.layers.initializers import (
    PYTORCH_LINEAR,
    Initializer,
    constant,
    fan_in_uniform,
    normal,
)
from jflt.models.modern_rnns.across_time import ShortConvolution, recurrence
from jflt.models.modern_rnns.base import Block
from jflt.models.modern_rnns.layers import Norm, Stream, exact_gelu, learned, linear, linear_parts


class MinGruBlock(Block):
    """A GRU whose gate and candidate do not read the state, which makes its recurrence linear.

        z = sigmoid(W u + bias)
        h = (1 - z) * h + z * positive(W u + bias)
        output = W h + bias

    The first h is learned. A residual convolution comes before, and a GELU-gated network after.

    Attributes:
        expansion: h is this many times as wide as the model.
        convolution: Whether the convolution is there.
    """

    expansion: int
    convolution: bool

    def before_mixing(self, x: Stream) -> Stream:
        if not self.convolution:
            return x
        filtered = ShortConvolution(PYTORCH_LINEAR, name="convolution")(x)
        return x + linear(filtered, "pointwise", self.d_model, *PYTORCH_LINEAR)

    def mix(self, u: Stream) -> Stream:
        inner, (batch, time, _) = self.expansion * self.d_model, u.shape
        candidate, gate = linear_parts(u, "input", (inner, inner), *PYTORCH_LINEAR)
        decay = self.show("decay", nn.sigmoid(-gate))
        written = nn.sigmoid(gate) * _positive(candidate)
        first = _positive(self.param("initial_state", normal(1.0), (inner,), inner))

        # To the operator, each feature is a head whose state is a single number.
        ones = jnp.ones((batch, time, 1, 1), u.dtype)
        initial = jnp.broadcast_to(first[None, :, None, None], (batch, inner, 1, 1))
        hidden = recurrence(self, ones, ones, written[..., None], initial, decay=decay[..., None])
        hidden = self.show("hidden", hidden[..., 0], is_state=True)
        return linear(hidden, "out", self.d_model, *PYTORCH_LINEAR)

    def feed_forward(self, u: Stream, hidden: int) -> Stream:
        value, gate = linear_parts(u, "ffn1", (hidden, hidden), *PYTORCH_LINEAR)
        gated = exact_gelu(gate) * value * learned(self, "ffn_gain", constant(1.0), hidden)
        return linear(gated, "ffn2", self.d_model, *PYTORCH_LINEAR)

    @staticmethod
    def norm(name: str) -> nn.Module:
        # The authors' norm has next to no epsilon. This one keeps the gradient at zero finite.
        return Norm(1e-12, name=name)

    @staticmethod
    def embedding_init(d_model: int) -> Initializer:
        return normal(1.0)

    @staticmethod
    def readout_init(d_model: int) -> Initializer:
        return fan_in_uniform()


def _positive(x: Array) -> Array:
    """Returns x + 1/2 where x is positive, and its sigmoid elsewhere."""
    return jnp.where(x >= 0, x + 0.5, nn.sigmoid(x))
