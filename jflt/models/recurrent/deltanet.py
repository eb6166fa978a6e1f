"""DeltaNet (Yang et al. 2024), with negative eigenvalues and products of reflections as options.

Those follow Grazzi et al. (2025) and DeltaProduct (Siems et al. 2025).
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
_CONVOLUTION = 4


def _unit(x: Array) -> Array:
    """Scales [..., size, batch, time] to length 1."""
    return x * jax.lax.rsqrt((x * x).sum(axis=-3, keepdims=True) + 1e-6)


def _read(memory: Memory, key: Array) -> Array:
    return (memory * key[:, :, None]).sum(axis=1)


def _log_rate(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    return jnp.log(jax.random.uniform(key, shape, minval=1e-3, maxval=16))


def _step_bias(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    """Its softplus is log-uniform from 0.001 to 0.1."""
    step = jnp.exp(jax.random.uniform(key, shape, minval=math.log(1e-3), maxval=math.log(0.1)))
    return jnp.log(jnp.expm1(step))


class DeltaRule(Mixer):
    """Each head keeps a matrix, and moves what it holds under a key toward a value."""

    negative_eigenvalues: bool
    products: int  # So many updates are made for each token.
    gated: bool
    uses_cache: ClassVar[bool] = True

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        heads, (width, *rows) = self.design.heads, x.shape
        size = width // heads
        (queries,) = _unit(self._convolved(x, "query", 1))
        keys = _unit(self._convolved(x, "key", self.products))
        values = self._convolved(x, "value", self.products)
        rates = nn.sigmoid(self._dense(x, "beta", self.products * heads))
        rates = (1 + self.negative_eigenvalues) * rates.reshape(self.products, heads, 1, *rows)

        def step(state: tuple[Memory, Array], at: tuple[Array, ...]) -> tuple[Memory, Array]:
            query, kept, *updates = at
            memory = state[0] * kept[:, None, None]
            for key, value, rate in zip(*updates, strict=True):
                memory += key[:, :, None] * (rate * (value - _read(memory, key)))[:, None]
            return memory, _read(memory, query) / math.sqrt(size)

        initial = jnp.zeros((heads, size, size, rows[0])), jnp.zeros((heads, size, rows[0]))
        _, read = unroll(self, step, initial, (queries, self._kept(x), keys, values, rates))
        self.sow("intermediates", "eigenvalues", 1 - rates.reshape(-1, *rows))
        read *= jax.lax.rsqrt((read * read).mean(axis=1, keepdims=True) + 1e-5)
        read *= self.param("scale", constant(1.0), (size,), size)[None, :, None, None]
        output = self._dense(read.reshape(x.shape), "out", width)
        self.sow("intermediates", "attention_output", output)
        return output

    def _dense(self, x: Features, name: str, features: int) -> Features:
        return Dense(features, self.design.preset.query_key_value, False, name=name)(x)

    def _convolved(self, x: Features, name: str, count: int) -> Array:
        """Gives [count, heads, size, batch, time]."""
        filters = Depthwise(_CONVOLUTION, name=f"{name}_filters")
        y = nn.silu(filters(self._dense(x, name, count * len(x))))
        return y.reshape(count, self.design.heads, -1, *x.shape[1:])

    def _kept(self, x: Features) -> Float[Array, "heads batch time"]:
        heads = self.design.heads
        if not self.gated:
            return jnp.ones((heads, *x.shape[1:]))
        rate = jnp.exp(self.param("log_rate", _log_rate, (heads,), heads))
        bias = self.param("step_bias", _step_bias, (heads,), heads)
        step = nn.softplus(self._dense(x, "gate", heads) + per_feature(bias, x))
        return jnp.exp(-per_feature(rate, x) * step)
