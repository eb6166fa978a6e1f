"""Progress of work that is usually quick, as notices that start only when it is not."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

_Item = TypeVar("_Item")
_SECONDS = 5.0  # before the first notice, and between two


def reported(items: Iterable[_Item], doing: str, total: int = 0) -> Iterator[_Item]:
    """Yields the items. `total` is needed only where they have no length."""
    total = len(items) if isinstance(items, Sized) else total
    due = time.monotonic() + _SECONDS
    for done, item in enumerate(items):
        if time.monotonic() > due:
            logging.getLogger("jflt").info("%s: %s of %s.", doing, f"{done:,}", f"{total:,}")
            due = time.monotonic() + _SECONDS
        yield item
