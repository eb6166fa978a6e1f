"""Runs many jobs at once over one set of workers, so that no core waits for a point to end."""

import collections
import concurrent.futures as futures
import logging
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from jflt._base import interrupts, memory
from jflt._base.errors import UsageError
from jflt.runs.folder import BusyError
from jflt.runs.job import Job
from jflt.sweeps import ledger
from jflt.training.loop import POLL_SECONDS, Workers
from jflt.training.member import Member, work_left

# Takes the epochs or steps done and in all, and the points left.
SweepObserver = Callable[[int, int, int], None]

_RETRY_SECONDS = 1.0
_POINTS_BETWEEN_TRIMS = 50

_log = logging.getLogger("jflt")


def run_jobs(
    jobs: Sequence[Job], out: Path, threads: int | None, observe: SweepObserver
) -> dict[str, str]:
    """Returns the errors by point. A point that another process holds is tried again last."""
    total, errors = sum(job.work for job in jobs), {}
    # Only the points under way are summed, so that a turn costs the same in a sweep of any size.
    ended, done_of = 0, dict[str, int]()
    queue = collections.deque((job, 0.0) for job in jobs)
    running: dict[futures.Future[None], Job] = {}

    def run(job: Job, not_before: float) -> None:
        def on_members(members: list[Member]) -> None:
            done_of[job.name] = job.work - work_left(members)

        if (
            not workers.stopping.wait(max(0.0, not_before - time.monotonic()))
            and not job.is_finished()
        ):
            job.run(workers, on_members, wait=False)

    # One more point than workers, to train while another is being set up or saved.
    with (
        interrupts.held() as interrupt,
        Workers(threads) as workers,
        futures.ThreadPoolExecutor(workers.count + 1) as pool,
    ):
        try:
            while (queue or running) and not interrupt.is_pending:
                while queue and len(running) <= workers.count:
                    job, not_before = queue.popleft()
                    running[pool.submit(run, job, not_before)] = job
                under_way = sum(done_of.get(job.name, 0) for job in running.values())
                observe(ended + under_way, total, len(queue) + len(running))
                done, _ = futures.wait(running, POLL_SECONDS, futures.FIRST_COMPLETED)
                for future in done:
                    job, error = running.pop(future), future.exception()
                    if isinstance(error, BusyError):
                        queue.append((job, time.monotonic() + _RETRY_SECONDS))
                        continue
                    ended += job.work
                    done_of.pop(job.name, None)
                    if (len(queue) + len(running)) % _POINTS_BETWEEN_TRIMS == 0:
                        memory.return_freed()
                    if message := _record(out, job.name, error):
                        errors[job.name] = message
        finally:
            workers.stopping.set()  # after an interrupt, running jobs save and return
        for future in futures.as_completed(running):
            if not isinstance(future.exception(), BusyError):
                future.result()  # A save that failed must not pass for one that was made.
    observe(total, total, 0)
    return errors


def _record(out: Path, point: str, error: BaseException | None) -> str | None:
    if error is None:
        ledger.record_outcome(out, point, None)
        return None
    message = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    _log.warning("%s failed: %s", point, message)
    ledger.record_outcome(out, point, message, "".join(traceback.format_exception(error)))
    return message
