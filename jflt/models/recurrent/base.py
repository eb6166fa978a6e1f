"""What recurrent models share."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jflt.models import caching
from jflt.models.layers.dense import Dense, Features, one_hot
from jflt.models.layers.initializers import DenseInit, uniform
from jflt.models.model import Model, Part, Stepper

States = tuple[Array, ...]  # The first is the output. Each has its features along its first axis.
_State = TypeVar("_State")


def unroll(
    module: nn.Module,
    step: Callable[[_State, Any], _State],
    initial: _State,
    x: Any,
    back_from: Int[Array, " batch"] | None = None,
    batch_axis: int = 1,
) -> _State:
    """Gives the state after each position, along a last axis.

    The state and `x` are any trees of arrays, and `x` has a last axis of time. Given the rows'
    lengths, it runs from each row's end to its start, over states with two axes, one of them the
    `batch_axis`.
    """
    if caching.current_step(module):
        drive = jax.tree.map(lambda own: own[..., 0], x)
        state = caching.advance(module, "states", lambda: initial, lambda s: step(s, drive))
        return jax.tree.map(lambda own: own[..., None], state)

    def scanned(state: _State, at: tuple[Any, Array]) -> tuple[_State, _State]:
        drive, position = at
        after = step(state, drive)
        if back_from is not None:
            is_real = jnp.expand_dims(position < back_from, 1 - batch_axis)
            after = jax.tree.map(lambda new, old: jnp.where(is_real, new, old), after, state)
        return after, after

    drives = jax.tree.map(lambda own: jnp.moveaxis(own, -1, 0), x)
    by_time = drives, jnp.arange(len(jax.tree.leaves(drives)[0]))
    _, tracks = jax.lax.scan(scanned, initial, by_time, reverse=back_from is not None)
    return jax.tree.map(lambda track: jnp.moveaxis(track, 0, -1), tracks)


class Layer(nn.Module):
    """Its further fields are filled in by name from the model's options."""

    width: int
    train: bool
    uses_cache: ClassVar[bool] = (
        False  # It keeps its past through `caching`, so it can decode by steps.
    )

    def __call__(self, x: Features) -> Features:
        raise NotImplementedError


class Recurrent(Model):
    d_model: int
    layers: int
    layer: Part[Layer]
    readout_bias: bool | None  # None leaves it on.

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        x = one_hot(tokens, self.vocabulary)
        for number in range(self.layers):
            own = self.layer_fields(number, tokens, lengths)
            x = self.layer(width=self.d_model, train=train, name=f"layer{number}", **own)(x)
        has_bias = self.readout_bias is not False
        logits = Dense(self.columns, DenseInit(uniform(0.1)), has_bias, name="readout")(x)
        return jnp.moveaxis(logits, 0, -1)

    def layer_fields(self, number: int, tokens: Array, lengths: Array) -> dict[str, Any]:
        """Gives further fields for the layer with this number."""
        return {}

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        steps = self.layer.module.uses_cache
        return caching.stepper_of(self, variables, *tokens.shape) if steps else None
