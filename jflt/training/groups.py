"""Stacks members into groups, fits the groups to the devices, and lets them take turns.

A *group* is the members that one compiled call trains. Their weights are stacked along a leading
axis, and stay on the devices from one segment of steps to the next. Under XLA a group is as large
as memory allows. The fused kernel and PyTorch take one member at a time, so their groups have one.
"""

import collections
import concurrent.futures as futures
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jflt._base.compilation import program
from jflt._base.containers import grouped_by
from jflt._base.resources import require_memory
from jflt.data.buckets import CHUNK_POSITIONS
from jflt.training import step
from jflt.training.costs import Costs
from jflt.training.devices import POLL_SECONDS, Placement, Workers
from jflt.training.evaluate import Scorer
from jflt.training.member import Member, Weights


class MemberSlot(NamedTuple):
    """A member's place in a group.

    Attributes:
        run_index: Which of the runs that train together the member belongs to.
        member: The member.
        is_wanted: Whether it is to be trained. Any other member only keeps its place, so that a
            resumed group has the shape that it had before, and gives the same numbers.
    """

    run_index: int
    member: Member
    is_wanted: bool

    @property
    def is_waiting(self) -> bool:
        return self.is_wanted and self.member.status == "unfinished"


@dataclasses.dataclass(frozen=True)
class Group:
    """The members that one compiled call trains. They may belong to several runs.

    Attributes:
        slots: The members.
        size: The length of the leading axis of the stacked arrays. If there are fewer members,
            copies of the last fill it up.
        weights: None until the group has advanced. From then on these are the members' stacked
            weights, and the members hold none. `selected` ignores closing evaluations here.
        chunk_positions: How many positions are scored at once. It is None until `fit` has found
            that the group fits on its devices.
    """

    slots: list[MemberSlot]
    size: int
    weights: Weights | None = None
    chunk_positions: int | None = None

    @property
    def key(self) -> tuple:
        """Tells this group from the others, and stays the same as it advances."""
        return self.slots[0].run_index, self.slots[0].member.key

    @property
    def is_waiting(self) -> bool:
        return any(slot.is_waiting for slot in self.slots)

    @property
    def next_step(self) -> int:
        """The step of the waiting members that are furthest behind."""
        return min(slot.member.step for slot in self.slots if slot.is_waiting)

    def active(self) -> list[bool]:
        """Says of each member whether the next segment trains it: it waits at `next_step`."""
        next_step = self.next_step
        return [slot.is_waiting and slot.member.step == next_step for slot in self.slots]

    @property
    def last_step(self) -> float:
        """The step at which the first of the active members finishes."""
        return min(slot.member.last_step for slot in itertools.compress(self.slots, self.active()))

    def advanced(self, members: list[Member], weights: Weights, chunk_positions: int) -> "Group":
        """Gives the group with these members in its slots, and with their stacked weights."""
        pairs = zip(self.slots, members, strict=True)
        slots = [slot._replace(member=member) for slot, member in pairs]
        return Group(slots, self.size, weights, chunk_positions)

    def on_host(self) -> "Group":
        return dataclasses.replace(self, weights=jax.device_get(self.weights))

    def unstacked(self) -> list[MemberSlot]:
        """Fetches the weights from the devices, and gives slots whose members hold theirs."""
        stacked = self.on_host().weights

        def with_weights(index: int, member: Member) -> Member:
            weights = jax.tree.map(lambda leaf: np.array(leaf[index]), stacked)
            if member.is_closing_selected:
                weights = weights._replace(selected=weights.latest, displaced=weights.selected)
            return dataclasses.replace(member, weights=weights)

        return [
            slot._replace(member=with_weights(index, slot.member))
            for index, slot in enumerate(self.slots)
        ]


def take_turns(
    advance: Callable[[Group, int], list[Group]],
    slots: Sequence[MemberSlot],
    costs: Costs,
    placement: Placement,
    workers: Workers,
) -> Iterator[list[Group]]:
    """Puts members into groups, and advances these on the workers until all have finished.

    A group that comes back joins the end of the queue. Groups never wait for one another, so no
    core idles at the end of an epoch. If the workers are told to stop, this ends early.

    Args:
        advance: Trains a group for one segment, on the given number of cores.
        slots: All the members.
        costs: Estimates their memory, which decides the size of the groups.
        placement: The devices that they train on.
        workers: The threads that call `advance`.

    Yields:
        The groups that have just finished a segment. While none does, an empty list is yielded
        every `POLL_SECONDS`, so that the caller can save or stop.
    """
    queue = collections.deque(form_groups(slots, costs, placement))
    weights_stay_on_devices = all_weights_fit(queue, costs, placement)
    running: set[futures.Future[list[Group]]] = set()
    advanced: list[Group] = []
    while queue or running or advanced:
        is_stopping = workers.stopping.is_set()
        while queue and len(running) < workers.count and not is_stopping:
            groups_left = len(queue) + len(running)
            work = functools.partial(advance, queue.popleft())
            running.add(workers.submit(work, placement, groups_left))
        yield advanced
        if is_stopping:
            return
        done, running = futures.wait(running, POLL_SECONDS, futures.FIRST_COMPLETED)
        returned = [group for future in done for group in future.result()]
        if not weights_stay_on_devices:
            returned = [group.on_host() for group in returned]
        queue.extend(group for group in returned if group.is_waiting)
        # The pieces of a group that was too large come back without having moved.
        advanced = [group for group in returned if group.weights]


def form_groups(slots: Sequence[MemberSlot], costs: Costs, placement: Placement) -> list[Group]:
    """Cuts each cohort into groups that should fit, by the estimate that needs no compilation."""
    bytes_each = costs.peak_bytes()
    groups = []
    for cohort in grouped_by(slots, lambda slot: slot.member.cohort):
        groups += cut_into_groups(cohort, placement.group_size(len(cohort), bytes_each))
    return groups


def cut_into_groups(slots: list[MemberSlot], size: int) -> list[Group]:
    """Cuts the slots into groups of this size, and keeps those that have work left."""
    groups = (Group(slots[first : first + size], size) for first in range(0, len(slots), size))
    return [group for group in groups if group.is_waiting]


def all_weights_fit(groups: Sequence[Group], costs: Costs, placement: Placement) -> bool:
    """Says whether every group's weights can stay on the devices, beside the group that runs."""
    members_on_each_device = sum(group.size for group in groups) / len(placement.devices)
    return costs.weight_bytes(members_on_each_device) <= placement.device_memory() / 2


def fit(costs: Costs, scorer: Scorer, step_arguments: tuple, params: Any) -> tuple[int, int]:
    """Checks a group's size against the memory that its compiled programs say that they need.

    The estimate of `form_groups` is most often right, and then the programs that are compiled here
    are the ones that will run. So nothing is compiled just to be measured.

    Args:
        costs: Makes the first guess at how many positions can be scored at once.
        scorer: The group's scorer.
        step_arguments: The arguments of the group's next call of `train_steps`.
        params: The group's stacked parameters, [size, parameters].

    Returns:
        The size that the group may have, and the number of positions in a chunk of its scoring.

    Raises:
        UsageError: If even one member is too large for a device.
    """
    placement, size, positions = scorer.placement, len(params), CHUNK_POSITIONS
    if not placement.vmapped:  # The kernel and PyTorch allocate where the compiler cannot see.
        return size, positions
    available = placement.bytes_for_a_group()
    members_on_each_device = size // len(placement.devices)
    if not placement.on_cpu:  # A CPU's chunk is sized for its cache.
        positions = costs.chunk_positions(available / members_on_each_device)
    while positions > CHUNK_POSITIONS and scorer.bytes_needed(params, positions) > available:
        positions //= 2
    to_score = scorer.bytes_needed(params, positions)
    needed = max(to_score, step.train_steps.bytes_needed(*step_arguments))
    if needed > available and members_on_each_device > 1:
        members = len(scorer.data_of_member)
        return placement.group_size(members, needed / members_on_each_device), positions
    require_memory("one batch of this model", needed, placement.device_memory())
    return size, positions


def where(takes_new: list[bool], new: Any, old: Any, placement: Placement) -> Any:
    """Takes each member's arrays from one of two stacked trees, without leaving the devices."""
    if all(takes_new):
        return new
    if not any(takes_new):
        return old
    size = len(jax.tree.leaves(new)[0])
    return choose(placement.stack([np.bool_(flag) for flag in takes_new], size), new, old)


@program(static=0)
def choose(takes_new: Any, new: Any, old: Any) -> Any:
    """Is the compiled part of `where`. `takes_new` is [members], and the trees are stacked."""
    return jax.tree.map(lambda *both: jax.vmap(jnp.where)(takes_new, *both), new, old)
