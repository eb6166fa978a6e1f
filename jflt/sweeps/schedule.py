"""Runs many jobs at once over one set of workers, so that no core waits for a point to end."""

import collections
import concurrent.futures as futures
import functools
import logging
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from jflt._base import interrupts
from jflt._base.errors import UsageError
from jflt._base.resources import release_freed_memory
from jflt.runs.job import Job, run_together
from jflt.runs.storage.folder import BusyError
from jflt.sweeps import ensembles, ledger
from jflt.training.devices import POLL_SECONDS, Workers
from jflt.training.ensemble import work_left
from jflt.training.member import Member

# Takes the epochs or steps done and in all, and the points left.
SweepObserver = Callable[[int, int, int], None]

_RETRY_SECONDS = 1.0
_POINTS_BETWEEN_TRIMS = 50
_MOST_OPEN = 512  # Each point under way keeps a file open, and a process often may have 1,024.

_log = logging.getLogger("jflt")


def run_jobs(
    jobs: Sequence[Job], out: Path, threads: int | None, observe: SweepObserver
) -> dict[str, str]:
    """Returns the errors by point. A point that another process holds is tried again last."""
    total, errors = sum(job.work for job in jobs), {}
    # Only the points under way are summed, so that a turn costs the same in a sweep of any size.
    ended, left, done_of = 0, len(jobs), dict[str, int]()
    queue = collections.deque((own, 0.0) for own in ensembles.by_shape(jobs))
    running: dict[futures.Future[list[list[Job]]], list[Job]] = {}

    def on_members(job: Job, members: list[Member]) -> None:
        done_of[job.name] = job.work - work_left(members)

    def run(own: list[Job], not_before: float) -> list[list[Job]]:
        """Gives back its points, in parts, if they cannot train together."""
        if workers.stopping.wait(max(0.0, not_before - time.monotonic())):
            return []
        if not (waiting := [job for job in own if not job.is_finished()]):
            return []
        if len(parts := ensembles.compatible(waiting)) > 1:
            return parts
        run_together(waiting, workers, [functools.partial(on_members, j) for j in waiting], False)
        return []

    def has_room() -> bool:
        """There is one more than workers, to train while another is being set up or saved."""
        return len(running) <= workers.count and sum(map(len, running.values())) < _MOST_OPEN

    with (
        interrupts.held() as interrupt,
        Workers(threads) as workers,
        futures.ThreadPoolExecutor(workers.count + 1) as pool,
    ):
        try:
            while (queue or running) and not interrupt.is_pending:
                while queue and has_room():
                    own, not_before = queue.popleft()
                    running[pool.submit(run, own, not_before)] = own
                under_way = sum(done_of.get(job.name, 0) for own in running.values() for job in own)
                observe(ended + under_way, total, left)
                done, _ = futures.wait(running, POLL_SECONDS, futures.FIRST_COMPLETED)
                for future in done:
                    own, error = running.pop(future), future.exception()
                    if isinstance(error, BusyError):
                        queue.append((own, time.monotonic() + _RETRY_SECONDS))
                        continue
                    again = _one_by_one(own, error) if error else future.result()
                    queue.extendleft((part, 0.0) for part in reversed(again))
                    names = {job.name for part in again for job in part}
                    for job in (job for job in own if job.name not in names):
                        ended, left = ended + job.work, left - 1
                        done_of.pop(job.name, None)
                        if left % _POINTS_BETWEEN_TRIMS == 0:
                            release_freed_memory()
                        if message := _record(out, job.name, error):
                            errors[job.name] = message
        finally:
            workers.stopping.set()  # after an interrupt, running jobs save and return
        for future in futures.as_completed(running):
            if not isinstance(future.exception(), BusyError):
                future.result()  # A save that failed must not pass for one that was made.
    observe(total, total, 0)
    return errors


def _one_by_one(jobs: list[Job], error: BaseException) -> list[list[Job]]:
    """The fault of an ensemble may be that of one point, which must not fail the others."""
    if len(jobs) == 1:
        return []
    _log.warning("%d points could not train together, and go one by one: %s", len(jobs), error)
    return [[job] for job in jobs]


def _record(out: Path, point: str, error: BaseException | None) -> str | None:
    if error is None:
        ledger.record_outcome(out, point, None)
        return None
    message = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    _log.warning("%s failed: %s", point, message)
    ledger.record_outcome(out, point, message, "".join(traceback.format_exception(error)))
    return message
