"""The options of the built-in models and positional schemes, which `model_args` sets."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from jflt import parsing
from jflt.errors import UsageError

ModelArgs = tuple[tuple[str, Any], ...]


def _option(default: Any, parse: Callable[[str, Any], Any] = parsing.boolean) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse})


def _length(least: int) -> Callable[[str, Any], int]:
    return lambda name, value: parsing.integer(name, value, least, 10 * parsing.MAX_LENGTH)


def _rate(name: str, value: Any) -> float:
    if (rate := parsing.number(name, value, allow_zero=True)) >= 1:
        raise UsageError(f"{name} must be below 1, not {value!r}.")
    return rate


@dataclasses.dataclass(frozen=True)
class Options:
    """See docs/models.md. Stored identities leave defaults out, so a default never changes."""

    readout_bias: bool | None = _option(None)  # None leaves it to the model
    attention_bias: bool | None = _option(None)
    pre_norm: bool = _option(False)
    dropout: float = _option(0.0, _rate)
    log_length: bool = _option(False)
    depth_scaled_init: bool = _option(False)
    max_offset: int = _option(0, _length(0))
    max_distance: int = _option(16, _length(1))
    max_position: int = _option(2048, _length(1))
    denominator: int = _option(100, _length(1))
    segment: int = _option(16, _length(1))
    memory: int = _option(16, _length(0))
    negative_eigenvalues: bool = _option(False)


OPTIONS = {field.name: field for field in dataclasses.fields(Options)}


def split_outside_brackets(text: str) -> list[str]:
    """At its commas, so that `sizes=(8,8),depth=2` has two parts."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def read_pairs(name: str, value: Any) -> ModelArgs:
    """Reads `a=1,b=2`, a mapping, or pairs."""
    given = value.items() if isinstance(value, Mapping) else value
    args: dict[str, Any] = {}
    if isinstance(given, str):
        given = split_outside_brackets(given)
    for part in parsing.items(name, given) if given else ():
        pair = part.split("=", 1) if isinstance(part, str) else part
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(f"{name} takes name=value pairs, not {part!r}.")
        args[str(pair[0]).strip()] = pair[1]
    return tuple(args.items())
