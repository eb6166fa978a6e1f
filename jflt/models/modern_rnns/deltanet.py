"""DeltaNet (Yang et al. 2024), which is `--model=deltanet`.

Its recurrence takes the place of attention in a Transformer's layer, so unlike the other models of
this folder it is a `Mixer` and not a `Block`. Negative eigenvalues follow Grazzi et al. (2025), and
several updates for each token follow DeltaProduct (Siems et al. 2025).
"""

from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.activations import expose
from jflt.models.architectures.transformer import Block
from jflt.models.attention.base import Mixer
from jflt.models.layers.dense import Features
from jflt.models.layers.initializers import DenseInit, constant, fan_in_uniform
from jflt.models.layers.presets import Preset
from jflt.models.modern_rnns.across_time import convolved, recurrence
from jflt.models.modern_rnns.layers import (
    Heads,
    Norm,
    Stream,
    decay_after,
    learned,
    linear,
    log_of_uniform,
    merge_heads,
    split_heads,
    step_size,
    unit_length,
)
from jflt.ops.layers import normalize


class Layer(Block):
    """A Transformer's pre-norm layer, computed with features last, as the recurrence takes them.

    Between its parts, the arrays still have features first, as dropout and patches expect. XLA
    cancels the transposes that meet there, so it never moves the stream between the layers.
    """

    @staticmethod
    def norm(preset: Preset, name: str) -> Callable[[Features], Features]:
        norm = Norm(1e-5, centred=True, use_bias=True, name=name)
        return lambda x: _features_first(norm(_features_last(x)))

    def _residual(
        self, sublayer: Callable[[Features], Features], x: Features, name: str
    ) -> Features:
        stream = _features_last(x)  # Both uses of x go through this, so their gradients meet here.
        y = sublayer(self.norm(self.design.preset, name)(_features_first(stream)))
        y = nn.Dropout(self.dropout, deterministic=not self.train)(y)
        return _features_first(stream + _features_last(y))

    def _feed_forward(self, x: Features) -> Features:
        initializers = self.design.preset.ffn
        hidden = nn.relu(linear(_features_last(x), "ffn1", self.design.d_ffn, *initializers))
        return _features_first(linear(hidden, "ffn2", len(x), *initializers))


class DeltaRule(Mixer):
    """Each head keeps a matrix S, and moves what S holds under a key toward a value.

        S = decay * S
        S = S + beta * outer(key, value - key @ S)
        read = query @ S / sqrt(head size)

    Queries, keys and values are projections of the input, followed by a short causal convolution
    and SiLU. Queries and keys are scaled to length 1, and beta is a sigmoid of the input. What each
    head reads goes through an RMS norm and then the output projection.

    Attributes:
        negative_eigenvalues: Whether beta is doubled. An update has the eigenvalue 1 - beta, which
            can then be negative.
        products: The number of updates for each token, each with a separate key, value and beta.
        gated: Whether the decay depends on the input. Otherwise it is 1.
        convolution: Whether the short convolution is there. Without it, a token reaches later
            positions only through S, which is what papers on state tracking want to test.
    """

    negative_eigenvalues: bool
    products: int
    gated: bool
    convolution: bool
    uses_cache: ClassVar[bool] = True
    has_fixed_state: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        """Maps [d_model, batch, time] to what each position reads from the state, in that shape."""
        heads, products = self.design.heads, self.products
        width, batch, time = x.shape
        size = width // heads
        u = _features_last(x)

        # Each token takes `products` steps. S decays in the first of them, and is read in the last.
        q = jnp.repeat(unit_length(self._projected(u, "query", 1)), products, axis=1)
        k = unit_length(self._projected(u, "key", products)).reshape(q.shape)
        v = self._projected(u, "value", products).reshape(q.shape)
        largest_beta = 2 if self.negative_eigenvalues else 1
        beta = largest_beta * nn.sigmoid(self._dense(u, "beta", products * heads))
        self.sow("intermediates", "eigenvalues", 1 - _features_first(beta))
        written = beta.reshape(batch, time * products, heads, 1) * k
        if self.gated:
            decay = self._decay(u)
            read = recurrence(self, q, written, v, decay=decay, a=k, b=-decay * written)
        else:
            read = recurrence(self, q, written, v, a=k, b=-written)

        # This is the RMS norm of read / sqrt(size), with an epsilon of 1e-5.
        gain = self.param("scale", constant(1.0), (size,), size)
        read = normalize(read[:, products - 1 :: products], 1e-5 * size, gain)
        by_feature = expose(self, "head_outputs", _features_first(merge_heads(read)))
        output = self._dense(_features_last(by_feature), "out", width)
        return expose(self, "attention_output", _features_first(output))

    def _dense(self, u: Stream, name: str, features: int) -> Stream:
        return linear(u, name, features, self.design.preset.query_key_value.kernel)

    def _projected(self, u: Stream, name: str, count: int) -> Heads:
        """Computes `count` queries, keys or values for each token and head."""
        y = self._dense(u, name, count * u.shape[-1])
        filters = DenseInit(fan_in_uniform())
        y = convolved(y, self.convolution, f"{name}_filters", filters, use_bias=False)
        return split_heads(y, count * self.design.heads)

    def _decay(self, u: Stream) -> Float[Array, "batch steps heads 1"]:
        """Returns the share of S that each step keeps: exp(-rate * softplus(W u + bias)), or 1."""
        heads = self.design.heads
        log_rate = learned(self, "log_rate", log_of_uniform(1e-3, 16), heads)
        decay = decay_after(step_size(self, self._dense(u, "gate", heads)), log_rate)
        in_later_steps = [(0, 0), (0, 0), (0, (self.products - 1) * heads)]
        return jnp.pad(decay, in_later_steps, constant_values=1).reshape(len(u), -1, heads, 1)


def _features_last(x: Features) -> Stream:
    return jnp.moveaxis(x, 0, -1)


def _features_first(x: Stream) -> Features:
    return jnp.moveaxis(x, -1, 0)
