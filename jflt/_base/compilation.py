"""`jax.jit` for jflt's own programs: they are kept on disk, and only the recent ones in memory.

JAX has one cache on disk for the whole process. It points to jflt's folder only while one of these
programs is being compiled, so the caller's own code finds JAX as it left it.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from jflt._base import program_files
from jflt._base.containers import LruCache
from jflt._base.resources import usable_cores

_FOLDER, _LEAST_SECONDS = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
_TIDY_EVERY = 256  # A long sweep checks the folder again after this many programs.

# A sweep has a point under way on each core, and each point uses up to seven programs.
_in_memory = LruCache(32 + 7 * usable_cores())


class Program:
    """Is called as its function is. The first `static` arguments are hashable, not arrays."""

    def __init__(self, function: Callable[..., Any], static: int, **options: Any) -> None:
        self._function, self._static, self._options = function, static, options
        # This one serves to trace, lower or export the function, and is never called.
        self.jitted = jax.jit(function, static_argnums=range(static), **options)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(arguments).jitted(*arguments[self._static :])

    def bytes_needed(self, *arguments: Any) -> int:
        """Gives what this call would take on one device, without making it."""
        return self._compiled(arguments).bytes_needed

    def _compiled(self, arguments: tuple[Any, ...]) -> "_Instance":
        fixed, arrays = arguments[: self._static], arguments[self._static :]
        leaves, structure = jax.tree.flatten(arrays)
        key = self, fixed, structure, *map(_kind_of, leaves)
        return _in_memory.get(key, lambda: _Instance(self._bound(fixed))).compiled_for(arrays)

    def _bound(self, fixed: tuple[Any, ...]) -> Any:
        """JAX keeps what it compiles as long as the function lives, so each gets a new one."""

        def bound(*arrays: Any) -> Any:
            return self._function(*fixed, *arrays)

        bound.__name__ = self._function.__name__
        return jax.jit(bound, **self._options)


def program(static: int, **options: Any) -> Callable[[Callable[..., Any]], Program]:
    """Decorates a function. The options are those of `jax.jit`."""
    return functools.partial(Program, static=static, **options)


def _kind_of(leaf: Any) -> tuple[Any, ...]:
    return type(leaf), *(getattr(leaf, name, None) for name in ("shape", "dtype", "sharding"))


class _Instance:
    """A program for arrays of one kind. It is compiled once, however many threads call it."""

    def __init__(self, jitted: Any) -> None:
        self.jitted, self._lock = jitted, threading.Lock()
        self._compiled: Any = None

    def compiled_for(self, arrays: tuple[Any, ...]) -> "_Instance":
        with self._lock:
            if self._compiled is None:
                lowered = self.jitted.lower(*arrays)
                with _disk.in_use():
                    self._compiled = lowered.compile()  # A call of `jitted` finds it in memory.
        return self

    @property
    def bytes_needed(self) -> int:
        found = self._compiled.memory_analysis()
        return found.argument_size_in_bytes + found.output_size_in_bytes + found.temp_size_in_bytes


class _Disk:
    """Lends JAX's cache to threads that compile at once; the last to leave gives it back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = self._uses = 0
        self._replaced: dict[str, tuple[Any, Any]] = {}  # It holds the caller's value and ours.

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                self._borrow()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._give_back()

    def _borrow(self) -> None:
        if not self._replaced:
            settings = jax.config.values
            if settings[_FOLDER] or not settings["jax_enable_compilation_cache"]:
                return  # The caller has a cache of their own, or wants none.
            ours = {_FOLDER: str(program_files.folder()), _LEAST_SECONDS: 0}
            self._replaced = {name: (settings[name], value) for name, value in ours.items()}
            for name, value in ours.items():
                jax.config.update(name, value)
            reset_cache()
        if self._uses % _TIDY_EVERY == 0:
            program_files.tidy()
        self._uses += 1

    def _give_back(self) -> None:
        if self._replaced:
            for name, (theirs, ours) in self._replaced.items():
                if jax.config.values[name] == ours:  # Another thread may have set its own since.
                    jax.config.update(name, theirs)
            reset_cache()
            self._replaced = {}


_disk = _Disk()
