"""The options of models and positional schemes, and the `model_args` that set them."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jflt._base import parsing
from jflt._base.errors import UsageError

ModelArgs = tuple[tuple[str, Any], ...]


class Option(NamedTuple):
    """Stored identities leave defaults out, so a default never changes."""

    name: str
    default: Any
    parse: Callable[[str, Any], Any] = parsing.boolean


def length(name: str, default: int, least: int = 1) -> Option:
    """Makes an option that counts positions."""
    return count(name, default, least, 10 * parsing.MAX_LENGTH)


def count(name: str, default: int, least: int = 1, most: int = 1_000) -> Option:
    return Option(name, default, functools.partial(parsing.integer, least=least, most=most))


def rate(name: str) -> Option:
    """Makes an option that is a probability below 1, and 0 by default."""
    return Option(name, 0.0, _rate)


def _rate(name: str, value: Any) -> float:
    if (parsed := parsing.number(name, value, allow_zero=True)) >= 1:
        raise UsageError(f"{name} must be below 1, not {value!r}.")
    return parsed


def split_outside_brackets(text: str) -> list[str]:
    """Splits text at its commas, so that `sizes=(8,8),depth=2` has two parts."""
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
