"""The cache with which a model decodes one position at a time.

A module is written once, for whole rows. To generate an answer, jflt calls the same module on one
position at a time, so that `x` is [features, batch, 1]. A module that depends on earlier positions
must then keep them, as attention keeps its keys and values. It asks `current_step(self)` whether it
is being decoded, and keeps what it needs with `advance`:

    if current_step(self):
        total = advance(self, "total", lambda: jnp.zeros_like(x), lambda kept: kept + x)
    else:
        total = jnp.cumsum(x, axis=-1)

Most modules need not do this themselves, because `unroll`, `Attention.attend_within` and the causal
convolutions already do. A layer that keeps all of its past in these ways sets `uses_cache = True`.
"""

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
    """Where decoding has got to.

    Attributes:
        position: The position that is being read, which is the same in every row.
        width: The number of positions in a whole row.
    """

    position: Int[Array, ""]
    width: int


def stepper_of(model: nn.Module, variables: Any, batch: int, width: int) -> Stepper:
    """Makes the `Stepper` of a model whose modules all keep their past in the cache.

    Args:
        model: A module that is called as a `Model` is.
        variables: Its Flax variables.
        batch: The number of rows.
        width: The number of positions in a whole row. Every row starts at position 0.
    """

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
    """Returns the step that is being decoded, or None in a pass over whole rows."""
    return module.scope and module.scope.root.get_variable("step", "current")  # type: ignore[return-value]


def advance(
    module: nn.Module, name: str, initial: Callable[[], _Kept], update: Callable[[_Kept], _Kept]
) -> _Kept:
    """Updates a value that a module keeps from one decoding step to the next.

    Args:
        module: The module that keeps the value.
        name: The value's name within that module.
        initial: Makes the value as it is before the first step.
        update: Maps the value before this step to the value after it, which has the same shape.

    Returns:
        The value after this step.
    """
    if not module.has_variable("cache", name):  # `stepper_of` is collecting the initial cache.
        first = initial()
        module.put_variable("cache", name, first)
        return update(first)
    updated = update(module.get_variable("cache", name))
    module.put_variable("cache", name, updated)
    return updated


def once(module: nn.Module, name: str, compute: Callable[[], _Kept]) -> _Kept:
    """Computes a value that no decoding step changes, such as the keys of an encoded input."""
    if current_step(module):
        return advance(module, name, compute, lambda kept: kept)
    return compute()


def values_so_far(module: nn.Module, name: str, latest: Array, step: Step) -> Array:
    """Keeps this step's [..., 1] value, and returns all as [..., width], with 0 for later steps."""
    return advance(
        module,
        name,
        lambda: jnp.zeros((*latest.shape[:-1], step.width), latest.dtype),
        lambda kept: jax.lax.dynamic_update_slice_in_dim(kept, latest, step.position, axis=-1),
    )


def running_mean(module: nn.Module, x: Features) -> Features:
    """Returns at each position the mean of `x` up to there, in whole rows and in decoding."""
    if step := current_step(module):
        total = advance(module, "total", lambda: jnp.zeros_like(x), lambda kept: kept + x)
        return total / (step.position + 1)
    return jnp.cumsum(x, axis=-1) / jnp.arange(1, x.shape[-1] + 1)[None, None]


def by_position(module: nn.Module, change: Callable[[Features], Features], x: Features) -> Features:
    """Applies `change`, a function of whole rows, also to the single position of a decoding step.

    Its output at a position may depend on that position's number and input, and on nothing else.
    Adding positional encodings is such a function.
    """
    if step := current_step(module):  # The compiler computes only the position that is kept.
        everywhere = change(jnp.broadcast_to(x, (*x.shape[:-1], step.width)))
        return jax.lax.dynamic_slice_in_dim(everywhere, step.position, 1, axis=-1)
    return change(x)
