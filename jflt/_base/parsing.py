"""Turns a setting, given as a Python value or as the text of a flag, into a checked value.

The command line passes text straight through, so `Config(seeds="0-7")` and `--seeds=0-7` meet the
same code and get the same errors. Each parser takes the setting's name, which is only used in
messages, and its value. It returns the parsed value or raises `UsageError`.

A *window* is a range of string lengths, with both ends included.
"""

import math
import numbers
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError

Window = tuple[int, int]  # The shortest and the longest length.
Record = dict[str, Any]  # One row of results, as JSON and pandas take it.

MAX_LENGTH = 100_000
MAX_SEED = 2**32 - 1
_MAX_RANGE = 100_000
_RANGE = re.compile(r"\s*([0-9]{1,20})\s*(?:-\s*([0-9]{1,20})\s*)?")


def integer(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """Reads a whole number from `least` to `most`, both included."""
    if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,20}\s*", value):
        value = int(value)
    if isinstance(value, float) and value.is_integer():  # pandas and JSON write 8 as 8.0.
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UsageError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        raise UsageError(f"{name} must lie between {least} and {most:,}, not {value}.")
    return int(value)


def seed(name: str, value: Any) -> int:
    return integer(name, value, 0, MAX_SEED)


def number(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """Reads a finite number that is positive or, with `allow_zero`, not negative."""
    try:
        parsed = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed) or parsed < 0 or (parsed == 0 and not allow_zero):
        bound = "of 0 or more" if allow_zero else "above 0"
        raise UsageError(f"{name} must be a finite number {bound}, not {value!r}.")
    return parsed


def boolean(name: str, value: Any) -> bool:
    spelled = str(value).strip().lower()
    if spelled not in ("true", "1", "false", "0"):
        raise UsageError(f"{name} must be true or false, not {value!r}.")
    return spelled in ("true", "1")


def path(value: str | os.PathLike[str]) -> Path:
    """Expands a leading `~`. As in a shell, a `~name` that is nobody's home stays as it is."""
    return Path(os.path.expanduser(value))  # noqa: PTH111


def items(name: str, value: Any) -> list[Any]:
    """Splits text at its commas, or lists a collection. Any other value is a single item."""
    if isinstance(value, str):
        parts = [part.strip() for part in value.split(",") if part.strip()]
    else:
        parts = list(value) if isinstance(value, Iterable) else [value]
    if not parts:
        raise UsageError(f"{name} is empty; give at least one value.")
    return parts


def rates(name: str, value: Any) -> tuple[float, ...]:
    """Reads learning rates such as `0.01,0.001`, and drops any repeats."""
    return tuple(dict.fromkeys(number(name, part) for part in items(name, value)))


def seeds(name: str, value: Any) -> tuple[int, ...]:
    """Reads `0-7`, `0,3,5` or a mixture of the two, and drops any repeats."""
    found: list[int] = []
    for part in items(name, value):
        first, last = (seed(name, end) for end in _ends(name, part, "0-7"))
        if last < first:
            raise UsageError(f"{name} {part} is reversed; write {last}-{first}.")
        if last - first >= _MAX_RANGE:
            raise UsageError(f"{name} {part} holds more than {_MAX_RANGE:,} values.")
        found.extend(range(first, last + 1))
    return tuple(dict.fromkeys(found))


def window(name: str, value: Any, shortest: int = 1) -> Window:
    """Reads `2-50`, `(2, 50)` or a single length. No length may be below `shortest`."""
    first, last = (integer(name, end, shortest, MAX_LENGTH) for end in _ends(name, value, "2-50"))
    if last < first:
        raise UsageError(f"{name} {first}-{last} is reversed; write {last}-{first}.")
    return first, last


def windows(name: str, value: Any) -> tuple[Window, ...]:
    """Reads several windows, such as `2-50,51-100`. They may start at length 0."""
    parts = items(name, value)
    if len(parts) == 2 and all(isinstance(part, numbers.Integral) for part in parts):
        parts = [parts]  # (51, 100) is one window, and not two lengths.
    return tuple(window(name, part, shortest=0) for part in parts)


def _ends(name: str, value: Any, example: str) -> tuple[Any, Any]:
    """Returns the two ends of a range, not yet parsed. A single number is both ends."""
    if isinstance(value, tuple | list) and len(value) == 2:
        return value[0], value[1]
    if isinstance(value, float):
        return value, value
    if match := _RANGE.fullmatch(str(value)):
        return match[1], match[2] or match[1]
    raise UsageError(f"{name} must look like {example}, not {value!r}.")
