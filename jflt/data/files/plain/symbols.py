"""Cuts the cells of a column into symbols.

The symbols are "characters", tokens between "spaces", or the items of "lists". `--tokens` or the
language says which. Without them, cells that have no spaces are cut into characters.
"""

import dataclasses
import re
from collections.abc import Sequence, Set

from jflt._base.errors import UsageError
from jflt.data.files.corpus import Tokens, tokens
from jflt.data.files.plain import refusals
from jflt.data.files.plain.table import Cell, Column, places_in

# How a user is told of each kind of symbols.
IN_WORDS = {
    "characters": "single characters",
    "spaces": "the tokens between spaces",
    "lists": "the items of a list",
}
_END = "END"
_ITEM = r"""'(?:[^'\\]|\\[\\'"])+'|"(?:[^"\\]|\\[\\'"])+"|-?[0-9]+"""
# A list as Python or NumPy prints it.
_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})(?:(?:,\s*|\s+)(?:{_ITEM}))*)?\]")
# A spreadsheet turns a long string of digits into a number such as 1.01E+11.
_EXPONENT = re.compile(r"[0-9]([.,][0-9]+)?[Ee]\+[0-9]+")
# It also takes a string such as +ab for a formula, and saves the error in its place.
_ERRORS = frozenset(("#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#ERROR!"))
_SPACE = re.compile(r"\S\s+\S")


def prepared(column: Column, said: str | None, alphabet: Set[str]) -> Column:
    """Parses a column's lists, takes off a closing END, and refuses what a spreadsheet has spoilt.

    Args:
        column: It has no missing cells.
        said: The value of `--tokens`.
        alphabet: The symbols that the language gives this column, if any.
    """
    if said is None and column.table.format in ("csv", "text"):
        _refuse_spoilt_cells(column, alphabet)
    if said == "lists" or (said is None and _has_lists(column.texts, alphabet)):
        cells = [listed(cell) for cell in column.cells]
        if None in cells:
            raise UsageError(
                f"{column.table.where(cells.index(None))}: expected a list such as ['a', 'b']. If "
                "the brackets are symbols, give --tokens=spaces or --tokens=characters."
            )
        column = dataclasses.replace(column, cells=cells)
    for index, cell in enumerate(column.cells if column.table.format == "csv" else ()):
        if "\n" in cell:
            raise UsageError(
                f"{column.table.where(index)}: this string runs over several lines; remove the "
                "line break or the quote that opens it."
            )
    return _without_ends(column)


def _refuse_spoilt_cells(column: Column, alphabet: Set[str]) -> None:
    suspects = {text for text in column.texts if text in _ERRORS or _EXPONENT.fullmatch(text)}
    used = set(alphabet).union(*set(column.texts) - suspects) if suspects else set()
    for index, cell in enumerate(column.cells if suspects else ()):
        if cell in suspects and not set(re.sub("[0-9]", "", cell)) <= used:
            raise UsageError(
                f"{column.table.where(index)}: a spreadsheet has turned a string into {cell[:40]}; "
                "store the column as text. If it is a string, give --tokens=characters."
            )


def _has_lists(texts: list[str], alphabet: Set[str]) -> bool:
    """Brackets alone are no sign of a list, as they are the symbols of many languages."""
    lists = [text for text in texts if _LIST.fullmatch(text.strip())]
    stray = len(texts) - len(lists)
    if stray and not refusals.are_few(stray, len(texts)):
        return False
    signs = r"""['"],|, """ if stray else r"""[\s'"]|[0-9],[0-9]"""
    is_spaced = any(" " in text for text in lists)
    symbols = {symbol for text in lists for symbol in (text.split() if is_spaced else text)}
    return any(re.search(signs, text) for text in lists) and not symbols <= alphabet


def listed(cell: Cell) -> list[str] | None:
    """Returns the items of a list, or of text that is a printed list. Otherwise it returns None."""
    if isinstance(cell, list):
        return cell
    if not _LIST.fullmatch(cell.strip()):
        return None
    items = re.findall(_ITEM, cell)
    return [re.sub(r"\\(.)", r"\1", i[1:-1]) if i[0] in "'\"" else i for i in items]


def _without_ends(column: Column) -> Column:
    """Removes an END that closes every string. No language has it as a symbol."""

    def last_two(cell: Cell) -> list[str]:
        return (cell.rsplit(maxsplit=1) if isinstance(cell, str) else cell)[-2:]

    if not any(last_two(cell)[1:] == [_END] for cell in column.cells):
        return column
    cells = []
    for index, cell in enumerate(column.cells):
        if last_two(cell)[-1:] != [_END]:
            raise UsageError(
                f"{column.table.where(index)}: END closes other strings; add it to this one."
            )
        cells.append(cell.rstrip().removesuffix(_END) if isinstance(cell, str) else cell[:-1])
    table = dataclasses.replace(column.table, notes=(*column.table.notes, "END closes each string"))
    return dataclasses.replace(column, table=table, cells=cells)


def kinds_of(columns: Sequence[Column], said: str | None, alphabet: Set[str]) -> list[str]:
    """Says for the same column of each file what its symbols are: one of `reading.TOKENS`.

    A token of several characters, in the language or in any file, means spaces in all files.
    """
    if not said and any(len(symbol) > 1 for symbol in alphabet):
        said = "spaces"
    elif not said and " " in alphabet:
        said = "characters"
    has_spaces = [not said and any(map(_SPACE.search, column.texts)) for column in columns]
    if not said:
        spaced = [column for column, found in zip(columns, has_spaces, strict=True) if found]
        known = _tokens_beside_spaces(spaced)
        known.update(x for c in columns for cell in c.cells if isinstance(cell, list) for x in cell)
        said = "spaces" if any(len(token) > 1 for token in known) else None
    return [
        (said or ("spaces" if found else "characters")) if column.texts else "lists"
        for column, found in zip(columns, has_spaces, strict=True)
    ]


def _tokens_beside_spaces(columns: Sequence[Column]) -> set[str]:
    """Returns the tokens of the cells that have spaces.

    A cell without a space is then one token, which in a large vocabulary may occur nowhere else.
    But such cells put the reading in doubt if all other tokens are single characters, or if they
    are over a quarter of the cells, as among word forms of which some have two words.
    """
    texts = {text.strip() for column in columns for text in column.texts}
    spaced = set(filter(_SPACE.search, texts))
    known = {token for text in spaced for token in text.split()}
    unknown = {text for text in texts - spaced - known if len(text) > 1}
    has_long_tokens = any(len(token) > 1 for token in known)
    are_rare = len(unknown) <= max(1, len(texts) // 4) and len(unknown) < len(spaced)
    if not unknown or (has_long_tokens and are_rare):
        return known
    cells = [(c, i) for c, i in places_in(columns) if isinstance(c.cells[i], str)]
    rarer, commoner = sorted((spaced, unknown), key=len)
    (column, index), (other, at) = (
        next((c, i) for c, i in cells if c.cells[i].strip() in some) for some in (rarer, commoner)
    )
    shown = column.cells[index], other.cells[at]
    readings = {
        "--tokens=spaces": [refusals.shown(text.split()) for text in shown],
        "--tokens=characters": [refusals.shown(list(text)) for text in shown],
    }
    doubt = f"this {'string' if column.role == 'string' else 'answer'} has " + (
        "spaces and others have none" if rarer is spaced else "no spaces and others have"
    )
    raise refusals.undecided(
        column.table.where(index), f"{doubt}, so its symbols are open", readings
    )


def cut(column: Column, kind: str) -> list[Tokens]:
    """Cuts each cell into symbols of this kind."""
    where = column.table.where
    return [tokens(cell, kind == "spaces", where(i)) for i, cell in enumerate(column.cells)]
