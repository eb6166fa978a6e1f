"""What makes two runs the same, and the folder name that follows from it."""

import hashlib
import json
from typing import Any

from jflt.config import RECURRENT_MODELS, SETTINGS, Config, settings


def identity(config: Config) -> dict[str, Any]:
    """Of a resolved configuration, beside its strings: the task, the model and the recipe.

    Values at their defaults are left out, so a setting added later changes no old identity.
    """
    values = settings(config, "model", "recipe") | {
        "lang": config.language._fingerprint,
        "targets": config.targets,
    }
    if config.task != "next":
        values["task"] = config.task
    if config.schedule != "constant":
        values["schedule_epochs"] = config.epochs
    return _without_defaults(values)


def folder_name(config: Config) -> str:
    if config.model in RECURRENT_MODELS:
        shape = f"d{config.d_model}l{config.layers}"
    else:
        shape = f"{config.pos}-d{config.d_model}h{config.heads}l{config.layers}"
    data = {name: value for name, value in settings(config, "data").items() if name != "task"}
    everything = _without_defaults(data) | identity(config)
    sha = hashlib.sha256(json.dumps(everything, sort_keys=True).encode())
    return f"{config.language._slug}-{config.model}-{shape}-{sha.hexdigest()[:10]}"


def _without_defaults(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in values.items()
        if value != {} and (name not in SETTINGS or value != SETTINGS[name].default)
    }
