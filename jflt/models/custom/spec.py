"""The spec of a custom model: its name, its options, and what a run folder stores of it.

A custom model is configured through its *fields*, which `fields.py` reads from its constructor.
jflt fills in those with certain names from the task and the flags, and `--model_args` sets the
others.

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
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from jflt._base import parsing
from jflt._base.errors import UsageError, choose
from jflt._base.user_code.fingerprint import CodeInFormat1
from jflt.models.custom.calling import Hints
from jflt.models.custom.fields import (
    CONFIGURATION_NAMES,
    ROLES,
    SEPARATOR,
    WIDTHS,
    code_of,
    default_of,
    fields_of,
    is_required,
    is_written_for_jflt,
    library_of,
    roles_of,
    takes_a_number,
    value_in,
)
from jflt.models.options import ModelArgs, Option
from jflt.models.spec import BoundModel, ModelSpec, Shape
from jflt.tasks.rows import Visibility

if TYPE_CHECKING:
    from jflt.models.custom.adapter import Adapter

# A class without a field for one of these sizes ignores it, so it is pinned to this value.
_PLACEHOLDER_SIZES = {"d_model": 16, "heads": 1, "layers": 1, "d_ffn": None}


@dataclasses.dataclass(frozen=True)
class CustomModel(ModelSpec):
    """The spec of a custom class. It is taken to suit every task until `verify` finds otherwise.

    Attributes:
        name: Its name, as `module:Class`.
        fingerprint: The class's name with a digest of its code.
        fields: The names of all its fields.
        supplied: The roles that jflt fills in, such as `d_model`, whatever their fields are called.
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
        if not library_of(given):
            shown = getattr(given, "__name__", type(given).__name__)
            if library_of(type(given)):
                raise UsageError(
                    f"the model is an instance, but jflt builds it anew for each task; give the "
                    f"class {shown} itself."
                )
            raise UsageError(
                f"{shown} is not a model; give a subclass of flax.linen.Module, flax.nnx.Module or "
                "torch.nn.Module."
            )
        name = name or f"{given.__module__}:{given.__qualname__.rpartition('<locals>.')[2]}"
        fingerprint = f"{given.__name__}#{code_of(given).digest}"
        return cls(name, fingerprint, tuple(fields_of(given)), _supplied(given), given)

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
            "source": source_text(code_of(self.module).definitions),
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

    def for_options(self, names: Collection[str]) -> "CustomModel":
        if self.module is None:
            return self
        return dataclasses.replace(self, supplied=_supplied(self.module, names))

    def defaults_in(self, given: Any) -> dict[str, int]:
        sizes = {}
        for role in _PLACEHOLDER_SIZES:
            if field := self._field_for(role):
                size = value_in(given, field.name) if is_instance(given) else default_of(field)
                if type(size) is int:
                    sizes[role] = size
        return sizes

    def default_ffn_width(self, d_model: int) -> int | None:
        """Returns the usual width only if the class requires `d_ffn`. A default of None stands."""
        field = self._field_for("d_ffn")
        return super().default_ffn_width(d_model) if field and is_required(field) else None

    def _field_for(self, role: str) -> dataclasses.Field | None:
        """Returns the field that jflt fills in with this size, or None if it knows of none."""
        if self.module is None or role not in self.supplied:
            return None
        name = _field_of(role, roles_of(self.module))
        return fields_of(self.module)[name] if name else None

    @property
    def fingerprint_in_format_1(self) -> str:
        """The fingerprint that a run folder of format 1 holds for this same code."""
        return f"{self.module.__name__}#{CodeInFormat1(self.module).digest}"

    def current(self) -> "CustomModel":
        """Fingerprints the class again, as a notebook may have redefined something that it uses."""
        if self.module is None:
            return self
        return dataclasses.replace(CustomModel.of(self.module, self.name), supplied=self.supplied)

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
        is_same = library_of(found) and any(
            self.fingerprint.endswith(kind(found).objects_digest)
            for kind in (code_of, CodeInFormat1)
        )
        return dataclasses.replace(self, module=found) if is_same else self

    def build(self, shape: Shape, bound: BoundModel) -> "Adapter":
        """Wraps the custom module in the adapter for its framework, with its arguments filled in.

        Raises:
            UsageError: The module's code was not given, or `max_length` is too short for the bins.
        """
        if self.module is None:
            raise UsageError(
                f"this run used your own model {self.name}. For safety, opening a run never "
                f"imports code, so name the model again with --model={self.name}, or with "
                "jflt.restore(model=...)."
            )
        longest, options = shape.lengths.longest, dict(bound.args)
        roles = roles_of(self.module, options)
        arguments = self._filled_in(shape, bound, roles) | options
        arguments |= self._separator(shape, arguments)
        limit_name = _field_of("max_length", roles)
        limit = arguments[limit_name] or 0 if limit_name else 0
        if 0 < limit < longest:
            raise UsageError(
                f"{limit_name} is {limit}, and the longest bin needs {longest}. Raise "
                f"{limit_name}, or give shorter --bins."
            )
        if limit_name and limit and shape.cuts_table:
            arguments[limit_name] = limit = longest
        return _adapter_class(self.module)(
            vocabulary=shape.vocabulary,
            columns=shape.columns,
            max_length=limit,
            module=self.module,
            arguments=tuple(sorted(arguments.items())),
            label=self.name,
            fingerprint=self.fingerprint,
            longest_bin=longest,
            hints=self._hints(shape, bound, roles, arguments),
        )

    def _filled_in(
        self, shape: Shape, bound: BoundModel, roles: Mapping[str, str]
    ) -> dict[str, Any]:
        """Returns the value of each field that has a role."""
        known = bound.sizes | {"vocabulary": shape.vocabulary, "columns": shape.columns}
        known["max_length"] = shape.lengths.longest
        fields, values = fields_of(self.module), {}
        is_for_jflt = is_written_for_jflt(self.module, dict(bound.args))
        for name, role in roles.items():
            values[name], default = known[role], default_of(fields[name])
            if role == "vocabulary" and "columns" not in roles.values() and not is_for_jflt:
                # A language model gives a logit for each token, so it needs one for each column.
                values[name] = max(shape.vocabulary, shape.columns)
            # These are upper bounds, so a default that is large enough can stand.
            is_a_bound = (role == "vocabulary" and is_for_jflt) or role == "max_length"
            if is_a_bound and name not in (role, "block_size") and type(default) is int:
                values[name] = max(values[name], default)
        return values

    def _hints(
        self,
        shape: Shape,
        bound: BoundModel,
        roles: Mapping[str, str],
        arguments: Mapping[str, Any],
    ) -> Hints:
        """Sums up what the module was built with, for the search for its form."""
        values = {name: default_of(field) for name, field in fields_of(self.module).items()}
        values |= arguments
        vocabulary = _field_of("vocabulary", roles)
        found = [values.get(name) for name in WIDTHS if name != vocabulary]
        widths = [width for width in found if type(width) is int and width > 0]
        return Hints(
            vocabulary=values[vocabulary] if vocabulary else 0,
            knows_columns="columns" in roles.values(),
            widths=tuple(dict.fromkeys(widths or [bound.d_model])),
            needs=shape.needs,
        )

    def _separator(self, shape: Shape, arguments: Mapping[str, Any]) -> dict[str, int]:
        """Returns the argument `separator` if the class has that field and the task sets it."""
        field = fields_of(self.module).get(SEPARATOR)
        if field is None:
            return {}
        if shape.answering and takes_a_number(field):
            token = shape.answering.separator
            if arguments.get(SEPARATOR, token) != token:
                raise UsageError(
                    f"separator is set by the task, to {token}. Remove it from --model_args."
                )
            return {SEPARATOR: token}
        if SEPARATOR not in arguments and is_required(field):
            raise self._lacks(SEPARATOR)
        return {}

    def _lacks(self, name: str) -> UsageError:
        if name in CONFIGURATION_NAMES:
            return UsageError(
                f"{self.name} needs an object for {name}, and jflt cannot tell its class. Annotate "
                f"{name} with a dataclass. Or write a subclass whose constructor takes "
                "`vocabulary`, `columns` and `d_model`, and builds the object from them."
            )
        return UsageError(
            f"{self.name} needs a value for {name}, which has no default. Give one with "
            f"--model_args={name}=... If it is a size, rename it to one of {', '.join(ROLES)}, "
            "which jflt fills in. If it is an object, build it in a subclass's constructor."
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
        roles = roles_of(self.module, named)
        for name in sorted(fields.keys() - {*named, *roles, SEPARATOR}):
            if is_required(fields[name]):
                raise self._lacks(name)
        parsed = {name: _parsed(fields[name], named[name]) for name in sorted(named)}
        # A value that replaces what jflt would fill in counts even if it is the field's default.
        replacing = self.supplied if is_written_for_jflt(self.module, named) else roles
        return tuple(
            (name, value)
            for name, value in parsed.items()
            if name in replacing or not _is_default(fields[name], value)
        )


def is_instance(model: Any) -> bool:
    """Says whether this is an instance of a Linen module, without importing Flax."""
    return "flax.linen" in sys.modules and isinstance(model, sys.modules["flax.linen"].Module)


def args_in(instance: Any) -> ModelArgs:
    """Lists an instance's fields that are not at their defaults, and that no task or flag sets.

    Anything but an instance of a Linen module has none.
    """
    if not is_instance(instance):
        return ()
    module = type(instance)
    fields = fields_of(module)
    roles = roles_of(module, fields)
    filled_in: set[str | None]
    if is_written_for_jflt(module, fields):
        filled_in = {name for name, role in roles.items() if name == role != "max_length"}
    else:
        filled_in = {_field_of(role, roles) for role in ROLES if role != "max_length"}
    return tuple(
        (name, value_in(instance, name))
        for name, field in fields.items()
        if name not in filled_in and not _is_default(field, value_in(instance, name))
    )


def _field_of(role: str, roles: Mapping[str, str]) -> str | None:
    """Names the first field that has this role."""
    return next((name for name in roles if roles[name] == role), None)


def _is_default(field: dataclasses.Field, value: Any) -> bool:
    """Compares the two as text, which tells 1 from 1.0 and from True, as `==` does not."""
    return repr(value) == repr(default_of(field))


def _supplied(module: type, options: Collection[str] = ()) -> tuple[str, ...]:
    """Lists the roles that jflt fills in, if `--model_args` sets the fields with these names."""
    roles = roles_of(module, options)
    found = [role for name, role in roles.items() if name == role or name not in options]
    # A bare layer in Linen needs no width, as it takes that of its input.
    has_no_sizes = not {"vocabulary", "columns", "d_model"} & set(roles.values())
    if (
        has_no_sizes
        and library_of(module) == "flax.linen"
        and not is_written_for_jflt(module, options)
    ):
        found.append("d_model")
    return tuple(dict.fromkeys(found))


def _parsed(field: dataclasses.Field, value: Any) -> Any:
    """Reads the value that `--model_args` gives for a field, by its annotation or as a literal."""
    name, kind = field.name, getattr(field.type, "__name__", field.type)
    if value is None or kind == "str":
        return _storable(name, value)
    if kind == "bool":
        return parsing.boolean(name, value)
    if kind == "int":
        return parsing.integer(name, value, -sys.maxsize, sys.maxsize)
    value = option_value(name, value)
    if kind == "float" and (isinstance(value, bool) or not isinstance(value, int | float)):
        raise UsageError(f"{name} must be a number, not {value!r}.")
    return float(value) if kind == "float" else value


def option_value(name: str, value: Any) -> Any:
    """Reads the value of an option whose type is not known, in a form that a run can store."""
    return _storable(name, _literal(value) if isinstance(value, str) else value)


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


def _adapter_class(module: type) -> type["Adapter"]:
    """Imports only the adapter that this class needs, since PyTorch may not be installed."""
    library = library_of(module)
    if library == "torch.nn":
        from jflt.models.custom.pytorch.adapter import TorchAdapter

        return TorchAdapter
    if library == "flax.nnx":
        from jflt.models.custom.nnx import NnxAdapter

        return NnxAdapter
    from jflt.models.custom.linen import LinenAdapter

    return LinenAdapter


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
