"""How weights are drawn at the start."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

Initializer = Callable[[Array, tuple[int, ...], int], Array]  # It takes a key, shape and fan-in.


def uniform(bound: float) -> Initializer:
    return lambda key, shape, _: jax.random.uniform(key, shape, jnp.float32, -bound, bound)


def fan_in_uniform(gain: float = 1.0) -> Initializer:
    """At gain 1, this is PyTorch's default for the kernel and the bias of a linear layer."""
    return lambda key, shape, fan_in: uniform(gain / math.sqrt(fan_in))(key, shape, fan_in)


def glorot(gain: float = 1.0) -> Initializer:
    return lambda key, shape, fan_in: uniform(gain * math.sqrt(6 / sum(shape)))(key, shape, fan_in)


def normal(deviation: float, mean: float = 0.0) -> Initializer:
    return lambda key, shape, _: mean + deviation * jax.random.normal(key, shape, jnp.float32)


def constant(value: float) -> Initializer:
    return lambda key, shape, _: jnp.full(shape, value, jnp.float32)


class DenseInit(NamedTuple):
    kernel: Initializer
    bias: Initializer = constant(0.0)


PYTORCH_LINEAR = DenseInit(fan_in_uniform(), fan_in_uniform())
