"""Masked softmax attention, in memory that is linear in the length.

Every `Attention` ends here. It describes its scores and its mask as a `Rule`, which computes

    weights[i, j] = softmax over j of score(query i, key j) / sqrt(head size)
    output[i] = sum over j of weights[i, j] * value j

where j ranges over the keys that query i sees.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jflt.models.positions.base import First, Heads, Products, Scores

# Longer inputs attend a block of queries at a time, so that scoring needs linear memory.
LONGEST_AT_ONCE = 640
QUERY_BLOCK = 128

# A reach says which range of keys each query sees. It takes the queries' positions, as
# [1, queries, 1], and returns the first key and the one after the last. Both must broadcast to
# [batch, queries, 1], and the range must not be empty.
Reach = Callable[[Array], tuple[Any, Any]]


@dataclasses.dataclass(frozen=True)
class Rule:
    """How queries are scored against keys, and which keys each query sees.

    The methods take queries, keys and values as [heads, head size, batch, time]. The queries may be
    fewer than the keys, so `first` gives the position of the first query. The keys start at 0.

    Attributes:
        products: How to score and mix, which the positional scheme decides.
        reach: The range of keys that each query sees.
        log_length: Whether scores are multiplied by the logarithm of the number of keys seen
            (Chiang and Cholak 2022).
        visible: A further mask within the reach, if there is one. It takes the positions of the
            queries, as [1, queries, 1], and of the keys, as [1, 1, keys], and is true where one
            sees the other.
    """

    products: Products
    reach: Reach
    log_length: bool
    visible: Callable[[Array, Array], Array] | None = None

    def weights(self, queries: Heads, keys: Heads, first: First) -> Scores:
        """Returns the attention weights, as [heads, batch, queries, keys]."""
        exps = self._exponentials(queries, keys, first)
        return exps / exps.sum(axis=-1, keepdims=True)

    def attend(self, queries: Heads, keys: Heads, values: Heads, first: First) -> Heads:
        """Returns what each query reads from the values, in the shape of `queries`."""
        count = queries.shape[-1]
        if count <= LONGEST_AT_ONCE:
            return self._attend_at_once(queries, keys, values, first)
        padded = jnp.pad(queries, ((0, 0), (0, 0), (0, 0), (0, -count % QUERY_BLOCK)))

        def block(start: Array) -> Heads:
            query_block = jax.lax.dynamic_slice_in_dim(padded, start, QUERY_BLOCK, axis=-1)
            return self._attend_at_once(query_block, keys, values, first + start)

        blocks = jax.lax.map(jax.checkpoint(block), jnp.arange(0, count, QUERY_BLOCK))
        return jnp.moveaxis(blocks, 0, -2).reshape(padded.shape)[..., :count]

    def _attend_at_once(self, queries: Heads, keys: Heads, values: Heads, first: First) -> Heads:
        exps = self._exponentials(queries, keys, first)
        return self.products.mix(exps, values, first) / exps.sum(axis=-1)[:, None]

    def _exponentials(self, queries: Heads, keys: Heads, first: First) -> Scores:
        """Returns the softmax's numerators. Dividing is cheaper once the keys are summed away."""
        _, size, _, count = queries.shape
        query_positions = first + jnp.arange(count)[None, :, None]
        start, stop = self.reach(query_positions)
        key_positions = jnp.arange(keys.shape[-1])[None, None]
        is_seen = (start <= key_positions) & (key_positions < stop)
        keys_seen = stop - start
        if self.visible:
            is_seen &= self.visible(query_positions, key_positions)
            keys_seen = is_seen.sum(axis=-1, keepdims=True)
        scores = self.products.score(queries, self.products.place(keys, 0), first)
        scores /= math.sqrt(size)
        if self.log_length:
            scores *= jnp.log(keys_seen)[None]
        scores = jnp.where(is_seen[None], scores, -jnp.inf)
        return jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
