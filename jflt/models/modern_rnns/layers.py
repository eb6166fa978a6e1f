"""The pieces that blocks share within one position. They all take [batch, time, features].

A function that takes a `name` makes a submodule or a parameter of that name in the calling module.
Initializers are those of `models/layers/initializers.py`, which are told the fan-in.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jflt.models.layers.dense import EXACT
from jflt.models.layers.initializers import Initializer, constant
from jflt.ops.layers import normalize

Stream = Float[Array, "batch time features"]
Heads = Float[Array, "batch time heads size"]


def linear(
    x: Stream, name: str, features: int, kernel: Initializer, bias: Initializer | None = None
) -> Stream:
    """Applies a dense layer, which has a bias only if it is given an initializer for one."""
    inputs = x.shape[-1]
    return nn.Dense(
        features,
        use_bias=bias is not None,
        dot_general=lambda x, weights, *_, **__: _times(x, weights),
        kernel_init=lambda key, shape, *_: kernel(key, shape, inputs),  # type: ignore[arg-type]
        bias_init=lambda key, shape, *_: bias and bias(key, shape, inputs),  # type: ignore[arg-type]
        name=name,
    )(x)


@jax.custom_vjp
def _times(x: Stream, weights: Float[Array, "in out"]) -> Stream:
    """Computes x @ weights, with a backward pass that is faster on a CPU than JAX's own."""
    return jnp.tensordot(x, weights, 1, precision=EXACT)


def _times_backward(arguments: tuple[Stream, Array], gradient: Stream) -> tuple[Stream, Array]:
    """Sums over positions with the narrower array on the left, since XLA copies that one."""
    x, weights = arguments
    over_positions = functools.partial(jnp.tensordot, axes=((0, 1), (0, 1)), precision=EXACT)
    if x.shape[-1] <= gradient.shape[-1]:
        d_weights = over_positions(x, gradient)
    else:  # The barrier stops XLA from undoing this, into a product that is several times slower.
        d_weights = jax.lax.optimization_barrier(over_positions(gradient, x)).T
    return jnp.tensordot(gradient, weights, (2, 1), precision=EXACT), d_weights


_times.defvjp(lambda x, weights: (_times(x, weights), (x, weights)), _times_backward)


def linear_parts(
    x: Stream, name: str, sizes: Sequence[int], kernel: Initializer, bias: Initializer | None = None
) -> list[Stream]:
    """Computes several projections of `x`, of these sizes, with one matrix product."""
    return split(linear(x, name, sum(sizes), kernel, bias), sizes)


def split(x: Array, sizes: Sequence[int]) -> list[Array]:
    """Cuts the last axis into parts of these sizes."""
    return jnp.split(x, list(itertools.accumulate(sizes[:-1])), axis=-1)


def split_heads(x: Stream, heads: int) -> Heads:
    """Divides the features equally among this many heads."""
    return x.reshape(*x.shape[:2], heads, x.shape[-1] // heads)


def merge_heads(x: Heads) -> Stream:
    """Undoes `split_heads`."""
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def unit_length(x: Heads, epsilon: float = 1e-6, length: float = 1.0) -> Heads:
    """Scales each head's vector to length 1, or to `length`. `epsilon` is added to its square."""
    size = x.shape[-1]
    return normalize(x, epsilon / size, jnp.asarray(length / math.sqrt(size), x.dtype))


def learned(module: nn.Module, name: str, initializer: Initializer, *shape: int) -> Array:
    """Makes a parameter of this shape, and returns it as [1, 1, *shape], for every position."""
    return module.param(name, initializer, shape, shape[-1])[None, None]


def starting_at(values: ArrayLike) -> Initializer:
    """Makes an initializer that draws nothing, and broadcasts these values to the shape."""
    return lambda key, shape, _: jnp.broadcast_to(jnp.asarray(values, jnp.float32), shape)


def gated_feed_forward(
    u: Stream, hidden: int, activation: Callable[[Array], Array], up: Initializer, down: Initializer
) -> Stream:
    """Computes W(activation(W u) * W u), without biases. With SiLU, this is SwiGLU.

    Args:
        u: The input. The output has the same shape.
        hidden: The number of features between the two layers.
        activation: What is applied to the first half of the first layer's outputs.
        up: How the first layer, `ffn1`, starts.
        down: How the second, `ffn2`, starts.
    """
    gate, value = linear_parts(u, "ffn1", (hidden, hidden), up)
    return linear(activation(gate) * value, "ffn2", u.shape[-1], down)


def exact_gelu(x: Array) -> Array:
    """Computes GELU as PyTorch does by default. Flax's default is an approximation."""
    return nn.gelu(x, approximate=False)


class Norm(nn.Module):
    """An RMS norm or a LayerNorm over the last axis. It equals Flax's, and is faster on a CPU.

    Attributes:
        epsilon: What is added to the mean square.
        centred: Whether the mean is subtracted first, as in a LayerNorm.
        use_bias: Whether there is a bias, which starts at 0.
        gain: The value at which the gains start. They are the parameter `scale`.
        per_head: Whether each head has separate parameters. Otherwise the heads share them.
    """

    epsilon: float
    centred: bool = False
    use_bias: bool = False
    gain: float = 1.0
    per_head: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "batch time *heads size"]) -> Array:
        shape = x.shape[-2:] if self.per_head else x.shape[-1:]
        scale = self.param("scale", constant(self.gain), shape, shape[-1])
        bias = self.param("bias", constant(0.0), shape, shape[-1]) if self.use_bias else None
        return normalize(x, self.epsilon, scale, bias, self.centred)


def head_norm(
    x: Heads, name: str, epsilon: float = 1e-5, use_bias: bool = False, gain: float = 1.0
) -> Stream:
    """Applies a LayerNorm within each head, with a gain for every feature, and merges the heads."""
    norm = Norm(epsilon, centred=True, use_bias=use_bias, gain=gain, per_head=True, name=name)
    return merge_heads(norm(x))


def step_size(module: nn.Module, logits: Stream) -> Stream:
    """Returns Mamba's Δ = softplus(logits + step_bias), which says how far a token moves time."""
    return nn.softplus(logits + learned(module, "step_bias", _step_bias, logits.shape[-1]))


def _step_bias(key: Array, shape: tuple[int, ...], fan_in: int) -> Array:
    """Draws a bias whose softplus is log-uniform from 0.001 to 0.1."""
    step = jnp.exp(jax.random.uniform(key, shape, minval=math.log(1e-3), maxval=math.log(0.1)))
    return jnp.log(jnp.expm1(step))


def log_of_uniform(least: float, most: float) -> Initializer:
    """Draws the logarithm of a number that is uniform from `least` to `most`."""
    return lambda key, shape, _: jnp.log(jax.random.uniform(key, shape, minval=least, maxval=most))


def decay_after(step: Array, log_rate: Array, may_be_negative: bool = False) -> Array:
    """Returns the share of a state that outlasts a step Δ at the rate A, which is exp(-Δ A).

    With `may_be_negative`, that share s becomes 2s - 1, as in Grazzi et al. (2025).
    """
    share = jnp.exp(-step * jnp.exp(log_rate))
    return 2 * share - 1 if may_be_negative else share
