"""How many cores and how much memory this process may use.

The machine's totals are not enough: a container or a Slurm job is usually allowed less, through
Linux's control groups (cgroups). The layers above size their thread pools with `usable_cores`, and
call `require_memory` before large allocations, so that a size that cannot fit gives a message
instead of getting the process killed.
"""

import ctypes
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from jflt._base.errors import UsageError

_CGROUP_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Returns the number of cores that the CPU affinity and the control group allow."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min([allowed or 1, *cgroup_core_limits()]))


@functools.cache
def memory_capacity() -> int:
    """Returns the bytes of memory in this machine, or the control group's limit if it is lower."""
    return min([psutil.virtual_memory().total, *cgroup_memory_limits()])


def require_memory(what: str, needed: float, available: int | None = None) -> None:
    """Refuses work that cannot fit in memory.

    Args:
        what: Names the work for the message, as in "one batch of this model".
        needed: An estimate of its size in bytes.
        available: The bytes that it may take. The default is `memory_capacity()`.

    Raises:
        UsageError: More is needed than is available.
    """
    available = available or memory_capacity()
    if needed > available:
        raise UsageError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and there are "
            f"{available / 1e9:,.1f} GB; ask for a smaller size."
        )


def release_freed_memory() -> None:
    """Hands memory that was freed back to the operating system.

    glibc keeps the holes that discarded compiled programs leave until it is asked to release them.
    With any other C library this does nothing.
    """
    try:
        trim = ctypes.CDLL(None).malloc_trim
    except (AttributeError, OSError, TypeError):  # Windows refuses None with a TypeError.
        return
    trim(0)


def cgroup_memory_limits() -> list[int]:
    """Returns the limit in bytes of this process's control group and of each group above it."""
    version_2 = _read_limits("memory", "memory.max")
    version_1 = _read_limits("memory", "memory.limit_in_bytes")
    return [numbers[0] for numbers in version_2 + version_1]


@functools.cache
def cgroup_core_limits() -> list[float]:
    """Returns the CPU quotas of the same groups, in cores. A quota may be a fraction."""
    version_2 = _read_limits("cpu", "cpu.max")
    version_1 = _read_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return [quota / period for quota, period in version_2 + version_1 if quota > 0]


def _read_limits(controller: str, *file_names: str) -> list[list[int]]:
    """Returns the numbers in these files, as one list for each group that sets the limit."""
    limits = []
    for folder in _cgroup_folders(controller):
        try:
            words = " ".join((folder / name).read_text() for name in file_names).split()
            limits.append([int(word) for word in words])
        except (OSError, ValueError):
            # The file belongs to the other version of cgroups, or says `max` for "no limit".
            continue
    return limits


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yields the folder of this process's control group, and those of the groups above it.

    In a container the group's path may not be mounted, but then the root folder is the group.
    """
    if not _CGROUP_MEMBERSHIPS.exists():
        return
    for line in _CGROUP_MEMBERSHIPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for ancestor in (group, *group.parents):
                yield _CGROUP_MOUNT / controllers / ancestor
