"""What makes two runs the same, and the folder name that follows from it.

Training into an existing folder goes on with the run that is there, so jflt must know whether it is
the same run. It is if it has the same strings and the same identity: the task, the model and the
recipe. Seeds, learning rates, the engine and, as a rule, the length of training are no part of it.

Identities are stored in `config.json`, and folder names find old runs again, so neither may change.
"""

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
    """Returns the settings that make the run, apart from its strings, as they are stored.

    Values at their defaults are left out, so a setting that is added later changes no old identity.
    For example, `--lang=parity --pos=cos --seeds=0-3` has the identity
    `{"lang": "parity", "targets": "end", "pos": "cos", "d_ffn": 32}`.
    """
    values = experiment.settings_in("model", "recipe") | experiment.task.settings
    values["lang"] = experiment.task.language.fingerprint
    values["model"] = experiment.model.spec.fingerprint
    values |= {name: experiment.settings[name] for name in ("also", "pair", "spans")}
    if values["task"] == DEFAULT_TASK.name:
        del values["task"]
    if experiment.recipe.span:  # A decaying rate or a curriculum depends on the length of training.
        values[f"schedule_{experiment.ensemble.unit}"] = experiment.recipe.span
    return json.loads(json.dumps(_without_defaults(values)))  # Tuples are lists once stored.


def folder_name(experiment: Experiment) -> str:
    """Names a run's folder, such as `parity-transformer-cos-d16h2l1-672229f119`.

    The name has the language, the model, its positional scheme and its width, heads and layers, as
    far as it has those. It ends with a hash of the identity and of the settings for the data.
    """
    sizes = experiment.model.effective_sizes
    short_sizes = "".join(f"{name[0]}{sizes[name]}" for name in _SIZES if name in sizes)
    class_name = experiment.model.spec.name.rpartition(":")[2]  # A custom one is module:Class.
    model = re.sub(r"[^A-Za-z0-9_]", "_", class_name)[:40]
    parts = experiment.task.language.slug, model, sizes.get("pos"), short_sizes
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
        # Another model changes the other settings too, so it is named first.
        for name in sorted(stored | asked, key=lambda name: name != "model")
        if stored.get(name) != asked.get(name)
    ]


def _without_defaults(values: dict[str, Any]) -> dict[str, Any]:
    def is_default(name: str, value: Any) -> bool:
        if value == {}:  # This is `model_args` or `lang_args` without any option.
            return True
        return name in SETTINGS and value in (None, _DEFAULTS[name])

    return {name: value for name, value in values.items() if not is_default(name, value)}
