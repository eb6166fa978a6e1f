"""Advances a group of members by one stretch: an epoch, or a part of a very long one."""

import dataclasses
import functools
import math
from collections.abc import Set

import jax
import numpy as np

from jflt.config import Config
from jflt.data.buckets import bucket_steps
from jflt.data.dataset import Dataset
from jflt.data.task import Batch
from jflt.member import Member, Weights
from jflt.models.parameters import initial_parameters
from jflt.training import costs, programs, scoring
from jflt.training.devices import Placement
from jflt.training.engines import Engine
from jflt.training.optimizers import Optimizer
from jflt.training.programs import TrainState

STRETCH_SECONDS = 10.0  # progress can be saved, and a run interrupted, about this often
_ACCELERATOR_SPEEDUP = 100


@dataclasses.dataclass(frozen=True)
class Group:
    """Members that run in one compiled call, which is padded to `size`."""

    members: list[Member]
    size: int
    wanted: Set[tuple[int, float]]  # any others only keep their places

    def waiting(self) -> list[Member]:
        return [m for m in self.members if m.key in self.wanted and m.status == "unfinished"]


class Trainer:
    def __init__(self, config: Config, dataset: Dataset, engine: Engine) -> None:
        self.placement = Placement.for_engine(engine.name)
        self._config, self._dataset, self._engine = config, dataset, engine
        self._steps_per_epoch = math.ceil(len(dataset.splits[0].lengths) / config.batch_size)
        cosine_steps = (
            config.epochs * self._steps_per_epoch if config.schedule == "cosine" else None
        )
        self._optimizer = Optimizer(
            config.optimizer, config.weight_decay, config.clip, cosine_steps
        )

    def groups(self, members: list[Member], wanted: Set[tuple[int, float]]) -> list[Group]:
        bytes_each = costs.peak_bytes(self._config, self._engine.name)
        groups = []
        for number in sorted({member.cohort for member in members}):
            cohort = [member for member in members if member.cohort == number]
            size = self.placement.group_size(len(cohort), bytes_each)
            groups += [
                Group(cohort[i : i + size], size, wanted) for i in range(0, len(cohort), size)
            ]
        return [group for group in groups if group.waiting()]

    def advance(self, group: Group) -> Group:
        """Moves the waiting members that are furthest behind, and scores them if an epoch ends."""
        first = min(member.step for member in group.waiting())
        moving = {member.key for member in group.waiting() if member.step == first}
        epoch, start = divmod(first, self._steps_per_epoch)
        stretch = self._stretch(group.size)
        stop = min(self._steps_per_epoch, (start // stretch + 1) * stretch)
        steps = self._steps(epoch)
        if stop - start < self._steps_per_epoch:
            steps = jax.tree.map(lambda array: array[start:stop], steps)

        before = [self._with_weights(member) for member in group.members]
        states = self.placement.stack([_state_of(member) for member in before], group.size)
        states = programs.train_steps(self._engine, self._optimizer, states, steps, np.int32(first))
        after = _with_states(before, jax.device_get(states), first + stop - start)
        if stop == self._steps_per_epoch:
            scores = scoring.score(self._engine, self.placement, self._dataset, states.params)
            after = [
                member.after_epoch(
                    scoring.finite_or_none(member.loss_sum / stop), score, self._config.early_stop
                )
                for member, score in zip(after, scores, strict=False)
            ]

        members = [
            dataclasses.replace(new, engine=self._engine.name) if old.key in moving else old
            for old, new in zip(group.members, after, strict=True)
        ]
        return dataclasses.replace(group, members=members)

    def _with_weights(self, member: Member) -> Member:
        if member.weights:
            return member
        params = initial_parameters(self._engine.model, member.seed)
        moments = jax.eval_shape(self._optimizer.initial_state, params)
        zeros = {name: np.zeros(moment.shape, moment.dtype) for name, moment in moments.items()}
        return dataclasses.replace(member, weights=Weights(params, params, zeros))

    def _steps(self, epoch: int) -> tuple[Batch, ...]:
        config = self._config
        shuffle = (config.data_seed, epoch) if config.reshuffle else None
        # Buckets are fitted to one order, and would compile again for each new one.
        most = 1 if shuffle else self._engine.training_buckets

        def arrange() -> tuple[Batch, ...]:
            steps = self._dataset.steps(config.batch_size, shuffle)
            return self.placement.share(bucket_steps(steps, most))

        return self._dataset.arranged.get(
            ("steps", config.batch_size, shuffle, most, self.placement), arrange
        )

    def _stretch(self, members: int) -> int:
        """Steps at a time: from an estimate rather than the clock, as each size is compiled."""
        seconds = self._epoch_seconds * members / len(self.placement.devices)
        if not self.placement.on_cpu:
            seconds /= _ACCELERATOR_SPEEDUP
        return math.ceil(self._steps_per_epoch / math.ceil(seconds / STRETCH_SECONDS))

    @functools.cached_property
    def _epoch_seconds(self) -> float:
        lengths = self._dataset.computed_lengths(self._config.batch_size)[0]
        return 3 * costs.forward_seconds(self._config, self._engine.name, lengths)


def _state_of(member: Member) -> TrainState:
    assert member.weights is not None
    numbers = np.float32(member.lr), np.float32(member.loss_sum), np.uint32(member.seed)
    return TrainState(member.weights.latest, member.weights.optimizer, *numbers)


def _with_states(members: list[Member], states: TrainState, step: int) -> list[Member]:
    moved = []
    for index, member in enumerate(members):
        assert member.weights is not None
        moments = {name: np.array(moment[index]) for name, moment in states.optimizer.items()}
        weights = Weights(np.array(states.params[index]), member.weights.selected, moments)
        loss_sum = float(states.loss_sum[index])
        moved.append(dataclasses.replace(member, weights=weights, step=step, loss_sum=loss_sum))
    return moved
