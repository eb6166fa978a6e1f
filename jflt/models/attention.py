"""Causal multi-head self-attention."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jflt.models.layers import EXACT, Dense, Features
from jflt.models.positions import Heads, NoPositions, Scorer, Scores
from jflt.models.presets import Preset

# Longer inputs attend a block of queries at a time, so that scoring needs linear memory.
LONGEST_AT_ONCE = 640
QUERY_BLOCK = 128


class Attention(nn.Module):
    heads: int
    scheme: type[NoPositions]
    max_length: int
    preset: Preset

    @nn.compact
    def __call__(self, x: Features) -> Features:
        width, batch, time = x.shape
        size, bias = width // self.heads, self.preset.attention_bias
        queries, keys, values = (
            Dense(width, self.preset.query_key_value, bias, name=name)(x).reshape(
                self.heads, size, batch, time
            )
            for name in ("query", "key", "value")
        )
        score = self.scheme(self.max_length, name="positions").scorer(self.heads, size, time)
        attend = _attend if time <= LONGEST_AT_ONCE else _attend_in_blocks
        mixed = attend(score, queries, keys, values)
        output = Dense(width, self.preset.out, bias, name="out")(mixed.reshape(x.shape))
        if self.is_mutable_collection("intermediates"):
            odds = _odds(score, queries, keys, 0)
            self.sow("intermediates", "attention_weights", odds / odds.sum(axis=-1, keepdims=True))
            self.sow("intermediates", "values", values.reshape(x.shape))
            self.sow("intermediates", "attention_output", output)
        return output


def _odds(score: Scorer, queries: Heads, keys: Heads, first: Array | int) -> Scores:
    """The softmax without its division, which is cheaper once the keys have been summed away."""
    _, size, _, count = queries.shape
    visible = jnp.arange(keys.shape[-1])[None] <= first + jnp.arange(count)[:, None]
    scores = score(queries, keys, first) / math.sqrt(size)
    scores = jnp.where(visible[None, None], scores, -jnp.inf)
    return jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))


def _attend(
    score: Scorer, queries: Heads, keys: Heads, values: Heads, first: Array | int = 0
) -> Heads:
    odds = _odds(score, queries, keys, first)
    mixed = jnp.einsum("hbqk,hebk->hebq", odds, values, precision=EXACT)
    return mixed / odds.sum(axis=-1)[:, None]


def _attend_in_blocks(score: Scorer, queries: Heads, keys: Heads, values: Heads) -> Heads:
    time = queries.shape[-1]
    padded = jnp.pad(queries, ((0, 0), (0, 0), (0, 0), (0, -time % QUERY_BLOCK)))

    def block(first: Array) -> Heads:
        some = jax.lax.dynamic_slice_in_dim(padded, first, QUERY_BLOCK, axis=-1)
        return _attend(score, some, keys, values, first)

    blocks = jax.lax.map(jax.checkpoint(block), jnp.arange(0, time, QUERY_BLOCK))
    return jnp.moveaxis(blocks, 0, -2).reshape(padded.shape)[..., :time]
