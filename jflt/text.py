"""Text in and out: a user's file, however an editor saved it, and figures as they are shown."""

import codecs
from collections.abc import Sequence
from pathlib import Path

from jflt import parsing
from jflt.errors import UsageError


def read_lines(path: str | Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    try:
        content = parsing.path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path} ({error.strerror}).") from error
    return decode_lines(content, str(path))


def decode_lines(content: bytes, source: str) -> list[tuple[int, str]]:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{source} is not UTF-8 text; save it as UTF-8.")
    lines = enumerate(map(str.strip, text.splitlines()), start=1)
    return [(number, line) for number, line in lines if line]


def percent(fraction: float | None) -> str:
    """Never rounds up to 100.0, which would claim that no string is wrong."""
    if fraction is None:
        return "-"
    return f"{min(100 * fraction, 99.9) if fraction < 1 else 100:.1f}"


def window(lengths: Sequence[int]) -> str:
    return f"{lengths[0]}-{lengths[1]}"
