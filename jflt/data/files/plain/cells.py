"""Cuts the lines of a CSV or text file into cells. headers.py then finds which column is which.

In a text file, columns are separated by tabs. Many files set off a label by a space or a comma
instead, and most of this module decides whether that is so, since both may also be symbols. Below,
`label_at` is 0 for a label that comes first on its line, and 1 for one that comes last.
"""

import csv
import re
from pathlib import Path

from jflt._base.errors import UsageError
from jflt.data.files.corpus import as_label
from jflt.data.files.reading import Reading

Cells = list[tuple[int, list[str]]]  # Each row has the number of its first line.

_GAP = " ,;"
_WORDS = ("true", "false")
_KEPT_AS_TEXT = re.compile(r"""^'(?=[-=+@0-9])|^="(.*)"$""")  # A spreadsheet has two ways.


def has_csv_header(lines: list[str], reading: Reading) -> bool:
    """Says whether a file is CSV by its first line, whatever its name."""
    first = next((line for line in lines if line.strip()), "")
    names = [name.strip(' "').lower() for name in re.split("[,;|]", first)]
    found = reading.find(names)
    roles = found.keys() - (() if "string" in found else ("answer",))
    return "\t" not in first and len(names) > 1 and len(roles) > 1


def csv_cells(path: Path, lines: list[str], reading: Reading) -> Cells:
    """Cuts a CSV file, whose delimiter is the tab, `;`, `,` or `|` that most lines have."""
    sample = [re.sub(r'"[^"]*"', "", line) for line in lines[:200]]
    delimiter = max("\t;,|", key=lambda mark: sum(mark in line for line in sample))
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    try:
        for row in reader:
            # A stray quote would take the rows after it into its cell.
            cells_with_breaks = [cell for cell in row if "\n" in cell]
            for cell in cells_with_breaks:
                quoted = '"' + cell.replace('"', '""') + '"'
                if quoted not in "\n".join(lines[start : reader.line_num]):
                    raise csv.Error("a quote is not closed")
            rows.append((start + 1, row))
            start = reader.line_num
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {start + 1}: not CSV ({error}); --read_as=text takes quotes as symbols."
        ) from error
    unspaced = (cell for _, row in rows for cell in row if " " not in cell)
    if "'" in reading.alphabet or any("'" in cell[1:] for cell in unspaced):
        return _tidy(rows)  # The apostrophe is a symbol here.
    return _tidy([(n, [_KEPT_AS_TEXT.sub(r"\1", cell) for cell in row]) for n, row in rows])


def text_cells(path: Path, lines: list[str], reading: Reading) -> Cells:
    """Cuts a text file. Commas and quotes may be symbols, so only a tab surely ends a cell."""
    untabbed = {
        n: line for n, line in enumerate(lines, start=1) if "\t" not in line and line.strip()
    }
    has_tabs = any("\t" in line.strip() for line in lines)
    with_labels = _split_off_labels(path, untabbed, has_tabs, reading) if untabbed else {}
    rows = _tidy(
        [(n, with_labels.get(n) or line.split("\t")) for n, line in enumerate(lines, start=1)]
    )
    for _, row in rows:
        if len(row) > 1 and all(re.fullmatch('".*"', cell) for cell in row):
            row[:] = [cell[1:-1].replace('""', '"') for cell in row]
    return _tidy(rows)


def _tidy(rows: Cells) -> Cells:
    """Returns the rows that are not empty, less the empty cells at their ends."""
    stripped = [(number, [cell.strip() for cell in row]) for number, row in rows]
    for _, row in stripped:
        while row and not row[-1]:
            row.pop()
    return [(number, row) for number, row in stripped if row]


def _cut(line: str, label_at: int) -> list[str]:
    """Splits the first or the last field from the rest of a line, into two cells."""
    if label_at == 0:
        return [*re.split("[ ,;]+", line.strip(), maxsplit=1), ""][:2]
    line = line.rstrip()
    gap = max(map(line.rfind, _GAP))
    return [line, ""] if gap < 0 else [line[:gap].rstrip(_GAP), line[gap + 1 :]]


def _cut_all(untabbed: dict[int, str], label_at: int) -> dict[int, list[str]]:
    """Cuts every line. If commas are symbols too, the gap is the narrowest beside any label."""
    cut = {number: _cut(line, label_at) for number, line in untabbed.items()}
    labelled = [number for number, cells in cut.items() if as_label(cells[label_at]) is not None]
    if not any(re.search("[,;]", cut[number][1 - label_at]) for number in labelled):
        return cut
    # Where the label is last, the line is reversed, so that the gap always follows the label.
    inwards = -1 if label_at else 1
    rests = {n: untabbed[n][::inwards].lstrip()[len(cut[n][label_at]) :] for n in labelled}
    width = min(len(rest) - len(rest.lstrip(_GAP)) for rest in rests.values() if rest)
    for number, rest in rests.items():
        cut[number][1 - label_at] = rest[width:][::inwards]
    return cut


def _split_off_labels(
    path: Path, untabbed: dict[int, str], has_tabs: bool, reading: Reading
) -> dict[int, list[str]]:
    """Returns the cells of those lines without a tab on which a space or comma sets off a label."""
    label_at = None
    if reading.order:
        if sorted(reading.order) != ["label", "string"] or has_tabs:
            return {}
        label_at = reading.order.index("label")
    elif not has_tabs:
        label_at = _side_in_header(next(iter(untabbed.values())), reading)
    if label_at is None and not reading.columns:
        worded = _before_true_or_false(path, untabbed, reading)
        if worded:
            return worded
        label_at = None if has_tabs else _side_of_marks(path, untabbed, reading)
    return {} if label_at is None else _cut_all(untabbed, label_at)


def _side_in_header(line: str, reading: Reading) -> int | None:
    """Returns the label's place if the line is a header such as `string label`."""
    names = line.lower().split()
    found = reading.find(names)
    if len(names) == 2 and found.keys() == {"string", "label"}:
        return names.index(found["label"])
    return None


def _before_true_or_false(
    path: Path, untabbed: dict[int, str], reading: Reading
) -> dict[int, list[str]]:
    """Cuts the lines that end in TRUE or FALSE, unless those words may be symbols."""
    cut = _cut_all(untabbed, 1)
    worded = {number: cells for number, cells in cut.items() if cells[1].lower() in _WORDS}
    spellings = {last for _, last in worded.values()}
    if not worded or not spellings.isdisjoint(reading.alphabet):
        return {}
    inside = (n for n, (rest, _) in cut.items() if not spellings.isdisjoint(rest.split()))
    number = next(inside, None)
    if number is None:
        return worded | {n: cells for n, cells in cut.items() if cells[1].lower() == "label"}
    if len(worded) == len(cut):
        raise _ambiguous(path, number, cut[number][1], 1)
    return {}


def _side_of_marks(path: Path, untabbed: dict[int, str], reading: Reading) -> int | None:
    """Returns the place of a field of labels, such as 0 and 1, that stands apart from the rest.

    Such a field might also be part of the string, so without a language the file is refused.
    """
    for label_at in (1, 0):
        body = [
            (n, line)
            for n, line in untabbed.items()
            if as_label(_cut(line, label_at)[label_at]) is not None
        ]
        if not body or 4 * len(body) < 3 * len(untabbed):
            continue
        # Titles and one mistyped label must not hide the others.
        mistyped = sum(number >= body[0][0] for number in untabbed) - len(body)
        if mistyped > 1 or not _stands_apart([line for _, line in body], label_at):
            continue
        if not reading.alphabet:
            raise _ambiguous(path, body[0][0], _cut(body[0][1], label_at)[label_at], label_at)
        is_spaced = any(" " in line.strip() for _, line in body)
        whole = {s for _, line in body for s in (line.split() if is_spaced else line.strip())}
        return None if whole <= reading.alphabet else label_at
    return None


def _stands_apart(lines: list[str], label_at: int) -> bool:
    """Either its gap is the only one of its kind in each line, or no string has such a symbol."""
    longer = [line for line in lines if as_label(line) is None]
    cut = [_cut(line, label_at) for line in longer]
    rests = [re.split("[ ,;]+", cells[1 - label_at]) for cells in cut]
    if 2 * len(longer) > len(lines):
        if all(re.search("[,;]", line) for line in longer):
            if not any(re.search("[,;]", cells[1 - label_at]) for cells in cut):
                return True
        elif all(len(rest) == 1 for rest in rests) and any(len(rest[0]) > 1 for rest in rests):
            return True
    marks = {cells[label_at] for cells in cut}
    return len(marks) > 1 and all(map(marks.isdisjoint, rests))


def _ambiguous(path: Path, number: int, field: str, label_at: int) -> UsageError:
    side, columns = ("first", "label,string") if label_at == 0 else ("last", "string,label")
    return UsageError(
        f"{path}, line {number}: the {side} field, {field!r}, may be a label or part of the "
        f"string; give --columns={columns} or --columns=string."
    )
