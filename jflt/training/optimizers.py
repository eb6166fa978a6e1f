"""Optimisers and learning rate schedules, for weights that are one flat vector.

The update rules are those of Optax. This wraps them for three reasons: the learning rate is an
array, so that members with different rates share one compiled program; the state is a plain
dictionary, which is easy to store; and masks apply to spans of the vector, not to whole arrays.
"""

import dataclasses
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jflt.data.sources import Source
from jflt.engines.engine import Engine
from jflt.models.parameters import Spans
from jflt.models.weight_decay import decayed_spans
from jflt.training.ensemble import Setup
from jflt.training.recipe import OPTIMIZERS

State = dict[str, Any]  # An optimiser's arrays, under Optax's names for them: mu, nu and count.


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How the learning rate changes with the step.

    Attributes:
        name: A name in `recipe.SCHEDULES`.
        warmup: The rate first rises linearly over this many steps.
        steps: The step at which a decaying schedule reaches 0. The warm-up counts towards it.
    """

    name: str = "constant"
    warmup: int = 0
    steps: int | None = None

    def rate(self, peak: Any, step: Any) -> Any:
        """Gives the learning rate at a step, counted from 0. `peak` is the rate after warm-up."""
        if self.warmup:
            peak = peak * jnp.minimum(1, (step + 1) / self.warmup)
        if self.name == "inverse_sqrt":
            return peak * jnp.sqrt(jnp.minimum(1, self.warmup / (step + 1)))
        if not self.steps:
            return peak
        length = max(1, self.steps - self.warmup)
        since_warmup = jnp.maximum(0, step - self.warmup)
        if self.name == "linear":
            return peak * optax.linear_schedule(1.0, 0.0, length)(since_warmup)
        return peak * optax.cosine_decay_schedule(1.0, length)(since_warmup)


class Tuning(NamedTuple):
    """The hyperparameters that are traced, so that members which differ in them share a program.

    Attributes:
        lr: The peak learning rate.
        clip: The largest global norm of a gradient, or None for no clipping.
        weight_decay: The weight decay, or None if the update rule takes none.
    """

    lr: Any
    clip: Any = None
    weight_decay: Any = None


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """The part of an optimiser that is compiled into the program. `Tuning` is the rest.

    Attributes:
        name: A name in `recipe.OPTIMIZERS`.
        schedule: How the learning rate changes.
        trainable: If given, only these (start, stop) spans of the vector change.
        decayed: If given, weight decay reaches only these spans.
        parameters: If given, only this many entries of the vector are parameters. The rest is a
            custom model's state, for which the engine gives the new state in place of a gradient.
    """

    name: str = "rmsprop"
    schedule: Schedule = Schedule()
    trainable: Spans | None = None
    decayed: Spans | None = None
    parameters: int | None = None

    @classmethod
    def for_run(cls, setup: Setup, engine: Engine, source: Source) -> "Optimizer":
        """Builds the optimiser of a run, for the model of this engine and these batches."""
        recipe = setup.recipe
        decays_some_weights = recipe.weight_decay is not None and not recipe.decays_every_weight
        return cls(
            name=recipe.optimizer,
            schedule=Schedule(recipe.schedule, recipe.warmup, recipe.decay_steps(source)),
            trainable=setup.start.trainable,
            decayed=decayed_spans(engine.model) if decays_some_weights else None,
            parameters=engine.parameters,
        )

    def initial_state(self, params: Any) -> State:
        return _by_name(self._rule(Tuning(1.0)).init(params[: self.parameters]))

    def update(
        self, params: jax.Array, state: State, gradient: jax.Array, step: Any, tuning: Tuning
    ) -> tuple[jax.Array, State]:
        """Takes one step for one member.

        Args:
            params: The flat weights.
            state: The optimiser's state, from `initial_state` or the previous step.
            gradient: The gradient of the loss, with the shape of `params`.
            step: The step's number, counted from 0.
            tuning: The member's hyperparameters.

        Returns:
            The new weights and the new state.
        """
        size = self.parameters
        if size is not None and size < len(params):
            trained, state = self.update(params[:size], state, gradient[:size], step, tuning)
            new_model_state = gradient[size:]
            return jnp.concatenate([trained, new_model_state]), state
        if tuning.weight_decay is not None and self.decayed is not None:
            # Optax masks whole arrays, and here there is only one, so each weight gets a rate.
            rates = tuning.weight_decay * _indicator(self.decayed, len(params))
            tuning = tuning._replace(weight_decay=rates)
        rule = self._rule(tuning._replace(lr=self.schedule.rate(tuning.lr, step)))
        # A fresh state shows how Optax nests its arrays, and ours take their places.
        nested = jax.tree.map_with_path(lambda path, _: state[path[-1].name], rule.init(params))
        updates, nested = rule.update(self._only_trainable(gradient), nested, params)
        return params + self._only_trainable(updates), _by_name(nested)

    def _only_trainable(self, flat: jax.Array) -> jax.Array:
        """Sets the entries of frozen weights to zero."""
        if self.trainable is None:
            return flat
        indices = jnp.arange(len(flat))
        in_spans = ((start <= indices) & (indices < stop) for start, stop in self.trainable)
        return flat * sum(in_spans)  # The spans do not overlap, so the sum is a mask.

    def _rule(self, tuning: Tuning) -> optax.GradientTransformation:
        rule = OPTIMIZERS[self.name]
        arguments = dict(rule.arguments)
        if tuning.weight_decay is not None:
            arguments["weight_decay"] = tuning.weight_decay
        clip = optax.identity() if tuning.clip is None else optax.clip_by_global_norm(tuning.clip)
        return optax.chain(clip, getattr(optax, rule.name)(tuning.lr, **arguments))


def _indicator(spans: Spans, size: int) -> jax.Array:
    """Gives a vector with ones inside the spans, which must be in order, and zeros outside them."""
    edges = [0, *itertools.chain.from_iterable(spans), size]
    pieces = [  # They lie outside and inside a span by turns.
        jnp.full(stop - start, index % 2, jnp.float32)
        for index, (start, stop) in enumerate(itertools.pairwise(edges))
    ]
    return jnp.concatenate(pieces)


def _by_name(nested: optax.OptState) -> State:
    """Flattens Optax's state, so that a stored one does not depend on how Optax nests it."""
    return {path[-1].name: leaf for path, leaf in jax.tree.leaves_with_path(nested)}
