"""`Engine`, the interface through which training and scoring compute a model.

An engine has three functions of one member's parameters: `logits`, `errors` and
`loss_and_gradient`. They take and give JAX arrays, and `training/` compiles them into its programs.
An engine also estimates its time and memory, for `training/costs.py`.
"""

import abc
import dataclasses
import enum
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from jflt.models.model import Model
from jflt.models.parameters import layout_of, random_streams
from jflt.models.spec import BoundModel
from jflt.tasks.objectives import Objective
from jflt.tasks.task import Batch

_MANY_COLUMNS = 4_096


class ErrorColumn(enum.IntEnum):
    """The numbers that `Engine.errors` gives for each row of a batch.

    A row may stand for several strings, as a string shares the row of a longer one that begins
    with it. The weight of a position is the number of strings that are scored there.
    """

    LOSS = 0  # The weighted sum of the losses at the scored positions.
    WRONG_POSITIONS = 1  # The sum of the weights of the positions with a wrong output.
    WRONG_STRINGS = 2  # The strings with any such position.
    # The strings with an output that is not finite at a scored position. These are also wrong.
    NOT_FINITE = 3
    WRONG_LAST = 4  # The strings whose last scored position is wrong.
    # Above 0 if those outputs may have been spoiled by padding or by another string. Attention
    # masks a position by a weight of 0, and 0 times NaN is NaN.
    MAYBE_SPOILED = 5


class Judged(NamedTuple):
    """What `Engine.judge` finds, as arrays [rows, time]. Only the scored positions mean anything.

    Attributes:
        losses: The loss, not yet weighted.
        is_right: Whether the output is finite and right.
        is_finite: Whether every logit is finite.
    """

    losses: jax.Array
    is_right: jax.Array
    is_finite: jax.Array


@dataclasses.dataclass(frozen=True)
class Speed:
    """An engine's speed on one core, fitted by eye to the benchmark.

    Attributes:
        multiply_adds_a_second: The rate of its matrix products.
        position_overhead: All other work for one position in one layer, in multiply-adds.
        pair_overhead: All other work for one pair of positions in one head, in multiply-adds.
        pairs_computed: The pairs that attention computes, padding included, as a multiple of the
            square of a string's length.
    """

    multiply_adds_a_second: float
    position_overhead: int
    pair_overhead: int
    pairs_computed: float


@dataclasses.dataclass(frozen=True)
class Engine(abc.ABC):
    """Computes a model for one member, whose parameters are one flat vector.

    An engine is a hashable value, and compiled programs are cached by it.

    Attributes:
        name: What a run records as the engine that trained it.
        vmapped: Whether `jax.vmap` can run it for several members at once. If not, it takes one
            member at a time, on one device.
        computes_padding: Whether it computes the positions past a row's length.
        training_buckets: The most buckets that a training batch is cut into. A bucket holds rows
            of similar length and is padded only to its longest, which saves work on padding.
        scoring_buckets: The same for the scored strings.
        speed: What `forward_seconds` estimates with.
        tallies: Names further numbers that `errors` gives for each row. A split's scores have their
            means under these names.
        scoring_time_varies: Whether the time of scoring depends so much on the weights that
            timing it with untrained ones says nothing.
        model: The Flax module.
        objective: The loss, and the rule that says which outputs are right.
    """

    name: ClassVar[str]
    vmapped: ClassVar[bool]
    computes_padding: ClassVar[bool]
    training_buckets: ClassVar[int]
    scoring_buckets: ClassVar[int]
    speed: ClassVar[Speed]
    tallies: ClassVar[tuple[str, ...]] = ()
    scoring_time_varies: ClassVar[bool] = False

    model: Model
    objective: Objective

    @abc.abstractmethod
    def logits(self, params: jax.Array, tokens: jax.Array, lengths: jax.Array) -> jax.Array:
        """Gives the logits [rows, time, columns], for tokens [rows, time] and lengths [rows]."""

    def judge(self, params: jax.Array, batch: Batch) -> Judged:
        """Compares the outputs with the targets at each position of a batch."""
        logits = self.logits(params, batch.tokens, batch.lengths)
        is_finite = self.objective.logits_are_finite(logits)
        is_right = self.objective.logits_are_right(logits, batch.targets) & is_finite
        return Judged(self.objective.losses(logits, batch.targets), is_right, is_finite)

    @abc.abstractmethod
    def errors(self, params: jax.Array, batch: Batch) -> jax.Array:
        """Scores a batch, and gives [rows, the `ErrorColumn`s and then the `tallies`]."""

    @abc.abstractmethod
    def loss_and_gradient(
        self, params: jax.Array, buckets: Sequence[Batch], seed: Any = 0, step: Any = 0
    ) -> tuple[jax.Array, jax.Array]:
        """Computes the training loss of one batch, and its gradient.

        Args:
            params: The member's flat parameters, which may end in a custom model's state.
            buckets: The batch, in at most `training_buckets` parts.
            seed: The member's seed, which with `step` decides dropout and other random draws.
            step: The step's number.

        Returns:
            The loss, and a gradient with the shape of `params`. The loss is the weighted mean over
            the positions of all buckets, and over the objective's terms at each. If `params` ends
            in a state, the gradient ends in the state after this step.
        """

    @abc.abstractmethod
    def activation_floats(self, bound: BoundModel, rows: int, time: int, training: bool) -> int:
        """Estimates the floats of working memory for a batch of [rows, time]."""

    def devices(self) -> list[Any]:
        """Lists the devices of this process that it can use."""
        return jax.local_devices() if self.vmapped else jax.local_devices(backend="cpu")[:1]

    def for_members(self, members: int, cores: int) -> "Engine":
        """Gives the engine for a run whose members have these cores between them."""
        return self

    def on_cores(self, cores: int) -> "Engine":
        """Gives the engine for a member that has these cores to itself."""
        return self

    def quadratic_layers(self, bound: BoundModel) -> int:
        """Counts the layers whose attention goes through every pair of positions."""
        return bound.layers

    @property
    def parameters(self) -> int:
        """The number of the model's parameters."""
        return layout_of(self.model).size

    def positions_at_once(self, wanted: int) -> int:
        """Lowers the positions that are scored in one call, if their logits would be too many."""
        return positions_for_logits(wanted, self.model.columns)

    def forward_seconds(
        self, bound: BoundModel, lengths: np.ndarray, scored_share: float = 1.0
    ) -> float:
        """Estimates one core's time for rows of these lengths. Training takes three times that.

        `scored_share` is the share of their positions that have a weight.
        """
        speed = self.speed
        each = self._multiply_adds_a_position(scored_share) + bound.layers * speed.position_overhead
        work = float(lengths.sum()) * each
        attention = bound.spec.pair_work(bound)
        if attention:
            squares = float(lengths @ np.minimum(lengths, attention.keys, dtype=float))
            pairs = squares * speed.pairs_computed * self.quadratic_layers(bound)
            work += pairs * (attention.products * bound.d_model + bound.heads * speed.pair_overhead)
        return work / speed.multiply_adds_a_second

    def scoring_seconds(self, bound: BoundModel, lengths: np.ndarray, scored_share: float) -> float:
        """Estimates one core's time to score such rows, which is usually one forward pass."""
        return self.forward_seconds(bound, lengths, scored_share)

    def _multiply_adds_a_position(self, scored_share: float) -> float:
        """Estimates the matrix products' work, in which each parameter is usually used once."""
        return self.parameters


def positions_for_logits(wanted: int, columns: int) -> int:
    """Gives `wanted`, or as many positions as have 2**24 logits if the columns are thousands."""
    return wanted if columns <= _MANY_COLUMNS else min(wanted, 2**24 // columns)


def floats_a_position(bound: BoundModel) -> int:
    """Estimates the floats that one layer keeps for one position."""
    return 16 * bound.d_model + 2 * (bound.d_ffn or 0)


def step_streams(seed: Any, step: Any, buckets: int) -> list[dict[str, jax.Array]]:
    """Gives Flax's random streams for each bucket of a step.

    They follow from the member's seed and the step's number alone, so a resumed run draws the same.
    """
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), step), buckets)
    return [random_streams(key) for key in keys]
