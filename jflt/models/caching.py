"""Lets a module that takes whole rows take one position at a time, by keeping what it has read."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jflt.models.layers.dense import Features
from jflt.models.model import Stepper

_Kept = TypeVar("_Kept")


class Step(NamedTuple):
    position: Int[Array, ""]  # It is the same in every row.
    width: int


def stepper_of(model: nn.Module, variables: Any, batch: int, width: int) -> Stepper:
    """Steps from position 0 through a model whose parts all keep their past in the cache."""

    def step(state: Any, tokens: Array) -> tuple[Any, Array]:
        position, cache = state
        given = {**variables, "cache": cache, "step": {"current": Step(position, width)}}
        lengths = jnp.full(batch, position + 1)
        logits, kept = model.apply(given, tokens[:, None], lengths, train=False, mutable="cache")
        return (position + 1, kept["cache"]), logits[:, 0]

    # A step on an empty cache leaves its initial content, and the compiler drops the rest.
    start, zeros = jnp.int32(0), jnp.zeros(batch, jnp.int32)
    (_, initial), _ = step((start, {}), zeros)
    return Stepper(zeros, (start, initial), step)


def current_step(module: nn.Module) -> Step | None:
    """Is None in a pass over whole rows."""
    return module.scope and module.scope.root.get_variable("step", "current")  # type: ignore[return-value]


def advance(
    module: nn.Module, name: str, initial: Callable[[], _Kept], update: Callable[[_Kept], _Kept]
) -> _Kept:
    """Updates what the module keeps under this name from step to step, and gives the result."""
    if not module.has_variable("cache", name):
        module.put_variable("cache", name, kept := initial())
        return update(kept)
    module.put_variable("cache", name, kept := update(module.get_variable("cache", name)))
    return kept


def once(module: nn.Module, name: str, compute: Callable[[], _Kept]) -> _Kept:
    """Gives something that is the same at every step."""
    return advance(module, name, compute, lambda kept: kept) if current_step(module) else compute()


def so_far(module: nn.Module, name: str, latest: Array, step: Step) -> Array:
    """Gives the values of all steps along the last axis. Those to come are 0."""
    return advance(
        module,
        name,
        lambda: jnp.zeros((*latest.shape[:-1], step.width), latest.dtype),
        lambda kept: jax.lax.dynamic_update_slice_in_dim(kept, latest, step.position, axis=-1),
    )


def running_mean(module: nn.Module, x: Features) -> Features:
    if step := current_step(module):
        total = advance(module, "total", lambda: jnp.zeros_like(x), lambda kept: kept + x)
        return total / (step.position + 1)
    return jnp.cumsum(x, axis=-1) / jnp.arange(1, x.shape[-1] + 1)[None, None]


def by_position(module: nn.Module, change: Callable[[Features], Features], x: Features) -> Features:
    """Applies a change that treats each position of a whole row on its own."""
    if step := current_step(module):  # The compiler computes only the position that is kept.
        everywhere = change(jnp.broadcast_to(x, (*x.shape[:-1], step.width)))
        return jax.lax.dynamic_slice_in_dim(everywhere, step.position, 1, axis=-1)
    return change(x)
