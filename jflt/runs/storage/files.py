"""Reads and writes whole files, so that a crash leaves either the old one or the new."""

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
    def __init__(self, path: Path, cause: object) -> None:
        reason = str(cause).strip().partition("\n")[0][:200]
        super().__init__(
            f"{path} is damaged or missing ({reason}); restore it from a copy, or train into "
            "another folder."
        )


class UnwritableError(UsageError):
    def __init__(self, path: Path, cause: object) -> None:
        reason = getattr(cause, "strerror", None) or str(cause).strip().partition("\n")[0][:200]
        super().__init__(
            f"cannot write {path} ({reason}). What was saved is intact; mend this and run the same "
            "command again, or choose another --out."
        )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong while a stored file is parsed means that it is damaged."""
    try:
        yield
    except (DamagedError, NewerFormatError, UnwritableError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise DamagedError(path, cause) from error


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnwritableError(path, error) from error


def require_writable(folder: Path) -> None:
    """Checks the folder, or the nearest of its parents that exists, without making anything."""
    with writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()


class NewerFormatError(UsageError):
    """A later release wrote this file."""


def read_document(path: Path) -> dict[str, Any]:
    with reading(path):
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise NewerFormatError(
                f"{path} has format {document['format']}, and this jflt reads up to {FORMAT}; "
                "upgrade jflt."
            )
    return document


def write_document(path: Path, document: dict[str, Any]) -> None:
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
