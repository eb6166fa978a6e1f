"""The training loop: keeps the workers busy with groups, and yields them as they move."""

import collections
import concurrent.futures as futures
import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from jflt._base.resources import usable_cores
from jflt.engines.engine import Engine
from jflt.training.devices import Placement
from jflt.training.groups import Group, Seat
from jflt.training.trainer import Trainer

POLL_SECONDS = 0.2  # An interrupt is noticed within this time.


class Workers:
    """Threads that several runs may share. JAX releases the interpreter while a program runs."""

    def __init__(self, threads: int | None) -> None:
        self.count = min(threads or usable_cores(), usable_cores())
        self.stopping = threading.Event()
        self._pool = futures.ThreadPoolExecutor(self.count, thread_name_prefix="jflt")
        self._choosing, self._load = threading.Lock(), collections.Counter[Any]()
        self._turns = collections.defaultdict[Any, threading.Lock](threading.Lock)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    @contextlib.contextmanager
    def devices_for(self, engine: Engine, members: int) -> Iterator[Placement]:
        """Lends a run the devices that the fewest other runs are on."""
        everything = Placement.for_engine(engine)
        with self._choosing:
            choices = (everything.for_members(members, n) for n in range(len(everything.devices)))
            chosen = min(choices, key=lambda own: sum(self._load[d] for d in own.devices))
            self._load.update(chosen.devices)
        try:
            yield chosen
        finally:
            with self._choosing:
                self._load.subtract(chosen.devices)

    def submit(self, trainer: Trainer, group: Group, groups: int) -> futures.Future[list[Group]]:
        """The run has this many `groups` left. They and the other runs share the cores evenly."""
        placement = trainer.placement
        with self._choosing:  # Devices come in one order, so no two runs wait for each other.
            turns = [self._turns[own] for own in placement.devices]
            cores = max(self.count // groups // max(self._load[placement.devices[0]], 1), 1)

        def advance() -> list[Group]:
            with contextlib.ExitStack() as held:
                for turn in () if placement.runs_groups_at_once else turns:
                    held.enter_context(turn)
                return trainer.advance(group, cores)

        return self._pool.submit(advance)


def train_groups(
    trainer: Trainer, seats: Sequence[Seat], workers: Workers
) -> Iterator[list[Group]]:
    """Yields the groups that have ended a stretch, until all are finished.

    While none moves it yields an empty list now and then, so that the caller can save or stop.
    Groups take turns but never wait for one another, so no core idles at the end of an epoch.
    """
    queue = collections.deque(trainer.groups(seats))
    weights_stay = trainer.weights_fit(queue)
    running: set[futures.Future[list[Group]]] = set()
    moved: list[Group] = []
    while queue or running or moved:
        is_stopping = workers.stopping.is_set()
        while queue and len(running) < workers.count and not is_stopping:
            groups = len(queue) + len(running)
            running.add(workers.submit(trainer, queue.popleft(), groups))
        yield moved
        if is_stopping:
            return
        done, running = futures.wait(running, POLL_SECONDS, futures.FIRST_COMPLETED)
        back = [group if weights_stay else group.on_host() for f in done for group in f.result()]
        queue.extend(group for group in back if group.is_waiting)
        moved = [group for group in back if group.weights]
