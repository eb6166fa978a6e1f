"""What each parser of plain files returns: rows whose strings are not yet cut into symbols."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

Cell = str | list[str]  # It is text, or tokens that the file itself has listed.


class Row(NamedTuple):
    """One example of a file, with its place there for messages, and its split if it names one."""

    line: int
    string: Cell
    answer: Cell | None = None  # It is a label, an answer, or the targets of all positions.
    split: str = ""


@dataclasses.dataclass(frozen=True)
class Table:
    """The rows of one file.

    Attributes:
        path: The file.
        format: One of `reading.FORMATS`.
        columns: The heading of each role, which is empty if there is no header.
        rows: One for each string.
        notes: Account for every line that is not a row, such as a title.
        unit: What `Row.line` counts: "line", or "record" in a JSON array.
        withheld: Whether the file says that its strings may or may not be members.
        lines_without_separator: The lines whose answer is missing, and not just empty.
    """

    path: Path
    format: str
    columns: dict[str, str]
    rows: list[Row]
    notes: tuple[str, ...] = ()
    unit: str = "line"
    withheld: bool = False
    lines_without_separator: frozenset[int] = frozenset()

    def where(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.line}"
