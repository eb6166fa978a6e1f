"""The release's `relative` model with the zero memories that jflt leaves out, for one layer.

A query at position t also attends to an empty key and value at each distance from t + 1 to 1,599.
They take softmax weight through the position term alone, in which distances stop at 1,000.
"""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jflt.models.attention.base import Mixer
from jflt.models.catalogue import MODELS
from jflt.models.layers.dense import Dense, Features, project
from jflt.models.positions.relative import Relative
from jflt.models.spec import Lengths, Shape

KEYS, FARTHEST = 1600, 1000
_NEGLIGIBLE = 1e-30  # e^-69; the gradient of a log of much less would overflow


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
        sizes = {"d_model": self.d_model, "heads": self.heads, "d_ffn": self.d_ffn}
        bound = MODELS["transformer"].bind((), pos="relative", layers=1, **sizes)
        plain = bound.build(Shape(self.vocabulary, self.columns, Lengths(0, 0)))
        mixer = functools.partial(_Attention, symbols=jax.nn.one_hot(tokens, self.vocabulary))
        model = plain.clone(parent=self, name="model", mixer=mixer)
        nn.share_scope(self, model)
        return model(tokens, lengths, train=train)


class _Attention(Mixer):
    """In a first layer, queries, keys and values depend on the symbol alone.

    So a score is a term for two symbols plus a term for a symbol and a distance. The second
    term's exponentials are summed over the keys of each symbol, and the softmax is over symbols.
    This is exact until distances alone set two scores some 69 apart; the lower then has no weight.
    """

    symbols: Float[Array, "batch time vocabulary"]

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        preset, heads, (width, _, time) = self.design.preset, self.design.heads, x.shape
        size, symbols = width // heads, self.symbols
        of_each = x.reshape(width, -1)[:, symbols.reshape(-1, symbols.shape[-1]).argmax(axis=0)]
        queries, keys, values = (
            Dense(width, preset.query_key_value, False, name=name)(of_each).reshape(heads, size, -1)
            for name in ("query", "key", "value")
        )
        scheme = self.design.scheme(name="positions")
        scheme.in_attention(heads, size, time, True)  # makes the parameters
        params = scheme.variables["params"]
        table = jnp.asarray(Relative.table(FARTHEST + 1, width).T)
        distances = project(params["distance"]["kernel"], table).reshape(heads, size, -1)
        by_symbol, by_distance = (
            jnp.einsum("hes,hen->hsn", queries + params[bias][..., None], other) / math.sqrt(size)
            for bias, other in (("u", keys), ("v", distances))
        )
        seen, remembered = _summed_exps(by_distance, symbols)
        scores = jnp.einsum("hsv,bts->hvbt", by_symbol, symbols) + _log(seen)
        weights = jax.nn.softmax(jnp.concatenate([scores, _log(remembered)[:, None]], 1), axis=1)
        mixed = jnp.einsum("hvbt,hev->hebt", weights[:, :-1], values)
        return Dense(width, preset.out, False, name="out")(mixed.reshape(x.shape))


def _summed_exps(
    scores: Float[Array, "heads vocabulary distances"],
    symbols: Float[Array, "batch time vocabulary"],
) -> tuple[Float[Array, "heads vocabulary batch time"], Float[Array, "heads batch time"]]:
    """Sums for each query over the keys of each symbol, and over the memories."""
    time = symbols.shape[1]
    exps = jax.nn.softmax(scores.at[..., FARTHEST].add(math.log(KEYS - FARTHEST)))
    beyond = exps @ np.tri(FARTHEST + 1, time, -1, dtype=np.float32)
    # Copies of a row, read back one column shorter, each move one place: [key, query].
    copies = jnp.tile(jnp.pad(exps[..., :time], ((0, 0), (0, 0), (0, time))), (1, 1, time))
    by_key = copies[..., :-time].reshape(len(exps), -1, time, 2 * time - 1)[..., :time]
    by_query = jnp.einsum("hsjt,bts->hjtb", by_key, symbols)
    seen = jnp.einsum("bjv,hjtb->hvbt", symbols, by_query)
    return seen, jnp.einsum("hst,bts->hbt", beyond, symbols)


def _log(exps: Array) -> Array:
    return jnp.where(exps > _NEGLIGIBLE, jnp.log(jnp.maximum(exps, _NEGLIGIBLE)), -jnp.inf)
