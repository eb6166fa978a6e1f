"""General containers that the standard library lacks: a registry, a cache and a grouping."""

import collections
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar


class Named(Protocol):
    """Anything that has a name, and so can be put in a `Registry`."""

    @property
    def name(self) -> str: ...


_T = TypeVar("_T")
_Entry = TypeVar("_Entry", bound=Named)


class Registry(Mapping[str, _Entry], Generic[_Entry]):
    """A table of named things, such as the tasks or the models, in the order they were added."""

    def __init__(self, *entries: _Entry) -> None:
        self._entries: dict[str, _Entry] = {}
        for entry in entries:
            self.register(entry)

    def register(self, entry: _Entry) -> None:
        """Adds an entry. Stored runs refer to entries by name, so a name is never given twice."""
        if entry.name in self._entries:
            raise ValueError(f"the name {entry.name!r} is taken")
        self._entries[entry.name] = entry

    def __getitem__(self, name: str) -> _Entry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class LruCache:
    """Keeps the `size` values that were used most recently.

    Unlike `functools.lru_cache`, it builds a value only once when several threads ask for it at
    the same time, and its key need not be the arguments of the function that builds the value.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: collections.OrderedDict[Hashable, Any] = collections.OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable, build: Callable[[], _T]) -> _T:
        """Returns the value stored under `key`, and calls `build` for it if there is none."""
        with self._lock:
            if key not in self._values:
                self._values[key] = build()
            self._values.move_to_end(key)
            if len(self._values) > self._size:
                self._values.popitem(last=False)
            return self._values[key]


def grouped_by(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    """Returns the groups of items with equal keys, in the order of their first items.

    Unlike `itertools.groupby`, it does not need the items of a group to be adjacent.
    """
    groups: dict[Hashable, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
