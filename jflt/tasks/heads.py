"""Trains one network on several languages, with a head for each, as in MT-DNN (Liu et al. 2019).

This is `--also`. The languages share a vocabulary and the body of the network. A *head* is the
range of the model's output columns that belongs to one language. The language of `--lang` has the
first, and the tasks of the others are called its *companions*.

Each language keeps an ordinary task, whose objective looks only at its head, so scoring and
prediction need nothing special. A training batch holds one language, and says which in its targets.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jflt._base.errors import ImpossibleConfigError
from jflt.tasks.objectives import Array, Objective
from jflt.tasks.rows import ScoredAt, Visibility, Vocabulary
from jflt.tasks.task import Batch, Task


class HeadTargets(NamedTuple):
    """The targets of a training batch for a network with several heads.

    Attributes:
        values: [rows, time, columns], the targets that the row's task made. They start at column
            0 whichever the head is, and may be padded to the width of another head's.
        head: int32 [rows, time], the number of the head that each position trains.
    """

    values: Array
    head: Array


def for_head(batch: Batch, number: int) -> Batch:
    """Marks a batch as one that trains the head with this number."""
    head = np.full(batch.tokens.shape, number, np.int32)
    return batch._replace(targets=HeadTargets(batch.targets, head))


@dataclasses.dataclass(frozen=True)
class Head(Objective):
    """Applies the objective `inner` to the columns from `start` up to `stop`."""

    inner: Objective
    start: int
    stop: int

    @property
    def sigmoid_loss(self) -> str | None:
        return self.inner.sigmoid_loss

    def encoded(self, wanted: np.ndarray) -> np.ndarray:
        return self.inner.encoded(wanted)

    def losses(self, logits: Array, targets: Array) -> Array:
        return self.inner.losses(self._columns(logits), targets[..., : self.stop - self.start])

    def terms(self, columns: int) -> int:
        return self.inner.terms(self.stop - self.start)

    def probabilities(self, logits: Array) -> Array:
        return self.inner.probabilities(self._columns(logits))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.inner.decide(probabilities)

    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.inner.is_right(probabilities, targets)

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        return self.inner.logits_are_right(self._columns(logits), targets)

    def chance(self, columns: int, targets: np.ndarray) -> float | None:
        return self.inner.chance(columns, targets)

    def logits_are_finite(self, logits: Array) -> Array:
        return self.inner.logits_are_finite(self._columns(logits))

    def _columns(self, logits: Array) -> Array:
        return logits[..., self.start : self.stop]


@dataclasses.dataclass(frozen=True)
class FirstHead(Head):
    """The run's objective. It is scored as the first head, and it trains all the `heads`."""

    heads: tuple[Head, ...]

    def training_losses(self, logits: Array, targets: HeadTargets) -> Array:
        import jax.numpy as jnp

        columns = logits.shape[-1]
        total: Array = 0
        for number, head in enumerate(self.heads):
            # A head may give anything on another language's strings, NaN included. Its logits are
            # masked as well as its losses, since the gradient of a masked NaN is NaN.
            applies = targets.head == number
            losses = head.losses(jnp.where(applies[..., None], logits, 0), targets.values)
            total += jnp.where(applies, losses, 0) / head.terms(columns)
        # Each loss is already a mean over its terms, so the engine's division by them is undone.
        return self.terms(columns) * total


def require_shareable(task: Task) -> None:
    """Raises an ImpossibleConfigError if tasks of this kind cannot share a body."""
    is_plain = task.layout.visibility in (Visibility.CAUSAL, Visibility.WHOLE_INPUT)
    if not is_plain or task.outputs.unnamed or task.layout.scored_at is ScoredAt.MARKED:
        raise ImpossibleConfigError(
            "--also is for --task=next, state, lm, and classify without auxiliary losses."
        )


def sharing_a_body(tasks: Sequence[Task]) -> list[Task]:
    """Gives the same tasks, with one vocabulary and a head each. Equal symbols are one token.

    Raises:
        ImpossibleConfigError: A language occurs twice.
    """
    if len({task.language for task in tasks}) < len(tasks):
        raise ImpossibleConfigError("--lang and --also name one language twice.")

    heads: list[Head] = []
    columns = 0
    for task in tasks:
        heads.append(Head(task.outputs.objective, columns, columns + task.outputs.count))
        columns += task.outputs.count
    objectives = [FirstHead(heads[0].inner, 0, heads[0].stop, tuple(heads)), *heads[1:]]

    symbols = list(dict.fromkeys(symbol for task in tasks for symbol in task.language.alphabet))
    shared_tasks = []
    for task, objective in zip(tasks, objectives, strict=True):
        vocabulary = dataclasses.replace(
            Vocabulary.of(symbols, task.vocabulary.bos),
            symbol_tokens=tuple(map(symbols.index, task.language.alphabet)),
        )
        unnamed = columns - task.outputs.count
        outputs = dataclasses.replace(task.outputs, objective=objective, unnamed=unnamed)
        shared_tasks.append(dataclasses.replace(task, vocabulary=vocabulary, outputs=outputs))
    return shared_tasks
