"""`--config=FOLDER`: takes a stored run's settings as the start of another run.

A folder stores every setting, also those that were worked out from the others. If they were all
repeated, a flag beside `--config` would often have no effect or be refused: `--d_model=64` would
keep the old FFN width, and `--steps` would clash with the stored `epochs`. So this module keeps
only the settings that the run's author must have chosen, and that the new flags leave meaningful.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from jflt._base.errors import UsageError
from jflt.data.leaks import inherited_by
from jflt.data.splits import Splits
from jflt.models.options import names_of_pairs
from jflt.runs.config import Config, names_in, usual_value
from jflt.runs.experiment import SIZES, resolve
from jflt.runs.recipe_versions import CURRENT_RECIPE, corrections_to
from jflt.runs.storage.folder import RunFolder
from jflt.runs.storage.header import STORED_GROUPS, stored_settings

_Flags = Mapping[str, Sequence[str]]
_log = logging.getLogger("jflt")


def settings_of(path: str, overridden: _Flags) -> dict[str, Any]:
    """Returns the settings that repeat a run, without those that follow from the others.

    Args:
        path: The run's folder.
        overridden: The texts of the flags that were given beside `--config`, by name, such as
            `{"model": ["lstm"]}`.

    Returns:
        Keywords for `Config`, to which the caller adds those flags.
    """
    folder = RunFolder(path)
    header = folder.header()
    stored, experiment = header.settings_for(folder.members()), header.experiment
    meaningless = {*experiment.model.spec.fixed, *_fine_tuning_to_drop(stored, overridden)}
    chosen = {name: stored[name] for name in names_in(*STORED_GROUPS) if name not in meaningless}

    dropped: list[str] = []
    if stored["data"] and "data" in overridden:  # The other files decide these anew.
        dropped += [*SIZES, "task"]
        if not experiment.task.language.is_known:
            dropped.append("lang")
    else:
        chosen = _without_implied(chosen, stored)
    if stored["recipe_version"] == 1 and "recipe_version" not in overridden:
        # Only an exact repeat has a use for the old recipe. In its own folder a run keeps it.
        if set(overridden).isdisjoint(names_in("data", "model", "budget", "origin", "recipe")):
            _log.warning(
                "This repeats %s with version 1 of the recipe: %s. For today's recipe, add "
                "--recipe_version=%d.",
                path,
                "; ".join(corrections_to(stored)),
                CURRENT_RECIPE,
            )
        else:
            dropped.append("recipe_version")
    if overridden.get("lang", [stored["lang"]])[-1] != stored["lang"]:
        dropped.append("lang_args")  # They are the parameters of the stored task.
    if "params" in overridden:
        dropped.append("d_model")
    other_unit = "epochs" if stored["steps"] else "steps"
    if other_unit in overridden:
        dropped += ["epochs", "steps", "eval_every", "curriculum"]
        if experiment.data.is_fresh:
            dropped.append("train_size")
    elif set(overridden).isdisjoint([*names_in("data"), "alphabet"]):
        _warn_of_other_strings(chosen, folder.splits(header), path)
    return {name: value for name, value in chosen.items() if name not in dropped}


def with_stored_lang_args(flags: _Flags, stored: Mapping[str, Any]) -> dict[str, list[str]]:
    """Completes each `--lang_args` with the stored parameters that it does not name.

    Args:
        flags: The texts of the flags that were given beside `--config`, by name.
        stored: What `settings_of` returned, which has no `lang_args` if the language has changed.

    Returns:
        The flags' texts. An empty `--lang_args=` stays empty, and so restores the defaults.
    """

    def completed(text: str) -> str:
        named, pairs = names_of_pairs(text), dict(stored.get("lang_args", ()))
        kept = [f"{name}={value}" for name, value in pairs.items() if name not in named]
        return ",".join([text, *kept]) if named else text

    return {
        name: list(map(completed, texts) if name == "lang_args" else texts)
        for name, texts in flags.items()
    }


def _fine_tuning_to_drop(stored: Mapping[str, Any], overridden: _Flags) -> Sequence[str]:
    """Names the settings of a fine-tuned run that the other flags have made meaningless."""

    def is_changed(name: str) -> bool:
        return any(text.lower() != str(stored[name]).lower() for text in overridden.get(name, ()))

    if is_changed("init_from"):
        return ["init_member", "init_weights"]
    if stored["init_from"] and is_changed("model") and "init_from" not in overridden:
        _log.warning(
            "Another model cannot take the weights of %s, so it starts from fresh ones.",
            stored["init_from"],
        )
        return ["init_from", "init_member", "init_weights", "freeze"]
    return ["init_weights"] if is_changed("init_member") else []


def _without_implied(chosen: dict[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Tries leaving out each optional setting in turn, and does so if the run stays the same."""
    wanted = stored_settings(stored)
    optional = [name for name in chosen if usual_value(name) in (None, False)]
    for name in optional:
        without = {other: value for other, value in chosen.items() if other != name}
        if chosen[name] is usual_value(name) or _resolves_to(without, wanted):
            chosen = without
    return chosen


def _resolves_to(settings: dict[str, Any], wanted: dict[str, Any]) -> bool:
    try:
        return stored_settings(resolve(Config(**settings)).settings) == wanted
    except UsageError:
        return False


def _warn_of_other_strings(settings: dict[str, Any], stored: Splits, path: str) -> None:
    """The files of a dataset, or a language's sampler, may have changed since the run began."""
    if resolve(Config(**settings)).splits(inherited_by(stored)).digest != stored.digest:
        _log.warning("These settings no longer give the strings that %s was trained on.", path)
