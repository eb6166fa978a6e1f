"""Calls the kernel from JAX, for one member and its flat parameters."""

import ctypes
import functools
import threading
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jflt.kernels import build, descriptions
from jflt.models.parameters import layout_of

_HANDLERS = ("jflt_logits", "jflt_errors", "jflt_loss_and_gradient")
_loading = threading.Lock()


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
    model: nn.Module, loss: str, params: jax.Array, batch: tuple[Any, ...], rngs: dict | None = None
) -> tuple[jax.Array, jax.Array]:
    results = (_floats(), _floats(*params.shape))
    return _call(
        "jflt_loss_and_gradient", results, model, params, batch, rngs, cross_entropy=loss != "mse"
    )


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _call(
    handler: str,
    results: Any,
    model: nn.Module,
    params: jax.Array,
    batch: tuple[Any, ...],
    rngs: dict | None = None,
    **more: Any,
) -> Any:
    sizes, tensors, table = descriptions.describe(model, batch[0].shape, rngs)
    offsets = [layout_of(model).offsets.get(name, -1) for name in tensors]
    return jax.ffi.ffi_call(handler, results)(
        params,
        table,
        *batch,
        sizes=np.array(sizes, np.int64),
        offsets=np.array(offsets, np.int64),
        **more,
    )
