"""A quick and coarse stand-in for `Ranges`, which XLA computes on millions of vectors at once."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jflt.analysis.proofs.ranges import APPROXIMATION, NORM_EPSILON, OVERFLOW, ROUNDING, UNDERFLOW
from jflt.models.layers.dense import project

# The centre is computed in float32 too, so it may err as far as an engine, the other way.
_ROUNDING, _APPROXIMATION = 2 * ROUNDING, 2 * APPROXIMATION
_GELU_SLOPE = 1.13  # It is nowhere steeper.


@dataclasses.dataclass(frozen=True)
class Balls:
    """Whatever float32 computes lies within `radius` of `centre`. Both are [features, sets]."""

    centre: jax.Array
    radius: jax.Array

    @classmethod
    def around(cls, centre: Any, radius: Any) -> "Balls":
        return cls(centre, radius).rounded(1)

    @property
    def size(self) -> jax.Array:
        return abs(self.centre) + self.radius

    def promoted(self) -> "Balls":
        return self

    def rounded(self, times: int) -> "Balls":
        error = jnp.where(self.size < OVERFLOW**0.5 / 1e3, times * _ROUNDING * self.size, jnp.nan)
        return Balls(self.centre, self.radius + error + UNDERFLOW)

    def linear(self, kernel: Any, bias: Any, summands: int = 0) -> "Balls":
        times, bias = max(summands, len(kernel) + 1), bias[:, None]
        radius = project(abs(kernel), self.rounded(times).radius) + times * _ROUNDING * abs(bias)
        return Balls(project(kernel, self.centre) + bias, radius)

    def __add__(self, other: "Balls") -> "Balls":
        return Balls.around(self.centre + other.centre, self.radius + other.radius)

    def __mul__(self, other: "Balls") -> "Balls":
        radius = abs(self.centre) * other.radius + self.radius * other.size
        return Balls.around(self.centre * other.centre, radius)

    def relu(self) -> "Balls":
        reach = jnp.maximum(self.centre + self.radius, 0)
        return Balls(jnp.maximum(self.centre, 0), jnp.minimum(self.radius, reach))

    def gelu(self) -> "Balls":
        radius = _GELU_SLOPE * self.radius + 2 * _APPROXIMATION * self.size
        return Balls(jax.nn.gelu(self.centre), radius)

    def norm(self, scale: Any, bias: Any) -> "Balls":
        """The deviation is a length, so it moves no further than the vector does."""
        width = len(scale)
        radius = self.rounded(width + 4).radius
        centred, radius = self.centre - _mean(self.centre), radius + _mean(radius)
        deviation, shift = jnp.sqrt(_mean(centred**2) + NORM_EPSILON), jnp.sqrt(_mean(radius**2))
        standard = centred / deviation
        radius = (radius + abs(standard) * shift) / jnp.where(
            2 * shift < deviation, deviation - shift, 0
        )
        radius += _APPROXIMATION * (abs(standard) + radius)
        radius = Balls(standard, radius).rounded(width + 5).radius * abs(scale[:, None])
        return Balls.around(standard * scale[:, None] + bias[:, None], radius)


def _mean(values: jax.Array) -> jax.Array:
    return values.mean(axis=0, keepdims=True)
