"""Times rivals in turns, so that a noisy machine slows them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Work = Callable[[], object]
Clock = Callable[[], float]
_Name = TypeVar("_Name")


def seconds(work: Work, clock: Clock = time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def race(
    rivals: Mapping[_Name, Work], rounds: int = 5, clock: Clock = time.perf_counter
) -> dict[_Name, float]:
    """Gives median seconds of each, after one run that compiles and warms it."""
    for work in rivals.values():
        work()
    laps = [{name: seconds(work, clock) for name, work in rivals.items()} for _ in range(rounds)]
    return {name: statistics.median(lap[name] for lap in laps) for name in rivals}
