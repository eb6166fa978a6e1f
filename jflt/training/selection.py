"""What a member's validation scores decide: its best evaluation, its rate, and when it stops."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# Each split has accuracy, token_accuracy and loss. If some of its strings had an output that was
# not finite, it also has not_finite, which is the fraction of such strings.
Scores = dict[str, dict[str, float | None]]

METRICS = ("accuracy", "token_accuracy", "loss")
EARLY_STOP_ACCURACY = 0.999


@dataclasses.dataclass(frozen=True)
class Selection:
    """Everything here follows from the history, so a resumed member needs no further state."""

    metric: str = "accuracy"
    early_stop: bool = False
    patience: int | None = None  # A member stops after so many evaluations without a new best.
    plateau: int | None = None  # The rate halves after each so many.

    def merit(self, scores: Scores) -> tuple[float, float]:
        """Higher is better: the metric on validation, then the loss there. No test bin counts."""
        validation = validation_of(scores)

        def mean(metric: str, missing: float) -> float:
            heads = [own for name, own in validation.items() if name.partition(":")[0] == metric]
            return sum(missing if own is None else own for own in heads) / len(heads)

        low_loss = -mean("loss", np.inf)
        return low_loss if self.metric == "loss" else mean(self.metric, 0.0), low_loss

    def halt(self, scores: Scores, since_best: int) -> str | None:
        if self.early_stop and np.mean(bin_accuracies(scores)) >= EARLY_STOP_ACCURACY:
            return "stopped"
        return "stalled" if self.patience and since_best >= self.patience else None

    def rate_factor(self, history: Iterable[Scores]) -> float:
        if not self.plateau:
            return 1.0
        return 0.5 ** sum(n > 0 and n % self.plateau == 0 for n in self._since_best(history))

    def _since_best(self, history: Iterable[Scores]) -> Iterator[int]:
        best, count = None, 0
        for merit in map(self.merit, history):
            best, count = (merit, 0) if best is None or merit > best else (best, count + 1)
            yield count


def validation_of(scores: Scores) -> dict[str, Any]:
    """A stored history has no roles: validation comes first, whatever a dataset calls it."""
    return next(iter(scores.values()), {})


def bin_accuracies(scores: Scores) -> list[float]:
    return [score["accuracy"] or 0.0 for score in list(scores.values())[1:]]
