"""The two versions of the recipe, the way in which a run is trained.

Folders of format 2 came with three corrections to training, which `corrections_to` lists. A run
that was stored in format 1 must go on as it began. So if one of the corrections concerns it, it is
read with `recipe_version=1`, which leaves them out. `format_1.py` has all else that such folders
need.
"""

from collections.abc import Mapping
from typing import Any

from jflt._base.parsing import Record

CURRENT_RECIPE = 2

_IGNORED_THE_LOSS = ("lm", "masked", "permuted")


def corrections_to(settings: Mapping[str, Any]) -> list[str]:
    """Says in words how version 1 of the recipe trains these settings otherwise than version 2.

    Args:
        settings: A run's settings by name, with the task filled in.

    Returns:
        One phrase for each difference. If there is none, the two versions are the same run.
    """
    found = []
    if settings.get("task") == "state":
        found.append("the state task has members only, and a sigmoid for each state")
    if settings.get("optimizer") == "adamw" and settings.get("weight_decay") != 0:
        found.append("AdamW decays every weight")
    if settings.get("also"):
        found.append("a language's test strings may be among another's training strings")
    return found


def current_settings(stored: Record) -> Record:
    """Returns the settings with which today's code trains as the release that stored these did.

    Args:
        stored: The `config` of a stored file. Only that of format 1 lacks `recipe_version`.
    """
    if "recipe_version" in stored:
        return stored
    settings = stored | {"recipe_version": 1 if corrections_to(stored) else CURRENT_RECIPE}
    if stored.get("task") in _IGNORED_THE_LOSS and stored.get("loss") == "mse":
        settings["loss"] = None  # This was the default, and these tasks never used it.
    return settings
