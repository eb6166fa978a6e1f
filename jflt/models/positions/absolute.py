"""Positional schemes that change the input, and the two hooks that every scheme has."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jflt._base.errors import UsageError
from jflt.models.layers.dense import EXACT, Features, Initializer
from jflt.models.spec import Lengths

Heads = Float[Array, "heads size batch time"]
Scores = Float[Array, "heads batch queries keys"]
First = Array | int  # the position of the first of a run of queries; the keys start at 0

_MOST_RANKED = 1_000  # To rank more than this, one by one, takes longer than to sort.


def dot_scores(queries: Heads, keys: Heads, first: First) -> Scores:
    return jnp.einsum("hebq,hebk->hbqk", queries, keys, precision=EXACT)


def weighted_sum(weights: Scores, values: Heads, first: First) -> Heads:
    return jnp.einsum("hbqk,hebk->hebq", weights, values, precision=EXACT)


def as_they_are(keys: Heads, first: First) -> Heads:
    return keys


class Products(NamedTuple):
    """Attention's two products, for a run of queries and all the keys."""

    score: Callable[[Heads, Heads, First], Scores] = dot_scores
    mix: Callable[[Scores, Heads, First], Heads] = weighted_sum
    place: Callable[[Heads, First], Heads] = as_they_are  # Keys go through it before `score`.


class Scheme(nn.Module):
    """A scheme overrides one of the two hooks.

    Its fields are filled in by name: each of its options, and `lengths` if it depends on the run's.
    """

    @staticmethod
    def derived_fields(values: Mapping[str, Any]) -> dict[str, Any]:
        """Works out further fields, so that a scheme need not hold more than it depends on."""
        return {}

    @property
    def max_length(self) -> int:
        """Gives the most tokens that it has positions for, or 0 if there is no limit."""
        return 0

    def shared_by_layers(self, train: bool) -> Mapping[str, Any]:
        """Gives further fields for the schemes of all the layers, in this one pass."""
        return {}

    def on_input(self, x: Features, train: bool) -> Features:
        return x

    def in_attention(self, heads: int, size: int, time: int, causal: bool) -> Products:
        return Products()


class NoPositions(Scheme):
    """Order is known only through the causal mask."""


class _Absolute(Scheme):
    """Gives each position a row of a table.

    With `max_offset`, each training string starts at a random row (Kiyono et al. 2021).
    """

    max_offset: int

    def rows(self, count: int, width: int) -> Array | np.ndarray:
        raise NotImplementedError

    @nn.compact
    def on_input(self, x: Features, train: bool) -> Features:
        width, batch, time = x.shape
        most = self.max_offset if train else 0
        rows = self.rows(time + most, width)
        if not most:
            return self.join(x, rows[:time].T[:, None])
        offsets = jax.random.randint(self.make_rng("positions"), (batch, 1), 0, most + 1)
        return self.join(x, jnp.asarray(rows).T[:, offsets + jnp.arange(time)[None]])

    def join(self, x: Features, encoding: Array | np.ndarray) -> Features:
        return x + encoding


class _FixedTable(_Absolute):
    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        """Gives [positions, width], repeated if it has fewer than `time` rows."""
        raise NotImplementedError

    def rows(self, count: int, width: int) -> np.ndarray:
        return np.resize(self.table(count, width), (count, width))


def angles(positions: np.ndarray, width: int) -> np.ndarray:
    return positions[:, None] * 10_000.0 ** (-np.arange(0, width, 2) / width)


class Sinusoids(_FixedTable):
    """Sines and cosines, interleaved (Vaswani et al. 2017)."""

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        turned = angles(np.arange(time), width)
        waves = np.stack([np.sin(turned), np.cos(turned)], axis=-1)
        return waves.reshape(time, -1)[:, :width].astype(np.float32)


class Alternating(_FixedTable):
    """cos(n pi) in every feature."""

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        return np.outer([1, -1], np.ones(width)).astype(np.float32)


class Learned(_Absolute):
    table_rows: int
    table_init: Initializer

    @staticmethod
    def derived_fields(values: Mapping[str, Any]) -> dict[str, Any]:
        longest, training = values["lengths"]
        return {"table_rows": max(longest, training + values["max_offset"])}

    @property
    def max_length(self) -> int:
        return self.table_rows

    def rows(self, count: int, width: int) -> Array:
        return self.param("table", self.table_init, (self.max_length, width), width)


class Scalar(_Absolute):
    """The last feature is the position over a constant (Yao et al. 2021)."""

    denominator: int

    def rows(self, count: int, width: int) -> np.ndarray:
        return (np.arange(count)[:, None] / self.denominator).astype(np.float32)

    def join(self, x: Features, encoding: Array | np.ndarray) -> Features:
        return jnp.concatenate([x[:-1], jnp.broadcast_to(encoding, x[-1:].shape)])


def shuffled_places(key: Array, among: int, count: int) -> Int[Array, " count"]:
    """Says where `jax.random.permutation(key, among)` puts 0 to count - 1.

    It sorts all by random bits, once or more. Sorting is slow on a CPU, so a few are ranked alone.
    """
    if count > _MOST_RANKED:
        return jnp.argsort(jax.random.permutation(key, among))[:count]
    places, everywhere = jnp.arange(count), jnp.arange(among)[:, None]
    for _ in range(math.ceil(3 * math.log(among) / math.log(2**32 - 1))):
        key, for_bits = jax.random.split(key)
        bits = jax.random.bits(for_bits, (among,), jnp.uint32)
        each, own = bits[:, None], bits[None, places]
        places = jnp.where(everywhere < places[None], each <= own, each < own).sum(axis=0)
    return places


class Drawing(Scheme):
    """Draws n sorted random positions below `max_position` (Ruoss et al. 2023).

    There, n is the string's length, which would tell a causal model where the string ends. Here
    a string takes the first of the n. In training, n is uniform between the longest training
    string and the longest bin; otherwise it is the latter, and the draw is always the same.
    """

    lengths: Lengths
    max_position: int

    def __post_init__(self) -> None:
        if self.lengths.longest > self.max_position:
            raise UsageError(
                f"there are only {self.max_position} positions to draw {self.lengths.longest} "
                "from; give more with --model_args=max_position=..."
            )
        super().__post_init__()

    @property
    def max_length(self) -> int:
        return self.lengths.longest

    def positions(self, time: int, train: bool) -> Int[Array, " time"] | np.ndarray:
        among, longest = self.max_position, self.lengths.longest
        if not train:  # NumPy never changes the stream of this older generator
            return np.sort(np.random.RandomState(0).permutation(among)[:longest])[:time]
        for_count, for_order = jax.random.split(self.make_rng("positions"))
        count = jax.random.randint(for_count, (), self.lengths.training, longest + 1)
        places = shuffled_places(for_order, among, longest)
        drawn = jnp.sort(jnp.where(jnp.arange(longest) < count, places, among))
        return jnp.pad(drawn % among, (0, max(time - longest, 0)))[:time]


class Randomized(Drawing):
    """Sinusoids at the drawn positions."""

    def on_input(self, x: Features, train: bool) -> Features:
        width, _, time = x.shape
        table = jnp.asarray(Sinusoids.table(self.max_position, width))
        return x + table[self.positions(time, train)].T[:, None]
