"""Turns queries and keys into attention weights, and applies them in bounded memory."""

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

# From the queries' positions, [1, queries, 1], to the first key that each sees and the one after
# its last. Both broadcast to [batch, queries, 1].
Reach = Callable[[Array], tuple[Any, Any]]


@dataclasses.dataclass(frozen=True)
class Rule:
    products: Products
    reach: Reach
    log_length: bool  # scores are times the log of the number of keys seen (Chiang and Cholak 2022)
    # From the positions of queries and of keys, it says which of those within reach are seen.
    visible: Callable[[Array, Array], Array] | None = None

    def weights(self, queries: Heads, keys: Heads, first: First) -> Scores:
        exps = self._exponentials(queries, keys, first)
        return exps / exps.sum(axis=-1, keepdims=True)

    def attend(self, queries: Heads, keys: Heads, values: Heads, first: First) -> Heads:
        count = queries.shape[-1]
        if count <= LONGEST_AT_ONCE:
            return self._attend_at_once(queries, keys, values, first)
        padded = jnp.pad(queries, ((0, 0), (0, 0), (0, 0), (0, -count % QUERY_BLOCK)))

        def block(start: Array) -> Heads:
            some = jax.lax.dynamic_slice_in_dim(padded, start, QUERY_BLOCK, axis=-1)
            return self._attend_at_once(some, keys, values, first + start)

        blocks = jax.lax.map(jax.checkpoint(block), jnp.arange(0, count, QUERY_BLOCK))
        return jnp.moveaxis(blocks, 0, -2).reshape(padded.shape)[..., :count]

    def _attend_at_once(self, queries: Heads, keys: Heads, values: Heads, first: First) -> Heads:
        exps = self._exponentials(queries, keys, first)
        return self.products.mix(exps, values, first) / exps.sum(axis=-1)[:, None]

    def _exponentials(self, queries: Heads, keys: Heads, first: First) -> Scores:
        """Leaves out the softmax's division, which is cheaper once the keys are summed away."""
        _, size, _, count = queries.shape
        asking = first + jnp.arange(count)[None, :, None]
        start, stop = self.reach(asking)
        places = jnp.arange(keys.shape[-1])[None, None]
        is_seen, seen = (start <= places) & (places < stop), stop - start
        if self.visible:
            is_seen &= self.visible(asking, places)
            seen = is_seen.sum(axis=-1, keepdims=True)
        scores = self.products.score(queries, self.products.place(keys, 0), first)
        scores /= math.sqrt(size)
        if self.log_length:
            scores *= jnp.log(seen)[None]
        scores = jnp.where(is_seen[None], scores, -jnp.inf)
        return jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
