"""A dataset as its files give it, before any language or task is applied.

layouts.py makes a `Corpus`, and loading.py and audit.py use it. Its strings are still tuples of
text, since the numbers of symbols depend on the language.
"""

import dataclasses
import functools
import hashlib
import itertools
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError
from jflt._base.parsing import MAX_LENGTH
from jflt.languages.tokens.examples import IGNORED

Tokens = tuple[str, ...]
NextSet = tuple[str, bool]  # The legal tokens with spaces between, and whether END is legal.

_LABELS = dict.fromkeys(("1", "true", "yes", "y"), True)
_LABELS |= dict.fromkeys(("0", "false", "no", "n"), False)
_DECIMAL_LABEL = re.compile(r"([01])(?:\.0+|(?:\.0+)?e\+00?)")  # NumPy writes 1.00e+00.
_IGNORED_MARK = re.compile(rf"""(?<![^\s,\['"]){IGNORED}(?:\.0)?(?![^\s,\]'"])""")


@dataclasses.dataclass(frozen=True)
class FileSplit:
    """One split of a dataset. Each list has an item for every string, and absent labels are None.

    Attributes:
        name: The split's name, from its file or from a column.
        role: "train", "validation" or "test".
        path: The file that holds its strings.
        lines: Where in that file each string is, counted in `unit`.
        strings: The strings, cut into symbols.
        members: Whether each string is labelled a member.
        codes: The labels of all positions as one text, in the layout of the paper's authors.
        next_sets: FLaRe's sets of next symbols, from the empty prefix on. Non-members have None.
        targets: A target for each symbol.
        answers: The answer to each string, which is then the input of a transduction.
        unit: "line", or "record" in a JSON array.
        withheld: Whether the file says that its strings may or may not be members.
    """

    name: str
    role: str
    path: Path
    lines: list[int]
    strings: list[Tokens]
    members: list[bool] | None = None
    codes: list[str] | None = None
    next_sets: list[list[NextSet] | None] | None = None
    targets: list[Tokens] | None = None
    answers: list[Tokens] | None = None
    unit: str = "line"
    withheld: bool = False

    @property
    def is_unlabelled(self) -> bool:
        return all(kind is None for kind in (self.members, self.codes, self.targets, self.answers))

    def where(self, index: int) -> str:
        """Names the file and line of a string, for a message."""
        return f"{self.path}, {self.unit} {self.lines[index]}"

    def subset(self, indices: list[int], **changes: Any) -> "FileSplit":
        """Returns the split with only these strings, and with any other fields changed."""
        lists = {key: value for key, value in vars(self).items() if isinstance(value, list)}
        chosen: dict[str, Any] = {key: [value[i] for i in indices] for key, value in lists.items()}
        return dataclasses.replace(self, **chosen, **changes)


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """All the splits of a dataset.

    Attributes:
        format: The layout: "plain", "mlregtest", "flare" or "authors".
        splits: The splits, in the order training, validation, tests.
        account: A few lines that tell the user how the files were read.
    """

    format: str
    splits: list[FileSplit]
    account: str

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
    """Reads a label of membership, such as "1" or "FALSE", and returns None for anything else."""
    spelled = str(text).strip().lower()
    decimal = spelled not in _LABELS and _DECIMAL_LABEL.fullmatch(spelled)
    return _LABELS.get(decimal[1] if decimal else spelled)


def label(text: object, where: str, otherwise: str = "") -> bool:
    """Reads a label of membership, or raises. `otherwise` is advice to add to the message."""
    found = as_label(text)
    if found is None:
        raise UsageError(
            f"{where}: {str(text)[:40]!r} is not a label; use 1 and 0, or TRUE and "
            f"FALSE.{otherwise}"
        )
    return found


def tokens(text: str | list[str], spaced: bool, where: str) -> Tokens:
    """Cuts text into symbols, at spaces or else into characters. A list is already cut."""
    if isinstance(text, str):
        text = unicodedata.normalize("NFC", text.strip())
    found = text.split(maxsplit=MAX_LENGTH) if spaced and isinstance(text, str) else text
    if len(found) > MAX_LENGTH:
        raise UsageError(f"{where}: a string has more than {MAX_LENGTH:,} symbols, the limit.")
    return tuple(map(sys.intern, found))


def has_ignored_mark(cells: Iterable[object]) -> bool:
    """Says whether -100 is an item of any of these cells, which may be text or lists."""
    return any(str(IGNORED) in text and _IGNORED_MARK.search(text) for text in map(str, cells))


def first_to_look_ahead(
    strings: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]
) -> tuple[int, int] | None:
    """Finds two strings that begin alike, and whose targets differ within that beginning.

    Such targets do not follow from the symbols so far. It returns the two indices, or None. Once
    the strings are sorted, only neighbours need to be compared.
    """
    for one, other in itertools.pairwise(sorted(range(len(strings)), key=lambda i: [*strings[i]])):
        for a, b, a_target, b_target in zip(
            strings[one], strings[other], targets[one], targets[other], strict=False
        ):
            if a != b:
                break
            if a_target != b_target:
                return min(one, other), max(one, other)
    return None
