"""The Transformer, which serves every `--model` that has layers of attention and an FFN.

    tokens -> embedding -> positions -> `Block`, `layers` times -> readout -> logits

Three interchangeable pieces decide which Transformer it is: the mixer (`models/attention/`), the
positional scheme (`models/positions/`), and the preset of wiring and initial weights
(`models/layers/presets.py`). By default it is that of Bhattamishra et al. (2020), which is causal
and post-norm, and has no dropout.

Between the embedding and the readout, activations are [features, batch, time];
`models/layers/dense.py` says why. The other files of this folder subclass `Transformer`, and call
the same steps in another order or with more between them.
"""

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
from jflt.models.activations import expose
from jflt.models.attention.base import Design, Mixer
from jflt.models.layers.dense import (
    Dense,
    Features,
    TiedDense,
    feed_forward,
    project,
    token_input,
)
from jflt.models.layers.presets import Preset
from jflt.models.model import Model, Part, Stepper
from jflt.models.positions.base import NoPositions, Scheme


class Block(nn.Module):
    """One layer of a Transformer: a mixer, then any cross-attention, and then the FFN.

    Each of these sublayers f is applied as x = norm(x + f(x)), or under pre-norm as x = x +
    f(norm(x)). A preset without residual connections has just x = f(x).

    Attributes:
        mixer: The self-attention, or whatever takes its place.
        design: The sizes and choices that the layer's modules share.
        pre_norm: Whether the norm comes before each sublayer (Xiong et al. 2020).
        dropout: The rate of dropout on each sublayer's output, as in Vaswani et al. (2017).
        train: Whether this pass is a training step, in which dropout is on.
        cross: The attention with which a decoder's layer reads the encoder's output, or None.
    """

    mixer: Part[Mixer]
    design: Design
    pre_norm: bool
    dropout: float
    train: bool
    cross: Part[Mixer] | None

    @nn.compact
    def __call__(self, x: Features, lengths: Int[Array, " batch"]) -> Features:
        """Maps [d_model, batch, time] to the same shape. Each row is padding from its length on."""
        design, mixer = self.design, self.mixer(design=self.design, name="attention")
        x = self._residual(lambda x: mixer(x, lengths), x, "norm1")
        if self.cross:
            cross = self.cross(design=design, name="cross_attention")
            x = self._residual(lambda x: cross(x, lengths), x, "cross_norm")
        x = self._residual(self._feed_forward, x, "norm2")
        return expose(self, "output", x)

    @staticmethod
    def norm(preset: Preset, name: str) -> Callable[[Features], Features]:
        """Makes one of the layer's norms, or the one before the readout."""
        return preset.norm(preset.norm_scale, name=name)

    def _feed_forward(self, x: Features) -> Features:
        preset = self.design.preset
        return feed_forward(x, self.design.d_ffn, preset.ffn, preset.activation)

    def _residual(
        self, sublayer: Callable[[Features], Features], x: Features, name: str
    ) -> Features:
        """Applies a sublayer with its dropout, its residual connection and the norm `name`."""
        preset = self.design.preset
        drop = nn.Dropout(self.dropout, deterministic=not self.train)
        if not preset.residual:
            return drop(sublayer(x))
        norm = self.norm(preset, name)
        return x + drop(sublayer(norm(x))) if self.pre_norm else norm(x + drop(sublayer(x)))


class Transformer(Model):
    """An embedding, a stack of `Block`s and a readout.

    Attributes:
        d_model: The width of the embedding and of each layer's output.
        heads: The number of attention heads.
        layers: The number of layers.
        d_ffn: The hidden width of each feed-forward network (FFN).
        mixer: The self-attention of each layer, or whatever takes its place.
        block: The class of the layers.
        scheme: The positional scheme.
        preset: The wiring and the initial weights.
        pre_norm: Whether the norms come before the sublayers, with one more before the readout.
        dropout: The rate of dropout on the input and on each sublayer's output.
        glorot_init: Whether the layers start at Glorot's bound, whatever the preset says.
        depth_scaled_init: The same, with the bound of layer l divided by sqrt(l), counting from 1
            (Zhang et al. 2019).
        tied_tokens: The token whose embedding is the readout's weights, for each column. It is
            empty if the readout has separate weights.
    """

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
    tied_tokens: tuple[int, ...]

    @property
    def attention_maps(self) -> int:
        return self.heads * self.layers

    @property
    def offers_readout(self) -> bool:
        return True

    @property
    def has_fixed_state(self) -> bool:
        return self.mixer.module.has_fixed_state and self.scheme.module is NoPositions

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        return self._read_out(self._states(tokens, lengths, train))

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        if not self.mixer.module.uses_cache:
            return None
        return caching.stepper_of(self, variables, *tokens.shape)

    def _states(
        self, tokens: Array, lengths: Array, train: bool, cross: Part[Mixer] | None = None
    ) -> Features:
        """Runs everything but the readout, and returns [d_model, batch, time]."""
        scheme = self.scheme(name="positions")
        blocks = self._blocks(scheme, train, cross)
        x = self._with_positions(scheme, self._embed(tokens), train)
        for block in blocks:
            x = block()(x, lengths)
        return self._final_norm(x)

    def _blocks(
        self, scheme: Scheme, train: bool, cross: Part[Mixer] | None = None
    ) -> list[Part[Block]]:
        """Describes each layer without building it, so that a subclass can still change fields."""
        in_layers = self.scheme.having(**scheme.shared_by_layers(train))
        shared = Part(self.block).having(
            mixer=self.mixer, pre_norm=self.pre_norm, dropout=self.dropout, train=train, cross=cross
        )
        blocks = []
        for number in range(self.layers):
            preset = self._preset_at(depth=number + 1)
            design = Design(self.heads, self.d_ffn, in_layers, preset, number)
            blocks.append(shared.having(design=design, name=f"layer{number}"))
        return blocks

    def _with_positions(self, scheme: Scheme, x: Features, train: bool) -> Features:
        """Lets the scheme add positions to the embedded tokens, and applies dropout."""
        x = caching.by_position(self, lambda x: scheme.on_input(x, train), x)
        return nn.Dropout(self.dropout, deterministic=not train)(x)

    def _final_norm(self, x: Features) -> Features:
        return self.block.norm(self.preset, "norm")(x) if self.pre_norm else x

    def _read_out(self, x: Features) -> Float[Array, "batch time columns"]:
        """Computes the logits, and moves their columns to the last axis."""
        preset, kernel = self.preset, None
        if self.tied_tokens:
            kernel = self.variables["params"]["embed"][np.array(self.tied_tokens)].T
            logits = TiedDense(preset.readout_bias, name="readout")(kernel, x)
        else:
            logits = Dense(self.columns, preset.readout, preset.readout_bias, name="readout")(x)
        self.offer_readout(x, kernel)
        return jnp.moveaxis(logits, 0, -1)

    def _preset_at(self, depth: int) -> Preset:
        """Returns the preset of the layer at this depth, counted from 1."""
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
        return project(embed, token_input(tokens, self.vocabulary))

    @nn.nowrap
    def tie_initial(self, params: dict[str, Any]) -> dict[str, Any]:
        """Makes the layers or the projections start as copies, if the preset says so.

        The code of Bhattamishra et al. deep-copies its modules, so some weights start equal and
        then train apart.
        """
        if self.depth_scaled_init or self.glorot_init:
            return params
        flat = flatten_dict(params, sep="/")

        def original(name: str) -> str:
            copied = name
            if self.preset.layers_start_equal:
                copied = re.sub(r"^layer\d+/", "layer0/", copied)
            if self.preset.projections_start_equal:
                copied = re.sub(r"^(layer0/attention)/(key|value|out)/", r"\1/query/", copied)
            return copied if copied in flat else name

        return unflatten_dict({name: flat[original(name)] for name in flat}, sep="/")
