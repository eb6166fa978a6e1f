"""Fingerprints a user's class by its loaded code, and by all of the user's that the code names.

Bytecode is used, not text: a notebook or a prompt has no file, and a file may have been edited
since it was imported. Libraries count by name alone.
"""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import sys
import textwrap
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jflt.importing import is_library_file

_PLAIN = (type(None), bool, int, float, complex, str, bytes)


class Code:
    def __init__(self, root: type) -> None:
        self._package = _package_of(root.__module__)  # the user's, even if it is installed
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that ids stay distinct
        self._own: list[Any] = []
        self.digest = hashlib.sha256(repr(self._describe(root)).encode()).hexdigest()[:12]

    def text(self) -> str:
        """The source of the user's classes and functions, as far as Python can find it."""
        found: list[str] = []
        for definition in self._own:
            with contextlib.suppress(OSError, TypeError, SyntaxError):
                source = inspect.getsource(definition)
                if not any(source in earlier for earlier in found):
                    found.append(source)
        return "\n\n".join(map(textwrap.dedent, found))

    def _describe(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, tuple):
            return [self._describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item)) for item in value)
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._describe(self._parts(value))

    def _parts(self, value: Any) -> tuple:
        """What decides how `value` behaves."""
        match value:
            case type():
                return self._class_parts(value)
            case types.FunctionType():
                return self._function_parts(value)
            case types.CodeType():
                return value.co_code, value.co_names, value.co_varnames, value.co_consts
            case types.ModuleType():
                return (value.__name__,)
            case types.MethodType():
                return value.__func__, value.__self__
            case functools.partial():
                return value.func, value.args, value.keywords
            case property():
                return (value.fget,)
            case list():
                return tuple(value)
            case Mapping():
                return tuple(value.items())
        return self._instance_parts(value)

    def _class_parts(self, cls: type) -> tuple:
        if not self._is_own(cls.__module__):
            # Flax's transforms derive their classes from the user's.
            is_derived = any(self._is_own(base.__module__) for base in cls.__mro__)
            if not is_derived:
                return _package_of(cls.__module__), cls.__name__
        self._own += [cls] * self._is_own(cls.__module__)
        generated = _generated_names(cls)
        members = {
            name: getattr(member, "wrapped", member) if _is_flax(member) else member
            for name, member in sorted(vars(cls).items())
            if name not in generated and (callable(member) or not name.startswith("__"))
        }
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        factories = tuple((field.name, field.default_factory) for field in fields)
        return cls.__name__, cls.__bases__, members, factories

    def _function_parts(self, function: types.FunctionType) -> tuple:
        cells = tuple(_contents(cell) for cell in function.__closure__ or ())
        module = function.__globals__.get("__name__", "__main__")
        if not self._is_own(module):  # a closure holds what was passed to an initialiser
            return _package_of(module), function.__code__.co_name, cells
        self._own.append(function)
        names = sorted(set(_names_in(function.__code__)))
        named = tuple(self._named(function.__globals__, names, ()))
        return function.__code__, function.__defaults__, function.__kwdefaults__, cells, named

    def _named(self, space: dict[str, Any], names: list[str], within: tuple) -> Iterator[tuple]:
        """The globals with these names, and the like in each module of the user's among them."""
        for name in names:
            if name in space and not name.startswith("__"):
                yield name, (value := space[name])
                is_new_module = isinstance(value, types.ModuleType) and value not in within
                if is_new_module and self._is_own(value.__name__):
                    yield from self._named(vars(value), names, (*within, value))

    def _instance_parts(self, value: Any) -> tuple:
        if hasattr(type(value), "__array__"):
            array = np.asarray(value)
            return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).digest()
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return type(value), {f.name: getattr(value, f.name, None) for f in fields if f.init}
        attributes = getattr(value, "__dict__", {})
        if self._is_own(type(value).__module__):
            return type(value), attributes
        if wrapped := attributes.get("__wrapped__", getattr(value, "__func__", None)):
            return type(value), wrapped
        text = repr(value)
        return type(value), "" if " at 0x" in text else text

    def _is_own(self, module: str) -> bool:
        if _package_of(module) == self._package:
            return True
        file = getattr(sys.modules.get(module), "__file__", None)
        return not is_library_file(file) if file else module == "__main__"


def _package_of(module: str | None) -> str:
    return str(module).partition(".")[0]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _is_flax(value: Any) -> bool:
    return _package_of(type(value).__module__) == "flax"


def _generated_names(cls: type) -> set[str]:
    """What Flax puts into every module's class."""
    import flax.linen as nn

    return _blank_names(nn.Module) if issubclass(cls, nn.Module) else set()


@functools.cache
def _blank_names(base: type) -> set[str]:
    return set(vars(type("Blank", (base,), {})))
