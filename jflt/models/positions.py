"""Positional schemes. Each may change the input, the attention scores, or both."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jflt.models.layers import EXACT, Dense, DenseInit, Features, normal, per_feature, uniform

Heads = Float[Array, "heads size batch time"]
Scores = Float[Array, "heads batch queries keys"]
# Takes a run of queries, all the keys, and the position of the first of those queries.
Scorer = Callable[[Heads, Heads, Array | int], Scores]


def dot_scores(queries: Heads, keys: Heads, first: Array | int) -> Scores:
    return jnp.einsum("hebq,hebk->hbqk", queries, keys, precision=EXACT)


class NoPositions(nn.Module):
    """Order is known only through the causal mask. Other schemes override one of the two hooks."""

    max_length: int

    def on_input(self, x: Features) -> Features:
        return x

    def scorer(self, heads: int, size: int, time: int) -> Scorer:
        return dot_scores


class _FixedTable(NoPositions):
    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        """[positions, width], repeated if it has fewer than `time` rows."""
        raise NotImplementedError

    def on_input(self, x: Features) -> Features:
        width, _, time = x.shape
        return x + np.resize(self.table(time, width), (time, width)).T[:, None]


def _angles(time: int, width: int) -> np.ndarray:
    return np.arange(time)[:, None] * 10_000.0 ** (-np.arange(0, width, 2) / width)


class Sinusoids(_FixedTable):
    """Sines and cosines, interleaved (Vaswani et al. 2017)."""

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        angles = _angles(time, width)
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
        return waves.reshape(time, -1)[:, :width].astype(np.float32)


class Alternating(_FixedTable):
    """cos(n pi) in every feature."""

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        return np.outer([1, -1], np.ones(width)).astype(np.float32)


class Learned(NoPositions):
    @nn.compact
    def on_input(self, x: Features) -> Features:
        width, _, time = x.shape
        table = self.param("table", uniform(0.1), (self.max_length, width), width)
        return x + table[:time].T[:, None]


class Relative(NoPositions):
    """Transformer-XL's scores, (q + u) . k + (q + v) . r(distance) (Dai et al. 2019)."""

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        """[distances, width]: all the sines, then the cosines."""
        angles = _angles(time, width)
        return np.hstack([np.sin(angles), np.cos(angles)])[:, :width].astype(np.float32)

    @nn.compact
    def scorer(self, heads: int, size: int, time: int) -> Scorer:
        width, draw = heads * size, normal(0.02)
        u, v = (self.param(name, draw, (heads, size), width) for name in "uv")
        farthest_first = jnp.asarray(self.table(time, width)[::-1].T)
        r = Dense(width, DenseInit(draw), use_bias=False, name="distance")(farthest_first)

        def score(queries: Heads, keys: Heads, first: Array | int) -> Scores:
            batch, count = queries.shape[2:]
            if count == time:  # distances below zero are masked, so anything may stand for them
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

        return score


SCHEMES: dict[str, type[NoPositions]] = {
    "none": NoPositions,
    "sin": Sinusoids,
    "cos": Alternating,
    "learned": Learned,
    "relative": Relative,
}
