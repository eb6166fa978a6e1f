"""Calls the C++ kernel, for the linear recurrence and for the layers of `layers.py`.

All the functions need `LIBRARY` to be loaded, and arrays of float32 that are not empty.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from jflt._base.native.build import BARELY_OPTIMIZED, OPTIMIZED, Library
from jflt.ops.naive import Inputs, Outputs, State

LIBRARY = Library(
    name="recurrence",
    sources=Path(__file__).parent / "src",
    units={"bindings.cc": BARELY_OPTIMIZED, "recurrence.cc": OPTIMIZED, "layers.cc": OPTIMIZED},
    handlers=tuple(
        f"jflt_{name}_{direction}"
        for name in ("recurrence", "convolution", "norm")
        for direction in ("forward", "backward")
    ),
)

Results = tuple[Outputs, State | None]


def forward(inputs: Inputs, state: State | None, return_state: bool) -> Results:
    """Returns the outputs, and the last state if it is asked for."""
    last = jax.ShapeDtypeStruct(inputs.state_shape, jnp.float32) if return_state else None
    outputs, last_state = _call("jflt_recurrence_forward", [*inputs, state], [inputs.v, last])
    return outputs, last_state


def backward(inputs: Inputs, state: State | None, gradient: Results) -> tuple[Inputs, State | None]:
    """Returns the gradients in the inputs and the first state, from that in `forward`'s results."""
    arguments = [*inputs, state]
    *d_inputs, d_state = _call("jflt_recurrence_backward", [*arguments, *gradient], arguments)
    return Inputs(*d_inputs), d_state


def layer(name: str, x: jax.Array, *weights: jax.Array | None, **options: Any) -> jax.Array:
    """Returns the outputs of the layer "convolution" or "norm"."""
    return _call(f"jflt_{name}_forward", [x, *weights], [x], **options)[0]


def layer_backward(name: str, arrays: Any, gradient: jax.Array, **options: Any) -> list[Any]:
    """Returns the gradients in the arrays that `layer` was given, from that in its outputs."""
    return _call(f"jflt_{name}_backward", [*arrays, gradient], arrays, **options)


def _call(handler: str, arrays: list[Any], like: list[Any], **options: Any) -> list[Any]:
    """Calls a handler whose results are shaped as `like`. To it, None is an empty array."""
    empty = jnp.zeros((0, 0, 0, 0), jnp.float32)
    shapes = [jax.ShapeDtypeStruct((empty if x is None else x).shape, jnp.float32) for x in like]
    buffers = (empty if x is None else x for x in arrays)
    results = jax.ffi.ffi_call(handler, shapes)(*buffers, **options)
    return [None if x is None else result for x, result in zip(like, results, strict=True)]
