"""The positional schemes that change the input: `sin`, `cos`, `learned` and `scalar`.

Each has a table with one row for each position, and joins that row to the token's embedding.
Attention stays as it is.
"""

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
    """Gives each position a row of a table, which a subclass defines in `rows`.

    Attributes:
        max_offset: Each training string starts at a random row up to this one (Kiyono et al. 2021).
            Outside training, every string starts at row 0.
    """

    max_offset: int

    def rows(self, count: int, width: int) -> Array | np.ndarray:
        """Returns at least the first `count` rows of the table, as [positions, features]."""
        raise NotImplementedError

    @nn.compact
    def on_input(self, x: Features, train: bool) -> Features:
        width, batch, time = x.shape
        max_offset = self.max_offset if train else 0
        rows = self.rows(time + max_offset, width)
        if not max_offset:
            return self.join(x, rows[:time].T[:, None])
        offsets = jax.random.randint(self.make_rng("positions"), (batch, 1), 0, max_offset + 1)
        return self.join(x, jnp.asarray(rows).T[:, offsets + jnp.arange(time)[None]])

    def join(self, x: Features, encoding: Array | np.ndarray) -> Features:
        """Combines the embedded tokens with their rows, which broadcast to the same shape."""
        return x + encoding


class _FixedTable(_Absolute):
    """A scheme whose table is not trained. The fused kernel reads the same `table`."""

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        """Returns [positions, width]. A table with fewer than `time` rows is repeated."""
        raise NotImplementedError

    def rows(self, count: int, width: int) -> np.ndarray:
        return np.resize(self.table(count, width), (count, width))


class Sinusoids(_FixedTable):
    """Adds sin and cos of t * 10000^(-2i / width) at position t (Vaswani et al. 2017).

    The sine is feature 2i, and the cosine is feature 2i + 1.
    """

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        turned = angles(np.arange(time), width)
        waves = np.stack([np.sin(turned), np.cos(turned)], axis=-1)
        return waves.reshape(time, -1)[:, :width].astype(np.float32)


class Alternating(_FixedTable):
    """Adds cos(t pi), which is 1 and -1 by turns, to every feature at position t."""

    @staticmethod
    def table(time: int, width: int) -> np.ndarray:
        return np.outer([1, -1], np.ones(width)).astype(np.float32)


class Learned(_Absolute):
    """Adds a trained vector for each position.

    Attributes:
        table_rows: The number of positions, which is enough for the longest string of the run.
        table_init: How the table starts, which the model's preset decides.
    """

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
    """Replaces the last feature at position t by t / `denominator` (Yao et al. 2021)."""

    denominator: int

    def rows(self, count: int, width: int) -> np.ndarray:
        return (np.arange(count)[:, None] / self.denominator).astype(np.float32)

    def join(self, x: Features, encoding: Array | np.ndarray) -> Features:
        return jnp.concatenate([x[:-1], jnp.broadcast_to(encoding, x[-1:].shape)])
