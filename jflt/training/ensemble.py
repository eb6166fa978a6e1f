"""The members of one run: which are asked for, what they train with, and who hears of them.

`Ensemble` is what the settings ask for, and `enrol` reconciles that with the members that a run
has already. `OpenRun` is what `runs/job.py` then hands to the training loop. This needs no JAX.
"""

import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np

from jflt._base.resources import require_memory
from jflt.data.dataset import Dataset
from jflt.training.member import Member, MemberKey
from jflt.training.recipe import Recipe

Plan = dict[MemberKey, int]  # How many epochs, or steps, each member is asked to train for.
Observer = Callable[[list[Member]], None]  # It is shown all the planned members as they progress.

_HISTORY_BYTES = 3_000  # One evaluation takes about this much, as Python objects and as JSON.
_REPORTS_A_ROUND = 8  # There are this many reports in the time that every member moves once.
_LONGEST_SILENCE_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """Asks for one member for each pair of a seed and a learning rate.

    Attributes:
        seeds: The seeds of the initial weights.
        rates: The learning rates.
        wanted: How long each member trains: a number of epochs, or of steps if there is an
            `eval_every`.
        eval_every: The steps between evaluations, for a run that counts steps.
    """

    seeds: tuple[int, ...]
    rates: tuple[float, ...]
    wanted: int
    eval_every: int | None = None

    @property
    def unit(self) -> str:
        return "steps" if self.eval_every else "epochs"

    def epochs_in(self, work: int) -> float:
        """Converts an amount of training, in this ensemble's unit, to a number of evaluations."""
        return work / (self.eval_every or 1)

    def plan(self) -> Plan:
        """Lists the members, and raises a UsageError if their histories would not fit in memory."""
        members = len(self.seeds) * len(self.rates)
        epochs = math.ceil(self.epochs_in(self.wanted))
        what = f"the history of {members:,} members over {epochs:,} epochs"
        require_memory(what, members * epochs * _HISTORY_BYTES)
        return dict.fromkeys(itertools.product(self.seeds, self.rates), self.wanted)


def enrol(members: list[Member], plan: Plan, unit: str) -> list[Member]:
    """Adds a plan's new members to a run and extends its old ones. No trained step is undone.

    Args:
        members: The members that the run has, which may be none.
        plan: What is asked of each member. Members that it does not name stay as they are.
        unit: What the plan counts, "epochs" or "steps".

    Returns:
        All the members. Those that start from scratch form a new cohort.
    """
    by_key = {member.key: member for member in members}
    cohort = max((member.cohort for member in members), default=-1) + 1
    for key, wanted in plan.items():
        old = by_key.get(key)
        if old and old.before_closing and wanted > old.done:
            old = dataclasses.replace(old.reopened(), halted=None)
        if old and (old.halted or (old.status == "done" and wanted <= old.done)):
            continue
        if old and (old.weights or old.status == "unfinished"):
            # A member that is between two evaluations goes on, so that it ends with one.
            at_least = old.done + 1 if old.steps_in_epoch > 0 else old.done
            by_key[key] = dataclasses.replace(old, wanted=max(wanted, at_least))
        else:  # It is new, or it is to be extended after its weights were dropped.
            by_key[key] = Member(*key, wanted, unit, cohort)
    return list(by_key.values())


def work_left(members: Iterable[Member]) -> int:
    """Sums the epochs, or the steps, that the unfinished members still have to train for."""
    return sum(member.wanted - member.done for member in members if member.status == "unfinished")


class Start(NamedTuple):
    """The weights that a run's members start from.

    Attributes:
        parameters: Gives the flat initial weights for a member's seed.
        trainable: The (start, stop) spans of the flat vector that may change, or None for all.
        has_state: Whether each member keeps a custom model's state after its parameters.
    """

    parameters: Callable[[int], np.ndarray]
    trainable: tuple[tuple[int, int], ...] | None
    has_state: bool = False


class Setup(NamedTuple):
    """What all the members of one run train with.

    Attributes:
        datasets: One dataset for each head of the model. Most runs have one.
        recipe: The hyperparameters.
        start: The initial weights.
    """

    datasets: Sequence[Dataset]
    recipe: Recipe
    start: Start

    @property
    def data_key(self) -> Hashable:
        """Runs with equal keys have the same batches and the same scored strings."""
        digests = (dataset.splits.digest for dataset in self.datasets)
        return *digests, self.recipe.shuffle_seed, self.recipe.draws


class Reports:
    """Shows an observer, such as a progress bar, how far a run's members have come.

    A report goes through every member, so one for each move of a member would cost their number
    squared. Moves are therefore counted, and reported several at a time.

    Args:
        observe: Receives each report. The first is made at once.
        members: Gives the members as they are at that moment.
    """

    def __init__(self, observe: Observer, members: Callable[[], list[Member]]) -> None:
        self._observe, self._members = observe, members
        self._report()

    def count(self, moves: int) -> None:
        """Notes that this many members have moved, and reports if that is due."""
        self._unreported += moves
        is_overdue = time.monotonic() - self._reported_at > _LONGEST_SILENCE_SECONDS
        if is_overdue or self._unreported * _REPORTS_A_ROUND >= self._member_count:
            self.flush()

    def flush(self) -> None:
        """Reports any moves that the observer has not seen."""
        if self._unreported:
            self._report()

    def _report(self) -> None:
        members = self._members()
        self._observe(members)
        self._member_count = len(members)
        self._unreported = 0
        self._reported_at = time.monotonic()


@dataclasses.dataclass
class OpenRun:
    """A run as the training loop sees it: its members, and a function that saves them.

    Attributes:
        setup: What the members train with.
        members: All the run's members. The loop replaces them in this dictionary as they move.
        waiting: The keys of the members that are to be trained.
        reports: Tells an observer of their progress.
        write: Saves the members, wherever they are kept.
        keeps_weights: If false, a member's weights are dropped when it finishes.
        is_unsaved: Whether the members have changed since they were last saved.
    """

    setup: Setup
    members: dict[MemberKey, Member]
    waiting: Set[MemberKey]
    reports: Reports
    write: Callable[[list[Member]], None]
    keeps_weights: bool
    is_unsaved: bool

    def update(self, member: Member) -> None:
        """Replaces a member by its newer self."""
        if not self.keeps_weights and member.status != "unfinished":
            member = dataclasses.replace(member, weights=None)
        if member.step != self.members[member.key].step:
            self.is_unsaved = True
        self.members[member.key] = member

    def save(self) -> None:
        if self.is_unsaved:
            self.is_unsaved = False  # A save that fails or is cut short is not tried again.
            self.write(list(self.members.values()))
