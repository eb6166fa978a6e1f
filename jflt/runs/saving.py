"""Trains open runs, and saves them by the clock. Only a save fetches weights from the devices."""

import collections
import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence, Set

from jflt._base import interrupts
from jflt.training.groups import Group, Seat
from jflt.training.loop import Workers, train_groups
from jflt.training.member import Member, MemberKey
from jflt.training.reports import Reports
from jflt.training.trainer import Setup, Trainer


@dataclasses.dataclass
class OpenRun:
    setup: Setup
    members: dict[MemberKey, Member]
    waiting: Set[MemberKey]
    reports: Reports
    write: Callable[[list[Member]], None]
    keeps_weights: bool  # If not, a member's are dropped when it finishes.
    is_unsaved: bool

    def take(self, member: Member) -> None:
        if not self.keeps_weights and member.status != "unfinished":
            member = dataclasses.replace(member, weights=None)
        self.is_unsaved |= member.step != self.members[member.key].step
        self.members[member.key] = member

    def save(self) -> None:
        if self.is_unsaved:
            self.is_unsaved = False  # A save that fails or is cut short is not tried again.
            self.write(list(self.members.values()))


def train_and_save(
    runs: Sequence[OpenRun], trainer: Trainer, workers: Workers, save_seconds: float
) -> None:
    """An interrupt ends this between two stretches, and takes effect after the last save."""
    seats = [
        Seat(number, member, member.key in run.waiting)
        for number, run in enumerate(runs)
        for member in run.members.values()
    ]
    unsaved: dict[tuple, Group] = {}

    def take(seats: Sequence[Seat]) -> None:
        for seat in seats:
            if seat.is_wanted:
                runs[seat.run].take(seat.member)

    def save() -> None:
        for group in unsaved.values():
            take(group.with_own_weights())
        unsaved.clear()
        with contextlib.ExitStack() as saves:  # One that fails does not cost the others theirs.
            for run in runs:
                saves.callback(run.save)

    saved_at = time.monotonic()
    with interrupts.held() as interrupt:
        try:
            for moved in train_groups(trainer, seats, workers):
                for group in moved:
                    unsaved[group.key] = group
                    take(group.seats)
                moves = collections.Counter(seat.run for group in moved for seat in group.seats)
                for number, run in enumerate(runs):
                    run.reports.count(moves[number])
                if unsaved and time.monotonic() - saved_at > save_seconds:
                    save()
                    saved_at = time.monotonic()
                if interrupt.is_pending:
                    break
            for run in runs:
                run.reports.flush()
        finally:
            save()
