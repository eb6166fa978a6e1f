"""Positional schemes that change attention, by the distance from a query to a key."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jflt.models.layers.dense import EXACT, Dense, per_feature
from jflt.models.layers.initializers import DenseInit, glorot, normal
from jflt.models.positions.base import (
    First,
    Heads,
    Products,
    Scheme,
    Scores,
    angles,
    dot_scores,
    weighted_sum,
)


def _distances(first: First, count: int, time: int) -> Int[Array, "queries keys"]:
    """A distance is positive for a key before its query."""
    return first + jnp.arange(count)[:, None] - jnp.arange(time)[None]


class Relative(Scheme):
    """Transformer-XL's scores, (q + u) . k + (q + v) . r(distance) (Dai et al. 2019)."""

    @staticmethod
    def table(time: int, width: int, nearest: int = 0) -> np.ndarray:
        """Gives [distances, width]: all the sines, then the cosines."""
        turned = angles(np.arange(nearest, time), width)
        return np.hstack([np.sin(turned), np.cos(turned)])[:, :width].astype(np.float32)

    def encodings(self, time: int, width: int, nearest: int) -> Array | np.ndarray:
        return self.table(time, width, nearest)

    @nn.compact
    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        width, init = heads * size, normal(0.02)
        u, v = (self.param(name, init, (heads, size), width) for name in "uv")
        farthest_first = jnp.asarray(self.encodings(time, width, 0 if causal else 1 - time)[::-1].T)
        r = Dense(width, DenseInit(init), use_bias=False, name="distance")(farthest_first)

        def score(queries: Heads, keys: Heads, first: First) -> Scores:
            batch, count = queries.shape[2:]
            if count == time:  # a causal mask hides distances below zero, whatever stands for them
                window = jnp.pad(r, ((0, 0), (0, 1)))
            else:
                padded = jnp.pad(r, ((0, 0), (count, time + count)))
                window = jax.lax.dynamic_slice_in_dim(padded, time - first, time + count, axis=1)
            by_distance = jnp.einsum(
                "hebq,hen->hbqn",
                queries + per_feature(v, queries),
                window.reshape(heads, size, -1),
                precision=EXACT,
            )
            # Column n is distance first + count - 1 - n. Reading the rows back one column shorter
            # shifts each by one more place, which lines the distances up with the keys.
            shorter = window.shape[1] - 1
            flat = by_distance.reshape(heads, batch, -1)[..., count - 1 :][..., : count * shorter]
            by_key = flat.reshape(heads, batch, count, shorter)[..., :time]
            return dot_scores(queries + per_feature(u, queries), keys, first) + by_key

        return Products(score)


class Shaw(Scheme):
    """A learned key and value for each clipped distance, shared by the heads (Shaw et al. 2018)."""

    max_distance: int

    @nn.compact
    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        farthest = self.max_distance
        nearest = 0 if causal else -farthest
        shape = farthest - nearest + 1, size
        for_keys, for_values = (
            jnp.asarray(self.param(name, glorot(), shape, shape[0])) for name in ("key", "value")
        )

        def rows(first: First, count: int) -> Array:
            return jnp.clip(_distances(first, count, time), nearest, farthest) - nearest

        def score(queries: Heads, keys: Heads, first: First) -> Scores:
            added = for_keys[rows(first, queries.shape[-1])]
            by_distance = jnp.einsum("hebq,qke->hbqk", queries, added, precision=EXACT)
            return dot_scores(queries, keys, first) + by_distance

        def mix(weights: Scores, values: Heads, first: First) -> Heads:
            added = for_values[rows(first, weights.shape[-2])]
            by_distance = jnp.einsum("hbqk,qke->hebq", weights, added, precision=EXACT)
            return weighted_sum(weights, values, first) + by_distance

        return Products(score, mix)


class Rotary(Scheme):
    """Turns neighbouring pairs of a query's or key's features by its position (Su et al. 2021).

    The last feature of an odd head stays as it is.
    """

    def waves(self, time: int, paired: int) -> Float[Array, "2 pairs time"]:
        turned = angles(np.arange(time), paired).T
        return jnp.asarray([np.cos(turned), np.sin(turned)], jnp.float32)

    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        paired = size - size % 2
        waves = self.waves(time, paired)

        def turn(x: Heads, first: First) -> Heads:
            # Padded queries may lie past the end, and clipping keeps them finite.
            at = jnp.take(waves, first + jnp.arange(x.shape[-1]), axis=-1, mode="clip")
            cos, sin = at[:, None, :, None]
            even, odd = x[:, 0:paired:2], x[:, 1:paired:2]
            # A product does not mind the order of the features, so the pairs are left apart.
            parts = even * cos - odd * sin, even * sin + odd * cos, x[:, paired:]
            return jnp.concatenate(parts, axis=1)

        return Products(lambda q, k, first: dot_scores(turn(q, first), k, first), place=turn)


class Alibi(Scheme):
    """Head h of H loses 2^(-8h/H) of its scaled score with each step back (Press et al. 2022).

    Their code does that only if H is a power of two. Otherwise it takes the slopes of the next
    lower power of two, and then every second one of the next higher; so does `released_slopes`.
    """

    released_slopes: bool

    def distance(self, steps: Array) -> Array:
        return steps

    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        regular = 2 ** (heads.bit_length() - 1) if self.released_slopes else heads
        steps = np.append(np.arange(1, regular + 1), np.arange(heads - regular) + 0.5)
        slopes = 2 ** (-8 * steps / regular)
        unscaled = jnp.asarray(math.sqrt(size) * slopes, jnp.float32)[:, None, None, None]

        def score(queries: Heads, keys: Heads, first: First) -> Scores:
            distances = self.distance(jnp.abs(_distances(first, queries.shape[-1], time)))
            return dot_scores(queries, keys, first) - unscaled * distances[None, None]

        return Products(score)
