"""Which models the kernel covers, and how each is described to it."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jflt.architectures.options import Options
from jflt.models import distances, positions, recurrent
from jflt.models.attention import Attention, TensorProductAttention
from jflt.models.transformer import Transformer

_Family = enum.IntEnum("_Family", "TRANSFORMER LSTM GRU ELMAN DIAGONAL", start=0)
_Scheme = enum.IntEnum("_Scheme", "ADDED LAST_FEATURE RELATIVE ROTARY ALIBI SHAW", start=0)


class _Sizes(NamedTuple):
    """`Architecture` in kernel.h."""

    family: _Family
    vocabulary: int
    columns: int
    width: int
    layers: int
    negative_eigenvalues: bool = False
    heads: int = 0
    ffn_width: int = 0
    scheme: _Scheme = _Scheme.ADDED
    learned_rows: int = 0
    drawn: bool = False
    pre_norm: bool = False
    log_length: bool = False
    roles: bool = False


class Description(NamedTuple):
    sizes: _Sizes
    tensors: list[str]  # in the order that the C++ reads them; a model may lack some
    table: np.ndarray | jax.Array  # `PositionTable` in kernel.h


def _dense(*names: str) -> list[str]:
    return [f"{name}/{part}" for name in names for part in ("kernel", "bias")]


def _norm(name: str) -> list[str]:
    return [f"{name}/scale", f"{name}/bias"]


def _no_table(model: Any, time: int) -> np.ndarray:
    return np.zeros((0, model.d_model), np.float32)


def _own_table(model: Any, time: int) -> np.ndarray:
    return model.scheme.table(time, model.d_model)


def _scalars(model: Any, time: int) -> np.ndarray:
    column = positions.Scalar.column(time, model.options)
    return np.pad(column, ((0, 0), (model.d_model - 1, 0)))


def _rotations(model: Any, time: int) -> np.ndarray:
    paired = model.d_model // model.heads // 2 * 2
    return np.pad(positions.Sinusoids.table(time, paired), ((0, 0), (0, model.d_model - paired)))


class _Drawn(nn.Module):
    """What the model's scheme adds at each place of a batch. Flax's draws depend on its name."""

    model: Transformer

    @nn.compact
    def __call__(self, shape: tuple[int, ...], train: bool) -> jax.Array:
        model = self.model
        scheme = model.scheme(model.lengths, model.options, name="positions")
        added = scheme.on_input(jnp.zeros((model.d_model, *shape)), train)
        return added.reshape(model.d_model, -1).T


_SCHEMES: dict[type, tuple[_Scheme, Callable[[Any, int], np.ndarray]]] = {
    positions.NoPositions: (_Scheme.ADDED, _no_table),
    positions.Sinusoids: (_Scheme.ADDED, _own_table),
    positions.Alternating: (_Scheme.ADDED, _own_table),
    positions.Learned: (_Scheme.ADDED, _no_table),
    positions.Scalar: (_Scheme.LAST_FEATURE, _scalars),
    positions.Randomized: (_Scheme.ADDED, _no_table),
    distances.Shaw: (_Scheme.SHAW, _no_table),
    distances.Relative: (_Scheme.RELATIVE, _own_table),
    distances.Rotary: (_Scheme.ROTARY, _rotations),
    distances.Alibi: (_Scheme.ALIBI, _no_table),
}
_STEPPED = [*_dense("input"), "hidden_kernel", "hidden_bias"]
_LAYERS: dict[type, tuple[_Family, list[str]]] = {
    recurrent.LstmLayer: (_Family.LSTM, _STEPPED),
    recurrent.GruLayer: (_Family.GRU, _STEPPED),
    recurrent.ElmanLayer: (_Family.ELMAN, _STEPPED),
    recurrent.DiagonalLayer: (_Family.DIAGONAL, [*_dense("input", "out"), *_norm("norm")]),
}
# Any other option, a new one included, leaves a Transformer to XLA.
_SWITCHES = ("pre_norm", "log_length", "depth_scaled_init")
_OPTIONS = (*_SWITCHES, "denominator", "max_offset", "max_distance", "max_position")


def covers(model: nn.Module) -> bool:
    if isinstance(model, recurrent.Recurrent):
        return model.layer in _LAYERS
    return (
        isinstance(model, Transformer)
        and model.mixer in (Attention, TensorProductAttention)
        and model.scheme in _SCHEMES
        and model.options == Options(**{name: getattr(model.options, name) for name in _OPTIONS})
        and not (model.scheme is positions.Learned and model.options.max_offset)
    )


def describe(model: Any, shape: tuple[int, ...], rngs: dict | None) -> Description:
    """A covered model, for tokens of this shape. It is training if there are random streams."""
    if isinstance(model, recurrent.Recurrent):
        return _describe_recurrent(model)
    return _describe_transformer(model, shape, rngs)


def _in_each_layer(model: Any, names: list[str]) -> list[str]:
    return [f"layer{layer}/{name}" for layer in range(model.layers) for name in names]


def _sizes(family: _Family, model: Any, **own: Any) -> _Sizes:
    return _Sizes(family, model.vocabulary, model.columns, model.d_model, model.layers, **own)


def _describe_recurrent(model: recurrent.Recurrent) -> Description:
    family, layer = _LAYERS[model.layer]
    sizes = _sizes(family, model, negative_eigenvalues=model.options.negative_eigenvalues)
    tensors = [*_in_each_layer(model, layer), *_dense("readout")]
    return Description(sizes, tensors, _no_table(model, 0))


def _describe_transformer(
    model: Transformer, shape: tuple[int, ...], rngs: dict | None
) -> Description:
    scheme, fixed_table = _SCHEMES[model.scheme]
    options, is_shaw = model.options, scheme == _Scheme.SHAW
    drawn = model.scheme is positions.Randomized or bool(rngs and options.max_offset)
    sizes = _sizes(
        _Family.TRANSFORMER,
        model,
        heads=model.heads,
        ffn_width=model.d_ffn,
        scheme=scheme,
        learned_rows=options.max_distance + 1 if is_shaw else model.max_length,
        drawn=drawn,
        pre_norm=options.pre_norm,
        log_length=options.log_length,
        roles=model.mixer is TensorProductAttention,
    )
    attention = _dense("query", "key", "value", "out")
    attention += ["positions/distance/kernel", "positions/u", "positions/v"]
    attention += ["positions/key", "positions/value"] if is_shaw else []
    attention += _dense("role") if sizes.roles else []
    block = [f"attention/{name}" for name in attention]
    block += [*_norm("norm1"), *_dense("ffn1", "ffn2"), *_norm("norm2")]
    tensors = [*_in_each_layer(model, block), "embed", "embed_proj/kernel", "positions/table"]
    tensors += [*_norm("norm"), *_dense("readout")]
    if drawn:
        table = _Drawn(model).apply({}, shape, bool(rngs), rngs=rngs)
        return Description(sizes, tensors, jnp.asarray(table))
    return Description(sizes, tensors, fixed_table(model, shape[-1]))
