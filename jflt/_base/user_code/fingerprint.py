"""Fingerprints a user's code, so that editing a custom model or language makes a new run.

Without this, a changed model would silently resume from the old model's checkpoint. The rule has
two halves, and errs towards training again.

1. The files. Every file of the user's that the code comes from counts as a whole, by its parsed
   source, and so does every file of the user's that such a file imports. See source_files.py.
2. The objects. The classes and functions that the code names count as they are loaded, with the
   values that they read from globals, closures and defaults. Files alone are not enough: source
   cannot show a value that came from the command line, a notebook has no file, and a script cannot
   count as a whole because it also says how long to train.

Libraries count by name alone.

`Code` walks the graph of objects from its roots. `_components` says what one object consists of,
and `_describe` applies that recursively until only plain values are left. The digest is a hash of
that description.
"""

import argparse
import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

from jflt._base.user_code.importing import editable_project, is_in_standard_folders, is_library_file
from jflt._base.user_code.source_files import (
    SourceFile,
    files_beside,
    files_imported_by,
    source_digests,
)

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_MAX_DEPTH = 300  # What is nested deeper is described later, to stay within Python's stack.
_DYNAMIC_IMPORTS = {"import_module", "__import__", "spec_from_file_location", "run_path"}


class Code:
    """The code behind a model's class, or behind the functions that define a language.

    Args:
        *roots: The class, or the functions, from which to start.

    Attributes:
        digest: Changes whenever the files or the objects do.
        objects_digest: Covers only the objects that the code names directly.
        definitions: The user's classes and functions that were met.
        unread: The names of the globals whose content could not be seen, and so does not count.
    """

    def __init__(self, *roots: Any) -> None:
        # The packages that define the roots are the user's, even if they are installed.
        homes = [home for home in map(_home_of, roots) if home is not None]
        self._packages = {_package_of(home.module) for home in homes}
        self._projects = {editable_project(home.path or str(Path.cwd() / "_")) for home in homes}
        self._walk(roots)
        # Importing a submodule adds a name to its package, which the walk may have passed already.
        while self._has_imported:
            self._walk(roots)

    def _walk(self, roots: tuple[Any, ...]) -> None:
        self._has_imported = False
        # Each object's number, by its id. The object is kept too, so that its id is never reused.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._files: set[SourceFile] = set()
        self._deferred: list[Any] = []  # The code reaches these without naming them as globals.
        self.definitions: list[Any] = []
        self.unread: set[str] = set()
        self.objects_digest = _digest(self._describe(roots[0] if len(roots) == 1 else roots))
        self.digest = self._full_digest()

    def _full_digest(self) -> str:
        """Adds the deferred objects and the source files to `objects_digest`."""
        rest = []
        while self._deferred:
            value = self._deferred.pop(0)
            if type(value) is _LateImport:
                value = self._import_early(value)
            rest.append(self._describe(value))
        rest += source_digests(sorted(self._files), self._is_user_file)
        if not rest:
            return self.objects_digest
        return f"{_digest((self.objects_digest, rest))}-{self.objects_digest}"

    def _describe(self, value: Any, depth: int = 0) -> Any:
        """Turns any object into nested lists of plain values, whose `repr` can be hashed."""
        if type(value) in _PLAIN:
            return value
        if depth > _MAX_DEPTH:
            self._deferred.append(value)
            return "later"
        if type(value) is tuple:
            return [self._describe(item, depth + 1) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item, depth + 1)) for item in value)
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._describe(self._components(value), depth + 1)

    def _components(self, value: Any) -> tuple:
        """Returns the objects that decide how `value` behaves."""
        match value:
            case type():
                return self._class_components(value)
            case types.FunctionType():
                return self._function_components(value)
            case types.CodeType():
                return value.co_code, value.co_names, value.co_varnames, value.co_consts
            case types.ModuleType():
                self._add_file(vars(value))
                return (value.__name__,)
            case types.MethodType():
                return value.__func__, value.__self__
            case functools.partial():
                return value.func, value.args, value.keywords
            case property():
                return (value.fget,)
            case functools.cached_property():
                return (value.func,)
            case list() | tuple():
                return type(value), *value
            case Mapping():
                return type(value), *value.items()
            case flags.FlagHolder():
                return (flags.FLAGS[value.name].value if value.name in flags.FLAGS else None,)
            case flags.FlagValues():
                return ("flags",)  # `_values_named` adds those that the code reads.
        # A library's wrapper may keep the user's function, as that of `torch.jit.script` does.
        if callable(value) and not self._is_user_module(type(value).__module__):
            held = getattr(value, "__dict__", {}).values()
            self._deferred += [
                inner for inner in held if self._is_unseen_user_function(inner, value)
            ]
        return type(value), self._content(value)

    def _is_unseen_user_function(self, value: Any, wrapper: Any) -> bool:
        """Says whether `value` is a function of the user's that would otherwise be missed."""
        if not isinstance(value, types.FunctionType) or id(value) in self._seen:
            return False
        is_described = hasattr(wrapper, "__wrapped__") or isinstance(wrapper, _flax_module())
        return not is_described and self._is_user_namespace(value.__globals__)

    def _class_components(self, cls: type) -> tuple:
        """A library's class counts by its name, and the user's by its bases and members."""
        is_module = issubclass(cls, _flax_module())
        # Flax's transforms, such as `nn.scan`, make a class that wraps the user's.
        is_made_by_a_call = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is not cls
        if self._is_user_module(cls.__module__):
            self.definitions.append(cls)
            self._add_file(getattr(sys.modules.get(cls.__module__), "__dict__", {}))
        elif not (is_module and is_made_by_a_call):
            return _package_of(cls.__module__), cls.__name__
        generated = _names_in_every_module() if is_module else set()
        members = {
            name: getattr(member, "wrapped", member) if _is_flax(member) else member
            for name, member in sorted(vars(cls).items())
            if name not in generated and (callable(member) or not name.startswith("__"))
        }
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        factories = tuple((field.name, field.default_factory) for field in fields)
        return cls.__name__, cls.__bases__, members, factories

    def _function_components(self, function: types.FunctionType) -> tuple:
        """A function counts by its bytecode, defaults, closure and the globals that it reads."""
        cells = tuple(_cell_value(cell) for cell in function.__closure__ or ())
        module, code = function.__globals__.get("__name__", "__main__"), function.__code__
        if not self._is_user_namespace(function.__globals__):
            # Its closure holds what the user passed, for example to an initialiser.
            return _package_of(module), code.co_name, cells
        self.definitions.append(function)
        global_names, attributes = _names_in(code)
        self._add_indirect_dependencies(function, attributes)
        named = tuple(self._values_named(function.__globals__, global_names, attributes, ()))
        defaults = function.__defaults__, function.__kwdefaults__
        return code, defaults, vars(function), cells, named

    def _add_indirect_dependencies(self, function: types.FunctionType, names: set[str]) -> None:
        """Notes the function's file, and what it imports or looks up only while it runs."""
        namespace = function.__globals__
        self._add_file(namespace)
        for module in _imports_in(function.__code__):
            files = files_imported_by(module, namespace.get("__package__"))
            self._deferred += [
                _LateImport(file, names) for file in files if self._is_user_file(file)
            ]
        if names & _DYNAMIC_IMPORTS:  # Which module it is cannot be known, so all of them count.
            self._files.update(files_beside(namespace.get("__file__")))
        if names & {"globals", "eval"}:  # It may call any function of its module.
            functions = (v for v in namespace.values() if isinstance(v, types.FunctionType))
            self._deferred += [other for other in functions if other.__globals__ is namespace]

    def _import_early(self, late: "_LateImport") -> tuple:
        """Imports now what the function will import anyway, to see the values that it reads."""
        self._files.add(late.file)
        with contextlib.suppress(Exception):  # If the import is needed, it fails again there.
            is_new = late.file.module not in sys.modules
            namespace = vars(importlib.import_module(late.file.module))
            self._has_imported |= is_new
            return tuple(self._values_named(namespace, late.names, late.names, ()))
        return ()

    def _add_file(self, namespace: Mapping[str, Any]) -> None:
        path = namespace.get("__file__")
        if isinstance(path, str):
            self._files.add(SourceFile(path, namespace.get("__name__", "__main__")))

    def _values_named(
        self, namespace: Mapping[str, Any], names: set[str], attributes: set[str], within: tuple
    ) -> Iterator[tuple]:
        """Yields the name and value of each global that some code reads.

        Args:
            namespace: The globals of the code's module.
            names: The globals that the code reads.
            attributes: Every name in the code. Where a global is a module of the user's or absl's
                flags, the code may read any of these from it, so they are yielded too.
            within: The modules on the way here, which ends the recursion if imports form a cycle.
        """
        for name in sorted(names & namespace.keys() - {"__name__", "__file__"}):
            value = namespace[name]
            yield name, value
            if value is flags or isinstance(value, flags.FlagValues):
                known: Any = flags.FLAGS if value is flags else value
                yield from ((flag, known[flag].value) for flag in sorted(attributes & set(known)))
            elif isinstance(value, types.ModuleType):
                if value not in within and self._is_user_module(value.__name__):
                    yield from self._values_named(
                        vars(value), attributes, attributes, (*within, value)
                    )
            elif self._is_opaque(value):
                self.unread.add(name)

    def _is_opaque(self, value: Any) -> bool:
        """Says whether `value` is data whose content cannot be read, and so cannot count."""
        is_data = not callable(value) and not isinstance(value, list | tuple | set | Mapping)
        return is_data and not isinstance(value, flags.FlagHolder) and self._content(value) is None

    def _content(self, value: Any) -> Any:
        """Returns what an instance holds, or None if that cannot be read."""
        if hasattr(type(value), "__array__"):
            return _array_content(value)
        if isinstance(value, _flax_module()):
            return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
        is_namespace = isinstance(value, argparse.Namespace | types.SimpleNamespace)
        if (
            is_namespace
            or dataclasses.is_dataclass(value)
            or self._is_user_module(type(value).__module__)
        ):
            return _attributes(value)
        attributes = getattr(value, "__dict__", {})
        wrapped = attributes.get("__wrapped__", getattr(value, "__func__", None))
        if wrapped:
            # Beside the wrapped function may be rules for its derivative, as in `jax.custom_vjp`.
            return wrapped, [v for v in attributes.values() if isinstance(v, types.FunctionType)]
        text = repr(value)
        return None if " at 0x" in text else text  # An address differs from process to process.

    def _is_user_module(self, module: str) -> bool:
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        return self._is_user_namespace(namespace, module)

    def _is_user_namespace(self, namespace: Mapping[str, Any], module: str | None = None) -> bool:
        module = module or namespace.get("__name__", "__main__")
        if module == "__main__" or _package_of(module) in self._packages:
            return True
        # A package without an `__init__.py` has only folders.
        path = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
        return isinstance(path, str) and self._is_user_file(SourceFile(path, module))

    def _is_user_file(self, file: SourceFile) -> bool:
        """An editable install is a library, unless the roots lie in that same project."""
        if _package_of(file.module) in self._packages:
            return True
        if is_library_file(file.path):
            return False
        return editable_project(file.path) in {None, *self._projects}


class CodeInFormat1(Code):
    """Computes the `digest` that run folders of format 1 hold, so that they can still be resumed.

    It covers only the objects, and takes a library outside the standard folders for the user's.
    """

    def _full_digest(self) -> str:
        return self.objects_digest

    def _is_user_namespace(self, namespace: Mapping[str, Any], module: str | None = None) -> bool:
        module = module or namespace.get("__name__", "__main__")
        if _package_of(module) in self._packages:
            return True
        path = getattr(sys.modules.get(module), "__file__", None)
        return not is_in_standard_folders(path) if path else module == "__main__"


@dataclasses.dataclass(frozen=True)
class _LateImport:
    """A module of the user's that is imported inside a function, and the names in that function."""

    file: SourceFile
    names: set[str]


def _digest(description: Any) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:12]


def _home_of(root: Any) -> SourceFile | None:
    """Says where the user defined a class or a function. The path is empty in a notebook."""
    while isinstance(root, functools.partial | types.MethodType):
        root = root.func if isinstance(root, functools.partial) else root.__func__
    if isinstance(root, types.FunctionType):
        namespace = root.__globals__
    elif isinstance(root, type):  # Flax's transforms derive their classes from the user's.
        module = next(
            cls.__module__ for cls in root.__mro__ if _package_of(cls.__module__) != "flax"
        )
        namespace = {**getattr(sys.modules.get(module), "__dict__", {}), "__name__": module}
    else:
        return None
    home = SourceFile(namespace.get("__file__") or "", namespace.get("__name__", "__main__"))
    is_library = _package_of(home.module) in {*sys.stdlib_module_names, "jflt"} - {"__main__"}
    return None if is_library and (not home.path or is_library_file(home.path)) else home


def _imports_in(code: types.CodeType) -> Iterator[str]:
    """Names what a function's import statements may load. A relative name begins with dots."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    # An import statement loads its level and its list of names, and then runs IMPORT_NAME.
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            module = "." * level.argval + step.argval
            yield module
            parent = f"{module}." if step.argval else module
            yield from (parent + name for name in names.argval or ())
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _imports_in(constant)


def _package_of(module: str | None) -> str:
    return str(module).partition(".")[0]


def _names_in(code: types.CodeType) -> tuple[set[str], set[str]]:
    """Returns the globals that the code reads, and every name in it, attributes included."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    global_names = {step.argval for step in dis.get_instructions(code) if step.opname in loads}
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner_globals, inner_names = _names_in(constant)
            global_names, names = global_names | inner_globals, names | inner_names
    return global_names, names


def _cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return None


def _attributes(instance: Any) -> dict[str, Any]:
    """Returns an instance's attributes, but not those that a cached property fills in."""
    kind = type(instance)
    slots = [n for n in dir(kind) if isinstance(getattr(kind, n, None), types.MemberDescriptorType)]
    return {
        name: getattr(instance, name, None)
        for name in sorted({*getattr(instance, "__dict__", ()), *slots})
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def _array_content(value: Any) -> tuple:
    jax: Any = sys.modules.get("jax")  # Defining a language must not load it.
    is_jax = jax is not None and isinstance(value, jax.Array)
    if is_jax and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    if array.dtype == object:  # Its bytes are addresses.
        return array.shape, array.tolist()
    return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).digest()


def _is_flax(value: Any) -> bool:
    return _package_of(type(value).__module__) == "flax"


def _flax_module() -> Any:
    """Returns Linen's base class. Before Flax is loaded it returns (), which matches nothing."""
    return getattr(sys.modules.get("flax.linen"), "Module", ())


@functools.cache
def _names_in_every_module() -> set[str]:
    """Returns the members that Flax adds to every module class, which the user did not write."""
    return set(vars(type("Blank", (_flax_module(),), {})))
