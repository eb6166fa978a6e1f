"""Reads the column beside the strings, which says what is right for each of them.

It holds labels of membership, a target for each symbol, or answers. An answer is a string, such as
`0110`, or the name of a class, such as `neutral`, which is one symbol. The files of a dataset are
read together, since a small split may lack some of the classes.
"""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from jflt._base.errors import UsageError
from jflt.data.files.corpus import Tokens, as_label, first_to_look_ahead, has_ignored_mark, label
from jflt.data.files.plain import refusals, symbols
from jflt.data.files.plain.columns import Columns
from jflt.data.files.plain.table import OPEN, Cell, Column, places_in
from jflt.data.files.reading import CLASS_NAMES, Reading
from jflt.languages.machine import MAX_CLASSES

_ENOUGH = 50  # With this many rows, values that do not repeat rule out classes.
_SMALL_ALPHABET = 10
_SIGNS = {"-1", "0", "1", "+1"}  # These are classes, and not a sign followed by a digit.
_NO_VALUE = re.compile(r"(?i)|nan?|n/a|null|none|[-?]|#.*")  # These stand where a label is lost.


class Second(NamedTuple):
    """The second column of every file.

    Attributes:
        role: "label", "targets" or "answer".
        field: The field of `FileSplit` that it fills.
        values: For each file, the value of each row.
        account: What the user is told about it, beyond its role.
    """

    role: str
    field: str
    values: list[list[Any]]
    account: str = ""


def read_second(files: Sequence[Columns], strings: list[list[Tokens]], reading: Reading) -> Second:
    """Reads the second columns, given each file's strings. The first case that applies decides."""
    columns = [file.second for file in files if file.second]
    roles, cells = {column.role for column in columns}, [x for c in columns for x in c.cells]
    inputs = [string for of_file in strings for string in of_file]
    named_roles = roles if reading.columns or reading.pattern else set()
    if reading.wants_answers:
        return _answers(columns, inputs, reading)
    if "answer" in named_roles and not reading.allows_targets:
        _refuse_answers_like_targets(columns[0], cells, inputs)
        return _answers(columns, inputs, reading)
    if has_ignored_mark(cells) or "targets" in named_roles:
        return _targets(columns, strings)
    if "answer" in roles:
        return _answers(columns, inputs, reading)
    stray = [index for index, cell in enumerate(cells) if as_label(cell) is None]
    if "targets" in roles or (stray and _has_one_for_each_symbol(columns, cells, inputs, reading)):
        found = _targets(columns, strings)
        if not reading.allows_targets:
            _refuse_looking_ahead(files[0], columns, inputs, found)
        return found
    if not stray or reading.alphabet:
        return Second("label", "members", list(map(_members, columns)))
    _refuse_stray_labels(files[0], columns, cells, stray, reading)
    return _answers(columns, inputs, reading)


# Labels of membership


def _members(column: Column) -> list[bool]:
    where, otherwise = column.table.where, " For classes or answers, give --task=transduce."
    return [label(cell or "", where(i), otherwise) for i, cell in enumerate(column.cells)]


def _refuse_stray_labels(
    first: Columns, columns: list[Column], cells: list[Any], stray: list[int], reading: Reading
) -> None:
    """Refuses a column that has two values but for a few rows, which would become further classes.

    Args:
        first: The columns of the first file.
        columns: The second column of each file.
        cells: All their cells.
        stray: The indices of the cells that are neither yes nor no.
        reading: What the user has said.
    """
    texts = [str(cell or "") for cell in cells]
    counts = collections.Counter(texts)
    usual = "yes or no, such as 1 or 0"
    are_slips = all(counts[texts[i]] == 1 or _NO_VALUE.fullmatch(texts[i]) for i in stray)
    if not refusals.are_few(len(stray), len(cells)) and not (
        are_slips and 2 * len(stray) < len(cells)
    ):
        two = {text for text, count in counts.most_common(2) if count > 2}
        stray = [index for index, text in enumerate(texts) if text not in two]
        usual = " or ".join(map(refusals.shown, sorted(two)))
        # In a short file, two rows that agree are as likely to be a third class.
        are_rare = 10 * len(stray) <= len(cells) or all(counts[texts[i]] == 1 for i in stray)
        if len(two) < 2 or not are_rare or not refusals.are_few(len(stray), len(cells)):
            return
    places = places_in(columns)
    table = places[stray[0]][0].table
    lines = [
        table.rows[i].line for column, i in (places[at] for at in stray) if column.table is table
    ]
    flags = "--task=transduce"
    if not (first.table.header or first.table.roles or reading.columns):
        is_first = first.places[-1][1] == 0
        flags = "--columns=label,string --task=transduce" if is_first else flags
    raise UsageError(
        f"{table.path}, {refusals.named_lines(lines, table.unit)}: "
        f"{refusals.shown(texts[stray[0]])} is not a label like the others, which are {usual}. "
        f"Correct or delete such a {table.unit}. If it is a class or an answer, give {flags}."
    )


# A target for each symbol


def _targets_in(cell: Cell | None, length: int) -> Tokens:
    """Cuts the targets of a string that has this many symbols. A lone -100 is one target."""
    items = symbols.listed(cell or "")
    if items is not None:
        return tuple(items)
    words = str(cell or "").split()
    are_characters = len(words) == 1 and length > 1 and not has_ignored_mark(words)
    return tuple(words[0] if are_characters else words)


def _has_one_for_each_symbol(
    columns: list[Column], cells: list[Any], inputs: list[Tokens], reading: Reading
) -> bool:
    """Says whether a column that may hold targets has one for each symbol, but for a few rows."""
    is_headed = all(column.role == "label" and column.heading for column in columns)
    if reading.columns or reading.pattern or not (is_headed or reading.allows_targets):
        return False
    long = [(cell, len(string)) for cell, string in zip(cells, inputs, strict=True) if string[1:]]
    fitting = [str(cell) for cell, length in long if len(_targets_in(cell, length)) == length]
    # Two words such as `pos` and `neg` may be as long as the strings by chance.
    are_no_words = len(set(fitting)) > 2 or any(" " in text for text in fitting)
    stray = len(long) - len(fitting)
    return are_no_words and (not stray or refusals.are_few(stray, len(long)))


def _refuse_answers_like_targets(first: Column, cells: list[Any], inputs: list[Tokens]) -> None:
    """Refuses answers that have a -100 and one value for each symbol, as targets would."""
    lengths = zip(cells, map(len, inputs), strict=True)
    if has_ignored_mark(cells) and all(len(_targets_in(cell, n)) == n for cell, n in lengths):
        raise UsageError(
            f"{first.table.path}: the answers have one value for each symbol, and some are -100. "
            "If -100 marks a position that is not scored, give --task=tokens. If it is part of an "
            "answer, give --task=transduce."
        )


def _targets(columns: list[Column], strings: list[list[Tokens]]) -> Second:
    values = []
    for column, of_file in zip(columns, strings, strict=True):
        rows = [_targets_in(cell, len(x)) for cell, x in zip(column.cells, of_file, strict=True)]
        stray = [index for index, row in enumerate(rows) if len(row) != len(of_file[index])]
        if stray:
            table, first = column.table, stray[0]
            lines = refusals.named_lines([table.rows[index].line for index in stray], table.unit)
            raise UsageError(
                f"{table.path}, {lines}: {len(rows[first]):,} targets for {len(of_file[first]):,} "
                "symbols; expected one for each. If they are answers, give --task=transduce."
            )
        values.append(rows)
    account = "there is a target for each symbol. To read them as answers, give --task=transduce"
    return Second("targets", "targets", values, account)


def _refuse_looking_ahead(
    first: Columns, columns: list[Column], inputs: list[Tokens], found: Second
) -> None:
    """Targets that depend on later symbols may be noisy, or be answers such as a reversal."""
    targets = [row for of_file in found.values for row in of_file]
    clash = first_to_look_ahead(inputs, targets)
    if clash is None:
        return
    places = places_in(columns)
    one, other = (places[at][0].table.where(places[at][1]) for at in clash)
    readings = {
        "--task=transduce": [
            refusals.example(("input", "answer"), (inputs[at], targets[at])) for at in clash
        ],
        refusals.flag("columns", first.flag("targets")): [
            ", ".join(map("{!r} has the target {!r}".format, inputs[at][:2], targets[at])) + ", ..."
            for at in clash
        ],
    }
    doubt = (
        f"this string begins as that of {other} does, but its targets differ there, so no model "
        "that reads from left to right could give both. They may be answers"
    )
    raise refusals.undecided(one, doubt, readings)


# Answers


def _answers(columns: list[Column], inputs: list[Tokens], reading: Reading) -> Second:
    for column in columns:
        if None in column.cells:
            raise UsageError(
                f"{column.table.where(column.cells.index(None))}: this input has no answer. Even "
                "an empty one needs the separator before it. If the line is no example, delete it. "
                "For another separator, give a pattern, as in --pattern='{input} {answer}'."
            )
    said = None if reading.tokens == "lists" else reading.tokens  # A label is not itself a list.
    columns = [symbols.prepared(column, said, reading.output_alphabet) for column in columns]
    if not any(any(column.cells) for column in columns):
        raise UsageError(f"{columns[0].table.path}: every answer is empty.")
    texts = [text.strip() for column in columns for text in column.texts]
    used = set().union(*inputs)
    if texts and _are_classes(columns[0], texts, inputs, reading):
        values = _classes(columns, checks_spelling=not reading.output_alphabet)
        return Second("label", "answers", values, "each answer is one class")
    kinds = symbols.kinds_of(columns, said, reading.output_alphabet)
    if not (said or reading.output_alphabet) and any(len(symbol) > 1 for symbol in used):
        # Beside inputs of long tokens, an answer without spaces may be one token as well.
        distinct = set(texts) - {""}
        if distinct <= used or len(distinct) <= min(len(texts) // 2, MAX_CLASSES):
            kinds = [kind.replace("characters", "spaces") for kind in kinds]
    values = list(map(symbols.cut, columns, kinds))
    return Second(
        "answer", "answers", values, f"the answers' symbols are {symbols.IN_WORDS[kinds[0]]}"
    )


def _class_name(text: str) -> str:
    return "_".join(text.split())


def _are_classes(column: Column, texts: list[str], inputs: list[Tokens], reading: Reading) -> bool:
    """Says whether each cell is one symbol as a whole, as `neutral` is and `0110` is not."""
    distinct = set(texts)
    if reading.output_alphabet:
        return set(map(_class_name, distinct)) <= reading.output_alphabet
    if len(distinct) > MAX_CLASSES:
        return False
    if column.role == "label" and (reading.columns or not column.heading):
        return True
    # Three rows are too few to repeat a class, so they count against it only under a flag.
    repeat = 2 * len(distinct) <= max(len(texts), 0 if reading.columns or reading.pattern else 6)
    if column.role in ("label", OPEN) and column.heading in CLASS_NAMES:
        return repeat or len(texts) < _ENOUGH
    used, letters = set().union(*inputs), set().union(*distinct)
    if reading.tokens or letters <= used or distinct <= used:  # They rewrite the inputs' symbols.
        return False
    # Strings over a small alphabet repeat too, but unlike names they outnumber their letters.
    if len(letters) <= _SMALL_ALPHABET and sum(map(str.isalpha, distinct)) > len(letters):
        return False
    are_names = all(re.fullmatch(r"[^\W\d_][\w-]*\.?", text) for text in distinct)
    are_signs = "-1" in distinct and distinct <= _SIGNS
    return repeat and (are_names or are_signs)


def _classes(columns: list[Column], checks_spelling: bool) -> list[list[Tokens]]:
    """Makes one symbol of each cell. `Red` beside `red` would become a class of its own."""
    spellings: dict[str, str] = {}
    for column, index in places_in(columns):
        cell = column.cells[index]
        name = unicodedata.normalize("NFC", _class_name(str(cell)))
        if not name:
            raise UsageError(
                f"{column.table.where(index)}: this string has no label, and others have."
            )
        bare = unicodedata.normalize("NFKC", name.casefold() if name[1:] else name)
        other = spellings.setdefault(re.sub(r"(?<=\w)\.0*$", "", bare), name)
        if other != name and checks_spelling:
            raise UsageError(
                f"{column.table.where(index)}: spell the classes {name[:40]!r} and {other[:40]!r} "
                "alike. If they differ, write the file as JSON with each class in a list."
            )
    named = ([_class_name(x) if isinstance(x, str) else x for x in c.cells] for c in columns)
    return [
        symbols.cut(dataclasses.replace(column, cells=cells), "spaces")
        for column, cells in zip(columns, named, strict=True)
    ]
