"""Builds a built-in model from its name and sizes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn

from jflt.architectures.options import Options
from jflt.models import attention, distances, positions, presets, recurrent
from jflt.models.average import AverageAttention
from jflt.models.transformer import Transformer

SCHEMES: dict[str, type[positions.NoPositions]] = {
    "none": positions.NoPositions,
    "sin": positions.Sinusoids,
    "cos": positions.Alternating,
    "learned": positions.Learned,
    "relative": distances.Relative,
    "shaw": distances.Shaw,
    "rotary": distances.Rotary,
    "alibi": distances.Alibi,
    "scalar": positions.Scalar,
    "random": positions.Randomized,
}


_BIASES = ("readout_bias", "attention_bias")  # the options that belong to a preset


def _transformer(
    mixer: type[attention.Mixer],
    preset: presets.Preset | None = None,
    *,
    pos: str,
    max_length: int,
    train_length: int = 0,
    model_args: dict[str, Any],
    **sizes: Any,
) -> nn.Module:
    preset = preset or presets.BY_SCHEME.get(pos, presets.STANDARD)
    biases = {name: value for name, value in model_args.items() if name in _BIASES}
    options = Options(**{name: model_args[name] for name in model_args.keys() - biases})
    return Transformer(
        mixer=mixer,
        scheme=SCHEMES[pos],
        lengths=SCHEMES[pos].lengths_needed(positions.Lengths(max_length, train_length), options),
        preset=dataclasses.replace(preset, **biases),
        options=options,
        **sizes,
    )


def _recurrent(
    layer: type[recurrent.Layer], *, model_args: dict[str, Any], **sizes: Any
) -> nn.Module:
    own = {name: sizes[name] for name in ("vocabulary", "columns", "d_model", "layers")}
    return recurrent.Recurrent(layer=layer, options=Options(**model_args), **own)


# Each takes vocabulary, columns, max_length, train_length, pos, d_model, heads, layers, d_ffn and
# model_args.
BUILDERS: dict[str, Callable[..., nn.Module]] = {
    "transformer": functools.partial(_transformer, attention.Attention),
    "bare": functools.partial(_transformer, attention.Attention, presets.BARE),
    "xl": functools.partial(_transformer, attention.SegmentAttention),
    "aan": functools.partial(_transformer, AverageAttention),
    "tp": functools.partial(_transformer, attention.TensorProductAttention),
    "encoder": functools.partial(_transformer, attention.BidirectionalAttention),
    "lstm": functools.partial(_recurrent, recurrent.LstmLayer),
    "gru": functools.partial(_recurrent, recurrent.GruLayer),
    "rnn": functools.partial(_recurrent, recurrent.ElmanLayer),
    "ssm": functools.partial(_recurrent, recurrent.DiagonalLayer),
}
