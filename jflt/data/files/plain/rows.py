"""What each parser of plain files gives: rows whose strings are not yet cut into symbols."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

Cell = str | list[str]  # It is text, or tokens that the file itself has listed.


class Row(NamedTuple):
    line: int
    string: Cell
    answer: Cell | None = None  # It is a label, an answer, or the targets of all positions.
    split: str = ""


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    format: str
    columns: dict[str, str]  # Each role has its heading, which is empty if there is no header.
    rows: list[Row]
    notes: tuple[str, ...] = ()  # These account for every line that is not a row.
    unit: str = "line"
    withheld: bool = False  # The file says that its strings may or may not be members.
    unparted: frozenset[int] = frozenset()  # These lines lack even a separator before the answer.

    def where(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.line}"
