"""The distributions from which the weights of built-in models start.

An initializer is called as `initializer(key, shape, fan_in)`, where the fan-in is the number of
inputs of the layer. Flax's own initializers read the fan-in off the shape, but PyTorch, which the
papers used, also scales a bias by it, and a bias's shape does not tell it. So a module passes it:

    kernel = self.param("kernel", fan_in_uniform(), (inputs, outputs), inputs)
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

Initializer = Callable[[Array, tuple[int, ...], int], Array]


def uniform(bound: float) -> Initializer:
    """Draws uniformly from [-bound, bound]."""
    return lambda key, shape, _: jax.random.uniform(key, shape, jnp.float32, -bound, bound)


def fan_in_uniform(gain: float = 1.0) -> Initializer:
    """Draws uniformly within gain / sqrt(fan-in) of 0.

    At gain 1, this is PyTorch's default for the kernel and the bias of a linear layer.
    """
    return lambda key, shape, fan_in: uniform(gain / math.sqrt(fan_in))(key, shape, fan_in)


def glorot(gain: float = 1.0) -> Initializer:
    """Draws a matrix uniformly within gain * sqrt(6 / (rows + columns)) of 0."""
    return lambda key, shape, fan_in: uniform(gain * math.sqrt(6 / sum(shape)))(key, shape, fan_in)


def normal(deviation: float, mean: float = 0.0) -> Initializer:
    return lambda key, shape, _: mean + deviation * jax.random.normal(key, shape, jnp.float32)


def constant(value: float) -> Initializer:
    return lambda key, shape, _: jnp.full(shape, value, jnp.float32)


class DenseInit(NamedTuple):
    """The initializers of a dense layer's kernel and of its bias."""

    kernel: Initializer
    bias: Initializer = constant(0.0)


PYTORCH_LINEAR = DenseInit(fan_in_uniform(), fan_in_uniform())
