"""Writes files so that a failure leaves the old contents or the new, and never a part of them."""

import contextlib
import os
import uuid
from collections.abc import Mapping
from pathlib import Path


def write_bytes(path: Path, content: bytes) -> None:
    """Writes one file, in place of any that is there.

    Args:
        path: The file. Its folder must exist.
        content: All of its bytes.

    Raises:
        OSError: The file could not be written. Any file that was there is unchanged.

    Example:
        write_bytes(Path("scores.json"), b"{}")
    """
    temporary = _temporary_beside(path)
    try:
        _write_to_disk(temporary, content)
        temporary.replace(path)
    finally:
        _remove(temporary)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Writes several files that belong together, and makes any folders that they need.

    No file gets its name until all of them are on the disk, so a full disk changes nothing. After
    an error or an interrupt, the new files and folders are removed again. A file that was there
    keeps its old contents, unless it was already replaced when the renaming of a later one failed.

    Args:
        contents: The bytes of each file, by its path.

    Raises:
        OSError: A file or folder could not be written.

    Example:
        write_files({Path("data/train.txt"): b"01", Path("data/test.txt"): b"0011"})
    """
    temporaries = {path: _temporary_beside(path) for path in contents}
    with contextlib.ExitStack() as undo:
        for path, temporary in temporaries.items():
            for folder in reversed(path.parents):
                if not folder.exists():
                    folder.mkdir(exist_ok=True)
                    undo.callback(_remove, folder)
            undo.callback(_remove, temporary)
            _write_to_disk(temporary, contents[path])
        for path, temporary in temporaries.items():
            if not path.exists():
                undo.callback(_remove, path)
            temporary.replace(path)
        undo.pop_all()


def _temporary_beside(path: Path) -> Path:
    """Renaming is atomic only within a file system, so the temporary file shares the folder."""
    # The name is cut short so that a file with the longest name allowed can still be written.
    return path.with_name(f".{path.name[:48]}.{uuid.uuid4().hex[:8]}.tmp")


def _write_to_disk(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _remove(path: Path) -> None:
    """Removes a file or an empty folder, without hiding the error that made this necessary."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()
