"""DeltaNet (Yang et al. 2024), which is `--model=deltanet`.

Its recurrence takes the place of attention in a Transformer's layer, so it is a `Mixer` and not a
recurrent `Layer`. Negative eigenvalues follow Grazzi et al. (2025), and several updates for each
token follow DeltaProduct (Siems et al. 2025).
"""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.attention.base import Mixer
from jflt.models.layers.convolution import Depthwise
from jflt.models.layers.dense import Dense, Features, per_feature
from jflt.models.layers.initializers import constant
from jflt.models.recurrent.base import unroll

Memory = Float[Array, "heads keys values batch"]
_CONVOLUTION_SIZE = 4


def _unit_length(x: Array) -> Array:
    """Scales each vector of [..., size, batch, time] to Euclidean length 1."""
    return x * jax.lax.rsqrt((x * x).sum(axis=-3, keepdims=True) + 1e-6)


def _read(memory: Memory, key: Array) -> Array:
    """Returns what the memory holds under a key: [heads, keys, batch] to [heads, values, batch]."""
    return (memory * key[:, :, None]).sum(axis=1)


def _log_rate(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    """Initialises the logarithm of the gate's rate, which is uniform from 0.001 to 16."""
    return jnp.log(jax.random.uniform(key, shape, minval=1e-3, maxval=16))


def _step_bias(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    """Initialises the gate's bias, so that its softplus is log-uniform from 0.001 to 0.1."""
    step = jnp.exp(jax.random.uniform(key, shape, minval=math.log(1e-3), maxval=math.log(0.1)))
    return jnp.log(jnp.expm1(step))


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

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        """Maps [d_model, batch, time] to what each position reads from the state, in that shape."""
        heads = self.design.heads
        width, batch, time = x.shape
        size = width // heads
        (queries,) = _unit_length(self._projected(x, "query", 1))
        keys = _unit_length(self._projected(x, "key", self.products))
        values = self._projected(x, "value", self.products)
        betas = nn.sigmoid(self._dense(x, "beta", self.products * heads))
        largest_beta = 2 if self.negative_eigenvalues else 1
        betas = largest_beta * betas.reshape(self.products, heads, 1, batch, time)

        def step(state: tuple[Memory, Array], inputs: tuple[Array, ...]) -> tuple[Memory, Array]:
            query, decay, *updates = inputs
            memory = state[0] * decay[:, None, None]
            for key, value, beta in zip(*updates, strict=True):
                memory += key[:, :, None] * (beta * (value - _read(memory, key)))[:, None]
            return memory, _read(memory, query) / math.sqrt(size)

        initial = jnp.zeros((heads, size, size, batch)), jnp.zeros((heads, size, batch))
        _, read = unroll(self, step, initial, (queries, self._decay(x), keys, values, betas))
        self.sow("intermediates", "eigenvalues", 1 - betas.reshape(-1, batch, time))
        read *= jax.lax.rsqrt((read * read).mean(axis=1, keepdims=True) + 1e-5)
        read *= self.param("scale", constant(1.0), (size,), size)[None, :, None, None]
        output = self._dense(read.reshape(x.shape), "out", width)
        self.sow("intermediates", "attention_output", output)
        return output

    def _dense(self, x: Features, name: str, features: int) -> Features:
        return Dense(features, self.design.preset.query_key_value, False, name=name)(x)

    def _projected(self, x: Features, name: str, count: int) -> Array:
        """Computes queries, keys or values, as [count, heads, head size, batch, time]."""
        y = self._dense(x, name, count * len(x))
        if self.convolution:
            y = Depthwise(_CONVOLUTION_SIZE, name=f"{name}_filters")(y)
        return nn.silu(y).reshape(count, self.design.heads, -1, *x.shape[1:])

    def _decay(self, x: Features) -> Float[Array, "heads batch time"]:
        """Returns the share of S that each head keeps: exp(-rate * softplus(W x + bias)), or 1."""
        heads = self.design.heads
        if not self.gated:
            return jnp.ones((heads, *x.shape[1:]))
        rate = jnp.exp(self.param("log_rate", _log_rate, (heads,), heads))
        bias = self.param("step_bias", _step_bias, (heads,), heads)
        step = nn.softplus(self._dense(x, "gate", heads) + per_feature(bias, x))
        return jnp.exp(-per_feature(rate, x) * step)
