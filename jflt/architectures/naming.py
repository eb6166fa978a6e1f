"""From whatever names a model to its architecture."""

from typing import Any

from jflt.architectures.catalogue import MODELS, Architecture
from jflt.architectures.own import OwnModel, is_instance
from jflt.errors import UsageError, choose
from jflt.importing import imported, is_reference


def parse_model(name: str, value: Any) -> str | OwnModel:
    """A built-in model's name, `module:Class`, the class itself, or an instance of it."""
    if isinstance(value, OwnModel):
        return value
    if not isinstance(value, str):
        return OwnModel.of(type(value) if is_instance(value) else value)
    if is_reference(value.strip()):
        return OwnModel.of(imported(name, value.strip()), value.strip())
    try:
        return choose(name, value, MODELS)
    except UsageError as error:
        raise UsageError(f"{error} Your own is written module:Class.") from None


def architecture_of(model: str | OwnModel) -> Architecture | OwnModel:
    return model if isinstance(model, OwnModel) else MODELS[model]


def fingerprint_of(model: str | OwnModel) -> str:
    return model.fingerprint if isinstance(model, OwnModel) else model


def has_setting(model: str, name: str) -> bool:
    """For a model known only by its name in a result; a user's own has all but positions."""
    return name not in (MODELS[model].fixed if model in MODELS else ("pos",))
