"""Imports what a user names as `module:name`, and tells the user's files from libraries.

That distinction serves twice. A fingerprint covers the user's code but not libraries, and an error
message points to the last line of the user's code and not into a library.
"""

import contextlib
import contextvars
import functools
import importlib
import importlib.metadata
import json
import os
import re
import sys
import sysconfig
import traceback
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError

_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),
)
_IMPORTING = contextvars.ContextVar("importing", default=False)


def is_importing() -> bool:
    """Says whether `imported` is running a module at this moment.

    That module is run for one of its names, so whatever else it defines may never be used.
    """
    return _IMPORTING.get()


def is_reference(text: str) -> bool:
    """Says whether the text has the form `module:name`. Either side may have dots."""
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", text))


def imported(kind: str, reference: str) -> Any:
    """Returns the object that a reference names.

    Args:
        kind: What is expected, such as "model", for the message.
        reference: Text such as "my_package.models:MyModel".

    Raises:
        UsageError: The module or the name is missing, or the module raised an error.
    """
    module, name = reference.split(":")
    # `python -m` looks in the working folder by itself, but the script `jflt` does not.
    if "" not in sys.path:
        sys.path.append("")
    before = _IMPORTING.set(True)
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        raise UsageError(f"cannot import the {kind} {reference} ({failure(error)}).") from error
    finally:
        _IMPORTING.reset(before)


def is_in_standard_folders(path: str) -> bool:
    """Says whether a file belongs to Python or to jflt, or lies in a `site-packages`."""
    folders = tuple(f"{folder}{os.sep}" for folder in _LIBRARY_FOLDERS)
    return path.startswith((*folders, "<frozen ")) or f"{os.sep}site-packages{os.sep}" in path


@functools.lru_cache(maxsize=4096)
def is_library_file(path: str) -> bool:
    """Says whether an installer put a file in place, even outside the standard folders."""
    if is_in_standard_folders(path):
        return True
    file = Path(path).resolve()
    # `pip --target` installs into any folder, and leaves its records there.
    return is_in_standard_folders(str(file)) or any(
        folder.name == "dist-packages" or file.relative_to(folder).parts[0] in _installed_in(folder)
        for folder in file.parents
    )


@functools.lru_cache(maxsize=1024)
def _installed_in(folder: Path) -> set[str]:
    """Names the packages and modules that the installers' records in this folder list."""
    names: set[str] = set()
    for record in folder.glob("*.dist-info"):
        installed = importlib.metadata.PathDistribution(record)
        names |= {file.parts[0] for file in installed.files or ()}
        for name in (installed.read_text("top_level.txt") or "").split():
            names |= {name, f"{name}.py"}
    return names


def editable_project(path: str) -> Path | None:
    """Returns the folder of the project that holds this file, if `pip install -e` installed it."""
    parents = Path(path).resolve().parents
    projects = _editable_projects(tuple(map(str, sys.path)))
    return next((folder for folder in parents if folder in projects), None)


@functools.lru_cache(maxsize=8)
def _editable_projects(search_path: tuple[str, ...]) -> set[Path]:
    projects = set()
    for installed in importlib.metadata.distributions(path=list(search_path)):
        with contextlib.suppress(ValueError, KeyError):
            origin = json.loads(installed.read_text("direct_url.json") or "{}")  # See PEP 610.
            if origin["dir_info"]["editable"]:
                folder = urllib.request.url2pathname(urllib.parse.urlsplit(origin["url"]).path)
                projects.add(Path(folder).resolve())
    return projects


def failure(error: Exception) -> str:
    """Words an error in one line, with the last place in the user's code that it passed."""
    first_line = str(error).strip().partition("\n")[0]
    text = f"{type(error).__name__}: {first_line[:300]}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not is_library_file(frame.filename):
            return f"{Path(frame.filename).name}, line {frame.lineno}: {text}"
    return text
