"""Groups items by a key. Unlike `itertools.groupby`, it needs no order among them."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_T = TypeVar("_T")


def grouped_by(items: Iterable[_T], key: Callable[[_T], Hashable]) -> list[list[_T]]:
    """The groups come in the order of their first items."""
    groups: dict[Hashable, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
