"""One member of an ensemble: a seed and a learning rate, and how far it has come."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jflt._base.resources import require_memory
from jflt.training.selection import Scores, Selection, validation_of

MemberKey = tuple[int, float]  # A seed and a rate tell members apart.
Plan = dict[MemberKey, int]  # A plan asks so many epochs, or steps, of each member.

_HISTORY_BYTES = 3_000  # for one evaluation, as Python objects and as JSON


class Weights(NamedTuple):
    """Flat vectors, in the order of the parameters' sorted names."""

    latest: np.ndarray
    selected: np.ndarray
    optimizer: dict[str, np.ndarray]
    # If a closing evaluation chose the latest weights, these are the ones that it displaced.
    displaced: np.ndarray | None = None

    @property
    def regularly_selected(self) -> np.ndarray:
        """Gives the best weights at any evaluation but a closing one."""
        return self.selected if self.displaced is None else self.displaced


@dataclasses.dataclass(frozen=True)
class Member:
    """On fresh batches, the steps from one evaluation to the next are its epochs.

    A member whose last step falls between two regular evaluations gets a *closing* evaluation
    there. A longer run would not have had it, so it is taken back if the member is extended.
    """

    seed: int
    lr: float
    wanted: int
    unit: str = "epochs"  # `wanted` counts these, or else "steps".
    cohort: int = 0  # members added together are always batched together, so resuming is exact
    step: int = 0
    loss_sum: float = 0.0  # over the steps of the epoch under way
    history: tuple[dict[str, Any], ...] = ()  # step, train_loss and scores, once an epoch
    selected_epoch: int = 0  # counted from 1
    halted: str | None = None  # "stopped" by the early stop, "stalled", or "diverged"
    engine: str | None = None
    before_closing: dict[str, Any] | None = None  # the fields that a closing evaluation changed
    weights: Weights | None = None  # None at first, while its group has them, and if dropped

    @property
    def key(self) -> MemberKey:
        return self.seed, self.lr

    @property
    def done(self) -> int:
        """Says how far it has come, in its unit."""
        return self.step if self.unit == "steps" else len(self.history)

    @property
    def last_step(self) -> float:
        """A member that counts epochs ends with one, wherever that is."""
        return self.wanted if self.unit == "steps" else math.inf

    @property
    def steps_in_epoch(self) -> int:
        return self.step - (self.history[-1]["step"] if self.history else 0)

    @property
    def status(self) -> str:
        return self.halted or ("done" if self.done >= self.wanted else "unfinished")

    @property
    def is_closing_selected(self) -> bool:
        return self.before_closing is not None and self.selected_epoch == len(self.history)

    def after_closing(self, scores: Scores, selection: Selection) -> "Member":
        """Records a closing evaluation, in such a way that `reopened` can take it back."""
        before = {"loss_sum": finite_or_none(self.loss_sum), "selected_epoch": self.selected_epoch}
        return dataclasses.replace(self.after_epoch(scores, selection), before_closing=before)

    def reopened(self) -> "Member":
        """Gives the member as it was before its closing evaluation, if it had one."""
        if self.before_closing is None or self.weights is None:
            return self
        return dataclasses.replace(
            self,
            history=self.history[:-1],
            loss_sum=none_as_nan(self.before_closing["loss_sum"]),
            selected_epoch=self.before_closing["selected_epoch"],
            before_closing=None,
            weights=self.weights._replace(selected=self.weights.regularly_selected, displaced=None),
        )

    def after_epoch(self, scores: Scores, selection: Selection) -> "Member":
        """Records an epoch. If it is selected, the caller keeps its weights."""
        loss = finite_or_none(self.loss_sum / self.steps_in_epoch)
        history = (*self.history, {"step": self.step, "train_loss": loss, "scores": scores})
        member = dataclasses.replace(self, history=history, loss_sum=0.0)
        diverged = loss is None or validation_of(scores)["loss"] is None
        best = history[self.selected_epoch - 1]["scores"]
        if not self.history or (not diverged and selection.merit(scores) > selection.merit(best)):
            member = dataclasses.replace(member, selected_epoch=len(history))
        since_best = len(history) - member.selected_epoch
        halted = "diverged" if diverged else selection.halt(scores, since_best)
        return dataclasses.replace(member, halted=halted)


def finite_or_none(value: Any) -> float | None:
    """JSON has no NaN."""
    return float(value) if math.isfinite(value) else None


def none_as_nan(value: float | None) -> float:
    return math.nan if value is None else value


def work_left(members: Iterable[Member]) -> int:
    return sum(m.wanted - m.done for m in members if m.status == "unfinished")


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """Asks for one member for each pair of a seed and a rate."""

    seeds: tuple[int, ...]
    rates: tuple[float, ...]
    wanted: int
    eval_every: int | None = None  # With it, `wanted` counts steps.

    @property
    def unit(self) -> str:
        return "steps" if self.eval_every else "epochs"

    def epochs_in(self, work: int) -> float:
        return work / (self.eval_every or 1)

    def plan(self) -> Plan:
        members, epochs = len(self.seeds) * len(self.rates), math.ceil(self.epochs_in(self.wanted))
        what = f"the history of {members:,} members over {epochs:,} epochs"
        require_memory(what, members * epochs * _HISTORY_BYTES)
        return dict.fromkeys(itertools.product(self.seeds, self.rates), self.wanted)


def enrol(members: list[Member], plan: Plan, unit: str) -> list[Member]:
    """Adds the plan's new members and extends its old ones; no step that was trained is undone."""
    by_key = {member.key: member for member in members}
    cohort = max((member.cohort for member in members), default=-1) + 1
    for key, wanted in plan.items():
        old = by_key.get(key)
        if old and old.before_closing and wanted > old.done:
            old = dataclasses.replace(old.reopened(), halted=None)
        if old and (old.halted or (old.status == "done" and wanted <= old.done)):
            continue
        if old and (old.weights or old.status == "unfinished"):
            begun = old.done + (old.steps_in_epoch > 0)
            by_key[key] = dataclasses.replace(old, wanted=max(wanted, begun))
        else:  # new, or to be extended after its weights were dropped
            by_key[key] = Member(*key, wanted, unit, cohort)
    return list(by_key.values())
