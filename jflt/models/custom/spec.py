"""A user's module as a model: its name, its options, and the form in which a run stores it."""

import ast
import dataclasses
import inspect
import math
import numbers
import pkgutil
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from jflt._base import parsing
from jflt._base.errors import UsageError, choose
from jflt._base.user_code.fingerprint import Code, CodeInFormat1
from jflt.models.options import ModelArgs, Option
from jflt.models.spec import BoundModel, ModelSpec, Shape
from jflt.tasks.rows import Visibility

if TYPE_CHECKING:
    from jflt.models.custom.adapter import Adapter

# Fields with these names are filled in from the task and from the flags.
_SUPPLIED = ("vocabulary", "columns", "max_length", "d_model", "heads", "layers", "d_ffn")
_UNUSED = {"d_model": 16, "heads": 1, "layers": 1, "d_ffn": None}
_SEPARATOR = "separator"  # A transduction fills it in. For other tasks it is an option like any.


@dataclasses.dataclass(frozen=True)
class CustomModel(ModelSpec):
    """It is taken to suit every task until `verify` finds otherwise."""

    name: str
    fingerprint: str
    fields: tuple[str, ...]
    supplied: tuple[str, ...]  # These are the fields that jflt fills in.
    # A folder never makes jflt import code, so a model that was read from one has no module.
    module: Any = dataclasses.field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, given: Any, name: str | None = None) -> "CustomModel":
        if not adapter_for(given):
            shown = getattr(given, "__name__", type(given).__name__)
            if adapter_for(type(given)):
                raise UsageError(f"give the class {shown}, which jflt builds for each task.")
            raise UsageError(
                f"{shown} is not a model; give a subclass of flax.linen.Module, flax.nnx.Module or "
                "torch.nn.Module."
            )
        name = name or f"{given.__module__}:{given.__qualname__.rpartition('<locals>.')[2]}"
        fingerprint = f"{given.__name__}#{Code(given).digest}"
        return cls(name, fingerprint, (*fields_of(given),), _supplied(given), given)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "CustomModel":
        return cls(
            stored["name"], stored["fingerprint"], (*stored["fields"],), (*stored["supplied"],)
        )

    @property
    def setting(self) -> "CustomModel":
        return self

    @property
    def is_code(self) -> bool:
        return True

    @property
    def stored(self) -> dict[str, Any]:
        """The source is for people to read; it is never run."""
        return {
            "name": self.name,
            "fingerprint": self.fingerprint,
            "fields": self.fields,
            "supplied": self.supplied,
            "source": source_text(Code(self.module).definitions),
        }

    @property
    def fixed(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"pos": "none"} | {n: v for n, v in _UNUSED.items() if n not in self.supplied}

    @property
    def option_names(self) -> tuple[str, ...]:
        return self.fields

    def defaults_in(self, given: Any) -> tuple[dict[str, int], ModelArgs]:
        fields = fields_of(self.module) if self.module else {}
        sizes = {
            name: getattr(given, name) if is_instance(given) else _default(fields[name])
            for name in _UNUSED
            if name in self.supplied and name in fields
        }
        whole = {name: size for name, size in sizes.items() if type(size) is int}
        return whole, _args_of_instance(given) if is_instance(given) else ()

    def default_ffn_width(self, d_model: int) -> int | None:
        """A field's default of None stands."""
        field = fields_of(self.module).get("d_ffn") if self.module else None
        is_required = field is not None and _default(field) is dataclasses.MISSING
        return super().default_ffn_width(d_model) if is_required else None

    @property
    def fingerprint_in_format_1(self) -> str:
        """Gives what a folder of format 1 holds as the fingerprint of this same code."""
        return f"{self.module.__name__}#{CodeInFormat1(self.module).digest}"

    def current(self) -> "CustomModel":
        """A notebook may have redefined something that the class uses."""
        return CustomModel.of(self.module, self.name) if self.module else self

    def reopened(self, given: ModelSpec | None) -> ModelSpec:
        """Without a class, this takes one that the process already has. Nothing is imported."""
        if given is not None:
            return given if isinstance(given, CustomModel) else super().reopened(given)
        module, _, path = self.name.partition(":")
        found: Any = sys.modules.get(module)
        for name in path.split("."):
            found = getattr(found, "__dict__", {}).get(name)
        # An edit elsewhere in its files may be harmless, which the stored losses will decide.
        is_same = adapter_for(found) and any(
            self.fingerprint.endswith(kind(found).objects_digest) for kind in (Code, CodeInFormat1)
        )
        return dataclasses.replace(self, module=found) if is_same else self

    def build(self, shape: Shape, bound: BoundModel) -> "Adapter":
        if self.module is None:
            raise UsageError(
                f"the model {self.name} is code, which a run folder never runs; name it with "
                f"--model={self.name}, or jflt.restore(model=...)."
            )
        longest = shape.lengths.longest
        known = bound.sizes | {"vocabulary": shape.vocabulary, "columns": shape.columns}
        known["max_length"] = longest
        arguments = {name: known[name] for name in self.supplied} | dict(bound.args)
        arguments |= self._separator(shape, arguments)
        limit = arguments["max_length"] if "max_length" in self.supplied else 0
        if 0 < limit < longest:
            raise UsageError(f"max_length is {limit}, and the longest bin needs {longest}.")
        return pkgutil.resolve_name(str(adapter_for(self.module)))(
            vocabulary=shape.vocabulary,
            columns=shape.columns,
            max_length=limit,
            module=self.module,
            arguments=tuple(sorted(arguments.items())),
            label=self.name,
            fingerprint=self.fingerprint,
            longest_bin=longest,
        )

    def _separator(self, shape: Shape, arguments: Mapping[str, Any]) -> dict[str, int]:
        if (field := fields_of(self.module).get(_SEPARATOR)) is None:
            return {}
        if shape.answering and _takes_a_number(field):
            token = shape.answering.separator
            if arguments.get(_SEPARATOR, token) != token:
                raise UsageError(f"separator is set by the task, to {token}, not by model_args.")
            return {_SEPARATOR: token}
        if _SEPARATOR not in arguments and _default(field) is dataclasses.MISSING:
            raise self._lacks(_SEPARATOR)
        return {}

    def _lacks(self, name: str) -> UsageError:
        return UsageError(f"{self.name} needs a value for {name}: --model_args={name}=...")

    def verify(self, shape: Shape, bound: BoundModel, needs: Visibility) -> None:
        from jflt.models.custom.checks import check_model

        check_model(self.build(shape, bound), shape, needs)

    def checked_args(self, args: ModelArgs, pos: str, known: Mapping[str, Option]) -> ModelArgs:
        if args and not self.fields:
            raise UsageError(f"{self.name} has no fields for model_args to set.")
        named = {choose(f"option of {self.name}", name, self.fields): v for name, v in args}
        if supplied := sorted(named.keys() & {*self.supplied} - {"max_length"}):
            source = f"--{supplied[0]}" if supplied[0] in _UNUSED else "the task"
            raise UsageError(f"{supplied[0]} is set by {source}, not by model_args.")
        if self.module is None:
            return tuple((name, _plain(name, named[name])) for name in sorted(named))
        fields = fields_of(self.module)
        for name in sorted(fields.keys() - {*named, *self.supplied, _SEPARATOR}):
            if _default(fields[name]) is dataclasses.MISSING:
                raise self._lacks(name)
        parsed = {name: _parsed(fields[name], named[name]) for name in sorted(named)}
        return tuple(
            (name, value)
            for name, value in parsed.items()
            if name in self.supplied or repr(value) != repr(_default(fields[name]))
        )


def is_instance(model: Any) -> bool:
    """Tells an instance of a Flax module. There can be none before Flax is imported."""
    return "flax.linen" in sys.modules and isinstance(model, sys.modules["flax.linen"].Module)


def _args_of_instance(instance: Any) -> ModelArgs:
    """Lists the fields that are not at their defaults, and that no task or flag sets."""
    supplied = {*_supplied(type(instance))} - {"max_length"}
    return tuple(
        (name, value)
        for name, field in fields_of(type(instance)).items()
        if name not in supplied and repr(value := getattr(instance, name)) != repr(_default(field))
    )


def _default(field: dataclasses.Field) -> Any:
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def _supplied(module: type) -> tuple[str, ...]:
    return tuple(n for n, f in fields_of(module).items() if n in _SUPPLIED and _takes_a_number(f))


def _takes_a_number(field: dataclasses.Field) -> bool:
    """A field such as `layers = (32, 32)` only shares its name with a flag."""
    return type(_default(field)) in (int, type(None), type(dataclasses.MISSING))


def _parsed(field: dataclasses.Field, value: Any) -> Any:
    """Reads a value by the field's annotation, or else as a Python literal."""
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
    """Gives a value that comes back from JSON as it went in."""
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


def source_text(definitions: Iterable[Any]) -> str:
    """Joins the source of the definitions, as far as Python can find it."""
    found: list[str] = []
    for definition in definitions:
        try:
            source = inspect.getsource(definition)
        except (OSError, TypeError, SyntaxError):
            source = _heading(definition) if isinstance(definition, type) else ""
        if not any(source in earlier for earlier in found):
            found.append(source)
    return "\n\n".join(map(textwrap.dedent, found))


def _heading(cls: type) -> str:
    """A notebook keeps the text of a class's methods, but not of the class."""
    lines = [f"class {cls.__name__}({', '.join(base.__name__ for base in cls.__bases__)}):"]
    for name, kind in inspect.get_annotations(cls).items():
        default = vars(cls).get(name, dataclasses.MISSING)
        if name not in ("parent", "name"):
            shown = "" if default is dataclasses.MISSING else f" = {default!r}"
            lines.append(f"    {name}: {getattr(kind, '__name__', kind)}{shown}")
    return "\n".join([*lines, ""])
