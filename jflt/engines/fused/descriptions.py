"""Which models the kernel covers, and how each is described to it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jflt.engines.fused import draws
from jflt.models.architectures.transformer import Block, Transformer
from jflt.models.attention.multi_head import (
    BidirectionalAttention,
    CausalAttention,
    TensorProductAttention,
)
from jflt.models.model import Model
from jflt.models.positions import absolute, relative
from jflt.models.positions.base import NoPositions
from jflt.models.positions.randomized import Randomized
from jflt.models.recurrent import rnn
from jflt.models.recurrent.base import Recurrent
from jflt.models.recurrent.ssm import DiagonalLayer
from jflt.tasks.objectives import Objective, Sigmoids, Softmax

_SIGMOIDS: dict[Objective, str] = {
    Sigmoids("mse"): "squared_error",
    Sigmoids("cross_entropy"): "cross_entropy",
}


class Architecture(NamedTuple):
    """bindings.cc reads these by name into `Architecture` of kernel.h, which explains them."""

    family: str
    vocabulary: int
    columns: int
    width: int
    layers: int
    negative_eigenvalues: bool = False
    heads: int = 0
    ffn_width: int = 0
    scheme: str = "added"
    learned_rows: int = 0
    causal: bool = True
    pre_norm: bool = False
    log_length: bool = False
    gelu: bool = False
    scales_embedding: bool = True
    roles: bool = False
    released_slopes: bool = False
    dropout: float = 0.0
    tied_tokens: tuple[int, ...] = ()


class Description(NamedTuple):
    architecture: Architecture
    tensors: list[str]  # in the order that the C++ reads them; a model may lack some
    table: np.ndarray | jax.Array  # With `drawn`, it is `PositionTable` of kernel.h.
    drawn: np.ndarray | jax.Array = np.zeros(0, np.int32)


def _dense(*names: str) -> list[str]:
    return [f"{name}/{part}" for name in names for part in ("kernel", "bias")]


def _norm(name: str) -> list[str]:
    return [f"{name}/scale", f"{name}/bias"]


def _no_table(model: Any, time: int) -> np.ndarray:
    return np.zeros((0, model.d_model), np.float32)


def _own_table(model: Any, time: int) -> np.ndarray:
    return model.scheme.module.table(time, model.d_model)


def _distances(model: Any, time: int) -> np.ndarray:
    return relative.Relative.table(
        time, model.d_model, 0 if model.mixer.module.causal else 1 - time
    )


def _scalars(model: Any, time: int) -> np.ndarray:
    column = model.scheme(parent=None).rows(time, 1)
    return np.pad(column, ((0, 0), (model.d_model - 1, 0)))


def _rotations(model: Any, time: int) -> np.ndarray:
    paired = model.d_model // model.heads // 2 * 2
    return np.pad(absolute.Sinusoids.table(time, paired), ((0, 0), (0, model.d_model - paired)))


_SCHEMES: dict[type, tuple[str, Callable[[Any, int], np.ndarray]]] = {
    NoPositions: ("added", _no_table),
    absolute.Sinusoids: ("added", _own_table),
    absolute.Alternating: ("added", _own_table),
    absolute.Learned: ("added", _no_table),
    absolute.Scalar: ("last_feature", _scalars),
    Randomized: ("added", _no_table),
    relative.Shaw: ("shaw", _no_table),
    relative.Relative: ("relative", _distances),
    relative.Rotary: ("rotary", _rotations),
    relative.Alibi: ("alibi", _no_table),
}
_MIXERS = (CausalAttention, BidirectionalAttention, TensorProductAttention)
_STEPPED = [*_dense("input"), "hidden_kernel", "hidden_bias"]
_LAYERS: dict[type, tuple[str, list[str]]] = {
    rnn.LstmLayer: ("lstm", _STEPPED),
    rnn.GruLayer: ("gru", _STEPPED),
    rnn.ElmanLayer: ("elman", _STEPPED),
    DiagonalLayer: ("diagonal", [*_dense("input", "out"), *_norm("norm")]),
}
# The kernel has been checked against modules with these fields. A new one leaves them to XLA.
_KNOWN_FIELDS = {
    *("parent", "name", "vocabulary", "columns", "max_length", "d_model", "layers"),
    *("layer", "width", "train", "readout_bias", "negative_eigenvalues"),
    *("heads", "d_ffn", "mixer", "scheme", "preset", "pre_norm", "dropout"),
    *("depth_scaled_init", "glorot_init", "design", "log_length", "lengths", "table_rows"),
    *("denominator", "max_offset", "max_distance", "max_position", "released_slopes"),
    *("table_init", "tied_tokens", "block"),
}


def describe_objective(objective: Objective) -> dict[str, Any] | None:
    """Gives the fields of `Objective` in kernel.h, or None if the kernel lacks this one."""
    if type(objective) is Softmax:
        return {"loss": "softmax", "smoothing": float(objective.smoothing)}
    return {"loss": _SIGMOIDS[objective], "smoothing": 0.0} if objective in _SIGMOIDS else None


def covers(model: Model, objective: Objective) -> bool:
    if describe_objective(objective) is None:
        return False
    if type(model) is Recurrent:
        return model.layer.module in _LAYERS and _knows(type(model), model.layer.module)
    return (
        type(model) is Transformer
        and model.block is Block
        and model.mixer.module in _MIXERS
        and model.scheme.module in _SCHEMES
        and _knows(type(model), model.mixer.module, model.scheme.module)
        and (not model.dropout or draws.kernel_draws_as_jax_does())
        and model.preset.activation in ("relu", "gelu")
    )


def _knows(*modules: Any) -> bool:
    return all(field.name in _KNOWN_FIELDS for m in modules for field in dataclasses.fields(m))


def _options(model: Transformer) -> dict[str, Any]:
    return dict(model.mixer.fields + model.scheme.fields)


def attends_by_counts(model: Model) -> bool:
    """Guesses, for estimates, whether the kernel's first layer is linear in the length."""
    if not isinstance(model, Transformer):
        return False
    options = _options(model)
    is_plain = not options["log_length"] and not options.get("max_offset")
    has_few_inputs = model.scheme.module in (NoPositions, absolute.Alternating)
    return is_plain and has_few_inputs and model.mixer.module is not TensorProductAttention


def describe(model: Any, shape: tuple[int, ...], rngs: dict | None) -> Description:
    """Describes a covered model, for tokens of this shape. Random streams mean training."""
    if isinstance(model, Recurrent):
        return _describe_recurrent(model)
    return _describe_transformer(model, shape, rngs)


def _in_each_layer(model: Any, names: list[str]) -> list[str]:
    return [f"layer{layer}/{name}" for layer in range(model.layers) for name in names]


def _architecture(family: str, model: Any, **own: Any) -> Architecture:
    return Architecture(family, model.vocabulary, model.columns, model.d_model, model.layers, **own)


def _describe_recurrent(model: Recurrent) -> Description:
    family, layer = _LAYERS[model.layer.module]
    architecture = _architecture(family, model, **dict(model.layer.fields))
    tensors = [*_in_each_layer(model, layer), *_dense("readout")]
    return Description(architecture, tensors, _no_table(model, 0))


def _describe_transformer(model: Any, shape: tuple[int, ...], rngs: dict | None) -> Description:
    scheme, fixed_table = _SCHEMES[model.scheme.module]
    options, is_shaw = _options(model), scheme == "shaw"
    drawn = model.scheme.module is Randomized or bool(rngs and options.get("max_offset"))
    causal = model.mixer.module.causal
    clipped_distances = options.get("max_distance", 0) * (1 if causal else 2) + 1
    architecture = _architecture(
        "transformer",
        model,
        heads=model.heads,
        ffn_width=model.d_ffn,
        scheme=scheme,
        learned_rows=clipped_distances if is_shaw else model.max_length,
        causal=causal,
        pre_norm=model.pre_norm,
        log_length=options["log_length"],
        gelu=model.preset.activation == "gelu",
        scales_embedding=model.preset.scales_embedding,
        dropout=float(model.dropout),
        tied_tokens=model.tied_tokens,
        released_slopes=options.get("released_slopes", False),
        roles=model.mixer.module is TensorProductAttention,
    )
    attention = _dense("query", "key", "value", "out")
    attention += ["positions/distance/kernel", "positions/u", "positions/v"]
    attention += ["positions/key", "positions/value"] if is_shaw else []
    attention += _dense("role") if architecture.roles else []
    block = [f"attention/{name}" for name in attention]
    block += [*_norm("norm1"), *_dense("ffn1", "ffn2"), *_norm("norm2")]
    tensors = [*_in_each_layer(model, block), "embed", "embed_proj/kernel", "positions/table"]
    tensors += [*_norm("norm"), "embed" if model.tied_tokens else "readout/kernel", "readout/bias"]
    if drawn:
        return Description(architecture, tensors, *draws.positions_for(model, shape, rngs))
    return Description(architecture, tensors, fixed_table(model, shape[-1]))
