"""Published Transformers, which differ in wiring, biases and initial weights."""

import dataclasses
import math

from jflt.models.layers.initializers import (
    PYTORCH_LINEAR,
    DenseInit,
    Initializer,
    constant,
    fan_in_uniform,
    glorot,
    normal,
    uniform,
)

_SMALL_NORMAL = DenseInit(normal(0.02))


@dataclasses.dataclass(frozen=True)
class Preset:
    residual: bool  # residual connections, each followed by a norm
    attention_bias: bool
    readout_bias: bool
    embed: Initializer
    query_key_value: DenseInit
    out: DenseInit
    ffn: DenseInit
    readout: DenseInit
    norm_scale: Initializer = constant(1.0)  # noqa: RUF009 (a function, so not shared state)
    embed_projection: DenseInit | None = None
    layers_start_equal: bool = False
    projections_start_equal: bool = False
    position_table: Initializer = uniform(0.1)  # noqa: RUF009
    activation: str = "relu"  # It is a key of `layers.ACTIVATIONS`.
    scales_embedding: bool = True  # by the root of the width
    always_pre_norm: bool = False
    ties_readout: bool = False  # This holds where the columns are tokens, as in a transduction.

    def with_biases(self, readout: bool | None, attention: bool | None) -> "Preset":
        """None leaves a bias as it is."""
        return dataclasses.replace(
            self,
            readout_bias=self.readout_bias if readout is None else readout,
            attention_bias=self.attention_bias if attention is None else attention,
        )

    def with_glorot(self, gain: float) -> "Preset":
        """Starts a layer's kernels at this multiple of Glorot's bound, and its biases at 0."""
        init = DenseInit(glorot(gain))
        return dataclasses.replace(self, query_key_value=init, out=init, ffn=init)


STANDARD = Preset(
    residual=True,
    attention_bias=True,
    readout_bias=False,
    embed=uniform(0.1),
    query_key_value=DenseInit(fan_in_uniform(math.sqrt(6 / 4))),  # Glorot, for one [d, 3d] matrix
    out=DenseInit(fan_in_uniform()),
    ffn=PYTORCH_LINEAR,
    readout=DenseInit(uniform(0.1)),
    layers_start_equal=True,
)

BARE = Preset(
    residual=False,
    attention_bias=False,
    readout_bias=False,
    embed=normal(1.0),
    query_key_value=PYTORCH_LINEAR,
    out=PYTORCH_LINEAR,
    ffn=PYTORCH_LINEAR,
    readout=PYTORCH_LINEAR,
    layers_start_equal=True,
    projections_start_equal=True,
)

TRANSFORMER_XL = Preset(
    residual=True,
    attention_bias=False,
    readout_bias=True,
    embed=normal(0.02),
    query_key_value=_SMALL_NORMAL,
    out=_SMALL_NORMAL,
    ffn=_SMALL_NORMAL,
    readout=PYTORCH_LINEAR,
    norm_scale=normal(0.02, mean=1.0),
    embed_projection=DenseInit(normal(0.01)),
)

_GLOROT = DenseInit(glorot())

VASWANI = Preset(
    residual=True,
    attention_bias=True,
    readout_bias=False,
    embed=fan_in_uniform(math.sqrt(3)),  # Times the root of the width, its deviation is 1.
    query_key_value=_GLOROT,
    out=_GLOROT,
    ffn=_GLOROT,
    readout=_GLOROT,
    position_table=normal(1.0),
)

GPT2 = Preset(
    residual=True,
    attention_bias=True,
    readout_bias=False,
    embed=normal(0.02),
    query_key_value=_SMALL_NORMAL,
    out=_SMALL_NORMAL,
    ffn=_SMALL_NORMAL,
    readout=_SMALL_NORMAL,
    position_table=normal(0.01),
    activation="gelu",
    scales_embedding=False,
    always_pre_norm=True,
    ties_readout=True,
)

DELTANET = dataclasses.replace(VASWANI, always_pre_norm=True)
