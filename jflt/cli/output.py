"""How commands print: tables, JSON, progress, and the notes that go under a table of scores.

Results go to standard output. Notices and progress go to standard error, so that with `--json`
standard output is one document.
"""

import contextlib
import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table

from jflt._base.parsing import Record
from jflt._base.text import paragraphs, window

_LOG_LINE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 300.0
_UNLIMITED_WIDTH = 1_000_000
NOT_FINITE_LEGEND = (
    "not finite: the percent of the strings on which an output was NaN or infinite. "
    "This is a numerical failure of the model."
)


def _console(**options: Any) -> Console:
    """Returns a Rich console without markup, as `[` and `:` are symbols of some alphabets."""
    return Console(markup=False, emoji=False, highlight=False, **options)


class _StandardError(logging.Handler):
    """Logs to whatever `sys.stderr` is at that moment, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


@contextlib.contextmanager
def notices() -> Iterator[None]:
    """Prints the library's log messages on standard error while a command runs."""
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
    """Prints a table with its first `left` columns aligned left. No cell is cut short to fit."""
    columns = [
        Column(heading, justify="left" if index < left else "right")
        for index, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console = _console(width=_UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_notes(notes: Iterable[str]) -> None:
    """Prints a blank line, and then each note as a paragraph."""
    print(f"\n{paragraphs(notes)}")


class Progress(contextlib.AbstractContextManager):
    """Shows progress as a bar on a terminal, and otherwise as plain lines.

    A line is printed only if it says something new. Lines are a few seconds apart at first, and
    further apart as the work goes on, so that the log of a long job stays short.

    Args:
        unit: What is counted, such as "epochs". Without it, the progress is shown as a percent.
    """

    def __init__(self, unit: str | None = None) -> None:
        self._unit = unit
        self._started_at = self._next_line_at = time.monotonic()
        self._latest = self._printed = ""
        self._bar: progress.Progress | None = None

    def __enter__(self) -> "Progress":
        return self

    def update(self, done: int, total: int, detail: str) -> None:
        count = f"{done}/{total} {self._unit}" if self._unit else f"{100 * done // max(total, 1)}%"
        text = f"{count}  {detail}".rstrip()
        if not sys.stderr.isatty() and self._bar is None:
            self._latest = text
            if time.monotonic() >= self._next_line_at:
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
        if self._latest == self._printed:
            return
        print(self._latest, file=sys.stderr, flush=True)
        self._printed, now = self._latest, time.monotonic()
        pause = min(max(_LOG_LINE_SECONDS, (now - self._started_at) / 10), _LONGEST_PAUSE_SECONDS)
        self._next_line_at = now + pause


def rules_notes(splits: Iterable[Record]) -> list[str]:
    """Names the best trivial rule, such as one on the length alone, of each test bin."""
    return [
        f"The best trivial rule at lengths {window(split['lengths'])}: {split['trivial_rule']}."
        for split in splits
    ]


def _name_of(split: Record) -> str:
    """Names a split in a sentence. A bin's stored name, such as bin0, appears in no table."""
    lengths = window(split["lengths"])
    if re.fullmatch(r"bin\d+", split["name"]):
        return f"the test bin {lengths}"
    return f"the {split['name']} split (lengths {lengths})"


def split_notes(splits: Iterable[Record], is_fresh: bool) -> list[str]:
    """Warns of splits that repeat strings, overlap with others, or had to be filled up.

    Args:
        splits: Records such as the `splits` of a result.
        is_fresh: Whether the run draws new strings for every batch, and has no fixed training set.
    """
    notes = []
    where = (
        "may also be drawn for training"
        if is_fresh
        else "also occur in training or in another split"
    )
    for split in splits:
        if split.get("fresh"):
            continue
        name, strings = _name_of(split), split["strings"]
        distinct = split.get("distinct", strings)
        if distinct < strings:
            notes.append(
                f"Repeats: {name} has {strings:,} strings, but only {distinct:,} distinct ones."
            )
        if split["shared"]:
            counted = "distinct strings" if distinct < strings else "strings"
            notes.append(
                f"Not disjoint: {split['shared']:,} of the {distinct:,} {counted} of {name} "
                f"{where}. A model could get those right from memory."
            )
        if split["topped_up"]:
            notes.append(
                f"The paper's sampler found too few distinct strings for {name}, so "
                f"{split['topped_up']:,} more were drawn uniformly."
            )
    return notes
