"""Convolutions along the string, and the temporal convolutional network of Bai et al. (2018)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models import caching
from jflt.models.layers.dense import Dense, Features
from jflt.models.layers.initializers import DenseInit, fan_in_uniform

Taps = Float[Array, "size features batch time"]


def causal_taps(module: nn.Module, x: Features, size: int, dilation: int = 1) -> Taps:
    """Gives the `size` inputs that each position reads, its own last. Before the row are zeros."""
    step = caching.current_step(module)
    time = x.shape[-1]
    dilation = min(dilation, step.width if step else time)  # Any more would also read only zeros.
    padded = jnp.pad(x, ((0, 0), (0, 0), ((size - 1) * dilation, 0)))
    if step:
        empty = jnp.zeros_like(padded)
        padded = caching.advance(
            module, "window", lambda: empty, lambda kept: jnp.concatenate([kept[..., 1:], x], -1)
        )
    return jnp.stack([padded[..., n * dilation : n * dilation + time] for n in range(size)])


def centred_taps(x: Features, size: int, lengths: Int[Array, " batch"]) -> Taps:
    """Outside each row's own length, the inputs are 0."""
    time = x.shape[-1]
    x = jnp.where((jnp.arange(time)[None] < lengths[:, None])[None], x, 0)
    padded = jnp.pad(x, ((0, 0), (0, 0), (size // 2, size // 2)))
    return jnp.stack([padded[..., n : n + time] for n in range(size)])


class _Windowed(nn.Module):
    size: int

    def _taps(self, x: Features, lengths: Int[Array, " batch"] | None, dilation: int = 1) -> Taps:
        """It is causal, unless the rows' lengths are given to centre it."""
        if lengths is None:
            return causal_taps(self, x, self.size, dilation)
        return centred_taps(x, self.size, lengths)


class Convolution(_Windowed):
    features: int
    initializers: DenseInit
    dilation: int = 1

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"] | None = None) -> Features:
        taps = self._taps(x, lengths, self.dilation).reshape(-1, *x.shape[1:])
        return Dense(self.features, self.initializers, name="taps")(taps)


class Depthwise(_Windowed):
    """Each feature has a filter of its own."""

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"] | None = None) -> Features:
        kernel = self.param("kernel", fan_in_uniform(), (self.size, len(x)), self.size)
        return (kernel[..., None, None] * self._taps(x, lengths)).sum(axis=0)
