"""What makes two runs the same, and the folder name that follows from it."""

import hashlib
import json
import re
from typing import Any

from jflt.runs.config import SETTINGS, usual_value
from jflt.runs.experiment import Experiment
from jflt.runs.recipe_versions import CURRENT_RECIPE
from jflt.tasks.catalogue import DEFAULT_TASK

_SIZES = ("d_model", "heads", "layers")
# What a setting stands for when it is missing from an identity.
_DEFAULTS = {name: usual_value(name) for name in SETTINGS}
_DEFAULTS |= {"loss": "mse", "recipe_version": CURRENT_RECIPE}


def identity(experiment: Experiment) -> dict[str, Any]:
    """Gives what, beside its strings, makes a run: its task, its model and its recipe.

    Values at their defaults are left out, so a setting added later changes no old identity.
    """
    values = experiment.settings_in("model", "recipe") | experiment.task.settings
    values["lang"] = experiment.task.language.fingerprint
    values["model"] = experiment.model.spec.fingerprint
    values |= {"also": experiment.settings["also"], "pair": experiment.settings["pair"]}
    if values["task"] == DEFAULT_TASK.name:
        del values["task"]
    if experiment.recipe.span:
        values[f"schedule_{experiment.ensemble.unit}"] = experiment.recipe.span
    return json.loads(json.dumps(_without_defaults(values)))  # Tuples are lists once stored.


def folder_name(experiment: Experiment) -> str:
    heeded = experiment.model.effective_sizes
    sizes = "".join(f"{name[0]}{heeded[name]}" for name in _SIZES if name in heeded)
    model = re.sub(r"[^A-Za-z0-9_]", "_", experiment.model.spec.name.rpartition(":")[2])[:40]
    parts = experiment.task.language.slug, model, heeded.get("pos"), sizes
    data = experiment.settings_in("data")
    del data["task"]  # The identity has it, unless it is the default.
    everything = _without_defaults(data) | identity(experiment)
    sha = hashlib.sha256(json.dumps(everything, sort_keys=True).encode())
    return "-".join([*filter(None, parts), sha.hexdigest()[:10]])


def differences(stored: dict[str, Any], asked: dict[str, Any]) -> list[str]:
    """Says in words how two identities, or two sets of settings, differ."""

    def shown(values: dict[str, Any], name: str) -> object:
        return values.get(name, _DEFAULTS.get(name))

    return [
        f"{name} is {shown(stored, name)} there and {shown(asked, name)} here"
        for name in stored | asked
        if stored.get(name) != asked.get(name)
    ]


def _without_defaults(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in values.items()
        if value != {} and (name not in SETTINGS or value not in (None, _DEFAULTS[name]))
    }
