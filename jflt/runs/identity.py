"""What makes two runs the same, and the folder name that follows from it."""

import hashlib
import json
import re
from typing import Any

from jflt.architectures.naming import architecture_of, fingerprint_of
from jflt.config import SETTINGS, Config, settings

_SIZES = ("d_model", "heads", "layers")


def identity(config: Config) -> dict[str, Any]:
    """Of a resolved configuration, beside its strings: the task, the model and the recipe.

    Values at their defaults are left out, so a setting added later changes no old identity.
    """
    values = settings(config, "model", "recipe") | {
        "lang": config.language._fingerprint,
        "targets": config.targets,
        "model": fingerprint_of(config.model),
    }
    if config.task != "next":
        values["task"] = config.task
    if config.schedule != "constant":
        values["schedule_epochs"] = config.epochs
    return json.loads(json.dumps(_without_defaults(values)))  # tuples are lists once stored


def folder_name(config: Config) -> str:
    fixed = architecture_of(config.model).fixed
    sizes = "".join(f"{n[0]}{vars(config)[n]}" for n in _SIZES if n not in fixed)
    model = re.sub(r"[^A-Za-z0-9_]", "_", str(config.model).rpartition(":")[2])[:40]
    parts = config.language._slug, model, "" if "pos" in fixed else config.pos, sizes
    data = {name: value for name, value in settings(config, "data").items() if name != "task"}
    everything = _without_defaults(data) | identity(config)
    sha = hashlib.sha256(json.dumps(everything, sort_keys=True).encode())
    return "-".join([*filter(None, parts), sha.hexdigest()[:10]])


def _without_defaults(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in values.items()
        if value != {} and (name not in SETTINGS or value != SETTINGS[name].default)
    }
