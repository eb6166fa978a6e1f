"""Other schemes at random positions (Ruoss et al. 2023), drawn as `Randomized` draws them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jflt._base.errors import UsageError
from jflt.models.layers.dense import Features
from jflt.models.layers.initializers import Initializer
from jflt.models.positions.absolute import Sinusoids
from jflt.models.positions.base import Scheme
from jflt.models.positions.relative import Alibi, Relative, Rotary
from jflt.models.spec import Lengths

_MOST_RANKED = 1_000  # To rank more than this, one by one, takes longer than to sort.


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


class RandomizedLearned(Drawing):
    table_init: Initializer

    @nn.compact
    def on_input(self, x: Features, train: bool) -> Features:
        width, _, time = x.shape
        table = self.param("table", self.table_init, (self.max_position, width), width)
        return x + jnp.asarray(table)[self.positions(time, train)].T[:, None]


class _InEachLayer(Drawing):
    drawn: Int[Array, " longest"] | None = dataclasses.field(default=None, kw_only=True)

    def shared_by_layers(self, train: bool) -> Mapping[str, Any]:
        return {"drawn": jnp.asarray(self.positions(self.lengths.longest, train))}

    def _position(self, places: Array | np.ndarray) -> Array:
        """Only padding lies past the draw."""
        assert self.drawn is not None
        return jnp.take(self.drawn, places, mode="clip")

    def _distance(self, steps: Array | np.ndarray) -> Array:
        """As in their code, each number of steps stands for one distance, whatever the query."""
        return jnp.sign(steps) * (
            self._position(jnp.abs(steps)) - self._position(np.zeros((), int))
        )


class RandomizedRelative(_InEachLayer, Relative):
    def encodings(self, time: int, width: int, nearest: int) -> Array:
        distances = self._distance(np.arange(nearest, time))
        table = jnp.asarray(self.table(self.max_position, width))[abs(distances)]
        is_sine = np.arange(width)[None] < (width + 1) // 2
        return jnp.where(is_sine & (distances[:, None] < 0), -table, table)


class RandomizedRotary(_InEachLayer, Rotary):
    def waves(self, time: int, paired: int) -> Array:
        return super().waves(self.max_position, paired)[..., self._position(np.arange(time))]


class RandomizedAlibi(_InEachLayer, Alibi):
    def distance(self, steps: Array) -> Array:
        return self._distance(steps)
