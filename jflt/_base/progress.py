"""Reports the progress of a loop that is usually quick, but only once it turns out to be slow.

The notices go to the logger "jflt", which the command line prints on standard error.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

_Item = TypeVar("_Item")
_SECONDS = 5.0  # The time before the first notice, and between any two.


def reported(items: Iterable[_Item], doing: str, total: int = 0) -> Iterator[_Item]:
    """Yields the items, and logs every few seconds how many are done.

    Args:
        items: What the loop goes through.
        doing: Opens each notice, as "Parsing" does in "Parsing: 120 of 1,000."
        total: The number of items. It is needed only if `items` has no length.
    """
    total = len(items) if isinstance(items, Sized) else total
    due = time.monotonic() + _SECONDS
    for done, item in enumerate(items):
        if time.monotonic() > due:
            logging.getLogger("jflt").info("%s: %s of %s.", doing, f"{done:,}", f"{total:,}")
            due = time.monotonic() + _SECONDS
        yield item
