"""Builds a model from its name and sizes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn

from jflt.models import presets
from jflt.models.lstm import Lstm
from jflt.models.transformer import Transformer


def _with_preset(
    preset: presets.Preset, *, model_args: dict[str, Any], max_length: int, **sizes: Any
) -> nn.Module:
    # Only a learned table depends on the length; other models stay equal, and compile once.
    rows = max_length if sizes["pos"] == "learned" else 0
    return Transformer(preset=dataclasses.replace(preset, **model_args), max_length=rows, **sizes)


def _transformer(**settings: Any) -> nn.Module:
    preset = presets.TRANSFORMER_XL if settings["pos"] == "relative" else presets.STANDARD
    return _with_preset(preset, **settings)


def _bare(**settings: Any) -> nn.Module:
    return _with_preset(presets.BARE, **settings)


def _lstm(
    *,
    vocabulary: int,
    columns: int,
    d_model: int,
    layers: int,
    model_args: dict[str, Any],
    **_: Any,
) -> nn.Module:
    return Lstm(vocabulary, columns, d_model, layers, **model_args)


# Each takes vocabulary, columns, max_length, pos, d_model, heads, layers, d_ffn and model_args.
BUILDERS: dict[str, Callable[..., nn.Module]] = {
    "transformer": _transformer,
    "bare": _bare,
    "lstm": _lstm,
}
