"""Digests the user's source files, together with every file of the user's that they import.

This is the first half of the rule in fingerprint.py. A file is digested by its syntax tree, so
comments and layout do not count. Imports are read from the source and not from `sys.modules`, so
the result does not depend on what else the process has loaded, or on whether a method that imports
something has run yet.
"""

import ast
import functools
import hashlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# A file that uses one of these from jflt says how long to train, which must be free to change.
_LAUNCHERS = {"Config", "train", "sweep", "bench"}


class SourceFile(NamedTuple):
    """A file, and the dotted name under which it is imported."""

    path: str
    module: str


class _Parsed(NamedTuple):
    """What a source file adds to a fingerprint: its digest, and the modules that it imports."""

    digest: str
    imports: tuple[str, ...]  # A relative one begins with dots.


def source_digests(
    files: Iterable[SourceFile], is_user_file: Callable[[SourceFile], bool]
) -> list[str]:
    """Digests the parsed source of these files and of those that they import, directly or not.

    Args:
        files: Where to start.
        is_user_file: Tells the user's files from those of libraries, which are left out.

    Returns:
        The digests in sorted order, so that neither the files' names nor their order counts.
        Scripts that start training have none.
    """
    waiting = list(files)
    digests: dict[str, str | None] = {}
    while waiting:
        file = waiting.pop()
        if file.path in digests or file.module == "__main__" or not is_user_file(file):
            continue
        parsed = _read(Path(file.path))
        digests[file.path] = parsed.digest if parsed else None
        if parsed:
            is_package = Path(file.path).stem == "__init__"
            package = file.module if is_package else file.module.rpartition(".")[0]
            for name in (package, *parsed.imports):
                waiting += files_imported_by(name, package)
    return sorted({digest for digest in digests.values() if digest})


def files_imported_by(name: str, package: str | None) -> Iterator[SourceFile]:
    """Finds the files that `import a.b.c` would run in this package, and runs none of them."""
    try:
        parts = importlib.util.resolve_name(name, package).split(".") if name else []
    except ImportError:
        return
    folders = None
    for count in range(1, len(parts) + 1):
        module = ".".join(parts[:count])
        loaded = sys.modules.get(module)
        if loaded is not None:
            path, folders = vars(loaded).get("__file__"), vars(loaded).get("__path__")
        elif count == 1 and (spec := importlib.util.find_spec(module)):
            path = spec.origin if spec.has_location else None
            folders = spec.submodule_search_locations
        else:
            path, folders = _find_submodule(folders or (), parts[count - 1])
        if path:
            yield SourceFile(path, module)


def _find_submodule(folders: Iterable[str], name: str) -> tuple[str | None, list[str] | None]:
    """Returns the file of a package's submodule, and its folders if it is a package itself."""
    for folder in folders:
        init_file = Path(folder, name, "__init__.py")
        if init_file.is_file():
            return str(init_file), [str(init_file.parent)]
        for suffix in importlib.machinery.all_suffixes():
            module_file = Path(folder, name + suffix)
            if module_file.is_file():
                return str(module_file), None
    # A namespace package has folders, but no file.
    candidates = [Path(folder, name) for folder in folders]
    return None, [str(candidate) for candidate in candidates if candidate.is_dir()]


def files_beside(path: str | None) -> Iterator[SourceFile]:
    """Lists the modules and packages that lie beside a file, or else in the working folder."""
    folder = Path(path).parent if path else Path.cwd()
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    files = list(folder.glob("*.py"))
    for init_file in folder.glob("*/__init__.py"):
        files += init_file.parent.rglob("*.py")
    for file in files:
        module = ".".join(file.relative_to(folder).with_suffix("").parts)
        yield SourceFile(str(file), module.removesuffix(".__init__"))


def _read(path: Path) -> _Parsed | None:
    try:
        return _parse(path.read_bytes())
    except OSError:
        return None


@functools.lru_cache(maxsize=1024)
def _parse(content: bytes) -> _Parsed | None:
    """Returns a file's digest and imports, or None for a script that starts training."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # It is a compiled extension, or is being edited.
        return _Parsed(hashlib.sha256(content).hexdigest(), ())
    if _starts_training(tree):
        return None
    imports: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):  # Each of its names may be a submodule.
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            imports += [parent + alias.name for alias in node.names]
    return _Parsed(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), tuple(imports))


def _starts_training(tree: ast.Module) -> bool:
    """Says whether a file uses one of `_LAUNCHERS`, as `jflt.train` or by `from jflt import`."""
    nodes = list(ast.walk(tree))
    imported = (alias for node in nodes if isinstance(node, ast.Import) for alias in node.names)
    names_of_jflt = {alias.asname or alias.name for alias in imported if alias.name == "jflt"}
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(name), used) if name in names_of_jflt:
                if used in _LAUNCHERS:
                    return True
            case ast.ImportFrom("jflt", aliases):
                if _LAUNCHERS & {alias.name for alias in aliases}:
                    return True
    return False
