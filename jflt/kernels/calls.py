"""Calls the kernel from JAX, for one member and its flat parameters."""

import ctypes
import functools
import threading
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jflt.architectures.options import Options
from jflt.kernels import build
from jflt.models.attention import Attention
from jflt.models.parameters import layout_of
from jflt.models.recurrent import LstmLayer, Recurrent
from jflt.models.registry import SCHEMES
from jflt.models.transformer import Transformer

POSITIONS = ("none", "sin", "cos", "learned", "relative")

_HANDLERS = ("jflt_logits", "jflt_errors", "jflt_loss_and_gradient")
_loading = threading.Lock()


def covers(model: nn.Module) -> bool:
    """The paper's models, from any initial weights."""
    if isinstance(model, Recurrent):
        return model.layer is LstmLayer
    return (
        isinstance(model, Transformer)
        and model.mixer is Attention
        and model.scheme in (SCHEMES[pos] for pos in POSITIONS)
        and model.options in (Options(), Options(depth_scaled_init=True))
    )


def load_failure() -> str | None:
    """Builds and registers the kernel, once. Returns why that failed, if it did."""
    with _loading:
        return _load()


@functools.cache
def _load() -> str | None:
    try:
        library = ctypes.CDLL(str(build.library()))
    except (build.BuildError, OSError) as error:
        return str(error)
    for name in _HANDLERS:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    return None


def logits(model: nn.Module, params: jax.Array, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
    result = _floats(*tokens.shape, model.columns)
    return _call("jflt_logits", result, model, params, (tokens, lengths))


def errors(model: nn.Module, loss: str, params: jax.Array, batch: tuple[Any, ...]) -> jax.Array:
    result = _floats(len(batch[0]), 3)
    return _call("jflt_errors", result, model, params, batch, cross_entropy=loss != "mse")


def loss_and_gradient(
    model: nn.Module, loss: str, params: jax.Array, batch: tuple[Any, ...]
) -> tuple[jax.Array, jax.Array]:
    results = (_floats(), _floats(*params.shape))
    return _call(
        "jflt_loss_and_gradient", results, model, params, batch, cross_entropy=loss != "mse"
    )


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _call(
    handler: str,
    results: Any,
    model: nn.Module,
    params: jax.Array,
    batch: tuple[Any, ...],
    **more: Any,
) -> Any:
    describe = _describe_lstm if isinstance(model, Recurrent) else _describe_transformer
    sizes, tensors, table = describe(model, batch[0].shape[-1])
    offsets = [layout_of(model).offsets.get(name, -1) for name in [*tensors, *_dense("readout")]]
    return jax.ffi.ffi_call(handler, results)(
        params,
        table,
        *batch,
        sizes=np.array(sizes, np.int64),
        offsets=np.array(offsets, np.int64),
        **more,
    )


# The fields of `Architecture` in kernel.h; tensor names in the order the C++ reads them; the table.
_Description = tuple[list[int], list[str], np.ndarray]


def _dense(*names: str) -> list[str]:
    return [f"{name}/{part}" for name in names for part in ("kernel", "bias")]


def _in_each_layer(model: Recurrent | Transformer, names: list[str]) -> list[str]:
    return [f"layer{layer}/{name}" for layer in range(model.layers) for name in names]


def _describe_lstm(model: Any, time: int) -> _Description:
    sizes = [1, model.vocabulary, model.columns, model.d_model, model.layers, 0, 0, 0]
    tensors = _in_each_layer(model, [*_dense("input"), "hidden_kernel", "hidden_bias"])
    return sizes, tensors, np.zeros((0, model.d_model), np.float32)


def _describe_transformer(model: Any, time: int) -> _Description:
    sizes = [0, model.vocabulary, model.columns, model.d_model, model.layers]
    sizes += [model.heads, model.d_ffn, model.max_length]
    attention = _dense("query", "key", "value", "out")
    attention += ["positions/distance/kernel", "positions/u", "positions/v"]
    block = [f"attention/{name}" for name in attention]
    block += ["norm1/scale", "norm1/bias", *_dense("ffn1", "ffn2"), "norm2/scale", "norm2/bias"]
    tensors = [*_in_each_layer(model, block), "embed", "embed_proj/kernel", "positions/table"]
    table = getattr(model.scheme, "table", None)
    empty = np.zeros((0, model.d_model), np.float32)
    return sizes, tensors, table(time, model.d_model) if table else empty
