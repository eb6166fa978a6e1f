"""The spec of a custom model: its name, its options, and what a run folder stores of it.

A custom model is configured through its *fields*, which are the dataclass fields of a Linen module
or the constructor's arguments in NNX and PyTorch. jflt fills in those with certain names from the
task and the flags, and `--model_args` sets the others.

A run folder stores the class's name, fingerprint and source, but never runs that source. To use a
stored run again, the class has to be named again, or be loaded in the process already.

Like the specs of built-in models, this file imports neither JAX nor PyTorch until it builds.
"""

import ast
import dataclasses
import inspect
import math
import numbers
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
_FILLED_IN = ("vocabulary", "columns", "max_length", "d_model", "heads", "layers", "d_ffn")
# A class without a field for one of these sizes ignores it, so it is pinned to this value.
_PLACEHOLDER_SIZES = {"d_model": 16, "heads": 1, "layers": 1, "d_ffn": None}
_SEPARATOR = "separator"  # A transduction fills it in. For other tasks it is an option like any.


@dataclasses.dataclass(frozen=True)
class CustomModel(ModelSpec):
    """The spec of a custom class. It is taken to suit every task until `verify` finds otherwise.

    Attributes:
        name: Its name, as `module:Class`.
        fingerprint: The class's name with a digest of its code.
        fields: The names of all its fields.
        supplied: The names of the fields that jflt fills in.
        module: The class. It is None in a spec that was read from a run folder, because a folder
            never makes jflt import code.
    """

    name: str
    fingerprint: str
    fields: tuple[str, ...]
    supplied: tuple[str, ...]
    module: Any = dataclasses.field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, given: Any, name: str | None = None) -> "CustomModel":
        """Describes a class, under this name or else that of its module and class.

        Raises:
            UsageError: It is no subclass of a module of Linen, NNX or PyTorch.
        """
        if not _library_of(given):
            shown = getattr(given, "__name__", type(given).__name__)
            if _library_of(type(given)):
                raise UsageError(
                    f"the model is an instance, but jflt builds it anew for each task; give the "
                    f"class {shown} itself."
                )
            raise UsageError(
                f"{shown} is not a model; give a subclass of flax.linen.Module, flax.nnx.Module or "
                "torch.nn.Module."
            )
        name = name or f"{given.__module__}:{given.__qualname__.rpartition('<locals>.')[2]}"
        fingerprint = f"{given.__name__}#{Code(given).digest}"
        return cls(name, fingerprint, tuple(fields_of(given)), _filled_in_fields(given), given)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "CustomModel":
        """Reads what `stored` has written. The result has no class, and so cannot be built."""
        return cls(
            stored["name"],
            stored["fingerprint"],
            tuple(stored["fields"]),
            tuple(stored["supplied"]),
        )

    @property
    def setting(self) -> "CustomModel":
        return self

    @property
    def is_code(self) -> bool:
        return True

    @property
    def stored(self) -> dict[str, Any]:
        """What a run folder keeps. The source is for people to read, and is never run."""
        return {
            "name": self.name,
            "fingerprint": self.fingerprint,
            "fields": self.fields,
            "supplied": self.supplied,
            "source": source_text(Code(self.module).definitions),
        }

    @property
    def fixed(self) -> Mapping[str, Any]:  # type: ignore[override]
        ignored = {
            name: size for name, size in _PLACEHOLDER_SIZES.items() if name not in self.supplied
        }
        return {"pos": "none"} | ignored

    @property
    def option_names(self) -> tuple[str, ...]:
        return self.fields

    def defaults_in(self, given: Any) -> tuple[dict[str, int], ModelArgs]:
        fields = fields_of(self.module) if self.module else {}
        sizes = {}
        for name in _PLACEHOLDER_SIZES:
            if name in self.supplied and name in fields:
                size = getattr(given, name) if is_instance(given) else _default(fields[name])
                if type(size) is int:
                    sizes[name] = size
        args = _args_of_instance(given) if is_instance(given) else ()
        return sizes, args

    def default_ffn_width(self, d_model: int) -> int | None:
        """Returns the usual width only if the class requires `d_ffn`. A default of None stands."""
        field = fields_of(self.module).get("d_ffn") if self.module else None
        is_required = field is not None and _default(field) is dataclasses.MISSING
        return super().default_ffn_width(d_model) if is_required else None

    @property
    def fingerprint_in_format_1(self) -> str:
        """The fingerprint that a run folder of format 1 holds for this same code."""
        return f"{self.module.__name__}#{CodeInFormat1(self.module).digest}"

    def current(self) -> "CustomModel":
        """Fingerprints the class again, as a notebook may have redefined something that it uses."""
        return CustomModel.of(self.module, self.name) if self.module else self

    def reopened(self, given: ModelSpec | None) -> ModelSpec:
        """Returns the given class, or else looks for the stored one among the loaded modules.

        Nothing is imported. If the class is not found, the spec stays without one.
        """
        if given is not None:
            return given if isinstance(given, CustomModel) else super().reopened(given)
        module, _, path = self.name.partition(":")
        found: Any = sys.modules.get(module)
        for name in path.split("."):
            found = getattr(found, "__dict__", {}).get(name)
        # An edit elsewhere in its files may be harmless, which the stored losses will decide.
        is_same = _library_of(found) and any(
            self.fingerprint.endswith(kind(found).objects_digest) for kind in (Code, CodeInFormat1)
        )
        return dataclasses.replace(self, module=found) if is_same else self

    def build(self, shape: Shape, bound: BoundModel) -> "Adapter":
        """Wraps the custom module in the adapter for its framework, with its arguments filled in.

        Raises:
            UsageError: The module's code was not given, or `max_length` is too short for the bins.
        """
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
            raise UsageError(
                f"max_length is {limit}, and the longest bin needs {longest}. Raise max_length, "
                "or give shorter --bins."
            )
        return _adapter_class(self.module)(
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
        """Returns the argument `separator` if the class has that field and the task sets it."""
        field = fields_of(self.module).get(_SEPARATOR)
        if field is None:
            return {}
        if shape.answering and _takes_a_number(field):
            token = shape.answering.separator
            if arguments.get(_SEPARATOR, token) != token:
                raise UsageError(
                    f"separator is set by the task, to {token}. Remove it from --model_args."
                )
            return {_SEPARATOR: token}
        if _SEPARATOR not in arguments and _default(field) is dataclasses.MISSING:
            raise self._lacks(_SEPARATOR)
        return {}

    def _lacks(self, name: str) -> UsageError:
        return UsageError(
            f"{self.name} needs a value for {name}, which has no default. Give one with "
            f"--model_args={name}=..."
        )

    def why_no_hidden_vector(self, bound: BoundModel) -> str | None:
        if self.module is None:  # It is a stored run's, and so had one when it was trained.
            return None
        has_sizes = {"d_model", "columns"} <= set(self.supplied)
        if has_sizes and getattr(self.module, "offers_hidden_vector", False):
            return None
        return (
            "if it ends in a linear layer from `d_model` features to `columns`, give it those two "
            "fields and the class attribute `offers_hidden_vector = True`"
        )

    def verify(self, shape: Shape, bound: BoundModel, needs: Visibility) -> None:
        from jflt.models.custom.checks import check_model

        check_model(self.build(shape, bound), shape, needs)

    def checked_args(self, args: ModelArgs, pos: str, known: Mapping[str, Option]) -> ModelArgs:
        if args and not self.fields:
            raise UsageError(f"{self.name} has no fields for --model_args to set. Remove the flag.")
        named = {choose(f"option of {self.name}", name, self.fields): value for name, value in args}
        # Of the fields that jflt fills in, only `max_length` may be overridden.
        for name in sorted(named):
            if name in self.supplied and name != "max_length":
                source = f"--{name}" if name in _PLACEHOLDER_SIZES else "the task"
                raise UsageError(f"{name} is set by {source}. Remove it from --model_args.")
        if self.module is None:
            return tuple((name, _storable(name, named[name])) for name in sorted(named))

        fields = fields_of(self.module)
        for name in sorted(fields.keys() - {*named, *self.supplied, _SEPARATOR}):
            if _default(fields[name]) is dataclasses.MISSING:
                raise self._lacks(name)
        parsed = {name: _parsed(fields[name], named[name]) for name in sorted(named)}
        return tuple(
            (name, value)
            for name, value in parsed.items()
            if name in self.supplied or not _is_default(fields[name], value)
        )


def is_instance(model: Any) -> bool:
    """Says whether this is an instance of a Linen module, without importing Flax."""
    return "flax.linen" in sys.modules and isinstance(model, sys.modules["flax.linen"].Module)


def _args_of_instance(instance: Any) -> ModelArgs:
    """Lists the fields that are not at their defaults, and that no task or flag sets."""
    filled_in = set(_filled_in_fields(type(instance))) - {"max_length"}
    return tuple(
        (name, getattr(instance, name))
        for name, field in fields_of(type(instance)).items()
        if name not in filled_in and not _is_default(field, getattr(instance, name))
    )


def _is_default(field: dataclasses.Field, value: Any) -> bool:
    """Compares the two as text, which tells 1 from 1.0 and from True, as `==` does not."""
    return repr(value) == repr(_default(field))


def _default(field: dataclasses.Field) -> Any:
    """Returns a field's default, or `dataclasses.MISSING` if it has none."""
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def _filled_in_fields(module: type) -> tuple[str, ...]:
    return tuple(
        name
        for name, field in fields_of(module).items()
        if name in _FILLED_IN and _takes_a_number(field)
    )


def _takes_a_number(field: dataclasses.Field) -> bool:
    """Says whether a field holds one integer. `layers = (32, 32)` only shares a flag's name."""
    return type(_default(field)) in (int, type(None), type(dataclasses.MISSING))


def _parsed(field: dataclasses.Field, value: Any) -> Any:
    """Reads the value that `--model_args` gives for a field, by its annotation or as a literal."""
    name, kind = field.name, getattr(field.type, "__name__", field.type)
    if value is None or kind == "str":
        return _storable(name, value)
    if kind == "bool":
        return parsing.boolean(name, value)
    if kind == "int":
        return parsing.integer(name, value, -sys.maxsize, sys.maxsize)
    value = _storable(name, _literal(value) if isinstance(value, str) else value)
    if kind == "float" and (isinstance(value, bool) or not isinstance(value, int | float)):
        raise UsageError(f"{name} must be a number, not {value!r}.")
    return float(value) if kind == "float" else value


def _literal(text: str) -> Any:
    """Reads text as a Python literal, and returns the text itself if it is none."""
    spelled = text.strip()
    if spelled.lower() in ("true", "false", "none"):
        spelled = spelled.capitalize()
    try:
        return ast.literal_eval(spelled)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def _storable(name: str, value: Any) -> Any:
    """Converts a value to a form that comes back from JSON as it went in, or refuses it."""
    if isinstance(value, tuple | list):
        return tuple(_storable(name, item) for item in value)
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise UsageError(
        f"the option {name} is {value!r:.60}, and a run can store only finite numbers, text, "
        "booleans and tuples of them. Make it the field's default, in a subclass if need be."
    )


def _library_of(given: Any) -> str | None:
    """Names the library whose `Module` this class subclasses, or returns None.

    A library that has not been imported can have no subclasses, so none is imported here.
    """
    for library in ("flax.linen", "flax.nnx", "torch.nn"):
        base = getattr(sys.modules.get(library), "Module", None)
        if base and isinstance(given, type) and issubclass(given, base):
            return library
    return None


def _adapter_class(module: type) -> type["Adapter"]:
    """Imports only the adapter that this class needs, since PyTorch may not be installed."""
    library = _library_of(module)
    if library == "torch.nn":
        from jflt.models.custom.pytorch import TorchAdapter

        return TorchAdapter
    if library == "flax.nnx":
        from jflt.models.custom.nnx import NnxAdapter

        return NnxAdapter
    from jflt.models.custom.linen import LinenAdapter

    return LinenAdapter


def fields_of(module: type) -> dict[str, dataclasses.Field]:
    """Returns a custom class's fields by name, leaving out those that belong to its library."""
    if _library_of(module) == "flax.linen":
        return {
            field.name: field
            for field in dataclasses.fields(module)
            if field.init and field.name not in ("parent", "name")
        }
    _, *arguments = inspect.signature(module.__init__).parameters.values()  # type: ignore[misc]
    by_keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return {
        argument.name: _as_field(argument)
        for argument in arguments
        if argument.kind in by_keyword and argument.name != "rngs"
    }


def _as_field(argument: inspect.Parameter) -> dataclasses.Field:
    """Describes a constructor's argument as if it were a field of a dataclass."""
    has_default = argument.default is not argument.empty
    field: Any = dataclasses.field(default=argument.default) if has_default else dataclasses.field()
    field.name, field.type = argument.name, argument.annotation
    return field


def source_text(definitions: Iterable[Any]) -> str:
    """Joins the source of these classes and functions, as far as Python can find it."""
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
    """Writes a class's first lines, as a notebook keeps the text of its methods but not of it."""
    lines = [f"class {cls.__name__}({', '.join(base.__name__ for base in cls.__bases__)}):"]
    for name, kind in inspect.get_annotations(cls).items():
        default = vars(cls).get(name, dataclasses.MISSING)
        if name not in ("parent", "name"):
            shown = "" if default is dataclasses.MISSING else f" = {default!r}"
            lines.append(f"    {name}: {getattr(kind, '__name__', kind)}{shown}")
    return "\n".join([*lines, ""])
