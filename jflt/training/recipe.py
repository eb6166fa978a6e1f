"""How a model is trained, apart from its rate and its seed. This needs no JAX."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jflt._base.containers import Registry
from jflt.data.dataset import Dataset
from jflt.data.fresh import Draws, Fresh, Resampled
from jflt.data.sources import Epochs, InTurn, Source
from jflt.training.schedules import DECAYING, Schedule
from jflt.training.selection import Selection


@dataclasses.dataclass(frozen=True)
class UpdateRule:
    """A function of Optax, which is called with the rate and these arguments."""

    name: str
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    weight_decay: float | None = None  # This is the default; a rule without one takes none.


OPTIMIZERS = Registry(
    # This is PyTorch's RMSprop. Optax's own defaults are a different optimiser.
    UpdateRule("rmsprop", {"decay": 0.99, "eps": 1e-8, "eps_in_sqrt": False}),
    UpdateRule("adam"),
    UpdateRule("adamw", weight_decay=0.01),
    UpdateRule("sgd"),
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    batch_size: int
    optimizer: str
    weight_decay: float | None
    clip: float | None
    schedule: str
    warmup: int
    span: int | None  # It is the run's epochs or steps, if the rate or the lengths depend on them.
    selection: Selection
    shuffle_seed: int | None = None  # Without one, every epoch has the same order.
    draws: Draws | None = None  # With these there are no passes over fixed strings.
    eval_every: int = 0
    # Runs of the first recipe version decayed biases, norms and decay rates too, and resume so.
    decays_every_weight: bool = False

    def source(self, dataset: Dataset, *companions: Dataset) -> Source:
        if companions:
            return InTurn(
                [self.source(own) for own in (dataset, *companions)], dataset.task, self.eval_every
            )
        if self.draws is None:
            return Epochs(dataset.training, self.batch_size, self.shuffle_seed)
        kind = Fresh if dataset.splits.train.is_fresh else Resampled
        return kind(dataset, self.draws, self.eval_every)

    def schedule_on(self, source: Source) -> Schedule:
        if self.span is None or self.schedule not in DECAYING:
            return Schedule(self.schedule, self.warmup)
        steps = self.span * (1 if self.draws else source.steps_per_evaluation)
        return Schedule(self.schedule, self.warmup, steps)
