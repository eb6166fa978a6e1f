"""Keeps the folder of XLA's compiled programs whole and bounded.

JAX writes an entry in place and never writes it again, so one that a crash cut short would stay
useless. Its own bound reads the whole folder at each write, and fails on entries from before.
"""

import contextlib
import importlib
import json
import os
from pathlib import Path

from jflt._base.files import cache_folder

MOST_BYTES = 256_000_000
_CHECKED = "checked.json"  # It has the size and time of each entry when that was found whole.
_ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"


def folder() -> Path:
    return cache_folder() / "xla"


def tidy() -> None:
    """Removes damaged entries, and the least recently used beyond the bound.

    Processes need no lock for this: the worst that a race does is to compile a program again.
    """
    checked, kept, room = _read_checked(), {}, MOST_BYTES
    for path, status in _latest_first():
        stamp = [status.st_size, status.st_mtime_ns]
        with contextlib.suppress(OSError):
            if status.st_size <= room and (checked.get(path.name) == stamp or _is_whole(path)):
                kept[path.name] = stamp
                room -= status.st_size
            else:
                path.unlink()
    if kept != checked:
        with contextlib.suppress(OSError):
            (folder() / _CHECKED).write_text(json.dumps(kept))


def _read_checked() -> dict[str, list[int]]:
    try:
        return dict(json.loads((folder() / _CHECKED).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _latest_first() -> list[tuple[Path, os.stat_result]]:
    entries = []
    for path in folder().glob("*-cache"):
        with contextlib.suppress(OSError):
            entries.append((path, path.stat()))
    return sorted(entries, key=lambda entry: -max(entry[1].st_atime, entry[1].st_mtime))


def _is_whole(path: Path) -> bool:
    """JAX compresses with Zstandard where that is installed, and otherwise with zlib."""
    content = path.read_bytes()
    is_zstandard = content.startswith(_ZSTANDARD_MAGIC)
    for name in ("compression.zstd", "zstandard") if is_zstandard else ("zlib",):
        try:
            return bool(importlib.import_module(name).decompress(content))
        except ImportError:
            continue
        except Exception:  # Each library has an error of its own.
            return False
    return True  # It is another environment's, and this one's JAX never asks for it.
