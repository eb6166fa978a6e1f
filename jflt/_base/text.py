"""Text in and out: a user's file, however an editor saved it, and figures as they are shown."""

import codecs
import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError

_MAX_FILE_BYTES = 500_000_000
_MAX_LINE = 10_000_000
_BOM = "\ufeff"
_LFS_POINTER = "version https://git-lfs.github.com/spec/"

# These only word the refusal of a file that is not text.
_NOT_TEXT = {
    "a workbook or a zip archive; save it as CSV, or unpack it": (b"PK\x03\x04",),
    "a workbook; save it as CSV": (b"\xd0\xcf\x11\xe0",),
    "a compressed archive; unpack it": (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc", b"(\xb5/\xfd"),
    "a Parquet table; save it as CSV": (b"PAR1",),
    "a binary FST; write it as text with fstprint or hfst-fst2txt": (b"\xd6\xfd\xb2~", b"HFST"),
}


def read_lines(path: str | Path) -> list[tuple[int, str]]:
    """Gives the lines that are not blank, stripped, each with its number."""
    return numbered(read_all_lines(path))


def numbered(lines: list[str]) -> list[tuple[int, str]]:
    return [(number, line) for number, line in enumerate(map(str.strip, lines), start=1) if line]


def read_all_lines(path: str | Path) -> list[str]:
    try:
        if (file := parsing.path(path)).stat().st_size > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is larger than {_MAX_FILE_BYTES // 10**6} MB, the limit.")
        return decode_lines(file.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path} ({error.strerror}).") from error


def decode_lines(content: bytes, source: str) -> list[str]:
    """Reads UTF-8, or UTF-16 that starts with its byte-order mark."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8")
    except UnicodeDecodeError as error:
        raise _not_text(content, source, content.count(b"\n", 0, error.start)) from error
    if "\0" in text:
        raise _not_text(content, source, text.count("\n", 0, text.index("\0")))
    if text.startswith(_LFS_POINTER):
        raise UsageError(f"{source} is a Git LFS pointer; fetch the file with `git lfs pull`.")
    # Files that were joined each bring their own byte-order mark.
    lines = [s.lstrip(_BOM) for s in text.replace("\r\n", "\n").replace("\r", "\n").split("\n")]
    for number, line in enumerate(lines, start=1):
        if len(line) > _MAX_LINE:
            raise UsageError(f"{source}, line {number}: over {_MAX_LINE:,} characters, the limit.")
        if _BOM in line:
            raise UsageError(
                f"{source}, line {number}: a byte-order mark stands inside the line; if two files "
                "were joined there, put a line break before it."
            )
    return lines


def _not_text(content: bytes, source: str, lines_before: int) -> UsageError:
    for kind, starts in _NOT_TEXT.items():
        if content.startswith(starts):
            return UsageError(f"{source} is {kind}.")
    if content.startswith(b"ustar", 257):
        return UsageError(f"{source} is a tar archive; unpack it.")
    return UsageError(f"{source}, line {lines_before + 1}: not UTF-8 text; save the file as UTF-8.")


def parse_json_line(line: str, where: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise UsageError(f"{where}: not JSON ({cause}); write one value a line.") from error


def comma_separated(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def as_text(cell: Any) -> Any:
        """A spreadsheet would run a cell that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([headings, *(map(as_text, row) for row in rows)])
    return text.getvalue().removesuffix("\n")


def percent(fraction: float | None) -> str:
    """It never rounds up to 100.0, which would claim that no string is wrong."""
    if fraction is None:
        return "-"
    return f"{min(100 * fraction, 99.9) if fraction < 1 else 100:.1f}"


def window(lengths: Sequence[int]) -> str:
    return f"{lengths[0]}-{lengths[1]}"


def with_remarks(score: str, remarks: Sequence[str]) -> str:
    """Puts remarks in brackets after a score, as in "0.0 (1 of 3 diverged)"."""
    return f"{score} ({'; '.join(remarks)})" if remarks else score


def not_finite_remark(share: float | None) -> list[str]:
    """Gives the remark on a score whose outputs were not finite on this share of the strings."""
    if not share:
        return []
    return [f"{percent(max(share, 0.001))}% not finite"]  # It must never round to none.


def shown_score(score: parsing.Record) -> str:
    """Words a split's accuracy, as in "97.5" or "0.0 (100.0% not finite)"."""
    accuracy = percent(score["accuracy"] or 0.0)
    return with_remarks(accuracy, not_finite_remark(score.get("not_finite")))
