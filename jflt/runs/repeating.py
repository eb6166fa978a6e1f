"""Takes a stored run's settings as the start of another run."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from jflt._base.errors import UsageError
from jflt.data.leaks import inherited_by
from jflt.data.splits import Splits
from jflt.runs.config import SETTINGS, Config, names_in
from jflt.runs.experiment import SIZES, resolve
from jflt.runs.storage.folder import RunFolder
from jflt.runs.storage.header import stored_settings

_FINE_TUNING = ("init_from", "init_member", "init_weights", "freeze")


def settings_of(path: str, overridden: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Gives the settings that repeat the run, without those that follow from the others.

    So a width that is overridden takes the FFN's along, unless the run had chosen that itself.

    Args:
        path: The run's folder.
        overridden: The texts of the flags that were given beside `--config`, by name, such as
            `{"model": ["lstm"]}`.

    Returns:
        Keywords for `Config`, to which the caller adds those flags.
    """
    folder = RunFolder(path)
    header = folder.header()
    config, experiment = header.config_of(folder.members()), header.experiment
    names = names_in("data", "model", "origin", "recipe", "ensemble")
    chosen = {name: getattr(config, name) for name in names}
    for name in experiment.model.spec.fixed:
        del chosen[name]
    for name in _fine_tuning_to_drop(config, overridden):
        del chosen[name]
    if config.data and "data" in overridden:  # The other files decide these anew.
        dropped = [*SIZES, "task", *["lang"] * (not experiment.task.language.is_known)]
    else:
        chosen, dropped = _without_implied(chosen, config), []
    dropped += ["d_model"] * ("params" in overridden)
    if ("epochs" if config.steps else "steps") in overridden:
        dropped += ["epochs", "steps", "eval_every", "curriculum"]
        dropped += ["train_size"] * experiment.data.is_fresh
    elif set(overridden).isdisjoint([*names_in("data"), "alphabet"]):
        _warn_of_other_strings(chosen, folder.splits(header), path)
    return {name: value for name, value in chosen.items() if name not in dropped}


def _fine_tuning_to_drop(config: Config, overridden: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """Names the settings of a fine-tuned run that the other flags have made meaningless."""

    def changes(name: str) -> bool:
        stored = str(getattr(config, name)).lower()
        return any(text.lower() != stored for text in overridden.get(name, ()))

    if changes("init_from"):
        return "init_member", "init_weights"
    if config.init_from and changes("model") and "init_from" not in overridden:
        logging.getLogger("jflt").warning(
            "Another model cannot take the weights of %s, so it starts from fresh ones.",
            config.init_from,
        )
        return _FINE_TUNING
    return ("init_weights",) if changes("init_member") else ()


def _without_implied(chosen: dict[str, Any], config: Config) -> dict[str, Any]:
    wanted = stored_settings(config)
    for name in [name for name in chosen if SETTINGS[name].default in (None, False)]:
        without = {other: value for other, value in chosen.items() if other != name}
        if chosen[name] is SETTINGS[name].default or _resolves_to(without, wanted):
            chosen = without
    return chosen


def _resolves_to(settings: dict[str, Any], wanted: dict[str, Any]) -> bool:
    try:
        return stored_settings(resolve(Config(**settings)).config) == wanted
    except UsageError:
        return False


def _warn_of_other_strings(settings: dict[str, Any], stored: Splits, path: str) -> None:
    if resolve(Config(**settings)).splits(inherited_by(stored)).digest != stored.digest:
        logging.getLogger("jflt").warning(
            "These settings no longer give the strings that %s was trained on.", path
        )
