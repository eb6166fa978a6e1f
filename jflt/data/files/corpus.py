"""A dataset as its files give it, before any language or task is applied."""

import dataclasses
import functools
import hashlib
import json
import sys
import unicodedata
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError
from jflt._base.parsing import MAX_LENGTH

Tokens = tuple[str, ...]
NextSet = tuple[str, bool]  # the legal tokens with spaces between, and whether END is legal

_LABELS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), True)
_LABELS |= dict.fromkeys(("0", "0.0", "false", "no", "n"), False)


@dataclasses.dataclass(frozen=True)
class FileSplit:
    name: str
    role: str  # train, validation or test
    path: Path
    lines: list[int]
    strings: list[Tokens]
    members: list[bool] | None = None
    codes: list[str] | None = None  # the authors' labels of every position
    next_sets: list[list[NextSet] | None] | None = None  # FLaRe's, from the empty prefix on
    targets: list[Tokens] | None = None  # There is one for each symbol.
    answers: list[Tokens] | None = None  # The strings are then the inputs of a transduction.
    unit: str = "line"  # It is what `lines` count.
    withheld: bool = False  # The file says that its strings may or may not be members.

    @property
    def is_unlabelled(self) -> bool:
        return all(own is None for own in (self.members, self.codes, self.targets, self.answers))

    def where(self, index: int) -> str:
        return f"{self.path}, {self.unit} {self.lines[index]}"

    def subset(self, indices: list[int], **changes: Any) -> "FileSplit":
        lists = {key: value for key, value in vars(self).items() if isinstance(value, list)}
        chosen: dict[str, Any] = {key: [value[i] for i in indices] for key, value in lists.items()}
        return dataclasses.replace(self, **chosen, **changes)


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    format: str
    splits: list[FileSplit]
    account: str  # It says in one line how the files were read.

    @property
    def has_targets(self) -> bool:
        """Reading refuses splits that differ in this, so the first speaks for all."""
        return bool(self.splits[0].targets)

    @property
    def has_answers(self) -> bool:
        return bool(self.splits[0].answers)

    @functools.cached_property
    def digest(self) -> str:
        """Fingerprints the strings and labels, before any are held out or left out."""
        content: list[Any] = [
            (s.strings, s.members, s.codes, s.next_sets, s.targets) for s in self.splits
        ]
        content += [split.answers for split in self.splits if split.answers]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def as_label(text: object) -> bool | None:
    return _LABELS.get(str(text).strip().lower())


def label(text: object, where: str, otherwise: str = "") -> bool:
    if (found := as_label(text)) is None:
        raise UsageError(
            f"{where}: {str(text)[:40]!r} is not a label; use 1 and 0, or TRUE and "
            f"FALSE.{otherwise}"
        )
    return found


def tokens(text: str | list[str], spaced: bool, where: str) -> Tokens:
    if isinstance(text, str):
        text = unicodedata.normalize("NFC", text.strip())
    found = text.split(maxsplit=MAX_LENGTH) if spaced and isinstance(text, str) else text
    if len(found) > MAX_LENGTH:
        raise UsageError(f"{where}: a string has more than {MAX_LENGTH:,} symbols, the limit.")
    return tuple(map(sys.intern, found))
