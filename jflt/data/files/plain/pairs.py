"""Tells a column of answers from one of membership, and cuts its answers into symbols.

An answer is either a string, such as `0110`, or the name of a class, such as `neutral`, which
counts as one symbol. Both make the dataset a transduction.
"""

import dataclasses
import re
import unicodedata

from jflt._base.errors import UsageError
from jflt.data.files.corpus import Tokens, as_label, tokens
from jflt.data.files.plain import symbols
from jflt.data.files.plain.rows import Row, Table
from jflt.data.files.reading import CLASS_NAMES, Reading
from jflt.languages.machine import MAX_SYMBOLS

_CLASSES = "classes"
_RARE = 50  # Among labels of membership, up to one other in this many is taken for a slip.
_ENOUGH = 50  # With this many rows, a column whose cells mostly differ does not hold classes.


def has_answers(tables: list[Table], reading: Reading, by_position: bool) -> bool:
    """Says whether the second column holds answers.

    The files decide together, as a small split may lack some of the classes.
    """
    if any("answer" in table.columns and "label" not in table.columns for table in tables):
        return True
    cells = [row.answer for table in tables for row in table.rows if row.answer is not None]
    if reading.wants_answers or reading.alphabet or by_position:
        return reading.wants_answers and bool(cells)
    filled = [str(cell) for cell in cells if cell != ""]
    others = sum(as_label(text) is None for text in filled)
    may_be_a_slip = others == 1 and not all(map(str.isdecimal, filled))
    return _RARE * others > len(filled) and not may_be_a_slip


def answers_in(
    tables: list[Table], strings: list[list[Tokens]], is_spaced: bool, reading: Reading
) -> tuple[list[list[Tokens]], str]:
    """Cuts the answers into symbols.

    Args:
        tables: The files.
        strings: The inputs of each file, already cut.
        is_spaced: Whether the inputs' symbols are separated by spaces, or listed.
        reading: What the user has said about the files.

    Returns:
        Each file's answers, and what their symbols are: one of `reading.TOKENS`, or "classes".
    """
    of_answers = Reading(tokens=reading.tokens, alphabet=reading.output_alphabet)
    if reading.tokens == "lists":  # A label beside a list is not one itself.
        of_answers = dataclasses.replace(of_answers, tokens=None)
    columns = [symbols.prepared(_answer_column(table), of_answers) for table in tables]
    rows = [row for column in columns for row in column.rows]
    if not any(row.string for row in rows):
        raise UsageError(f"{tables[0].path}: every answer is empty.")
    texts = [row.string.strip() for row in rows if isinstance(row.string, str)]
    used = set().union(*(string for of_table in strings for string in of_table))
    if not texts:
        kind = "lists"
    elif _are_classes(texts, used, tables[0], reading):
        kind = _CLASSES
        if not reading.output_alphabet:
            _refuse_other_spellings(columns)
    else:
        kind = of_answers.tokens or _kind_of(columns, texts, used, is_spaced, reading)
    return [[_cut(column, row, kind) for row in column.rows] for column in columns], kind


def _answer_column(table: Table) -> Table:
    """Returns the answers in the place of the strings, so that they are cleaned as those are."""
    if {"label", "answer"} <= table.columns.keys():
        string, label, answer = (table.columns[role][:40] for role in ("string", "label", "answer"))
        raise UsageError(
            f"{table.path}: the answers may be under {answer!r} or {label!r}; give "
            f"--columns=input={string},answer={answer} or --columns=input={string},label={label}."
        )
    rows = []
    for row in table.rows:
        if row.answer is None:
            raise UsageError(f"{table.where(row)}: this input has no answer, and others have.")
        if row.line in table.lines_without_separator:
            hint = " For commas give --read_as=csv." if table.format == "text" else ""
            raise UsageError(
                f"{table.where(row)}: this line has no answer; even an empty one needs the "
                f"separator before it.{hint}"
            )
        rows.append(Row(row.line, row.answer))
    return dataclasses.replace(table, rows=rows)


def _class_name(text: str) -> str:
    return "_".join(text.split())


def _are_classes(texts: list[str], used: set[str], table: Table, reading: Reading) -> bool:
    """Says whether each cell is one symbol as a whole, as `neutral` is and `0110` is not."""
    distinct = set(texts)
    if reading.output_alphabet:
        return set(map(_class_name, distinct)) <= reading.output_alphabet
    if len(distinct) > MAX_SYMBOLS:
        return False
    if "label" in table.columns and reading.columns:
        return True
    are_few = 2 * len(distinct) <= max(len(texts), 6)
    if table.columns.get("label") in CLASS_NAMES:
        return are_few or len(texts) < _ENOUGH
    are_words = all(re.fullmatch(r"[^\W\d_][\w-]*\.?", text) for text in distinct)
    are_rewritten = set().union(*distinct) <= used or distinct <= used
    return are_few and are_words and not are_rewritten and not reading.tokens


def _refuse_other_spellings(columns: list[Table]) -> None:
    """`Red` beside `red`, or `2.0` beside `2`, would become a class of its own."""
    spellings: dict[str, str] = {}
    for column in columns:
        for row in column.rows:
            name = unicodedata.normalize("NFC", _class_name(str(row.string)))
            bare = unicodedata.normalize("NFKC", name.casefold() if name[1:] else name)
            other = spellings.setdefault(re.sub(r"(?<=\w)\.0*$", "", bare), name)
            if other != name:
                raise UsageError(
                    f"{column.where(row)}: spell the classes {name[:40]!r} and {other[:40]!r} "
                    "alike. If they differ, write the file as JSON with each class in a list."
                )


def _kind_of(
    columns: list[Table], texts: list[str], used: set[str], is_spaced: bool, reading: Reading
) -> str:
    """Infers whether answers are cut at "spaces" or into "characters"."""
    if any(len(symbol) > 1 for symbol in reading.output_alphabet):
        return "spaces"
    if any(len(text.split(maxsplit=1)) > 1 for text in texts):
        if not is_spaced and not reading.output_alphabet:
            _refuse_stray_spaces(columns)
        return "spaces"
    if reading.output_alphabet or all(len(symbol) == 1 for symbol in used):
        return "characters"
    distinct = set(texts) - {""}
    are_tokens = distinct <= used or len(distinct) <= min(len(texts) // 2, MAX_SYMBOLS)
    return "spaces" if are_tokens else "characters"


def _refuse_stray_spaces(columns: list[Table]) -> None:
    """Answers without a space may be single tokens, if the others have those tokens too."""
    cut = [
        (column.where(row), row.string.split())
        for column in columns
        for row in column.rows
        if isinstance(row.string, str)
    ]
    spaced = [(where, parts) for where, parts in cut if len(parts) > 1]
    known = set().union(*(parts for _, parts in spaced))
    if sum(len(parts) == 1 and parts[0] not in known for _, parts in cut) > len(spaced):
        raise UsageError(
            f"{spaced[0][0]}: this answer has spaces and most have none, so its symbols are "
            "unclear; remove them, or give --tokens=characters. For classes, give "
            "--columns=input=NAME,label=NAME."
        )


def _cut(column: Table, row: Row, kind: str) -> Tokens:
    if kind != _CLASSES or isinstance(row.string, list):
        return symbols.symbols_of(column, row, kind)
    name = _class_name(row.string)
    if not name:
        raise UsageError(f"{column.where(row)}: this string has no label, and others have.")
    return tokens(name, True, column.where(row))
