"""Two layers that stand around a recurrence in most blocks: the short convolution and the norm.

These layers need little arithmetic, but the code that XLA compiles for a CPU reads their arrays
many times. So on a CPU, jflt's C++ kernel computes them, with one pass forward and one backward.
Other devices run the plain JAX functions of this file, which also define the two layers.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jflt.ops import kernel
from jflt.ops.dispatch import by_platform

TAPS = 4  # The convolution reads this many positions. The kernel is compiled for that number.


def short_convolution(
    x: Float[Array, "batch time features"],
    weights: Float[Array, "taps features"],
    bias: Float[Array, " features"] | None = None,
    silu: bool = False,
) -> Float[Array, "batch time features"]:
    """Convolves each feature with a filter of its own, which reads the last four positions.

    Args:
        x: The input, which counts as zero before its first position.
        weights: The filters. The last row multiplies the current position.
        bias: What is added to each feature, if anything.
        silu: Whether SiLU is applied to the result.

    Example:
        >>> short_convolution(jnp.ones((1, 5, 1)), jnp.ones((4, 1))).ravel().tolist()
        [1.0, 2.0, 3.0, 4.0, 4.0]
    """
    batch, _, features = x.shape
    arrays = (
        x[:, :, None],
        _for_each_row(weights[:, None], (batch, TAPS, 1, features)),
        _for_each_row(bias, (batch, 1, 1, features)),
    )
    return _fast_convolution(*arrays, silu=silu)[:, :, 0]


def normalize(
    x: Float[Array, "batch time *heads size"],
    epsilon: float,
    gain: Float[Array, "*#heads #size"] | None = None,
    bias: Float[Array, "*#heads #size"] | None = None,
    centred: bool = False,
) -> Float[Array, "batch time *heads size"]:
    """Computes gain * x / sqrt(mean(x^2) + epsilon) + bias, with the mean over the last axis.

    Args:
        x: The input. It may have further axes before the last, such as one of heads.
        epsilon: What keeps the root away from zero.
        gain: The factors, if any. They are broadcast to the shape of one position of `x`.
        bias: What is added, if anything. It is broadcast likewise.
        centred: Whether the mean of x is subtracted first. That makes a LayerNorm of an RMS norm.

    Example:
        >>> normalize(jnp.array([[[1.0, 5.0]]]), epsilon=0.0, centred=True).tolist()
        [[[-1.0, 1.0]]]
    """
    shape = len(x), 1, *x.shape[2:]
    arrays = jax.tree.map(
        lambda array: array.reshape(*array.shape[:2], math.prod(x.shape[2:-1]), x.shape[-1]),
        (x, _for_each_row(gain, shape), _for_each_row(bias, shape)),
    )
    return _fast_norm(*arrays, epsilon=np.float32(epsilon), centred=centred).reshape(x.shape)


def windows(x: Float[Array, "batch time ..."], size: int) -> list[Array]:
    """Returns `x` delayed by `size - 1` positions, by one fewer, and so on down to `x` itself."""
    padded = jnp.pad(x, [(0, 0), (size - 1, 0)] + [(0, 0)] * (x.ndim - 2))
    return [*(padded[:, start : start + x.shape[1]] for start in range(size - 1)), x]


def filtered(inputs: Sequence[Array], weights: Array, bias: Array | None, silu: bool) -> Array:
    """Computes the convolution from its `windows`. Axis 1 of `weights` has an entry for each."""
    terms = (weights[:, tap, None] * window for tap, window in enumerate(inputs))
    y = functools.reduce(jnp.add, terms)
    y = y if bias is None else y + bias
    return jax.nn.silu(y) if silu else y


def _convolution(x: Array, weights: Array, bias: Array | None, silu: bool) -> Array:
    return filtered(windows(x, TAPS), weights, bias, silu)


def _norm(x: Array, gain: Array | None, bias: Array | None, epsilon: float, centred: bool) -> Array:
    if centred:
        x -= x.mean(-1, keepdims=True)
    y = _standardized(x, epsilon)
    y = y if gain is None else y * gain
    return y if bias is None else y + bias


def _inverse_rms(x: Array, epsilon: float) -> Array:
    return jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + epsilon)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _standardized(x: Array, epsilon: float) -> Array:
    return x * _inverse_rms(x, epsilon)


@_standardized.defjvp
def _standardized_jvp(epsilon: float, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """JAX's own derivative cubes the factor, which overflows at zero if epsilon is tiny."""
    (x,), (tangent,) = primals, tangents
    factor = _inverse_rms(x, epsilon)
    y = x * factor
    return y, factor * (tangent - y * (y * tangent).mean(-1, keepdims=True))


def _for_each_row(weights: Array | None, shape: tuple[int, ...]) -> Array | None:
    """Gives each row a copy of the weights, since under `vmap` the rows are of several models."""
    return None if weights is None else jnp.broadcast_to(weights, shape)


def _with_kernel(name: str, plain: Callable[..., Array]) -> Callable[..., Array]:
    """Makes a layer that equals `plain`, and on a CPU calls the kernel's handlers of this name.

    The layer takes its input, its weights and its bias, each with four axes, and then options by
    keyword. Its result has the shape of the input.
    """

    def plain_backward(arrays: Any, gradient: Array, **options: Any) -> Any:
        return jax.vjp(functools.partial(plain, **options), *arrays)[1](gradient)

    forward = by_platform(
        name, functools.partial(kernel.layer, name), plain, like=lambda x, *_, **__: x
    )
    backward = by_platform(
        f"{name}_backward",
        functools.partial(kernel.layer_backward, name),
        plain_backward,
        like=lambda arrays, _, **__: arrays,
    )

    def layer(x: Array, weights: Array | None, bias: Array | None, **options: Any) -> Array:
        is_single = all(array is None or array.dtype == jnp.float32 for array in (x, weights, bias))
        # One position is a step of decoding. Proofs trace such steps, and can read only plain JAX.
        if x.shape[1] == 1 or not x.size or not is_single:
            return plain(x, weights, bias, **options)
        fast = jax.custom_vjp(lambda *arrays: forward(*arrays, **options))
        fast.defvjp(lambda *arrays: (fast(*arrays), arrays), functools.partial(backward, **options))
        return fast(x, weights, bias)

    return layer


_fast_convolution = _with_kernel("convolution", _convolution)
_fast_norm = _with_kernel("norm", _norm)
