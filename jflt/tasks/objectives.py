"""What a model writes, and how its logits become a loss and a decision.

At each position a model gives one logit for each *column*. `Outputs` names a task's columns, and
its `Objective` judges them. The two common objectives are `Sigmoids`, where any number of columns
may be on, and `Softmax`, where one is. No other Python code knows the threshold at which a column
is on. The fused kernel has a copy of these two objectives in C++.

JAX is imported inside the functions that run under it, since commands such as `sample` decide
without it.
"""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflt.languages.machine import Word

Array = Any  # It may be NumPy's or JAX's. The last axis is the columns.
# Takes the words of a split and `ModelCalls.run`, and gives scores by their names.
FurtherScores = Callable[[Sequence[Word], Callable[..., list[np.ndarray]]], dict[str, float]]


class Objective(abc.ABC):
    """A loss on a model's logits, and a rule that says which columns they turn on.

    Logits and probabilities are [rows, time, columns], and targets are those of a `Batch`. What is
    given "at each position" is [rows, time]. An objective is a hashable value, as compiled programs
    are cached by it.
    """

    @property
    def sigmoid_loss(self) -> str | None:
        """Names the loss on each sigmoid. It is None if the columns are a softmax."""
        return None

    def encoded(self, wanted: np.ndarray) -> np.ndarray:
        """Turns [positions, columns], with a 1 where a column is on, into a batch's targets."""
        return np.asarray(wanted, np.uint8)

    @abc.abstractmethod
    def losses(self, logits: Array, targets: Array) -> Array:
        """Gives the loss at each position, summed over its `terms`."""

    def training_losses(self, logits: Array, targets: Array) -> Array:
        """Gives what training lowers at each position, which may add to the reported loss."""
        return self.losses(logits, targets)

    @abc.abstractmethod
    def terms(self, columns: int) -> int:
        """Counts the terms in one position's loss. A reported loss is the mean of all terms."""

    @abc.abstractmethod
    def probabilities(self, logits: Array) -> Array:
        """Gives the probability of each named column, as `Run.predict` returns it."""

    @abc.abstractmethod
    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Says which columns are on, in a boolean array of the same shape."""

    @abc.abstractmethod
    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Says at each position whether the decision equals the target. NaN never does.

        Here `targets` has a 0 or a 1 for every column, also for a softmax.
        """

    @abc.abstractmethod
    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        """Does what `is_right` does under JAX, without rounding to probabilities first."""

    def chance(self, columns: int, targets: np.ndarray) -> float | None:
        """Gives the share of positions that a blind guess gets right, for scaled accuracy.

        Args:
            columns: The number of named columns.
            targets: [positions, ...], the targets of a split's scored positions.

        Returns:
            A probability, or None if the objective defines no blind guess.
        """
        return None

    def logits_are_finite(self, logits: Array) -> Array:
        """Says at each position whether every logit is finite. If not, the position is wrong."""
        import jax.numpy as jnp

        return jnp.isfinite(logits).all(axis=-1)


@dataclasses.dataclass(frozen=True)
class Outputs:
    """The columns that a model writes at each position.

    Attributes:
        names: The name of each column that the task scores and predicts.
        objective: What judges the columns.
        unnamed: How many more columns the model has, for auxiliary losses or for other heads.
        further_scores: Computes the scores of a split that only its task defines, if it has any.
    """

    names: tuple[str, ...]
    objective: Objective
    unnamed: int = 0
    further_scores: FurtherScores | None = None

    @property
    def count(self) -> int:
        """Counts all the columns of the model."""
        return len(self.names) + self.unnamed

    def names_on(self, probabilities: np.ndarray) -> list[str]:
        """Lists the columns that are on at one position. A row of `Task.targets_of` serves too."""
        return list(itertools.compress(self.names, self.objective.decide(probabilities)))


def _squared_error(logits: Array, targets: Array) -> Array:
    import jax
    import optax

    return optax.squared_error(jax.nn.sigmoid(logits), targets)


def _cross_entropy(logits: Array, targets: Array) -> Array:
    import optax

    return optax.sigmoid_binary_cross_entropy(logits, targets)


# The choices of `--loss`. Each gives the loss of every sigmoid separately.
LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "mse": _squared_error,
    "cross_entropy": _cross_entropy,
}
DEFAULT_LOSS = "mse"


@dataclasses.dataclass(frozen=True)
class Sigmoids(Objective):
    """Each column is a separate yes or no, and is on from a probability of one half.

    Attributes:
        loss: A key of `LOSSES`.
    """

    loss: str = DEFAULT_LOSS

    @property
    def sigmoid_loss(self) -> str:
        return self.loss

    def losses(self, logits: Array, targets: Array) -> Array:
        import jax.numpy as jnp

        # Columns go first, as in the models' activations, so that XLA cancels their last transpose.
        logits = jnp.moveaxis(logits, -1, 0).astype(jnp.float32)
        targets = jnp.moveaxis(targets, -1, 0).astype(jnp.float32)
        return LOSSES[self.loss](logits, targets).sum(axis=0)

    def terms(self, columns: int) -> int:
        return columns

    def probabilities(self, logits: Array) -> Array:
        import jax

        return jax.nn.sigmoid(logits)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities >= 0.5

    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        agrees = self.decide(probabilities) == (targets > 0)
        return (agrees & ~np.isnan(probabilities)).all(axis=-1)

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        import jax.numpy as jnp

        return jnp.where(targets > 0, logits >= 0, logits < 0).all(axis=-1)

    def chance(self, columns: int, targets: np.ndarray) -> float:
        """The guess tosses a coin for each column."""
        return 0.5**columns


@dataclasses.dataclass(frozen=True)
class Softmax(Objective):
    """One column is right at each position. A target is its number, in an axis of size one.

    Attributes:
        smoothing: The share of each target that is spread evenly over all the columns.
        is_wide: Whether the columns are so many that an engine should compute them only at the
            scored positions, if it can. Such a softmax has no smoothing.
    """

    smoothing: float = 0.0
    is_wide: bool = False

    def encoded(self, wanted: np.ndarray) -> np.ndarray:
        if (np.count_nonzero(wanted, axis=-1) != 1).any():
            raise ValueError("a softmax needs exactly one column to be on at each scored position")
        return np.argmax(wanted, axis=-1, keepdims=True).astype(np.int32)

    def losses(self, logits: Array, targets: Array) -> Array:
        import jax
        import jax.numpy as jnp

        logits = jnp.moveaxis(logits, -1, 0).astype(jnp.float32)
        wanted = jax.nn.one_hot(targets[..., 0], len(logits), dtype=jnp.float32, axis=0)
        wanted = (1 - self.smoothing) * wanted + self.smoothing / len(logits)
        return -(wanted * jax.nn.log_softmax(logits, axis=0)).sum(axis=0)

    def terms(self, columns: int) -> int:
        return 1

    def probabilities(self, logits: Array) -> Array:
        import jax

        return jax.nn.softmax(logits)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Nothing is on in a row of zeros, which is the target where no column is right."""
        likeliest = probabilities.argmax(axis=-1, keepdims=True)
        return (np.arange(probabilities.shape[-1]) == likeliest) & (probabilities > 0)

    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        agrees = (self.decide(probabilities) == (targets > 0)).all(axis=-1)
        return agrees & ~np.isnan(probabilities).any(axis=-1)

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        """Of equal logits, the first is chosen."""
        import jax.numpy as jnp

        return (logits.argmax(axis=-1) == targets[..., 0]) & ~jnp.isnan(logits).any(axis=-1)

    def chance(self, columns: int, targets: np.ndarray) -> float:
        """The guess picks one column uniformly."""
        return 1 / columns
