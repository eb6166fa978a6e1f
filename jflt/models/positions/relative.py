"""The positional schemes that change attention: `relative`, `shaw`, `rotary` and `alibi`.

Each leaves the input as it is, and makes a score depend on the *distance*, which is the query's
position minus the key's. In the einsums, h is a head, e a feature of it, b a row of the batch, q a
query and k a key.
"""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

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
    key_distances,
    weighted_sum,
)


class Relative(Scheme):
    """The relative positions of Transformer-XL (Dai et al. 2019).

        score = (query + u) . key + (query + v) . r(distance)

    u and v are trained vectors for each head, and r is a trained projection of sinusoids.
    """

    @staticmethod
    def table(time: int, width: int, nearest: int = 0) -> np.ndarray:
        """Returns the sinusoids of the distances from `nearest` to `time` - 1.

        The shape is [distances, width], with all the sines first and then the cosines.
        """
        turned = angles(np.arange(nearest, time), width)
        return np.hstack([np.sin(turned), np.cos(turned)])[:, :width].astype(np.float32)

    def encodings(self, time: int, width: int, nearest: int) -> Array | np.ndarray:
        """Returns what r projects. The randomized form overrides this."""
        return self.table(time, width, nearest)

    @nn.compact
    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        """Returns the products whose score is the formula above, for rows of `time` positions.

        The term of each query and distance is computed once, and then shifted into line with the
        keys, so that no vector is kept for each pair of positions.
        """
        width, init = heads * size, normal(0.02)
        u = self.param("u", init, (heads, size), width)
        v = self.param("v", init, (heads, size), width)
        nearest = 0 if causal else 1 - time
        farthest_first = jnp.asarray(self.encodings(time, width, nearest)[::-1].T)
        r = Dense(width, DenseInit(init), use_bias=False, name="distance")(farthest_first)

        def score(queries: Heads, keys: Heads, first: First) -> Scores:
            batch, count = queries.shape[2:]
            # `window` holds r for the distances that these queries have to any key. A causal mask
            # hides the distances below zero, whatever stands for them.
            if count == time:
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
    """The relative positions of Shaw et al. (2018).

    A trained vector for each distance is added to the key, and another to the value. The heads
    share these vectors.

    Attributes:
        max_distance: Any greater distance, in either direction, counts as this one.
    """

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
            return jnp.clip(key_distances(first, count, time), nearest, farthest) - nearest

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
    """Rotary positions (Su et al. 2021).

    At position t, features 2i and 2i + 1 of each query and key are rotated by the angle t *
    10000^(-2i / head size). Their dot product then depends on the distance alone. If the head size
    is odd, the last feature stays as it is.
    """

    def waves(self, time: int, paired: int) -> Float[Array, "2 pairs time"]:
        """Returns the cosines and the sines of the angles, for `paired` features of a head."""
        turned = angles(np.arange(time), paired).T
        return jnp.asarray([np.cos(turned), np.sin(turned)], jnp.float32)

    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        paired = size - size % 2
        waves = self.waves(time, paired)

        def rotate(x: Heads, first: First) -> Heads:
            # Padded queries may lie past the end, and clipping keeps them finite.
            at_positions = jnp.take(waves, first + jnp.arange(x.shape[-1]), axis=-1, mode="clip")
            cos, sin = at_positions[:, None, :, None]
            even, odd = x[:, 0:paired:2], x[:, 1:paired:2]
            # A product does not mind the order of the features, so the pairs are left apart.
            parts = even * cos - odd * sin, even * sin + odd * cos, x[:, paired:]
            return jnp.concatenate(parts, axis=1)

        def score(queries: Heads, rotated_keys: Heads, first: First) -> Scores:
            return dot_scores(rotate(queries, first), rotated_keys, first)

        return Products(score, place=rotate)


class Alibi(Scheme):
    """ALiBi, attention with linear biases (Press et al. 2022).

    Head h of H, counted from 1, lowers its scaled score by a slope of 2^(-8h / H) times the
    distance.

    Attributes:
        released_slopes: Whether to follow the authors' code, which has these slopes only if H is a
            power of two. Otherwise it takes the slopes of the next lower power of two, and then
            every second one of the next higher.
    """

    released_slopes: bool

    def distance(self, steps: Array) -> Array:
        """Returns the distance of a key `steps` away. The randomized form overrides this."""
        return steps

    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        regular = 2 ** (heads.bit_length() - 1) if self.released_slopes else heads
        steps = np.append(np.arange(1, regular + 1), np.arange(heads - regular) + 0.5)
        slopes = 2 ** (-8 * steps / regular)
        # Attention divides the scores by the root of the head size, which must not shrink the bias.
        unscaled = jnp.asarray(math.sqrt(size) * slopes, jnp.float32)[:, None, None, None]

        def score(queries: Heads, keys: Heads, first: First) -> Scores:
            distances = self.distance(jnp.abs(key_distances(first, queries.shape[-1], time)))
            return dot_scores(queries, keys, first) - unscaled * distances[None, None]

        return Products(score)
