"""The release's `relative` model with the zero memories that jflt leaves out, for one layer.

A query at position t also attends to an empty key and value at each distance from t + 1 to 1,599.
They take softmax weight through the position term alone, in which distances stop at 1,000.
"""

import functools
import math
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jflt.models.attention import Mixer
from jflt.models.distances import Relative
from jflt.models.layers import Dense, Features, per_feature, project
from jflt.models.positions import Heads
from jflt.models.registry import BUILDERS

KEYS, FARTHEST = 1600, 1000


class WithMemories(nn.Module):
    """It has the parameters of `--pos=relative --layers=1`, and draws the same ones from a seed."""

    vocabulary: int
    columns: int
    d_model: int
    heads: int
    d_ffn: int

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        sizes = ("vocabulary", "columns", "d_model", "heads", "d_ffn")
        plain = BUILDERS["transformer"](
            pos="relative",
            layers=1,
            max_length=0,
            model_args={},
            **{name: getattr(self, name) for name in sizes},
        )
        mixer = functools.partial(_Attention, symbols=jax.nn.one_hot(tokens, self.vocabulary))
        model = plain.clone(parent=self, name="model", mixer=mixer)
        nn.share_scope(self, model)
        return model(tokens, lengths, train=train)


class _Attention(Mixer):
    symbols: Float[Array, "batch time vocabulary"]

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        preset, heads, (width, _, time) = self.design.preset, self.design.heads, x.shape
        size = width // heads
        queries, keys, values = (
            Dense(width, preset.query_key_value, False, name=name)(x).reshape(heads, size, -1, time)
            for name in ("query", "key", "value")
        )
        scheme = self.design.scheme(name="positions")
        score, mix = scheme.in_attention(heads, size, time, True)
        scores = score(queries, keys, 0) / math.sqrt(size)
        scores = jnp.where(np.tri(time, dtype=bool)[None, None], scores, -jnp.inf)
        memories = self._log_odds_of_memories(queries, scheme.variables["params"])
        most = jax.lax.stop_gradient(jnp.maximum(scores.max(axis=-1), memories))
        odds = jnp.exp(scores - most[..., None])
        mixed = mix(odds, values, 0) / (odds.sum(axis=-1) + jnp.exp(memories - most))[:, None]
        return Dense(width, preset.out, False, name="out")(mixed.reshape(x.shape))

    def _log_odds_of_memories(
        self, queries: Heads, params: Mapping
    ) -> Float[Array, "heads batch time"]:
        """Once for each symbol, as a first layer's query depends on nothing else."""
        heads, size, _, time = queries.shape
        somewhere = self.symbols.reshape(-1, self.symbols.shape[-1]).argmax(axis=0)
        by_symbol = queries.reshape(heads, size, -1)[..., somewhere]
        by_symbol += per_feature(params["v"], by_symbol)
        table = jnp.asarray(Relative.table(FARTHEST + 1, heads * size).T)
        r = project(params["distance"]["kernel"], table).reshape(heads, size, -1)
        scores = jnp.einsum("hes,hen->hsn", by_symbol, r) / math.sqrt(size)
        scores = scores.at[..., FARTHEST].add(math.log(KEYS - FARTHEST))
        beyond_all = jax.nn.logsumexp(scores[..., time:], axis=-1, keepdims=True)
        near = jnp.concatenate([scores[..., 1:time], beyond_all], axis=-1)
        is_beyond = np.tri(time, dtype=bool).T[None, None]
        beyond_each = jax.nn.logsumexp(jnp.where(is_beyond, near[:, :, None], -jnp.inf), axis=-1)
        return jnp.einsum("hst,bts->hbt", beyond_each, self.symbols)
