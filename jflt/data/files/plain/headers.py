"""Finds which column of a CSV or text file is which, and turns its cells into a `Table`.

The roles come from `--columns`, or else from a header, or else from what the cells look like. Title
lines and headers are skipped, but a row that could be data never is: it is refused instead.
"""

from pathlib import Path
from typing import NamedTuple

from jflt._base.errors import UsageError
from jflt.data.files.corpus import as_label
from jflt.data.files.plain import masked
from jflt.data.files.plain.cells import Cells
from jflt.data.files.plain.rows import Row, Table
from jflt.data.files.reading import IGNORED, PAIR_NAMES, TARGET_ROLES, USUAL_NAMES, Reading

_TITLE_ROWS = 10  # Titles and a header are looked for in this many rows.
_LETTERS = ("y", "n")  # These are labels, and also the names of columns.


class _Layout(NamedTuple):
    """What each column of a file holds, and at which row its data begins."""

    roles: list[str]  # There is one for each column.
    start: int = 0  # This many rows are titles or the header.
    header: list[str] | None = None


def read_table(path: Path, format: str, cells: Cells, reading: Reading) -> Table:
    """Returns the rows of a file, with a note on each line that was skipped."""
    if not cells:
        return Table(path, format, {}, [])
    first_row = [cell.lower() for cell in cells[0][1]]
    records = (dict(zip(first_row, row, strict=False)) for _, row in cells[1:])
    reading = masked.with_columns(reading, first_row, records, are_keys=False)
    if reading.order:
        layout = _as_ordered(cells, list(reading.order))
    else:
        layout = _under_header(path, cells, reading) or _without_header(path, cells, reading)
    roles, start, header = layout
    string, split = roles.index("string"), roles.index("split") if "split" in roles else None
    answer = next((roles.index(role) for role in TARGET_ROLES if role in roles), None)
    rows, headers = [], [cells[start - 1][0]] if header else []
    for number, row in cells[start:]:
        if row == header:  # Files that were joined each bring their own.
            headers.append(number)
            continue
        if len(row) > len(roles):
            raise UsageError(
                f"{path}, line {number}: expected {len(roles)} columns, not {len(row)}; a header "
                "of string and label tells them apart, and so does --columns=-,string,label."
            )
        row = row + [""] * (len(roles) - len(row))
        given = None if answer is None else row[answer]
        rows.append(Row(number, row[string], given, "" if split is None else row[split]))
    titles = [number for number, _ in cells[: start - 1 if header else start]]
    notes = (*_note(titles, "title"), *_note(headers, "header"))
    headings = [name.lower() for name in header or ()] + [""] * len(roles)
    return Table(path, format, dict(zip(roles, headings, strict=False)), rows, notes)


def _note(numbers: list[int], kind: str) -> list[str]:
    if len(numbers) < 2:
        return [f"line {number} is a {kind}" for number in numbers]
    shown = ", ".join(map(str, numbers[:_TITLE_ROWS]))
    if len(numbers) > _TITLE_ROWS:
        shown += ", ..."
    return [f"lines {shown} are {kind}s"]


def _cell(row: list[str], at: int) -> str:
    return row[at] if at < len(row) else ""


def _as_ordered(cells: Cells, roles: list[str]) -> _Layout:
    """Returns the layout when `--columns` lists the roles in order.

    Only a header with the usual names is skipped, and none where each line is just a string.
    """
    first, usual = cells[0][1], set(PAIR_NAMES).union(*USUAL_NAMES.values()) - set(_LETTERS)
    is_header = all(
        _cell(first, at).lower() in usual for at, role in enumerate(roles) if role != IGNORED
    )
    return _Layout(roles, 1, first) if is_header and len(roles) > 1 else _Layout(roles)


def _under_header(path: Path, cells: Cells, reading: Reading) -> _Layout | None:
    """Looks for a header in the first rows, and returns its layout if there is one."""
    for index, (number, row) in enumerate(cells[:_TITLE_ROWS]):
        headings = [cell.lower() for cell in row]
        found = reading.find(headings)
        if "string" not in found:
            continue
        string = headings.index(found["string"])
        above, below = cells[:index], [line for line in cells[index + 1 :] if line[1] != row]
        as_wide = [line for line in above if len(line[1]) > 1 or len(row) == 1]
        data = next(iter(_like_data(as_wide, below, string)), None)
        if not reading.is_named:
            may_be_data = len(row) == 1 or found.get("label") in _LETTERS
            if may_be_data and (data or _is_token(row[string], above + below, reading)):
                continue
            if "label" not in found and as_label(row[-1]) is not None:
                continue
            if found.get("label") in _LETTERS and _has_letters(below, headings.index("y")):
                raise _header_or_data(path, number, row, string, headings.index("y"))
        cause = reading.lacks(found, headings)
        if cause:
            raise UsageError(f"{path}, line {number}: {cause}")
        if data:
            raise UsageError(
                f"{path}, line {data}: this looks like data, but the header is on line {number}; "
                "move the header to the top."
            )
        places = {headings.index(name): role for role, name in found.items()}
        if len(places) < len(found):
            raise UsageError(f"{path}, line {number}: --columns gives one column two roles.")
        return _Layout([places.get(at, IGNORED) for at in range(len(row))], index + 1, row)
    if reading.is_named:
        raise UsageError(
            f"{path}, line {cells[0][0]}: no header has the column {reading.names['string'][0]!r}, "
            "which --columns names."
        )
    return None


def _is_token(heading: str, others: Cells, reading: Reading) -> bool:
    return heading in reading.alphabet or any(heading in row[0].split() for _, row in others)


def _like_data(doubtful: Cells, data: Cells, string: int) -> list[int]:
    """Returns the lines of `doubtful` whose cell `string` is made of the data's symbols."""
    if not doubtful:
        return []
    texts = [_cell(row, string) for _, row in data]
    is_spaced = any(" " in text for text in texts)
    used = set().union(*(map(str.split, texts) if is_spaced else texts))

    def is_like(row: list[str]) -> bool:
        text = _cell(row, string)
        if not text:
            return any(as_label(cell) is not None for cell in row)
        return not used.isdisjoint(text.split()) if is_spaced else set(text) <= used

    return [number for number, row in doubtful if not data or is_like(row)]


def _has_letters(cells: Cells, label: int) -> bool:
    return any(_cell(row, label).lower() in _LETTERS for _, row in cells)


def _header_or_data(path: Path, number: int, row: list[str], string: int, label: int) -> UsageError:
    order = "string,label" if string < label else "label,string"
    return UsageError(
        f"{path}, line {number}: this may be a header or a labelled string; give "
        f"--columns=string={row[string][:40]},label={row[label]} or --columns={order}."
    )


def _without_header(path: Path, cells: Cells, reading: Reading) -> _Layout:
    """Infers the layout from the cells: strings alone, strings with labels, or pairs."""
    if all(len(row) == 1 for _, row in cells):
        return _Layout(["string"])
    first, second = ([as_label(_cell(row, at)) is not None for _, row in cells] for at in (0, 1))
    is_first = sum(first) > sum(second) and any(
        len(row) > 1 and as_label(row[0]) is not None and as_label(row[1]) is None
        for _, row in cells
    )
    string, label, labelled = (1, 0, first) if is_first else (0, 1, second)
    start = next((index for index, found in enumerate(labelled[:_TITLE_ROWS]) if found), 0)
    untitled = _like_data(cells[:start], cells[start:], string)
    # One odd label is a slip, and labels that come first are never taken for inputs.
    has_others = bool(untitled or not all(labelled[start:])) and labelled.count(False) > 1
    if reading.wants_answers:
        are_pairs = not (is_first and all(first[start:]))
    else:
        are_pairs = has_others and not reading.alphabet
        are_pairs &= not (is_first and 2 * sum(first) > len(first))
        are_pairs |= masked.holds_mark(_cell(row, 1) for _, row in cells)
    if are_pairs:
        return _as_pairs(cells)
    (number, row), below = cells[start], cells[start + 1 :]
    if below and _has_letters([cells[start]], label) and not _has_letters(below, label):
        if _cell(row, string) and not _like_data([cells[start]], below, string):
            start += 1
        elif _cell(row, string).lower() == "x":
            raise _header_or_data(path, number, row, string, label)
    unlabelled = _like_data(cells[:start], cells[start:], string)
    if unlabelled:
        raise UsageError(
            f"{path}, line {unlabelled[0]}: this string has no label such as 1 or TRUE. If the "
            "line is a header, give --columns=string=NAME,label=NAME; if no line has a label, "
            "--columns=string; for answers or more classes, --columns=input,answer."
        )
    return _Layout(["label", "string"] if is_first else ["string", "label"], start)


def _as_pairs(cells: Cells) -> _Layout:
    """Titles and an unknown header are those first rows in which no cell is like the data."""
    most = min(_TITLE_ROWS, len(cells) // 2)
    rows = {number for at in (0, 1) for number in _like_data(cells[:most], cells[most:], at)}
    start = next((index for index in range(most) if cells[index][0] in rows), most)
    return _Layout(["string", "label"], start)
