"""Reads and writes the files of a run folder, and turns failures into errors with a remedy.

A file is always written whole and then renamed, so a crash leaves either the old one or the new.
A document is a JSON file with the key `format`, the version of the stored formats.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError
from jflt._base.files import write_atomically

FORMAT = 2
CONFIG, STRINGS, HISTORY, RESULT = "config.json", "strings.npz", "history.json", "result.json"


class DamagedError(UsageError):
    """A stored file is missing, or is not what jflt wrote."""

    def __init__(self, path: Path, cause: object) -> None:
        reason = _first_line(cause)
        super().__init__(
            f"{path} is damaged or missing ({reason}); restore it from a copy, or train into "
            "another folder."
        )


class NewerFormatError(UsageError):
    """A later release wrote this file."""


class UnwritableError(UsageError):
    """A file cannot be written, for example because the disk is full."""

    def __init__(self, path: Path, cause: object) -> None:
        reason = getattr(cause, "strerror", None) or _first_line(cause)
        super().__init__(
            f"cannot write {path} ({reason}). What was saved is intact; mend this and run the same "
            "command again, or choose another --out."
        )


def _first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0][:200]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong while this file is read and parsed into a `DamagedError`."""
    try:
        yield
    except (DamagedError, NewerFormatError, UnwritableError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise DamagedError(path, cause) from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns an `OSError` into an `UnwritableError` for this path."""
    try:
        yield
    except OSError as error:
        raise UnwritableError(path, error) from error


def require_writable(folder: Path) -> None:
    """Checks the folder, or the nearest of its parents that exists, without making anything."""
    with writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def read_document(path: Path) -> dict[str, Any]:
    """Reads a JSON file of this format or an earlier one."""
    with reading(path):
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise NewerFormatError(
                f"{path} has format {document['format']}, and this jflt reads up to {FORMAT}; "
                "upgrade jflt."
            )
    return document


def write_document(path: Path, document: dict[str, Any]) -> None:
    """Writes a JSON file with the current format. JSON has no NaN, so it must hold none."""
    write_bytes(path, json.dumps({"format": FORMAT} | document, allow_nan=False).encode() + b"\n")


def sync_folder(path: Path) -> None:
    """Makes the names in a folder outlast a power cut, where the file system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path):
        write_atomically(path, content)
