"""Randomized positions (Ruoss et al. 2023), which show a model large positions in short strings.

Token t is given the position p(t) in place of t, where p(0) < p(1) < ... are drawn from a range
that is much longer than the string. `Drawing` makes the draw. `--pos=random` is sinusoids at these
positions, and the option `randomized=true` gives the same draw to four other schemes.
"""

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
    """Returns the indices at which `jax.random.permutation(key, among)` puts 0 to `count` - 1.

    That function sorts all `among` numbers by random bits, once or more. Sorting is slow on a CPU,
    so if only a few places are wanted, this follows those few through each sort by counting the
    numbers that come before them.
    """
    if count > _MOST_RANKED:
        return jnp.argsort(jax.random.permutation(key, among))[:count]
    places, everywhere = jnp.arange(count), jnp.arange(among)[:, None]
    for _ in range(math.ceil(3 * math.log(among) / math.log(2**32 - 1))):
        key, for_bits = jax.random.split(key)
        bits = jax.random.bits(for_bits, (among,), jnp.uint32)
        each, ranked = bits[:, None], bits[None, places]
        places = jnp.where(everywhere < places[None], each <= ranked, each < ranked).sum(axis=0)
    return places


class Drawing(Scheme):
    """A scheme that draws n sorted random positions, of which a string takes the first.

    In the paper, n is the string's length, which would tell a causal model where the string ends.
    Here n does not depend on the string. In training it is uniform between the longest training
    string and the longest bin. Otherwise it is the latter, and the draw is always the same.

    Attributes:
        lengths: The longest training string and the longest bin, in tokens.
        max_position: The positions are drawn from 0 up to, but not including, this.
    """

    lengths: Lengths
    max_position: int

    def __post_init__(self) -> None:
        if self.lengths.longest > self.max_position:
            raise UsageError(
                f"there are only {self.max_position} positions to draw {self.lengths.longest} "
                "from, one for each token of the longest string. Allow more with "
                "--model_args=max_position=..."
            )
        super().__post_init__()

    @property
    def max_length(self) -> int:
        return self.lengths.longest

    def positions(self, time: int, train: bool) -> Int[Array, " time"] | np.ndarray:
        """Returns p(0) to p(`time` - 1), which all rows of the batch share."""
        among, longest = self.max_position, self.lengths.longest
        if not train:  # NumPy never changes the stream of this older generator
            return np.sort(np.random.RandomState(0).permutation(among)[:longest])[:time]
        for_count, for_order = jax.random.split(self.make_rng("positions"))
        count = jax.random.randint(for_count, (), self.lengths.training, longest + 1)
        places = shuffled_places(for_order, among, longest)
        drawn = jnp.sort(jnp.where(jnp.arange(longest) < count, places, among))
        return jnp.pad(drawn % among, (0, max(time - longest, 0)))[:time]


class Randomized(Drawing):
    """Adds the sinusoids of p(t) at position t. This is `--pos=random`."""

    def on_input(self, x: Features, train: bool) -> Features:
        width, _, time = x.shape
        table = jnp.asarray(Sinusoids.table(self.max_position, width))
        return x + table[self.positions(time, train)].T[:, None]


class RandomizedLearned(Drawing):
    """Adds row p(t) of a trained table at position t. The table starts from `table_init`."""

    table_init: Initializer

    @nn.compact
    def on_input(self, x: Features, train: bool) -> Features:
        width, _, time = x.shape
        table = self.param("table", self.table_init, (self.max_position, width), width)
        return x + jnp.asarray(table)[self.positions(time, train)].T[:, None]


class _InEachLayer(Drawing):
    """A scheme that changes attention, and so needs the same draw in every layer.

    Attributes:
        drawn: The draw of this pass, which the model hands to the instance in each layer.
    """

    drawn: Int[Array, " longest"] | None = dataclasses.field(default=None, kw_only=True)

    def shared_by_layers(self, train: bool) -> Mapping[str, Any]:
        return {"drawn": jnp.asarray(self.positions(self.lengths.longest, train))}

    def _position(self, places: Array | np.ndarray) -> Array:
        """Returns p(place). Only padding lies past the end of the draw, so clipping is harmless."""
        assert self.drawn is not None
        return jnp.take(self.drawn, places, mode="clip")

    def _distance(self, steps: Array | np.ndarray) -> Array:
        """Returns p(steps) - p(0) with the sign of `steps`.

        As in the authors' code, a number of steps stands for one distance, whatever the query.
        """
        return jnp.sign(steps) * (
            self._position(jnp.abs(steps)) - self._position(np.zeros((), int))
        )


class RandomizedRelative(_InEachLayer, Relative):
    """Transformer-XL's scores, in which a key k steps away counts as p(k) - p(0) away."""

    def encodings(self, time: int, width: int, nearest: int) -> Array:
        distances = self._distance(np.arange(nearest, time))
        table = jnp.asarray(self.table(self.max_position, width))[abs(distances)]
        is_sine = np.arange(width)[None] < (width + 1) // 2
        return jnp.where(is_sine & (distances[:, None] < 0), -table, table)


class RandomizedRotary(_InEachLayer, Rotary):
    """Rotary positions, in which position t is rotated as p(t) would be."""

    def waves(self, time: int, paired: int) -> Array:
        return super().waves(self.max_position, paired)[..., self._position(np.arange(time))]


class RandomizedAlibi(_InEachLayer, Alibi):
    """ALiBi, in which a key k steps away counts as p(k) - p(0) away."""

    def distance(self, steps: Array) -> Array:
        return self._distance(steps)
