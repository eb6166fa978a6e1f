"""Recognises a column of targets by the -100 in it, whatever its heading.

Other tools call such a column `labels`, which would otherwise suggest classes or answers. Nothing
here applies if the task or the language asks for answers. ../ignored.py makes the token task.
"""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jflt.data.files.reading import PAIR_NAMES, TARGET_ROLES, Reading
from jflt.languages.tokens.examples import IGNORED

_MARK = re.compile(rf"""(?<![^\s,\['"]){IGNORED}(?:\.0)?(?![^\s,\]'"])""")
_TOKEN_NAMES = ("input_ids", *PAIR_NAMES)
_NOTE_NAMES = ("split", "id", "", "attention_mask")


def holds_mark(cells: Iterable[Any]) -> bool:
    """Says whether -100 is an item of any of these cells, which may be text or lists."""
    texts = map(str, cells)
    return any(str(IGNORED) in text and _MARK.search(text) for text in texts)


def with_columns(
    reading: Reading, headings: Sequence[str], records: Iterable[Mapping[str, Any]], are_keys: bool
) -> Reading:
    """Names the columns of tokens and of targets, where their usual names do not find both.

    Args:
        reading: What the user has said. It is returned as it is unless just one column holds -100.
        headings: The headings, in lower case.
        records: The cells of each row, by their headings.
        are_keys: Whether the headings are the keys of a JSON object. The first row of a table may
            be data instead, so it counts as a header only if it has a known name for the tokens.
    """
    found = reading.find(list(headings))
    is_settled = "string" in found and found.keys() & TARGET_ROLES
    if reading.columns or reading.wants_answers or is_settled:
        return reading
    string = found.get("string") or next((name for name in _TOKEN_NAMES if name in headings), None)
    others = [name for name in headings if name not in (*_NOTE_NAMES, string)]
    if not string and not (are_keys and len(others) == 2):
        return reading
    marked = {name for record in records for name in others if holds_mark([record.get(name)])}
    if len(marked) != 1:
        return reading
    (targets,) = marked
    string = string or next(name for name in others if name != targets)
    if re.search("[,=]", string + targets):
        return reading
    return dataclasses.replace(reading, columns=f"string={string},targets={targets}")
