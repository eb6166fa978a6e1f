"""Refuses work that cannot fit in memory, and returns what is no longer used."""

import ctypes
import functools

import psutil

from jflt._base import cgroups
from jflt._base.errors import UsageError


@functools.cache
def capacity() -> int:
    """Gives the bytes of memory in this machine, or in the process's control group if fewer."""
    return min([psutil.virtual_memory().total, *cgroups.memory_limits()])


def require(what: str, needed: float, available: int | None = None) -> None:
    available = available or capacity()
    if needed > available:
        raise UsageError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and there are "
            f"{available / 1e9:,.1f} GB; ask for a smaller size."
        )


def return_freed() -> None:
    """glibc keeps the holes that dropped programs leave, until it is asked. Others need no call."""
    try:
        trim = ctypes.CDLL(None).malloc_trim
    except (AttributeError, OSError, TypeError):  # Windows refuses None with a TypeError.
        return
    trim(0)
