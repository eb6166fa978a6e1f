"""The compiled programs. Each serves a group of members, stacked along a leading axis."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jflt._base.compilation import program
from jflt.engines.engine import Engine, ErrorColumn
from jflt.tasks.task import Batch
from jflt.training.optimizers import Optimizer, Tuning


class TrainState(NamedTuple):
    params: Any
    optimizer: dict[str, Any]
    tuning: Tuning
    loss_sum: Any
    seed: Any
    shift: Any = None  # If a block has the steps of several datasets, its own begin here.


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
        place = step - first_step + (0 if state.shift is None else state.shift)
        buckets = jax.tree.map(lambda array: array[place], block)

        def at_width(width: int | None) -> tuple[jax.Array, jax.Array]:
            cut = jax.tree.map(lambda a: a[:, :width] if a.ndim > 1 else a, buckets)
            return engine.loss_and_gradient(state.params, cut, state.seed, step)

        if len(widths) > 1:
            narrowest = (buckets[0].lengths.max() > jnp.array(widths)).sum()
            branches = [functools.partial(at_width, width) for width in widths]
            loss, gradient = jax.lax.switch(narrowest, branches)
        else:
            loss, gradient = at_width(None)
        params, moments = optimizer.update(
            state.params, state.optimizer, gradient, step, state.tuning
        )
        return state._replace(params=params, optimizer=moments, loss_sum=state.loss_sum + loss)

    return _for_members(lambda state: jax.lax.fori_loop(start, stop, take_step, state), states)


@program(static=1)
def count_errors(
    engine: Engine, params: Any, buckets: tuple[Batch, ...], owners: Any = None
) -> jax.Array:
    """Scores buckets of [chunks, datasets, rows, ...], a chunk at a time.

    The result is [members, rows, the `ErrorColumn`s].
    If there are several datasets, `owners` has the number of each member's.
    """

    def count(member: tuple[jax.Array, Any]) -> jax.Array:
        params, owner = member

        def errors(chunk: Batch) -> jax.Array:
            return engine.errors(params, Batch(*(a[0 if owner is None else owner] for a in chunk)))

        by_bucket = (jax.lax.map(errors, bucket) for bucket in buckets)
        return jnp.concatenate([found.reshape(-1, len(ErrorColumn)) for found in by_bucket])

    return _for_members(count, (params, owners))


@program(static=1)
def batch_errors(engine: Engine, params: Any, batch: Batch) -> jax.Array:
    """Scores one member on one batch."""
    return engine.errors(params, batch)


@program(static=0)
def choose(are_new: Any, new: Any, old: Any) -> Any:
    """Takes each member's rows from one of two trees."""
    return jax.tree.map(lambda *both: jax.vmap(jnp.where)(are_new, *both), new, old)


@program(static=0)
def one_member(stacked: Any, index: Any) -> jax.Array:
    return stacked[index]


@program(static=1)
def probabilities(engine: Engine, params: Any, tokens: Any, lengths: Any) -> jax.Array:
    """Runs one member. A position with a logit that is not finite has NaN in every column."""
    logits = engine.logits(params, tokens, lengths)
    # A sigmoid would otherwise turn an infinite logit into a confident 0 or 1.
    is_finite = engine.objective.logits_are_finite(logits)[..., None]
    return jnp.where(is_finite, engine.objective.probabilities(logits), jnp.nan)


def _for_members(function: Callable[[Any], Any], stacked: Any) -> Any:
    """Does what `vmap` does, but runs a lone member, as the fused engine has, as it is."""
    if len(jax.tree.leaves(stacked)[0]) > 1:
        return jax.vmap(function)(stacked)
    return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], stacked)))
