"""What every positional scheme shares."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jflt.models.layers.dense import EXACT, Features

Heads = Float[Array, "heads size batch time"]
Scores = Float[Array, "heads batch queries keys"]
First = Array | int  # the position of the first of a run of queries; the keys start at 0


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


def angles(positions: np.ndarray, width: int) -> np.ndarray:
    return positions[:, None] * 10_000.0 ** (-np.arange(0, width, 2) / width)
