"""Reads a user's text file, however an editor saved it."""

import codecs
from pathlib import Path

from jflt.errors import UsageError


def read_lines(path: str | Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    try:
        content = Path(path).expanduser().read_bytes()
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
