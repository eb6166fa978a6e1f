"""Update rules over a flat parameter vector, with their state as a dictionary of arrays."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jflt.models.parameters import Spans
from jflt.training.recipe import OPTIMIZERS
from jflt.training.schedules import Schedule

State = dict[str, Any]  # by Optax's names: mu, nu, count


class Tuning(NamedTuple):
    """These are traced, so members that differ in them share a program."""

    lr: Any
    clip: Any = None
    weight_decay: Any = None


@dataclasses.dataclass(frozen=True)
class Optimizer:
    name: str = "rmsprop"
    schedule: Schedule = Schedule()  # noqa: RUF009 (it is frozen)
    trainable: Spans | None = None  # If given, only these spans change.
    decayed: Spans | None = None  # If given, weight decay reaches only these spans.
    # If given, only so many entries are parameters. The rest is a custom model's state, and there
    # the engine gives the new state in place of a gradient.
    parameters: int | None = None

    def initial_state(self, params: Any) -> State:
        return _named(self._rule(Tuning(1.0)).init(params[: self.parameters]))

    def update(
        self, params: jax.Array, state: State, gradient: jax.Array, step: Any, tuning: Tuning
    ) -> tuple[jax.Array, State]:
        if (size := self.parameters) is not None and size < len(params):
            trained, state = self.update(params[:size], state, gradient[:size], step, tuning)
            return jnp.concatenate([trained, gradient[size:]]), state
        if tuning.weight_decay is not None and self.decayed is not None:
            # Optax masks whole arrays, and here there is only one, so each weight gets a rate.
            rates = tuning.weight_decay * _indicator(self.decayed, len(params))
            tuning = tuning._replace(weight_decay=rates)
        rule = self._rule(tuning._replace(lr=self.schedule.rate(tuning.lr, step)))
        nested = jax.tree.map_with_path(lambda path, _: state[path[-1].name], rule.init(params))
        updates, nested = rule.update(self._masked(gradient), nested, params)
        return params + self._masked(updates), _named(nested)

    def _masked(self, flat: jax.Array) -> jax.Array:
        if self.trainable is None:
            return flat
        places = jnp.arange(len(flat))
        return flat * sum((start <= places) & (places < stop) for start, stop in self.trainable)

    def _rule(self, tuning: Tuning) -> optax.GradientTransformation:
        rule, (lr, clip, weight_decay) = OPTIMIZERS[self.name], tuning
        decay = {} if weight_decay is None else {"weight_decay": weight_decay}
        clipping = optax.identity() if clip is None else optax.clip_by_global_norm(clip)
        return optax.chain(clipping, getattr(optax, rule.name)(lr, **rule.arguments, **decay))


def _indicator(spans: Spans, size: int) -> jax.Array:
    """Gives ones inside the spans, which must be in order, and zeros outside them."""
    edges = [0, *itertools.chain.from_iterable(spans), size]
    pieces = enumerate(itertools.pairwise(edges))
    return jnp.concatenate([jnp.full(b - a, index % 2, jnp.float32) for index, (a, b) in pieces])


def _named(nested: optax.OptState) -> State:
    """Stored under these names, the state does not depend on how Optax nests it."""
    return {path[-1].name: leaf for path, leaf in jax.tree.leaves_with_path(nested)}
