"""Abbadingo's format, and the same without labels, as PAutomaC, SPiCe and TAYSIR have it.

A header gives the number of strings and the size of the alphabet. Each further line has a label
(only in Abbadingo's), a length, and that many symbols.
"""

import re
from pathlib import Path

from jflt._base.errors import UsageError
from jflt.data.files.plain.rows import Row, Table

# This says which field of a line is the length, in each format.
LENGTH_FIELD = {"abbadingo": 1, "pautomac": 0}
_HEADER = re.compile(r"([0-9]{1,12}) +([0-9]{1,12})")
_WITHHELD = "-1"
_OTHERWISE = "If the lines are plain strings, give --read_as=text."

_Lines = list[tuple[int, str]]


def counted_format(path: Path, lines: _Lines) -> str | None:
    """Names the format if the header and the lengths bear it out.

    A damaged file is still recognised, so that it is refused and not read as tokens.
    """
    header = _HEADER.fullmatch(lines[0][1]) if len(lines) >= 2 else None
    if not header:
        return None
    rows = [line.split() for _, line in lines[1:]]
    fitting = {
        name: sum(_fits(row, length_at) for row in rows) for name, length_at in LENGTH_FIELD.items()
    }
    name = max(fitting, key=fitting.__getitem__)
    if int(header[1]) != len(rows):  # Only lengths that vary are evidence enough on their own.
        is_evident = fitting[name] >= len(rows) - 1 > 1 and len(set(map(len, rows))) > 2
        return name if is_evident else None
    if min(fitting.values()) == len(rows):
        raise UsageError(
            f"{path}, line {lines[1][0]}: the first number may be a label or a length; give "
            f"--read_as=abbadingo or --read_as=pautomac. {_OTHERWISE}"
        )
    return name if 2 * fitting[name] > len(rows) else None


def _fits(fields: list[str], length_at: int) -> bool:
    """Says whether the field at this place is the number of fields after it."""
    return len(fields) > length_at and fields[length_at] == str(len(fields) - length_at - 1)


def read_counted(path: Path, lines: _Lines, format: str) -> Table:
    """Parses the numbered lines of a file in one of the formats of `LENGTH_FIELD`."""
    (first, text), *body = lines
    header = _HEADER.fullmatch(" ".join(text.split()))
    if not header:
        raise UsageError(
            f"{path}, line {first}: expected the number of strings and the size of the alphabet."
        )
    count, size, length_at = int(header[1]), int(header[2]), LENGTH_FIELD[format]
    has_labels = format == "abbadingo"
    rows: list[Row] = []
    symbols: set[str] = set()
    for number, line in body:
        fields = line.split()
        if not _fits(fields, length_at):
            leading = "a label, a length" if has_labels else "a length"
            raise UsageError(
                f"{path}, line {number}: expected {leading}, and that many symbols. {_OTHERWISE}"
            )
        symbols.update(fields[length_at + 1 :])
        if len(symbols) > size:
            raise UsageError(
                f"{path}, line {number}: there are more symbols than the {size:,} that line "
                f"{first} promises. {_OTHERWISE}"
            )
        rows.append(Row(number, fields[length_at + 1 :], fields[0] if has_labels else None))
    if count != len(rows):
        raise UsageError(
            f"{path}, line {first}: the header promises {count:,} strings, and {len(rows):,} "
            f"follow; correct it. {_OTHERWISE}"
        )
    notes: tuple[str, ...] = (f"line {first} is a header",)
    withheld = all(row.answer == _WITHHELD for row in rows)
    if withheld:
        rows, notes = [row._replace(answer=None) for row in rows], (*notes, "-1 is no label")
    columns = {"label": "", "string": ""} if has_labels and not withheld else {"string": ""}
    return Table(path, format, columns, rows, notes, withheld=withheld)
