"""`@program`, which is `jax.jit` with a bounded cache in memory and a cache on disk.

JAX does all the compiling, and all the reading and writing of compiled programs. This module only
decides how long they are kept. It is needed for four reasons, each of which has a test in
tests/base/test_caches.py:

1. `jax.jit` keeps what it has compiled for as long as the function lives. A sweep compiles anew for
   each shape of model, and would grow by tens of megabytes with each. See `Program`.
2. Compiling takes most of a short run's time, so programs are kept on disk. But JAX has one folder
   for the whole process, and ignores a new one once it has used the first. If jflt simply set it,
   the caller's programs would end up there, and the caller could not choose another. See
   `_DiskCacheSettings`.
3. JAX writes an entry in place and never replaces it. One that a kill has cut short would cause a
   warning and a compilation in every later run. See `tidy_disk_cache`.
4. JAX's bound, `jax_compilation_cache_max_size`, needs a second file beside each entry. If one is
   missing, as after a kill, JAX never stores a program again. See `tidy_disk_cache`.
"""

import contextlib
import functools
import importlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from jflt._base.containers import LruCache
from jflt._base.files import cache_folder
from jflt._base.resources import usable_cores

MAX_DISK_BYTES = 256_000_000
_TIDY_EVERY = 256  # A long sweep checks the folder again after this many programs.
_CHECKED_FILE = "checked.json"
_ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"
_FOLDER_SETTING = "jax_compilation_cache_dir"
_MIN_SECONDS_SETTING = "jax_persistent_cache_min_compile_time_secs"

# A sweep has a point under way on each core, and each point uses up to seven programs.
_in_memory = LruCache(32 + 7 * usable_cores())


def program(static: int, **options: Any) -> Callable[[Callable[..., Any]], "Program"]:
    """Decorates a function in place of `jax.jit`.

    Args:
        static: How many of the function's first arguments are hashable values and not arrays.
        **options: Passed on to `jax.jit`.

    Example:
        @program(static=1)
        def logits(module, params, tokens):
            return module.apply(params, tokens)
    """
    return functools.partial(Program, static=static, **options)


class Program:
    """A compiled function. Call it as the function itself, but with positional arguments only.

    Each combination of static arguments and array shapes gets a `jax.jit` of a new function. When
    that falls out of the cache in memory, JAX frees what it had compiled for it.

    Attributes:
        jitted: A plain `jax.jit` of the function, for tracing, lowering or exporting it.
    """

    def __init__(self, function: Callable[..., Any], static: int, **options: Any) -> None:
        self._function, self._static, self._options = function, static, options
        self.jitted = jax.jit(function, static_argnums=range(static), **options)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled_for(arguments).jitted(*arguments[self._static :])

    def bytes_needed(self, *arguments: Any) -> int:
        """Returns the memory that this call would take on one device, without making the call."""
        sizes = self._compiled_for(arguments).executable.memory_analysis()
        return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes

    def _compiled_for(self, arguments: tuple[Any, ...]) -> "_Specialization":
        static, arrays = arguments[: self._static], arguments[self._static :]
        leaves, structure = jax.tree.flatten(arrays)
        key = (self, static, structure, *map(_signature_of, leaves))
        specialization = _in_memory.get(key, lambda: self._specialize(static))
        specialization.compile_once(arrays)
        return specialization

    def _specialize(self, static: tuple[Any, ...]) -> "_Specialization":
        def of_arrays(*arrays: Any) -> Any:
            return self._function(*static, *arrays)

        of_arrays.__name__ = self._function.__name__  # Profiles and cache entries show this name.
        return _Specialization(jax.jit(of_arrays, **self._options))


def _signature_of(leaf: Any) -> tuple[Any, ...]:
    """Returns those properties of an argument for which JAX compiles anew when they change."""
    return type(leaf), *(getattr(leaf, name, None) for name in ("shape", "dtype", "sharding"))


class _Specialization:
    """A program for one choice of static arguments and array shapes."""

    def __init__(self, jitted: Any) -> None:
        self.jitted = jitted
        self.executable: Any = None
        self._lock = threading.Lock()

    def compile_once(self, arrays: tuple[Any, ...]) -> None:
        """Compiles ahead of the first call of `jitted`, which then finds the result in memory."""
        with self._lock:
            if self.executable is None:
                lowered = self.jitted.lower(*arrays)
                with _disk_settings.applied():
                    self.executable = lowered.compile()


class _DiskCacheSettings:
    """Points JAX's cache on disk to jflt's folder, only while one of jflt's programs compiles.

    Several threads may compile at once. The first changes the settings and the last restores them.
    A caller who has set a folder, or has turned the cache off, is left with that choice.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads_compiling = 0
        self._compilations = 0
        self._replaced: dict[str, tuple[Any, Any]] = {}  # Each is the caller's value and jflt's.

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        try:
            with self._lock:
                self._threads_compiling += 1
                self._apply()
            yield
        finally:
            with self._lock:
                self._threads_compiling -= 1
                if self._threads_compiling == 0:
                    self._restore()

    def _apply(self) -> None:
        if not self._replaced:
            current = jax.config.values
            if current[_FOLDER_SETTING] or not current["jax_enable_compilation_cache"]:
                return
            wanted = {_FOLDER_SETTING: str(disk_cache_folder()), _MIN_SECONDS_SETTING: 0}
            self._replaced = {name: (current[name], value) for name, value in wanted.items()}
            for name, value in wanted.items():
                jax.config.update(name, value)
            reset_cache()
        if self._compilations % _TIDY_EVERY == 0:
            tidy_disk_cache()
        self._compilations += 1

    def _restore(self) -> None:
        if not self._replaced:
            return
        for name, (previous, applied) in self._replaced.items():
            if jax.config.values[name] == applied:  # Another thread may have changed it since.
                jax.config.update(name, previous)
        reset_cache()
        self._replaced = {}


_disk_settings = _DiskCacheSettings()


def disk_cache_folder() -> Path:
    return cache_folder() / "xla"


def tidy_disk_cache() -> None:
    """Removes damaged entries, and the least recently used ones beyond `MAX_DISK_BYTES`.

    Decompressing a full cache takes seconds, so an entry is checked only once: `checked.json`
    records the size and modification time with which it was found intact. Processes need no lock
    for this, because the worst that a race can do is to have a program compiled again.
    """
    checked = _read_checked()
    kept: dict[str, list[int]] = {}
    bytes_left = MAX_DISK_BYTES
    for path, status in _entries_by_last_use():
        stamp = [status.st_size, status.st_mtime_ns]
        fits = status.st_size <= bytes_left
        with contextlib.suppress(OSError):
            if fits and (checked.get(path.name) == stamp or _is_intact(path)):
                kept[path.name] = stamp
                bytes_left -= status.st_size
            else:
                path.unlink()
    if kept != checked:
        with contextlib.suppress(OSError):
            (disk_cache_folder() / _CHECKED_FILE).write_text(json.dumps(kept))


def _read_checked() -> dict[str, list[int]]:
    try:
        return dict(json.loads((disk_cache_folder() / _CHECKED_FILE).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _entries_by_last_use() -> list[tuple[Path, os.stat_result]]:
    """Lists JAX's entries, with the one that was read or written last in front."""
    entries = []
    for path in disk_cache_folder().glob("*-cache"):
        with contextlib.suppress(OSError):
            entries.append((path, path.stat()))
    return sorted(entries, key=lambda entry: -max(entry[1].st_atime, entry[1].st_mtime))


def _is_intact(path: Path) -> bool:
    """Says whether an entry can be decompressed to its end.

    JAX compresses with Zstandard where Python or a package provides it, and otherwise with zlib.
    """
    content = path.read_bytes()
    is_zstandard = content.startswith(_ZSTANDARD_MAGIC)
    libraries = ["compression.zstd", "zstandard"] if is_zstandard else ["zlib"]
    for library in libraries:
        try:
            return bool(importlib.import_module(library).decompress(content))
        except ImportError:
            continue
        except Exception:  # Each library raises an error of a different type.
            return False
    return True  # Another environment wrote it, and this one's JAX never asks for it.
