"""Abbadingo's format, and the same without labels, as PAutomaC, SPiCe and TAYSIR have it.

A header gives the number of strings and the size of the alphabet. Each further line has a label
(only in Abbadingo's), a length, and that many symbols.
"""

import re
from pathlib import Path

from jflt._base.errors import UsageError
from jflt.data.files.plain.rows import Row, Table

LENGTH_FIELD = {"abbadingo": 1, "pautomac": 0}
_HEADER = re.compile(r"([0-9]{1,12}) +([0-9]{1,12})")
_WITHHELD = "-1"
_OTHERWISE = "If the lines are plain strings, give --read_as=text."

_Lines = list[tuple[int, str]]


def counted_format(path: Path, lines: _Lines) -> str | None:
    """Names the format if the header and the lengths bear it out.

    A damaged file is still recognised, so that it is refused and not read as tokens.
    """
    if len(lines) < 2 or not (header := _HEADER.fullmatch(lines[0][1])):
        return None
    rows = [line.split() for _, line in lines[1:]]
    fitting = {name: sum(_fits(row, at) for row in rows) for name, at in LENGTH_FIELD.items()}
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


def _fits(fields: list[str], at: int) -> bool:
    return len(fields) > at and fields[at] == str(len(fields) - at - 1)


def read_counted(path: Path, lines: _Lines, format: str) -> Table:
    (first, text), *body = lines
    if not (header := _HEADER.fullmatch(" ".join(text.split()))):
        raise UsageError(
            f"{path}, line {first}: expected the number of strings and the size of the alphabet."
        )
    count, size, at = int(header[1]), int(header[2]), LENGTH_FIELD[format]
    rows: list[Row] = []
    symbols: set[str] = set()
    for number, line in body:
        if not _fits(fields := line.split(), at):
            raise UsageError(
                f"{path}, line {number}: expected {'a label, ' * at}a length, and that many "
                f"symbols. {_OTHERWISE}"
            )
        symbols.update(fields[at + 1 :])
        if len(symbols) > size:
            raise UsageError(
                f"{path}, line {number}: there are more symbols than the {size:,} that line "
                f"{first} promises. {_OTHERWISE}"
            )
        rows.append(Row(number, fields[at + 1 :], fields[0] if at else None))
    if count != len(rows):
        raise UsageError(
            f"{path}, line {first}: the header promises {count:,} strings, and {len(rows):,} "
            f"follow; correct it. {_OTHERWISE}"
        )
    notes: tuple[str, ...] = (f"line {first} is a header",)
    if withheld := all(row.answer == _WITHHELD for row in rows):
        rows, notes = [row._replace(answer=None) for row in rows], (*notes, "-1 is no label")
    columns = {"label": "", "string": ""} if at and not withheld else {"string": ""}
    return Table(path, format, columns, rows, notes, withheld=withheld)
