"""Other schemes at random positions (Ruoss et al. 2023), drawn as `Randomized` draws them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jflt.models.layers.dense import Features, Initializer
from jflt.models.positions.absolute import Drawing
from jflt.models.positions.relative import Alibi, Relative, Rotary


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
