"""A user's Flax module as a model: its name, its options, and the form in which a run stores it."""

import ast
import dataclasses
import math
import numbers
import sys
from collections.abc import Mapping
from typing import Any

from jflt import parsing
from jflt.architectures.code import Code
from jflt.architectures.options import ModelArgs
from jflt.errors import UsageError, choose

# Fields with these names are filled in from the task and from the flags.
_SUPPLIED = ("vocabulary", "columns", "max_length", "d_model", "heads", "layers", "d_ffn")
_UNUSED = {"d_model": 16, "heads": 1, "layers": 1, "d_ffn": None}


@dataclasses.dataclass(frozen=True)
class OwnModel:
    """Answers what a built-in `Architecture` does. Read from a folder, it has no `module`."""

    name: str
    fingerprint: str
    fields: tuple[str, ...]
    supplied: tuple[str, ...]  # those of them that jflt fills in
    module: Any = dataclasses.field(default=None, compare=False, repr=False)

    causal = True  # or else it is refused, unless it classifies

    @classmethod
    def of(cls, module: Any) -> "OwnModel":
        import flax.linen as nn

        if not (isinstance(module, type) and issubclass(module, nn.Module)):
            shown = getattr(module, "__name__", type(module).__name__)
            raise UsageError(f"{shown} is not a model; give a subclass of flax.linen.Module.")
        name = f"{module.__module__}:{module.__qualname__.rpartition('<locals>.')[2]}"
        fields = _fields(module)
        supplied = tuple(n for n in fields if n in _SUPPLIED and _is_a_size(_default(fields[n])))
        return cls(name, f"{module.__name__}#{Code(module).digest}", (*fields,), supplied, module)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "OwnModel":
        return cls(
            stored["name"], stored["fingerprint"], (*stored["fields"],), (*stored["supplied"],)
        )

    def __str__(self) -> str:
        return self.name

    @property
    def stored(self) -> dict[str, Any]:
        """The source is for people to read; it is never run."""
        about = {name: value for name, value in vars(self).items() if name != "module"}
        return about | {"source": Code(self.module).text()}

    @property
    def default_sizes(self) -> dict[str, int]:
        """The module's own, for flags that are not given."""
        fields = _fields(self.module) if self.module else {}
        defaults = {name: _default(fields[name]) for name in _UNUSED if name in fields}
        return {name: size for name, size in defaults.items() if type(size) is int}

    @property
    def fixed(self) -> Mapping[str, Any]:
        return {"pos": "none"} | {n: v for n, v in _UNUSED.items() if n not in self.supplied}

    @property
    def attends(self) -> bool:
        return "heads" in self.supplied

    def as_it_is_now(self) -> "OwnModel":
        """A notebook may have redefined something that the class uses."""
        return OwnModel.of(self.module) if self.module else self

    def if_imported(self) -> "OwnModel":
        """With its class, if this process already has that very code. Nothing is imported."""
        module, _, path = self.name.partition(":")
        found: Any = sys.modules.get(module)
        for name in path.split("."):
            found = getattr(found, "__dict__", {}).get(name)
        is_same = isinstance(found, type) and self.fingerprint.endswith(f"#{Code(found).digest}")
        return dataclasses.replace(self, module=found) if is_same else self

    def checked_args(self, args: ModelArgs, pos: str) -> ModelArgs:
        """Sorted, parsed, and without those at their defaults, so that equal runs are equal."""
        if args and not self.fields:
            raise UsageError(f"{self.name} has no fields for model_args to set.")
        named = {choose(f"option of {self.name}", name, self.fields): v for name, v in args}
        if self.module is None:
            return tuple((name, _plain(name, named[name])) for name in sorted(named))
        fields = _fields(self.module)
        for name, field in fields.items():
            if name not in (*named, *self.supplied) and _default(field) is dataclasses.MISSING:
                raise UsageError(f"{self.name} needs a value for {name}: --model_args={name}=...")
        parsed = {name: _parsed(fields[name], named[name]) for name in sorted(named)}
        return tuple(
            (name, value)
            for name, value in parsed.items()
            if name in self.supplied or repr(value) != repr(_default(fields[name]))
        )

    def check_sizes(self, pos: str, d_model: int, heads: int) -> None:
        """Only the module knows which sizes suit it."""


def is_instance(model: Any) -> bool:
    """Of a Flax module. There can be none before Flax is imported."""
    return "flax.linen" in sys.modules and isinstance(model, sys.modules["flax.linen"].Module)


def args_of_instance(instance: Any) -> ModelArgs:
    """The fields that make `instance` what it is, so that its class can be built alike."""
    return tuple(
        (name, getattr(instance, name))
        for name, field in _fields(type(instance)).items()
        if name in _SUPPLIED or repr(getattr(instance, name)) != repr(_default(field))
    )


def _fields(module: type) -> dict[str, dataclasses.Field]:
    fields = dataclasses.fields(module)
    return {f.name: f for f in fields if f.init and f.name not in ("parent", "name")}


def _default(field: dataclasses.Field) -> Any:
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def _is_a_size(default: Any) -> bool:
    """A field such as `layers = (32, 32)` only shares its name with a flag."""
    return default is dataclasses.MISSING or default is None or type(default) is int


def _parsed(field: dataclasses.Field, value: Any) -> Any:
    """By the field's annotation; under any other than these, text is read as a Python literal."""
    name, kind = field.name, getattr(field.type, "__name__", field.type)
    if value is None or kind == "str":
        return _plain(name, value)
    if kind == "bool":
        return parsing.boolean(name, value)
    if kind == "int":
        return parsing.integer(name, value, -sys.maxsize, sys.maxsize)
    value = _plain(name, _literal(value) if isinstance(value, str) else value)
    if kind == "float" and (isinstance(value, bool) or not isinstance(value, int | float)):
        raise UsageError(f"{name} must be a number, not {value!r}.")
    return float(value) if kind == "float" else value


def _literal(text: str) -> Any:
    spelled = text.strip()
    if spelled.lower() in ("true", "false", "none"):
        spelled = spelled.capitalize()
    try:
        return ast.literal_eval(spelled)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def _plain(name: str, value: Any) -> Any:
    """A value that comes back from JSON as it went in."""
    if isinstance(value, tuple | list):
        return tuple(_plain(name, item) for item in value)
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise UsageError(
        f"the option {name} is {value!r:.60}, and a run can store only finite numbers, text, "
        "booleans and tuples of them. Make it the field's default, in a subclass if need be."
    )
