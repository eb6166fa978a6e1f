"""How many cores this process may use."""

import math
import os

from jflt._base import cgroups


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min([allowed or 1, *cgroups.core_limits()]))
