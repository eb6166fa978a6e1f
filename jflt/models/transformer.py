"""The causal Transformer of Bhattamishra et al. (2020): post-norm, ReLU, no dropout."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models.attention import Attention
from jflt.models.layers import Dense, Features, LayerNorm, project
from jflt.models.positions import SCHEMES, NoPositions
from jflt.models.presets import Preset


class Block(nn.Module):
    heads: int
    d_ffn: int
    scheme: type[NoPositions]
    max_length: int
    preset: Preset

    @nn.compact
    def __call__(self, x: Features) -> Features:
        attention = Attention(
            self.heads, self.scheme, self.max_length, self.preset, name="attention"
        )
        x = self._join(x, attention(x), "norm1")
        hidden = nn.relu(Dense(self.d_ffn, self.preset.ffn, name="ffn1")(x))
        x = self._join(x, Dense(len(x), self.preset.ffn, name="ffn2")(hidden), "norm2")
        self.sow("intermediates", "output", x)
        return x

    def _join(self, x: Features, update: Features, name: str) -> Features:
        if not self.preset.residual:
            return update
        return LayerNorm(self.preset.norm_scale, name=name)(x + update)


class Transformer(nn.Module):
    vocabulary: int
    columns: int
    d_model: int
    heads: int
    layers: int
    d_ffn: int
    pos: str
    max_length: int  # rows of a learned table
    preset: Preset

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        preset, scheme, width = self.preset, SCHEMES[self.pos], self.d_model
        embed = math.sqrt(width) * self.param(
            "embed", preset.embed, (self.vocabulary, width), width
        )
        if preset.embed_projection:
            embed = Dense(width, preset.embed_projection, False, name="embed_proj")(embed.T).T
        x = project(embed, jax.nn.one_hot(tokens, self.vocabulary, dtype=jnp.float32, axis=0))
        x = scheme(self.max_length, name="positions").on_input(x)
        for layer in range(self.layers):
            x = Block(
                self.heads, self.d_ffn, scheme, self.max_length, preset, name=f"layer{layer}"
            )(x)
        logits = Dense(self.columns, preset.readout, preset.readout_bias, name="readout")(x)
        return jnp.moveaxis(logits, 0, -1)

    @nn.nowrap
    def copy_initial(self, params: dict[str, Any]) -> dict[str, Any]:
        """The original deep-copies its modules, so some weights start equal and train apart."""
        first = params["layer0"]
        if self.preset.projections_start_equal:
            copies = dict.fromkeys(("key", "value", "out"), first["attention"]["query"])
            first = first | {"attention": first["attention"] | copies}
        copied = self.layers if self.preset.layers_start_equal else 1
        return params | {f"layer{layer}": first for layer in range(copied)}
