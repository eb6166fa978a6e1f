"""Positional schemes that change the input, and the two hooks that every scheme has."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jflt.models.layers.dense import Features
from jflt.models.layers.initializers import Initializer
from jflt.models.positions.base import (
    Scheme,
    angles,
)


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
