"""Shows the results of `bench` task by task, while the other tasks are still training.

The scheduler tells `LiveResults` of each point that ends. Reading results and drawing figures takes
seconds, in which the scheduler could start nothing, so that is done on a thread of its own.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent import futures

from jflt._base.errors import UsageError
from jflt._base.parsing import Record

_log = logging.getLogger("jflt")


class LiveResults:
    """Logs a line for each task that has finished, and rewrites the report. Use it in `with`.

    Args:
        tasks: The name of the task of each point that is to be trained, by the point's name.
        entries_of: Returns the entries of a task that has finished.
        write_report: Writes the report of all that has finished so far.
    """

    def __init__(
        self,
        tasks: Mapping[str, str],
        entries_of: Callable[[str], list[Record]],
        write_report: Callable[[], object],
    ) -> None:
        self._waiting, self._count = dict(tasks), len(set(tasks.values()))
        self._entries_of, self._write_report = entries_of, write_report
        self._trained: set[str] = set()
        self._thread = futures.ThreadPoolExecutor(1, thread_name_prefix="jflt-report")
        self._next_report: futures.Future[None] | None = None
        self._is_over = threading.Event()

    def __enter__(self) -> "LiveResults":
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._thread.shutdown()  # It waits, so that no earlier report replaces the final one.

    def point_ended(self, point: str, was_trained: bool) -> None:
        """Is the scheduler's `EndObserver`. A task that an earlier call finished gets no line."""
        task = self._waiting.pop(point)
        if was_trained:
            self._trained.add(task)
        if task in self._waiting.values() or task not in self._trained:
            return
        self._thread.submit(self._log_task, task, self._count - len(set(self._waiting.values())))
        if self._next_report:
            self._next_report.cancel()  # If it has not begun, the new one takes its place.
        if self._waiting:
            self._next_report = self._thread.submit(self._report)

    def _log_task(self, task: str, number: int) -> None:
        for entry in self._entries_of(task):
            _log.info("Task %d of %d, %s: %s", number, self._count, entry["lang"], _result(entry))

    def _report(self) -> None:
        if self._is_over.is_set():
            return
        try:
            self._write_report()
        except UsageError as error:  # Training goes on, and the final report raises it again.
            _log.warning("The report so far could not be written: %s", error)


def _result(entry: Record) -> str:
    """Words an entry's outcome, and its exact match on each bin."""
    parts = []
    if entry["outcome"]:
        counted = f"{entry['successes']} of {entry['seed_count']} seeds generalize"
        parts.append(f"the best seed {entry['outcome'].replace('_', ' ')} ({counted})")
    scores = [
        "{:.1%} at {}-{}".format(record["accuracy"]["mean"], *record["lengths"])
        for record in entry["bins"]
        if record["accuracy"]["mean"] is not None
    ]
    return "; ".join([*parts, f"mean of strings right: {', '.join(scores)}"])
