"""The Tree Transformer (Wang et al. 2019), whose attention stays within learned constituents.

Each position has a *link* to the one before it, from 0 to 1, which grows from layer to layer. The
attention between two positions is multiplied by all the links between them.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.architectures.transformer import Transformer
from jflt.models.attention.base import Attended, Attention, up_to_itself, whole_rows
from jflt.models.layers.dense import Dense, Features, LayerNorm
from jflt.models.layers.presets import Preset
from jflt.models.model import Part
from jflt.models.positions.base import First, Heads, Products, Scores

Links = Float[Array, "batch time"]
_FLOOR = 1e-9  # The authors add this before each root and logarithm.


class Neighbours(nn.Module):
    """Gives what one layer adds to the links."""

    preset: Preset
    causal: bool

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Links:
        x = LayerNorm(self.preset.norm_scale, name="norm")(x)
        queries, keys = (Dense(len(x), self.preset.ffn, name=n)(x) for n in ("query", "key"))
        # The authors divide by 256, which is half of their width.
        left, right = ((queries * jnp.roll(keys, n, -1)).mean(axis=0) * 2 for n in (1, -1))
        places = jnp.arange(x.shape[-1])[None]
        if self.causal:  # A choice between both neighbours would depend on the next token.
            return jnp.where(places > 0, nn.sigmoid(left), 1)
        to_left = jnp.where(places + 1 < lengths[:, None], nn.sigmoid(left - right), 1)
        to_right = jnp.where(places > 0, nn.sigmoid(right - left), 1)
        return jnp.where(places > 0, jnp.sqrt(jnp.roll(to_right, 1, -1) * to_left + _FLOOR), 1)


class CausalConstituents(Attention):
    links: Links

    def attend(self, x: Features, lengths: Int[Array, " batch"]) -> Attended:
        attended = self.attend_within(x, x, up_to_itself if self.causal else whole_rows(lengths))
        self.sow("intermediates", "links", self.links[None])
        return attended._replace(weights=lambda: attended.weights() * self._prior(0, x.shape[-1]))

    def position_products(self, size: int, time: int) -> Products:
        plain = super().position_products(size, time)

        def mix(weights: Scores, values: Heads, first: First) -> Heads:
            return plain.mix(weights * self._prior(first, weights.shape[2]), values, first)

        return plain._replace(mix=mix)

    def _prior(self, first: First, count: int) -> Scores:
        """Gives the product of the links between each of so many queries and every key."""
        totals = jnp.cumsum(jnp.log(jnp.clip(self.links, _FLOOR, 1)), axis=-1)
        asking = jnp.take(totals, first + jnp.arange(count), axis=-1, mode="clip")
        return jnp.exp(-jnp.abs(asking[:, :, None] - totals[:, None]))[None]


class Constituents(CausalConstituents):
    causal: ClassVar[bool] = False


class TreeTransformer(Transformer):
    mixer: Part[CausalConstituents]

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        scheme = self.scheme(name="positions")
        x, links = self._placed(scheme, self._embed(tokens), train), jnp.zeros(tokens.shape)
        for number, block in enumerate(self._blocks(scheme, train)):
            neighbours = Neighbours(self.preset, self.mixer.module.causal, name=f"links{number}")
            links += (1 - links) * neighbours(x, lengths)
            x = block(mixer=self.mixer.having(links=links))(x, lengths)
        return self._read_out(self._normed(x))
