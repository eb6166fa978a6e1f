"""Chooses between the C++ kernel and plain JAX, once it is known where a program will run.

While JAX traces a function, that is not known: a host with a GPU also runs programs on its CPU. So
the forward and the backward pass are each a JAX *primitive*, an operation that stays opaque until
the program is lowered for a platform. Unlike `jax.lax.platform_dependent`, this traces only the
method that is used, and builds the kernel only if a CPU will run it.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jflt.ops import kernel
from jflt.ops.chunked import chunked
from jflt.ops.kernel import Results
from jflt.ops.naive import Inputs, State

_log = logging.getLogger("jflt")


def by_platform(
    name: str, on_cpu: Callable[..., Any], elsewhere: Callable[..., Any], like: Callable[..., Any]
) -> Callable[..., Any]:
    """Makes one function out of two that compute the same, and of which only one will be compiled.

    All the functions take trees of arrays, and options by keyword. The first axis of every argument
    and result is the batch. The new function works under `jit` and `vmap`, but has no derivative.

    Args:
        name: The operation's name in JAX's printed programs.
        on_cpu: The function that calls the kernel.
        elsewhere: The function in plain JAX.
        like: Takes JAX's descriptions of the arrays, and returns those of the results.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True

    def on_leaves(function: Callable[..., Any]) -> Callable[..., list[Any]]:
        """A primitive takes and returns flat lists of arrays."""
        return lambda *leaves, tree, **options: jax.tree.leaves(
            function(*jax.tree.unflatten(tree, leaves), **options)
        )

    def lower_for_cpu(context: Any, *leaves: Any, **options: Any) -> Any:
        # XLA cannot divide a call of the kernel among devices, so each would compute all of it.
        devices = getattr(context.module_context.axis_context, "num_devices", 1)
        function = on_cpu if devices == 1 and _has_kernel() else elsewhere
        return mlir.lower_fun(on_leaves(function))(context, *leaves, **options)

    def under_vmap(leaves: Any, axes: Any, **options: Any) -> tuple[list[Any], list[int]]:
        """Merges the mapped axis into the batch."""
        pairs = list(zip(leaves, axes, strict=True))
        size = next(x.shape[axis] for x, axis in pairs if axis is not None)
        stacked = [
            jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
            for x, axis in pairs
        ]
        results = primitive.bind(*(jax.lax.collapse(x, 0, 2) for x in stacked), **options)
        return [x.reshape(*stacked[0].shape[:2], *x.shape[1:]) for x in results], [0] * len(results)

    @functools.partial(jax.jit, static_argnums=0)
    def outside_jit(options: tuple[tuple[str, Any], ...], *leaves: Any) -> Any:
        return primitive.bind(*leaves, **dict(options))

    def run_now(*leaves: Any, **options: Any) -> Any:
        with jax.disable_jit(False):
            return outside_jit(tuple(options.items()), *leaves)

    primitive.def_impl(run_now)
    primitive.def_abstract_eval(on_leaves(like))
    mlir.register_lowering(primitive, mlir.lower_fun(on_leaves(elsewhere)))
    mlir.register_lowering(primitive, lower_for_cpu, platform="cpu")
    batching.primitive_batchers[primitive] = under_vmap

    def call(*arguments: Any, **options: Any) -> Any:
        leaves, tree = jax.tree.flatten(arguments)
        results = like(*jax.tree.map(jax.typeof, arguments), **options)
        found = primitive.bind(*leaves, tree=tree, **options)
        return jax.tree.unflatten(jax.tree.structure(results), found)

    return call


@functools.cache
def _has_kernel() -> bool:
    """Builds and loads the kernel, or warns once that this failed."""
    if failure := kernel.LIBRARY.load_failure():
        _log.warning("The linear recurrence runs without its kernel, and is slower: %s.", failure)
    return failure is None


def _chunked_forward(inputs: Inputs, state: State | None, return_state: bool) -> Results:
    outputs, last_state = chunked(inputs, state)
    return outputs, last_state if return_state else None


def _chunked_backward(inputs: Inputs, state: State | None, gradient: Results) -> Any:
    """This repeats the forward pass, and XLA merges the two where that is one chunk."""
    forward = functools.partial(_chunked_forward, return_state=gradient[1] is not None)
    return jax.vjp(forward, inputs, state)[1](gradient)


def _like_results(inputs: Any, state: Any, return_state: bool) -> Any:
    return inputs.v, inputs.v.update(shape=inputs.state_shape) if return_state else None


_forward = by_platform("linear_recurrence", kernel.forward, _chunked_forward, _like_results)
_backward = by_platform(
    "linear_recurrence_backward",
    kernel.backward,
    _chunked_backward,
    like=lambda inputs, state, gradient: (inputs, state),
)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def fastest(inputs: Inputs, state: State | None, return_state: bool) -> Results:
    """Returns the outputs, and the last state if it is asked for. The arrays hold float32."""
    return _forward(inputs, state, return_state=return_state)


fastest.defvjp(
    lambda inputs, state, return_state: (fastest(inputs, state, return_state), (inputs, state)),
    lambda return_state, arguments, gradient: _backward(*arguments, gradient),
)
