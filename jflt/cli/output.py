"""Tables and JSON on standard output; notices and progress on standard error."""

import contextlib
import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

_LOG_LINE_SECONDS = 5.0
_UNLIMITED_WIDTH = 1_000_000


def _console(**options: Any) -> Console:
    """Markup is off, as `[` and `:` are symbols of some alphabets."""
    return Console(markup=False, emoji=False, highlight=False, **options)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)  # a progress bar replaces stderr


@contextlib.contextmanager
def notices() -> Iterator[None]:
    logger, handler = logging.getLogger("jflt"), _StandardError()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """The first `left` columns are aligned left. No cell is ever cut short to fit."""
    columns = [Column(h, justify="left" if i < left else "right") for i, h in enumerate(headings)]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console = _console(width=_UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


class Progress(contextlib.AbstractContextManager):
    """A bar on a terminal; elsewhere a plain line every few seconds."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._printed_at, self._unprinted = -_LOG_LINE_SECONDS, ""
        self._bar: progress.Progress | None = None

    def __enter__(self) -> "Progress":
        return self

    def update(self, done: int, total: int, detail: str) -> None:
        text = f"{done}/{total} {self._unit}  {detail}".rstrip()
        if not sys.stderr.isatty() and self._bar is None:
            self._unprinted = text
            if time.monotonic() - self._printed_at >= _LOG_LINE_SECONDS:
                self._print()
            return
        if self._bar is None:
            columns = (
                progress.BarColumn(bar_width=20),
                progress.TimeRemainingColumn(elapsed_when_finished=True),
                progress.TextColumn("{task.description}", markup=False),
            )
            self._bar = progress.Progress(
                *columns, console=_console(stderr=True), redirect_stdout=False
            )
            self._bar.add_task(text, completed=done, total=total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=text, completed=done, total=total)

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        self._print()

    def _print(self) -> None:
        if self._unprinted:
            print(self._unprinted, file=sys.stderr, flush=True)
        self._printed_at, self._unprinted = time.monotonic(), ""
