"""Tells which library a user's class is written in, without importing any of them."""

import dataclasses
import inspect
import sys
from typing import Any

# Each library's module has a class Module, and jflt has an adapter for it.
_ADAPTERS = {
    "flax.linen": "jflt.models.custom.adapter:Adapter",
    "flax.nnx": "jflt.models.custom.nnx:NnxAdapter",
    "torch.nn": "jflt.models.custom.pytorch:TorchAdapter",
}


def adapter_for(given: Any) -> str | None:
    """Names the adapter's class, or gives None for what is no subclass of a Module."""
    for library, adapter in _ADAPTERS.items():
        base = getattr(sys.modules.get(library), "Module", None)
        if base and isinstance(given, type) and issubclass(given, base):
            return adapter
    return None


def fields_of(module: type) -> dict[str, dataclasses.Field]:
    """The arguments of a constructor count as the fields of a Linen module do."""
    if adapter_for(module) == _ADAPTERS["flax.linen"]:
        fields = dataclasses.fields(module)
        return {f.name: f for f in fields if f.init and f.name not in ("parent", "name")}
    _, *arguments = inspect.signature(module.__init__).parameters.values()  # type: ignore[misc]
    return {
        own.name: _as_field(own)
        for own in arguments
        if own.kind in (own.POSITIONAL_OR_KEYWORD, own.KEYWORD_ONLY) and own.name != "rngs"
    }


def _as_field(argument: inspect.Parameter) -> dataclasses.Field:
    has_default = argument.default is not argument.empty
    field: Any = dataclasses.field(default=argument.default) if has_default else dataclasses.field()
    field.name, field.type = argument.name, argument.annotation
    return field
