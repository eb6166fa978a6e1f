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
from jflt.architectures.source import source_text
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
    def of(cls, module: Any, name: str | None = None) -> "OwnModel":
        import flax.linen as nn

        if not (isinstance(module, type) and issubclass(module, nn.Module)):
            shown = getattr(module, "__name__", type(module).__name__)
            raise UsageError(f"{shown} is not a model; give a subclass of flax.linen.Module.")
        name = name or f"{module.__module__}:{module.__qualname__.rpartition('<locals>.')[2]}"
        fields, supplied = _fields(module), _supplied(module)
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
        return about | {"source": source_text(Code(self.module).definitions)}

    def own_sizes(self, given: Any) -> dict[str, int]:
        """What the class, or this instance of it, has for flags that are not given."""
        sizes = {name: getattr(given, name, None) for name in _UNUSED if name in self.supplied}
        return {name: size for name, size in sizes.items() if type(size) is int}

    def requires(self, name: str) -> bool:
        """Such a field has no default."""
        field = _fields(self.module).get(name) if self.module else None
        return field is not None and _default(field) is dataclasses.MISSING

    @property
    def fixed(self) -> Mapping[str, Any]:
        return {"pos": "none"} | {n: v for n, v in _UNUSED.items() if n not in self.supplied}

    @property
    def attends(self) -> bool:
        return "heads" in self.supplied

    def as_it_is_now(self) -> "OwnModel":
        """A notebook may have redefined something that the class uses."""
        return OwnModel.of(self.module, self.name) if self.module else self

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
        if supplied := sorted(named.keys() & {*self.supplied} - {"max_length"}):
            source = f"--{supplied[0]}" if supplied[0] in _UNUSED else "the task"
            raise UsageError(f"{supplied[0]} is set by {source}, not by model_args.")
        if self.module is None:
            return tuple((name, _plain(name, named[name])) for name in sorted(named))
        fields = _fields(self.module)
        for name in sorted(fields.keys() - {*named, *self.supplied}):
            if _default(fields[name]) is dataclasses.MISSING:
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
    """The fields that make `instance` what it is, apart from those that the task and flags set."""
    supplied = {*_supplied(type(instance))} - {"max_length"}
    return tuple(
        (name, value)
        for name, field in _fields(type(instance)).items()
        if name not in supplied and repr(value := getattr(instance, name)) != repr(_default(field))
    )


def _fields(module: type) -> dict[str, dataclasses.Field]:
    fields = dataclasses.fields(module)
    return {f.name: f for f in fields if f.init and f.name not in ("parent", "name")}


def _default(field: dataclasses.Field) -> Any:
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def _supplied(module: type) -> tuple[str, ...]:
    """A field such as `layers = (32, 32)` only shares its name with a flag."""
    defaults = {name: _default(f) for name, f in _fields(module).items() if name in _SUPPLIED}
    unset = type(None), type(dataclasses.MISSING)
    return tuple(name for name, default in defaults.items() if type(default) in (int, *unset))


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
