"""The limits of this process's own control group, as a container or a Slurm job sets them."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

_OWN, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limits() -> list[int]:
    """Gives bytes, for the group and for each above it that has a limit."""
    return [
        own[0]
        for name in ("memory.max", "memory.limit_in_bytes")
        for own in _numbers("memory", name)
    ]


@functools.cache
def core_limits() -> list[float]:
    quotas = [
        *_numbers("cpu", "cpu.max"),
        *_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return [quota / period for quota, period in quotas if quota > 0]


def _numbers(controller: str, *names: str) -> Iterator[list[int]]:
    """A file is missing in the other version of cgroups, and holds `max` if there is no limit."""
    for folder in _folders(controller):
        with contextlib.suppress(OSError, ValueError):
            yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _folders(controller: str) -> Iterator[Path]:
    """In a container the group's own path may not be mounted, but then the root is the group."""
    for line in _OWN.read_text().splitlines() if _OWN.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_MOUNT / controllers / own for own in (group, *group.parents))
