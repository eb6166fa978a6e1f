"""The compiled programs. Each serves a group of members, stacked along a leading axis."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jflt._base.compilation import program
from jflt.engines.engine import Engine
from jflt.tasks.task import Batch
from jflt.training.optimizers import Optimizer


class TrainState(NamedTuple):
    params: Any
    optimizer: dict[str, Any]
    lr: Any
    loss_sum: Any
    seed: Any


@program(static=3)
def train_steps(
    engine: Engine,
    optimizer: Optimizer,
    widths: tuple[int, ...],
    states: TrainState,
    block: tuple[Batch, ...],
    first_step: Any,
    start: Any,
    stop: Any,
) -> TrainState:
    """Takes the steps from `start` to `stop`, all on the device.

    The block's buckets are [steps, rows, ...], and begin at `first_step`. If there are `widths`,
    each step is cut to the narrowest that holds its rows.
    """

    def take_step(step: Any, state: TrainState) -> TrainState:
        buckets = jax.tree.map(lambda array: array[step - first_step], block)

        def at_width(width: int | None) -> tuple[jax.Array, jax.Array]:
            cut = jax.tree.map(lambda a: a[:, :width] if a.ndim > 1 else a, buckets)
            return engine.loss_and_gradient(state.params, cut, state.seed, step)

        if len(widths) > 1:
            narrowest = (buckets[0].lengths.max() > jnp.array(widths)).sum()
            branches = [functools.partial(at_width, width) for width in widths]
            loss, gradient = jax.lax.switch(narrowest, branches)
        else:
            loss, gradient = at_width(None)
        params, moments = optimizer.update(state.params, state.optimizer, gradient, state.lr, step)
        return TrainState(params, moments, state.lr, state.loss_sum + loss, state.seed)

    return _for_members(lambda state: jax.lax.fori_loop(start, stop, take_step, state), states)


@program(static=1)
def count_errors(engine: Engine, params: Any, buckets: tuple[Batch, ...]) -> jax.Array:
    """Gives [members, rows, 3] over buckets of [chunks, rows, ...], one chunk at a time."""

    def count(params: jax.Array) -> jax.Array:
        parts = [jax.lax.map(functools.partial(engine.errors, params), b) for b in buckets]
        return jnp.concatenate([part.reshape(-1, 3) for part in parts])

    return _for_members(count, params)


@program(static=1)
def probabilities(engine: Engine, params: Any, tokens: Any, lengths: Any) -> jax.Array:
    """Runs one member."""
    return engine.objective.probabilities(engine.logits(params, tokens, lengths))


def _for_members(function: Callable[[Any], Any], stacked: Any) -> Any:
    """Does what `vmap` does, but runs a lone member, as the fused engine has, as it is."""
    if len(jax.tree.leaves(stacked)[0]) > 1:
        return jax.vmap(function)(stacked)
    return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], stacked)))
