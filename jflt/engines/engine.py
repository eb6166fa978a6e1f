"""What an engine computes, and what it can say of the cost."""

import abc
import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np

from jflt.models.model import Model
from jflt.models.parameters import layout_of, random_streams
from jflt.models.spec import BoundModel
from jflt.tasks.objectives import Objective
from jflt.tasks.task import Batch


class ErrorColumn(enum.IntEnum):
    """The numbers that `Engine.errors` gives for each row of a batch.

    A row may stand for several strings, as a string shares the row of a longer one that begins
    with it. The weight of a position is the number of strings that are scored there.
    """

    LOSS = 0  # The weighted sum of the losses at the scored positions.
    WRONG_POSITIONS = 1
    WRONG_STRINGS = 2
    # The strings with an output that is not finite at a scored position. These are also wrong.
    NOT_FINITE = 3
    # Above 0 if those outputs may have been spoiled by padding or by another string. Attention
    # masks a position by a weight of 0, and 0 times NaN is NaN.
    MAYBE_SPOILED = 4


@dataclasses.dataclass(frozen=True)
class Speed:
    """One core's figures, fitted by eye to the benchmark. Overheads are in multiply-adds."""

    multiply_adds_a_second: float
    position_overhead: int  # It is paid in each layer.
    pair_overhead: int  # It is paid for each pair of positions in each head.
    pairs_computed: float  # This is their share of the square of the length, padding included.


@dataclasses.dataclass(frozen=True)
class Engine(abc.ABC):
    """Runs one member of a model, whose parameters are one flat vector."""

    name: ClassVar[str]
    vmapped: ClassVar[bool]  # If not, it takes one member at a time, on the CPU.
    computes_padding: ClassVar[bool]  # If not, it stops at each row's length.
    training_buckets: ClassVar[int]
    scoring_buckets: ClassVar[int]
    speed: ClassVar[Speed]

    model: Model
    objective: Objective

    @abc.abstractmethod
    def logits(self, params: jax.Array, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
        """Gives [rows, time, columns]."""

    @abc.abstractmethod
    def errors(self, params: jax.Array, batch: Batch) -> jax.Array:
        """Scores a batch. The result has a row for each of its rows, and the `ErrorColumn`s."""

    @abc.abstractmethod
    def loss_and_gradient(
        self, params: jax.Array, buckets: Sequence[Batch], seed: Any = 0, step: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        """The loss is the mean over the terms and weighted positions of all buckets.

        If `params` ends in a custom model's state, the gradient ends in the state after this step.
        """

    @abc.abstractmethod
    def activation_floats(self, bound: BoundModel, rows: int, time: int, training: bool) -> int:
        """Estimates the working memory for one batch."""

    def on_cores(self, cores: int) -> "Engine":
        """Gives the engine for a member that has these cores to itself."""
        return self

    def quadratic_layers(self, bound: BoundModel) -> int:
        """Counts the layers whose attention goes through every pair of positions."""
        return bound.layers

    @property
    def parameters(self) -> int:
        return layout_of(self.model).size

    def forward_seconds(self, bound: BoundModel, lengths: np.ndarray) -> float:
        """Estimates one core's time for rows of these lengths. Training takes three times that."""
        speed = self.speed
        work = float(lengths.sum()) * (self.parameters + bound.layers * speed.position_overhead)
        if attention := bound.spec.pair_work(bound):
            squares = float(lengths @ np.minimum(lengths, attention.keys, dtype=float))
            pairs = squares * speed.pairs_computed * self.quadratic_layers(bound)
            work += pairs * (attention.products * bound.d_model + bound.heads * speed.pair_overhead)
        return work / speed.multiply_adds_a_second


def floats_a_position(bound: BoundModel) -> int:
    """Estimates what one layer keeps for one position."""
    return 16 * bound.d_model + 2 * (bound.d_ffn or 0)


def step_streams(seed: Any, step: Any, buckets: int) -> list[dict[str, jax.Array]]:
    """They follow from the member's seed and the step, so a resumed run draws the same."""
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), step), buckets)
    return [random_streams(key) for key in keys]
