"""A Transformer. By default that of Bhattamishra et al. (2020): causal, post-norm, no dropout."""

import math
import re
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int

from jflt.models import caching
from jflt.models.attention.base import Design, Mixer
from jflt.models.layers.dense import (
    Dense,
    Features,
    LayerNorm,
    TiedDense,
    feed_forward,
    one_hot,
    project,
)
from jflt.models.layers.presets import Preset
from jflt.models.model import Model, Part, Stepper
from jflt.models.positions.base import Scheme


class Block(nn.Module):
    mixer: Part[Mixer]
    design: Design
    pre_norm: bool
    dropout: float
    train: bool
    cross: Part[Mixer] | None  # A decoder's layer reads the source with it.

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        design, mixer = self.design, self.mixer(design=self.design, name="attention")
        x = self._apply(lambda x: mixer(x, lengths), x, "norm1")
        if self.cross:
            cross = self.cross(design=design, name="cross_attention")
            x = self._apply(lambda x: cross(x, lengths), x, "cross_norm")
        ffn = design.d_ffn, design.preset.ffn, design.preset.activation
        x = self._apply(lambda x: feed_forward(x, *ffn), x, "norm2")
        self.sow("intermediates", "output", x)
        return x

    def _apply(self, sublayer: Callable[[Features], Features], x: Features, name: str) -> Features:
        """Dropout is where Vaswani et al. (2017) have it; pre-norm follows Xiong et al. (2020)."""
        preset = self.design.preset
        drop = nn.Dropout(self.dropout, deterministic=not self.train)
        if not preset.residual:
            return drop(sublayer(x))
        norm = LayerNorm(preset.norm_scale, name=name)
        return x + drop(sublayer(norm(x))) if self.pre_norm else norm(x + drop(sublayer(x)))


class Transformer(Model):
    d_model: int
    heads: int
    layers: int
    d_ffn: int
    mixer: Part[Mixer]
    block: type[Block]
    scheme: Part[Scheme]
    preset: Preset
    pre_norm: bool
    dropout: float
    glorot_init: bool
    depth_scaled_init: bool
    tied_tokens: tuple[int, ...]  # If there are any, their embeddings are the readout's columns.

    @property
    def attention_maps(self) -> int:
        return self.heads * self.layers

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        return self._read_out(self._states(tokens, lengths, train))

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        steps = self.mixer.module.uses_cache
        return caching.stepper_of(self, variables, *tokens.shape) if steps else None

    def _states(
        self, tokens: Array, lengths: Array, train: bool, cross: Part[Mixer] | None = None
    ) -> Features:
        scheme = self.scheme(name="positions")
        blocks = self._blocks(scheme, train, cross)
        x = self._placed(scheme, self._embed(tokens), train)
        for block in blocks:
            x = block()(x, lengths)
        return self._normed(x)

    def _blocks(
        self, scheme: Scheme, train: bool, cross: Part[Mixer] | None = None
    ) -> list[Part[Block]]:
        in_layers = self.scheme.having(**scheme.shared_by_layers(train))
        shared = Part(self.block).having(
            mixer=self.mixer, pre_norm=self.pre_norm, dropout=self.dropout, train=train, cross=cross
        )
        return [
            shared.having(
                design=Design(self.heads, self.d_ffn, in_layers, self._preset_at(n + 1), n),
                name=f"layer{n}",
            )
            for n in range(self.layers)
        ]

    def _placed(self, scheme: Scheme, x: Features, train: bool) -> Features:
        x = caching.by_position(self, lambda x: scheme.on_input(x, train), x)
        return nn.Dropout(self.dropout, deterministic=not train)(x)

    def _normed(self, x: Features) -> Features:
        return LayerNorm(self.preset.norm_scale, name="norm")(x) if self.pre_norm else x

    def _read_out(self, x: Features) -> Float[Array, "batch time columns"]:
        preset = self.preset
        if self.tied_tokens:
            kernel = self.variables["params"]["embed"][np.array(self.tied_tokens)].T
            logits = TiedDense(preset.readout_bias, name="readout")(kernel, x)
        else:
            logits = Dense(self.columns, preset.readout, preset.readout_bias, name="readout")(x)
        return jnp.moveaxis(logits, 0, -1)

    def _preset_at(self, depth: int) -> Preset:
        """Depth scaling divides Glorot's bound by the root of the depth (Zhang et al. 2019)."""
        if self.depth_scaled_init:
            return self.preset.with_glorot(1 / math.sqrt(depth))
        return self.preset.with_glorot(1.0) if self.glorot_init else self.preset

    def _embed(self, tokens: Int[Array, "batch time"]) -> Features:
        preset, width = self.preset, self.d_model
        embed = self.param("embed", preset.embed, (self.vocabulary, width), width)
        if preset.scales_embedding:
            embed = math.sqrt(width) * embed
        if preset.embed_projection:
            embed = Dense(width, preset.embed_projection, False, name="embed_proj")(embed.T).T
        return project(embed, one_hot(tokens, self.vocabulary))

    @nn.nowrap
    def tie_initial(self, params: dict[str, Any]) -> dict[str, Any]:
        """The original deep-copies its modules, so some weights start equal and train apart."""
        if self.depth_scaled_init or self.glorot_init:
            return params
        flat = flatten_dict(params, sep="/")

        def original(name: str) -> str:
            own = name
            if self.preset.layers_start_equal:
                own = re.sub(r"^layer\d+/", "layer0/", own)
            if self.preset.projections_start_equal:
                own = re.sub(r"^(layer0/attention)/(key|value|out)/", r"\1/query/", own)
            return own if own in flat else name

        return unflatten_dict({name: flat[original(name)] for name in flat}, sep="/")
