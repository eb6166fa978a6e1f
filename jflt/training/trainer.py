"""Advances a group of members by one stretch of steps, and scores them when that is due."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jflt._base.containers import grouped_by
from jflt._base.errors import UsageError
from jflt.data.dataset import Dataset
from jflt.models.weight_decay import decayed_spans
from jflt.training import programs
from jflt.training.costs import Costs
from jflt.training.devices import Placement
from jflt.training.feeder import Feeder
from jflt.training.fitting import fit
from jflt.training.groups import Group, Seat, cut_into_groups
from jflt.training.member import Weights
from jflt.training.optimizers import Optimizer, Tuning
from jflt.training.programs import TrainState
from jflt.training.recipe import Recipe
from jflt.training.scoring import Scorer


class Start(NamedTuple):
    parameters: Callable[[int], np.ndarray]  # It takes a member's seed.
    trainable: tuple[tuple[int, int], ...] | None
    has_state: bool = False  # If so, each member keeps a custom model's state after its parameters.


class Setup(NamedTuple):
    """What one run trains with."""

    datasets: Sequence[Dataset]  # There is one for each head.
    recipe: Recipe
    start: Start

    @property
    def data(self) -> Hashable:
        """Runs for which this is equal have the same batches and the same scored strings."""
        digests = (dataset.splits.digest for dataset in self.datasets)
        return *digests, self.recipe.shuffle_seed, self.recipe.draws


class Trainer:
    """Its runs may differ in their strings, their clipping and their weight decay."""

    def __init__(self, costs: Costs, runs: Sequence[Setup], placement: Placement) -> None:
        self.placement = placement
        self._engine, self._costs, self._runs = costs.engine, costs, runs
        on_data = {run.data: run for run in runs}
        self._data_of = [list(on_data).index(run.data) for run in runs]
        self._datasets = [run.datasets for run in on_data.values()]
        sources = [run.recipe.source(*run.datasets) for run in on_data.values()]
        if len({source.steps_per_block for source in sources}) > 1:
            raise UsageError("their epochs differ in length.")
        (dataset, *_), recipe, start = runs[0]
        self._selection, self._period = recipe.selection, sources[0].steps_per_evaluation
        schedule = recipe.schedule_on(sources[0])
        if len({(run.recipe.decays_every_weight, run.start.has_state) for run in runs}) > 1:
            raise UsageError("some of them were stored with an earlier recipe.")
        exempts = recipe.weight_decay is not None and not recipe.decays_every_weight
        decayed = decayed_spans(self._engine.model) if exempts else None
        self._optimizer = Optimizer(
            recipe.optimizer, schedule, start.trainable, decayed, self._engine.parameters
        )
        self._clips = any(run.recipe.clip for run in runs)
        seconds = costs.step_seconds(dataset, sources[0])
        # A model with state must see each batch whole, so that the state moves once in a step.
        buckets = 1 if start.has_state else self._engine.training_buckets
        self._feeder = Feeder(sources, tuple(on_data), dataset, placement, buckets, seconds)

    def groups(self, seats: Sequence[Seat]) -> list[Group]:
        each = self._costs.peak_bytes()
        return [
            group
            for cohort in grouped_by(seats, lambda seat: seat.member.cohort)
            for group in cut_into_groups(cohort, self.placement.group_size(len(cohort), each))
        ]

    def weights_fit(self, groups: Sequence[Group]) -> bool:
        """Says whether all their weights can stay on the devices, beside the group that runs."""
        members = sum(group.size for group in groups) / len(self.placement.devices)
        return self._costs.weight_bytes(members) <= self.placement.device_memory() / 2

    def advance(self, group: Group, cores: int) -> list[Group]:
        """Moves the waiting members that are furthest behind, or cuts up an oversized group."""
        start = min(seat.member.step for seat in group.seats if seat.is_waiting)
        moving = [seat.is_waiting and seat.member.step == start for seat in group.seats]
        last = min(seat.member.last_step for seat in itertools.compress(group.seats, moving))
        stretch = self._feeder.stretch(start, group.size, last)
        engine, placement = self._engine.on_cores(cores), self.placement

        before = placement.spread(group.weights or self._stacked_weights(group))
        states = placement.stack([self._numbers_of(seat) for seat in group.seats], group.size)
        states = states._replace(params=before.latest, optimizer=before.optimizer)
        steps = placement.share([np.int32(n) for n in (stretch.first_step, start, stretch.stop)])
        call = engine, self._optimizer, stretch.widths, states, stretch.buckets, *steps
        owners = [self._data_of[seat.run] for seat in group.seats]
        scorer = Scorer(engine, placement, self._datasets, owners)
        if not (positions := group.chunk_positions):
            size, positions = fit(self._costs, scorer, call, before.latest)
            if size < group.size:
                return cut_into_groups(group.seats, size)

        states = programs.train_steps(*call)
        members = [dataclasses.replace(seat.member, weights=None) for seat in group.seats]
        losses, due = jax.device_get(states.loss_sum).tolist(), []
        engine.model.require_state_kept()
        for index in itertools.compress(itertools.count(), moving):
            members[index] = dataclasses.replace(
                members[index], step=stretch.stop, loss_sum=losses[index], engine=engine.name
            )
            if stretch.stop % self._period == 0 or stretch.stop == members[index].last_step:
                due.append(index)
        improved = [False] * len(members)
        for index, scores in zip(due, scorer.score(states.params, due, positions), strict=True):
            if stretch.stop % self._period:
                members[index] = members[index].after_closing(scores, self._selection)
            else:
                member = members[index] = members[index].after_epoch(scores, self._selection)
                improved[index] = member.selected_epoch == len(member.history)

        moved = states.params, states.optimizer
        latest, moments = self._chosen(moving, moved, (before.latest, before.optimizer))
        after = Weights(latest, self._chosen(improved, latest, before.selected), moments)
        seats = [seat._replace(member=own) for seat, own in zip(group.seats, members, strict=True)]
        return [Group(seats, group.size, after, positions)]

    def _numbers_of(self, seat: Seat) -> TrainState:
        member, recipe = seat.member, self._runs[seat.run].recipe
        lr = member.lr * self._selection.rate_factor(e["scores"] for e in member.history)
        clip = np.float32(recipe.clip or math.inf) if self._clips else None
        decay = None if recipe.weight_decay is None else np.float32(recipe.weight_decay)
        numbers = np.float32(member.loss_sum), np.uint32(member.seed)
        shift = self._feeder.shift(self._data_of[seat.run])
        return TrainState(None, {}, Tuning(np.float32(lr), clip, decay), *numbers, shift)

    def _stacked_weights(self, group: Group) -> Weights:
        own = [seat.member.weights or self._first_weights(seat) for seat in group.seats]
        regular = [w._replace(selected=w.regularly_selected, displaced=None) for w in own]
        return self.placement.stack(regular, group.size)

    def _first_weights(self, seat: Seat) -> Weights:
        start = self._runs[seat.run].start
        params = start.parameters(seat.member.seed)
        params = params if start.has_state else params[: self._engine.parameters]
        moments = jax.eval_shape(self._optimizer.initial_state, params)
        zeros = {name: np.zeros(moment.shape, moment.dtype) for name, moment in moments.items()}
        return Weights(params, params, zeros)

    def _chosen(self, are_new: list[bool], new: Any, old: Any) -> Any:
        """Takes each member's rows from one of two stacked trees."""
        if len(set(are_new)) == 1:
            return new if are_new[0] else old
        size = len(jax.tree.leaves(new)[0])
        return programs.choose(self.placement.stack(list(map(np.bool_, are_new)), size), new, old)
