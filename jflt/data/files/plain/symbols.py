"""Cuts the strings of plain files into symbols.

`prepared` cleans a table's strings. `kinds_of` then infers whether their symbols are "characters",
tokens between "spaces", or the items of "lists", and `symbols_of` cuts each string accordingly.
"""

import dataclasses
import re

from jflt._base.errors import UsageError
from jflt.data.files.corpus import Tokens, tokens
from jflt.data.files.plain.rows import Cell, Row, Table
from jflt.data.files.reading import Reading

_END = "END"
_ITEM = r"""'(?:[^'\\]|\\[\\'"])+'|"(?:[^"\\]|\\[\\'"])+"|-?[0-9]+"""
# A list as Python or NumPy prints it.
_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})(?:(?:,\s*|\s+)(?:{_ITEM}))*)?\]")
# A spreadsheet turns a long string of digits into a number such as 1.01E+11.
_EXPONENT = re.compile(r"[0-9]([.,][0-9]+)?[Ee]\+[0-9]+")


def prepared(table: Table, reading: Reading) -> Table:
    """Undoes what a writer put around the strings, and refuses what a spreadsheet has spoilt."""
    if table.format in ("csv", "text") and reading.tokens is None:
        _refuse_exponents(table, reading)
        table = _without_quotes(table, reading)
    if reading.tokens == "lists" or (reading.tokens is None and _has_lists(table, reading)):
        rows = [row._replace(string=_listed(table, row)) for row in table.rows]
        table = dataclasses.replace(table, rows=rows)
    for row in table.rows if table.format == "csv" else ():
        if "\n" in row.string:
            raise UsageError(
                f"{table.where(row)}: this string runs over several lines; remove the line break "
                "or the quote that opens it."
            )
    return _without_ends(table)


def _texts(table: Table) -> list[tuple[Row, str]]:
    return [(row, row.string.strip()) for row in table.rows if isinstance(row.string, str)]


def _refuse_exponents(table: Table, reading: Reading) -> None:
    suspects = [(row, text) for row, text in _texts(table) if _EXPONENT.fullmatch(text)]
    if not suspects:
        return
    others = (text for _, text in _texts(table) if not _EXPONENT.fullmatch(text))
    used = reading.alphabet.union(*others)
    for row, text in suspects:
        if not set(re.sub("[0-9]", "", text)) <= used:
            raise UsageError(
                f"{table.where(row)}: a spreadsheet has turned a string into {text[:40]}; store "
                "the column as text. If it is a string, give --tokens=characters."
            )


def _without_quotes(table: Table, reading: Reading) -> Table:
    """R quotes the strings between tabs, and not the labels beside them."""
    if table.format != "text" or len(table.columns) < 2 or '"' in reading.alphabet:
        return table
    if not all(re.fullmatch('"[^"]*"', text) for _, text in _texts(table)):
        return table
    rows = [row._replace(string=text[1:-1]) for row, text in _texts(table)]
    return dataclasses.replace(table, rows=rows, notes=(*table.notes, "quotes enclose the strings"))


def _has_lists(table: Table, reading: Reading) -> bool:
    """Brackets alone are no sign of a list, as they are the symbols of many languages."""
    texts = [text for _, text in _texts(table)]
    lists = [text for text in texts if _LIST.fullmatch(text)]
    signs = r"""[\s'"]""" if len(lists) == len(texts) else r"""['"],|, """
    if 2 * len(lists) <= len(texts) or not any(re.search(signs, text) for text in lists):
        return False
    is_spaced = any(" " in text for text in lists)
    return not {s for text in lists for s in (text.split() if is_spaced else text)} <= (
        reading.alphabet
    )


def _listed(table: Table, row: Row) -> list[str]:
    items = _items(row.string)
    if items is None:
        raise UsageError(
            f"{table.where(row)}: expected a list such as ['a', 'b']. If the brackets are symbols, "
            "give --tokens=spaces or --tokens=characters."
        )
    return items


def _items(cell: Cell) -> list[str] | None:
    """Returns the items of a list, or of text that is a printed list. Otherwise it returns None."""
    if isinstance(cell, list):
        return cell
    if not _LIST.fullmatch(cell.strip()):
        return None
    items = re.findall(_ITEM, cell)
    return [re.sub(r"\\(.)", r"\1", i[1:-1]) if i[0] in "'\"" else i for i in items]


def _without_ends(table: Table) -> Table:
    """Removes an END that closes every string. No language has it as a symbol."""
    lasts = [
        (row.string.rsplit(maxsplit=1) if isinstance(row.string, str) else row.string)[-2:]
        for row in table.rows
    ]
    if not any(last[1:] == [_END] for last in lasts):
        return table
    rows = []
    for row, last in zip(table.rows, lasts, strict=True):
        if last[-1:] != [_END]:
            raise UsageError(f"{table.where(row)}: END closes other strings; add it to this one.")
        is_text = isinstance(row.string, str)
        rest = str(row.string).rstrip().removesuffix(_END) if is_text else row.string[:-1]
        rows.append(row._replace(string=rest))
    return dataclasses.replace(table, rows=rows, notes=(*table.notes, "END closes each string"))


def kinds_of(tables: list[Table], reading: Reading) -> list[str]:
    """Infers the kind of symbols of each table. A long token anywhere means spaces in all."""
    if reading.tokens:
        return [reading.tokens if _texts(table) else "lists" for table in tables]
    is_spaced = any(len(symbol) > 1 for symbol in reading.alphabet)
    spaced = [is_spaced or _has_spaces(table) for table in tables]
    if not all(spaced) and any(
        len(token) > 1
        for table, has_spaces in zip(tables, spaced, strict=True)
        for row in table.rows
        if has_spaces or isinstance(row.string, list)
        for token in symbols_of(table, row, "spaces")
    ):
        spaced = [True] * len(tables)
    return [
        ("spaces" if has_spaces else "characters") if _texts(table) else "lists"
        for table, has_spaces in zip(tables, spaced, strict=True)
    ]


def _has_spaces(table: Table) -> bool:
    long = [(row, text) for row, text in _texts(table) if len(text) > 1]
    spaced = [row for row, text in long if len(text.split(maxsplit=1)) > 1]
    if 0 < 2 * len(spaced) < len(long):
        raise UsageError(
            f"{table.where(spaced[0])}: this string has spaces and most have none, so its symbols "
            "are unclear; give --tokens=spaces or --tokens=characters."
        )
    return bool(spaced)


def symbols_of(table: Table, row: Row, kind: str) -> Tokens:
    return tokens(row.string, kind == "spaces", table.where(row))


def targets_in(cell: Cell, length: int) -> Tokens:
    """Cuts the targets of a string that has this many symbols."""
    items = _items(cell)
    if items is not None:
        return tuple(items)
    words = str(cell).split()
    return tuple(words[0] if len(words) == 1 and length > 1 else words)
