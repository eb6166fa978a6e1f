"""The errors that a user's mistake raises, and the check of names that many of them share.

Any other exception that leaves jflt is a bug. The command line prints a `UsageError` without a
traceback, so its message must give the cause and then the remedy.
"""

import difflib
from collections.abc import Collection


class UsageError(ValueError):
    """A mistake in what was asked for. Commands print its message and exit with status 2."""


class ImpossibleConfigError(UsageError):
    """Settings that are each valid do not go together. A sweep skips such points."""


def normalize_name(name: str) -> str:
    return str(name).strip().lower().replace("_", "-")


def choose(kind: str, name: str, choices: Collection[str]) -> str:
    """Returns the choice that `name` means, forgiving letter case and `_` for `-`.

    Args:
        kind: What is being chosen, such as "model", for the message.
        name: What the user wrote.
        choices: The valid names.

    Raises:
        UsageError: No choice matches. The message lists them all, and suggests the nearest.
    """
    exact_match_first = sorted(choices, key=lambda choice: choice != name)
    for choice in exact_match_first:
        if normalize_name(choice) == normalize_name(name):
            return choice
    hint = suggestion(name, choices)
    raise UsageError(f"unknown {kind} {name!r}.{hint} Choices: {', '.join(choices)}.")


def suggestion(name: str, choices: Collection[str]) -> str:
    """Returns " Did you mean 'x'?" to append to a message, or "" if no choice is near."""
    spellings = {normalize_name(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(normalize_name(name), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
