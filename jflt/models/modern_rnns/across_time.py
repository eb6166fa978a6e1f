"""The ways in which a block reaches earlier positions: a recurrence, a delay and a convolution.

Each function serves both whole rows and decoding, in which its input has one position. It then
keeps its past in the calling module's cache (see `models/caching.py`), in arrays whose size does
not depend on the length of the string.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jflt.models import caching
from jflt.models.layers.initializers import DenseInit
from jflt.models.modern_rnns.layers import Heads, Stream
from jflt.ops import linear_recurrence
from jflt.ops.layers import TAPS, filtered, short_convolution, windows

_Result = TypeVar("_Result")


def take_step(
    module: nn.Module, name: str, initial: Array, step: Callable[[Array], tuple[_Result, Array]]
) -> _Result:
    """Takes one step of decoding, from the state that the module keeps under this name.

    Args:
        module: The calling module.
        name: The name of the state in its cache.
        initial: The state before the first position.
        step: Maps the state to a result, which this function returns, and the next state.
    """
    results = []

    def update(state: Array) -> Array:
        result, state = step(state)
        results.append(result)
        return state

    caching.advance(module, name, lambda: initial, update)
    return results[0]


def recurrence(
    module: nn.Module,
    q: Heads,
    k: Heads,
    v: Heads,
    initial: Float[Array, "batch heads key value"] | None = None,
    **transition: Any,
) -> Heads:
    """Runs `jflt.ops.linear_recurrence`. A module may call this only once.

    Args:
        module: The calling module, whose cache holds the state during decoding.
        q: The queries. They and the keys may have one head, which all heads then share.
        k: The keys.
        v: The values, with all heads.
        initial: The state before the first position, if it is not zero.
        **transition: The operator's `decay`, `a`, `b`, `step` and `rate`, where the model has them.

    Returns:
        What each position reads from the state, in the shape of `v`.
    """
    run: Callable[..., Any] = functools.partial(linear_recurrence, q, k, v, **transition)
    if not caching.current_step(module):
        return run(state=initial)
    if initial is None:
        batch, _, heads, value = v.shape
        initial = jnp.zeros((batch, heads, k.shape[-1], value), v.dtype)
    # A token is one step, or a few in DeltaProduct. Proofs can read the plain loop, and no kernel.
    run = functools.partial(run, return_state=True, method="naive")
    return take_step(module, "state", initial, lambda state: run(state=state))


def delayed(module: nn.Module, name: str, x: Float[Array, "batch time ..."]) -> Array:
    """Returns at each position the `x` of the position before it, and zeros at the first."""
    return _windows(module, name, x, 2)[0]


def _windows(module: nn.Module, name: str, x: Array, size: int) -> list[Array]:
    """Returns `x` delayed by `size - 1` positions, by one fewer, and so on down to `x` itself."""
    if not caching.current_step(module):
        return windows(x, size)
    batch, _, *features = x.shape

    def step(before: Array) -> tuple[Array, Array]:
        joined = jnp.concatenate([before, x], axis=1)
        return joined, joined[:, 1:]

    joined = take_step(module, name, jnp.zeros((batch, size - 1, *features), x.dtype), step)
    return jnp.split(joined, size, axis=1)


class ShortConvolution(nn.Module):
    """A causal convolution over four tokens, with a separate filter for each feature.

    Attributes:
        initializers: How the kernel, of shape [4, features], and the bias start. The kernel's last
            row multiplies the current token.
        use_bias: Whether there is a bias.
        silu: Whether SiLU follows. That is faster here than as an operation of its own.
    """

    initializers: DenseInit
    use_bias: bool = True
    silu: bool = False

    @nn.compact
    def __call__(self, x: Stream) -> Stream:
        features, bias = x.shape[-1], None
        kernel = self.param("kernel", self.initializers.kernel, (TAPS, features), TAPS)
        if self.use_bias:
            bias = self.param("bias", self.initializers.bias, (features,), TAPS)
        if not caching.current_step(self):
            return short_convolution(x, kernel, bias, self.silu)
        bias = None if bias is None else bias[None, None]
        return filtered(_windows(self, "window", x, TAPS), kernel[None], bias, self.silu)


def convolved(x: Stream, is_on: bool, name: str, initializers: DenseInit, use_bias: bool) -> Stream:
    """Computes silu(ShortConvolution(x)), or only silu(x) if the convolution is not on."""
    if not is_on:
        return nn.silu(x)
    return ShortConvolution(initializers, use_bias, silu=True, name=name)(x)
