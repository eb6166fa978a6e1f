"""The text of a user's definitions, which a run keeps for people to read."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterable
from typing import Any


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
