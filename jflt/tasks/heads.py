"""Several languages on one body, with a head each, as in MT-DNN (Liu et al. 2019).

A *head* is a range of the model's output columns. The run's own language has the first.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from jflt._base.errors import ImpossibleConfigError
from jflt.tasks.objectives import Array, Objective
from jflt.tasks.task import Batch, Needs, Task


@dataclasses.dataclass(frozen=True)
class Head(Objective):
    inner: Objective
    start: int
    stop: int

    @property
    def sigmoid_loss(self) -> str | None:
        return self.inner.sigmoid_loss

    def losses(self, logits: Array, targets: Array) -> Array:
        return self.inner.losses(self._own(logits), targets[..., : self.stop - self.start])

    def terms(self, columns: int) -> int:
        return self.inner.terms(self.stop - self.start)

    def probabilities(self, logits: Array) -> Array:
        return self.inner.probabilities(self._own(logits))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.inner.decide(probabilities)

    def is_right(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.inner.is_right(probabilities, targets)

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        return self.inner.logits_are_right(self._own(logits), targets)

    def logits_are_finite(self, logits: Array) -> Array:
        return self.inner.logits_are_finite(self._own(logits))

    def _own(self, logits: Array) -> Array:
        return logits[..., self.start : self.stop]


@dataclasses.dataclass(frozen=True)
class FirstHead(Head):
    """It trains them all, on batches that `for_head` has marked."""

    heads: tuple[Head, ...]

    def training_losses(self, logits: Array, targets: Array) -> Array:
        import jax.numpy as jnp

        def losses_of(number: int, head: Head) -> Array:
            # A head may give anything on another language's strings, NaN included. Its logits are
            # masked as well as its losses, since the gradient of a masked NaN is NaN.
            applies = targets[..., -1] == number
            losses = head.losses(jnp.where(applies[..., None], logits, 0), targets)
            return jnp.where(applies, losses, 0) / head.terms(0)

        # The engine divides by the first head's terms, and each loss is the mean of its own.
        return self.terms(0) * sum(itertools.starmap(losses_of, enumerate(self.heads)))


def for_head(batch: Batch, number: int, task: Task) -> Batch:
    """Gives the targets one width for all the task's heads, and puts the head's number last."""
    targets = np.full((*batch.tokens.shape, task.outputs + 1), number, batch.targets.dtype)
    targets[..., : batch.targets.shape[-1]] = batch.targets
    return batch._replace(targets=targets)


def sharing_a_body(tasks: Sequence[Task]) -> Task:
    """Gives the first task, with the others as its companions. Equal symbols are one token."""
    first = tasks[0]
    if first.needs not in (Needs.CAUSAL, Needs.WHOLE_INPUT) or first.outputs > len(first.columns):
        raise ImpossibleConfigError(
            "--also is for --task=next, state, lm, and classify without auxiliary losses."
        )
    if len({task.language for task in tasks}) < len(tasks):
        raise ImpossibleConfigError("--lang and --also name one language twice.")
    symbols = tuple(dict.fromkeys(s for task in tasks for s in task.language.alphabet))
    ends = itertools.pairwise(itertools.accumulate((task.outputs for task in tasks), initial=0))
    heads = tuple(Head(task.objective, *own) for task, own in zip(tasks, ends, strict=True))
    _, *others = (
        dataclasses.replace(task, shared_symbols=symbols, objective=head)
        for task, head in zip(tasks, heads, strict=True)
    )
    objective = FirstHead(first.objective, 0, first.outputs, heads)
    return dataclasses.replace(
        first, shared_symbols=symbols, objective=objective, companions=tuple(others)
    )
