"""A group is the members that one compiled call trains together. They may be of several runs."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from jflt.training.member import Member, Weights


class Seat(NamedTuple):
    run: int  # It counts the runs that train together.
    member: Member
    is_wanted: bool  # Any other only keeps its place.

    @property
    def is_waiting(self) -> bool:
        return self.is_wanted and self.member.status == "unfinished"


@dataclasses.dataclass(frozen=True)
class Group:
    seats: list[Seat]
    size: int  # The call is padded to this many.
    # Once it has moved, these are stacked on the devices, and its members hold none. Here
    # `selected` knows of regular evaluations only.
    weights: Weights | None = None
    chunk_positions: int | None = None  # It is scored in such chunks, once it is known to fit.

    @property
    def key(self) -> tuple:
        return self.seats[0].run, self.seats[0].member.key

    @property
    def is_waiting(self) -> bool:
        return any(seat.is_waiting for seat in self.seats)

    def on_host(self) -> "Group":
        return dataclasses.replace(self, weights=jax.device_get(self.weights))

    def with_own_weights(self) -> list[Seat]:
        """Fetches the weights from the devices, and gives each member its own."""
        stacked = self.on_host().weights

        def member(index: int) -> Member:
            own = jax.tree.map(lambda leaf: np.array(leaf[index]), stacked)
            if self.seats[index].member.is_closing_selected:
                own = own._replace(selected=own.latest, displaced=own.selected)
            return dataclasses.replace(self.seats[index].member, weights=own)

        return [seat._replace(member=member(index)) for index, seat in enumerate(self.seats)]


def cut_into_groups(seats: list[Seat], size: int) -> list[Group]:
    """Keeps the groups that have work left."""
    groups = (Group(seats[first : first + size], size) for first in range(0, len(seats), size))
    return [group for group in groups if group.is_waiting]
