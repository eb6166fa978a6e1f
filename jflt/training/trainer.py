"""Advances a group of members by one stretch of steps, and scores them when that is due."""

import dataclasses
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import jax
import numpy as np

from jflt.data.dataset import Dataset
from jflt.engines.engine import Engine
from jflt.training import programs, scoring
from jflt.training.costs import Costs
from jflt.training.devices import Placement
from jflt.training.feeder import Feeder
from jflt.training.groups import Group, form_groups
from jflt.training.member import Member, MemberKey, Weights
from jflt.training.optimizers import Optimizer
from jflt.training.programs import TrainState
from jflt.training.recipe import Recipe


class Start(NamedTuple):
    parameters: Callable[[int], np.ndarray]  # It takes a member's seed.
    trainable: tuple[tuple[int, int], ...] | None


class Trainer:
    def __init__(
        self,
        engine: Engine,
        datasets: Sequence[Dataset],
        recipe: Recipe,
        costs: Costs,
        start: Start,
        placement: Placement,
    ) -> None:
        """There is a dataset for each head."""
        self.placement = placement
        self._engine, self._datasets, self._recipe, self._costs = engine, datasets, recipe, costs
        self._start, dataset, source = start, datasets[0], recipe.source(*datasets)
        self._period = source.steps_per_evaluation
        self._optimizer = Optimizer(
            recipe.optimizer,
            recipe.weight_decay,
            recipe.clip,
            recipe.schedule_on(source),
            start.trainable,
        )
        seconds = costs.step_seconds(dataset, source)
        self._feeder = Feeder(source, dataset, self.placement, engine.training_buckets, seconds)

    def groups(self, members: list[Member], wanted: Set[MemberKey]) -> list[Group]:
        return form_groups(members, wanted, self.placement, self._costs.peak_bytes())

    def advance(self, group: Group, cores: int) -> Group:
        """Moves the waiting members that are furthest behind."""
        engine = self._engine.on_cores(cores)
        start = min(member.step for member in group.waiting())
        moving = {member.key: member for member in group.waiting() if member.step == start}
        last = min(member.last_step for member in moving.values())
        stretch = self._feeder.stretch(start, group.size, last)

        before = [self._with_weights(member) for member in group.members]
        states = self.placement.stack(list(map(self._state_of, before)), group.size)
        steps = map(np.int32, (stretch.first_step, stretch.start, stretch.stop))
        states = programs.train_steps(
            engine, self._optimizer, stretch.widths, states, stretch.buckets, *steps
        )
        after = _with_states(before, jax.device_get(states), stretch.stop)
        due = [
            index
            for index, member in enumerate(after)
            if member.key in moving
            and (member.step % self._period == 0 or member.step == member.last_step)
        ]
        if due:
            scores = scoring.score_heads(engine, self.placement, self._datasets, states.params, due)
            for index, own in zip(due, scores, strict=True):
                after[index] = after[index].after_epoch(own, self._recipe.selection)

        members = [
            dataclasses.replace(new, engine=self._engine.name) if old.key in moving else old
            for old, new in zip(group.members, after, strict=True)
        ]
        return dataclasses.replace(group, members=members)

    def _state_of(self, member: Member) -> TrainState:
        assert member.weights is not None
        lr = member.lr * self._recipe.selection.rate_factor(e["scores"] for e in member.history)
        numbers = np.float32(lr), np.float32(member.loss_sum), np.uint32(member.seed)
        return TrainState(member.weights.latest, member.weights.optimizer, *numbers)

    def _with_weights(self, member: Member) -> Member:
        if member.weights:
            return member
        params = self._start.parameters(member.seed)
        moments = jax.eval_shape(self._optimizer.initial_state, params)
        zeros = {name: np.zeros(moment.shape, moment.dtype) for name, moment in moments.items()}
        return dataclasses.replace(member, weights=Weights(params, params, zeros))


def _with_states(members: list[Member], states: TrainState, step: int) -> list[Member]:
    moved = []
    for index, member in enumerate(members):
        assert member.weights is not None
        moments = {name: np.array(moment[index]) for name, moment in states.optimizer.items()}
        weights = Weights(np.array(states.params[index]), member.weights.selected, moments)
        loss_sum = float(states.loss_sum[index])
        moved.append(dataclasses.replace(member, weights=weights, step=step, loss_sum=loss_sum))
    return moved
