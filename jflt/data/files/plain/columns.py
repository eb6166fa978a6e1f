"""Finds which column of a table is which.

The roles come from the format, from `--columns`, or from the headings. Without any of these, one
column holds strings, and two hold a string and its label or answer. Whatever that leaves open is
refused, with a value of `--columns` for each reading.
"""

import dataclasses
from typing import NamedTuple

from jflt._base.errors import UsageError
from jflt.data.files.corpus import as_label, has_ignored_mark
from jflt.data.files.plain import headers, refusals
from jflt.data.files.plain.headers import ROLES
from jflt.data.files.plain.table import OPEN, Column, Table
from jflt.data.files.reading import IGNORED, PAIR_NAMES, SECOND_ROLES, Reading

_Places = list[tuple[str, int]]  # Each role comes with the place of its column.

_NOTES = ("", "id", "idx", "index", "unnamed: 0", "attention_mask")  # These never hold labels.
_TOTALS = ("total", "totals", "grand total", "sum", "count", "average", "mean")


class Columns(NamedTuple):
    """The columns of one file that have a role.

    Attributes:
        table: The file's examples, without titles and headers.
        strings: One column, or several that are joined into the input.
        second: The column of labels, targets or answers, if there is one.
        split: The column that names each row's split, if there is one.
        places: Each role with the place of its column.
    """

    table: Table
    strings: list[Column]
    second: Column | None
    split: Column | None
    places: _Places

    def roles(self, second_role: str) -> _Places:
        """Returns each role as a user calls it, with its place, given the second column's role."""
        roles = [role if role in ("string", "split") else second_role for role, _ in self.places]
        places = (at for _, at in self.places)
        return list(zip(refusals.in_words(roles), places, strict=True))

    def flag(self, second_role: str) -> str:
        """Returns the value of `--columns` that reads the file so, with this second role."""
        return _spelled(self.table, self.roles(second_role))


def find_columns(table: Table, reading: Reading) -> Columns:
    """Gives the columns of a parsed file their roles.

    Raises:
        UsageError: A column is missing, a row has too many, or the roles are ambiguous.
    """
    if not table.roles and not table.header:
        table = headers.below_header(table, reading)
    if not table.rows:
        raise UsageError(f"{table.path} holds no strings.")
    order = table.roles or reading.order
    has_no_header = reading.order and not (table.roles or table.header) and table.width > 1
    if has_no_header and headers.may_be_header(table, 0, reading):  # The flag has overruled that.
        _refuse_plain_header(table, reading)
        table = dataclasses.replace(table, notes=(f"line {table.rows[0].line} is an example",))
    if order:
        places = [(role, at) for at, role in enumerate(order) if role != IGNORED]
    elif table.header:
        places = _by_given_names(table, reading) if reading.named else _by_headings(table, reading)
    else:
        table, places = _without_header(table, reading)
    width = len(order or table.header or places)
    for index, row in enumerate(table.rows):
        if any(row.cells[width:]):
            raise UsageError(
                f"{table.where(index)}: expected {width} columns, not {len(row.cells)}. Put a cell "
                "that holds the separator in quotes, or give each column a heading or a place in "
                "--columns, where - ignores one."
            )
    if len(places) > 1 and table.format in ("csv", "text"):
        _refuse_totals(table, reading)
    columns = [_column(table, role, at, reading) for role, at in places]
    strings = [column for column in columns if column.role == "string"]
    second = next((column for column in columns if column.role in (*SECOND_ROLES, OPEN)), None)
    split = next((column for column in columns if column.role == "split"), None)
    return Columns(table, strings, second, split, places)


def _column(table: Table, role: str, at: int, reading: Reading) -> Column:
    """Takes a column from its table, and turns JSON's values into text and lists of tokens."""
    cells = [row.at(at) for row in table.rows]
    for index, cell in enumerate(cells):
        if isinstance(cell, str):
            continue
        if isinstance(cell, list):
            if not all(type(item) in (str, int) and item != "" for item in cell):
                raise UsageError(
                    f"{table.where(index)}: a token is a whole number, or non-empty text in quotes."
                )
            cells[index] = list(map(str, cell))
        elif role == "string" and (cell is None or not reading.columns):
            raise UsageError(
                f"{table.where(index)}: the string is missing. In JSON, it is text in quotes or a "
                "list of tokens, and a number counts only in a field that --columns names."
            )
        elif isinstance(cell, dict):
            raise UsageError(f"{table.where(index)}: expected text, a number or a list of tokens.")
        elif cell is not None:
            cells[index] = str(cell)
    heading = table.header[at] if at < len(table.header) and not reading.order else ""
    return Column(table, role, heading, cells)


# Roles from the headings


def _by_given_names(table: Table, reading: Reading) -> _Places:
    """Finds the columns that `--columns` names. A column `split` counts without being named."""
    header, named = list(table.header), reading.named
    if not headers.is_header(header, reading):
        raise headers.no_such_column(table.where(0), header, reading)
    if "split" in header and not any("split" in pair for pair in named):
        named = [*named, ("split", "split")]
    for _, name in named:
        if header.count(name) > 1 or sum(name == other for _, other in named) > 1:
            raise UsageError(
                f"{table.path}: the header or --columns has {name!r} twice. Give the columns in "
                "order, as in --columns=input,input,answer."
            )
    return [(role, header.index(name)) for role, name in named]


def _by_headings(table: Table, reading: Reading) -> _Places:
    """Finds the columns by their usual headings, and refuses a role that has two or none."""
    header = list(table.header)
    strings = [at for at, name in enumerate(header) if ROLES.get(name) == "string"]
    seconds = [(ROLES[x], at) for at, x in enumerate(header) if ROLES.get(x) in SECOND_ROLES]
    split = [("split", header.index("split"))] if "split" in header else []
    if reading.allows_targets:  # A language has no answers.
        seconds = [(role, at) for role, at in seconds if role != "answer"] or seconds
    if not strings:  # A question may be answered yes or no, so its second column stays open.
        strings = [at for at, name in enumerate(header) if name in PAIR_NAMES]
        seconds = [(OPEN, seconds[0][1])] if strings and len(seconds) == 1 else seconds
    others = [at for at, name in enumerate(header) if name not in (*_NOTES, *ROLES)]
    others = [at for at in others if at not in strings]
    if not seconds and not reading.wants_answers:
        marked = (at for at in others if has_ignored_mark(row.at(at) for row in table.rows))
        seconds = [("targets", at) for at in marked]
    others = [at for at in others if ("targets", at) not in seconds]
    if not strings and len(seconds) == len(others) == 1:  # No other column could hold them.
        strings = others
    if len(strings) == 1 and (len(seconds) == 1 or not (seconds or others)):
        return [("string", strings[0]), *seconds, *split]
    if strings and seconds:
        doubt = "several columns have a usual heading for the same role"
    else:
        doubt = f"no column has a usual heading for {'labels or answers' if strings else 'strings'}"
    seconds = seconds or [(OPEN, at) for at in others]
    choices = [
        [("string", string), (_likely_role(table, at) if role == OPEN else role, at)]
        for string in (strings or others)[:3]
        for role, at in seconds[:4]
        if at != string
    ]
    choices += [[("string", string)] for string in (strings or others)[:1]]
    if not choices:
        raise UsageError(f"{table.path}: {doubt}. Head them `input`, and `answer` or `label`.")
    advice = "If there is no header, give the columns in order, as in --columns=input,answer,-."
    readings = _readings(table, choices[:8])
    raise refusals.undecided(str(table.path), doubt, readings, advice if table.notes else "")


# Roles without a header


def _without_header(table: Table, reading: Reading) -> tuple[Table, _Places]:
    """Returns the examples and the roles of a table that has no usual headings."""
    if table.width > 2:
        raise _many_columns(table, reading)
    if table.width == 1:
        first, *others = table.texts(0)
        if table.format == "csv" and len(others) > 2 and headers.is_foreign(first, others, reading):
            raise _header_or_example(table, 0, [("string", 0)])
        return table, [("string", 0)]

    top = next(index for index, row in enumerate(table.rows) if headers.is_wide(row))
    columns = [table.texts(at)[top:] for at in (0, 1)]
    stray = [sum(as_label(text) is None for text in column) for column in columns]
    # Labels of yes and no may come first. Any slips among them are refused when they are read.
    has_slips = refusals.are_few(stray[0], len(columns[0])) and not reading.wants_answers
    is_label_first = 2 * stray[0] < stray[1] and (has_slips or not stray[0])
    places = [("string", 1), ("label", 0)] if is_label_first else [("string", 0), (OPEN, 1)]
    (string, *strings), (second, *seconds) = (columns[at] for _, at in places)

    if headers.may_be_header(table, top, reading):
        # A row with a foreign string is ruled out as an example by the language, or if it also
        # lacks the label or the targets that every other row has.
        have_labels = len(seconds) > 1 and all(as_label(text) is not None for text in seconds)
        lacks_them = (have_labels or has_ignored_mark(seconds)) and second not in (*seconds, "1")
        is_ruled_out = reading.alphabet or (lacks_them and not reading.wants_answers)
        if is_ruled_out and headers.is_foreign(string, strings, reading):
            return headers.without_top(table, top), places
        at = places[1][1]
        raise _header_or_example(table, top, [places[0], (_likely_role(table, at), at)])
    if _counts_rows(columns[0]) and not (reading.wants_answers or reading.alphabet):
        choices = [[("string", 1)], [("string", 0), (_likely_role(table, 1), 1)]]
        doubt = "the first column counts up, so it may number the rows and not hold inputs"
        raise refusals.undecided(table.where(0), doubt, _readings(table, choices))
    if top and headers.is_foreign(table.rows[0].cells[0], [string, *strings], reading):
        raise UsageError(
            f"{table.where(0)}: this may be a title, or an input with an empty answer. Delete a "
            "title, or put a header below it; otherwise give --columns=input,answer."
        )
    repeats = len(set(columns[1])) - len(set(columns[0]))
    is_settled = is_label_first or not stray[1] or reading.alphabet
    if not is_settled and repeats > 0 and not refusals.are_few(repeats, len(table.rows)):
        choices = [[("string", 1), ("label", 0)], [("string", 0), ("answer", 1)]]
        doubt = "the first column repeats itself, so it may hold classes and not inputs"
        raise refusals.undecided(table.where(0), doubt, _readings(table, choices))
    return table, places


def _counts_rows(texts: list[str]) -> bool:
    """Says whether a column is 0, 1, 2 and so on, or starts at 1, as an index does."""
    counts = (map(str, range(first, first + len(texts))) for first in (0, 1))
    return len(texts) > 3 and any(all(map(str.__eq__, texts, count)) for count in counts)


# Refusals


def _refuse_plain_header(table: Table, reading: Reading) -> None:
    """Refuses a first row that `--columns` calls an example, if it is plainly a header.

    That is so if it has a usual heading above the second column, or a name above only numbers.
    """
    places = [(role, at) for at, role in enumerate(reading.order) if role != IGNORED]
    if len(table.rows) < 3 or not all(table.rows[0].at(at) for _, at in places):
        return
    for role, at in places:
        name, *below = table.texts(at)
        is_usual = role in SECOND_ROLES and ROLES.get(name.lower()) in SECOND_ROLES and name[1:]
        are_numbers = name[0].isalpha() and all(text.lstrip("-").isdecimal() for text in below)
        if (is_usual and name not in below) or (are_numbers and as_label(name) is None):
            (flag,) = _readings(headers.without_top(table, 0), [places])
            raise UsageError(
                f"{table.where(0)}: {refusals.shown(name)} looks like a heading, but --columns "
                f"gives the columns in order, which makes this row an example. Give {flag}, or "
                "move the row down if it is an example."
            )


def _refuse_totals(table: Table, reading: Reading) -> None:
    """A spreadsheet's row of totals could pass for an example, since any text is an answer."""
    *others, last = table.texts(0)
    known = set().union(*others)
    # Under any other name, such a row stands out if it alone would double the alphabet.
    stands_out = len(others) > 8 and len(set(last) - known) > max(3, len(known))
    is_named = last.lower().strip(":") in _TOTALS and headers.is_foreign(last, others, reading)
    if is_named or (stands_out and not reading.alphabet):
        raise UsageError(
            f"{table.where(-1)}: {refusals.shown(last)} looks like a row of totals or a remark. "
            "Delete it or, if it is an example, move it up."
        )


def _header_or_example(table: Table, index: int, places: _Places) -> UsageError:
    readings = _readings(headers.without_top(table, index), [places]) | _readings(table, [places])
    doubt = "this may be a header or an example"
    advice = "A header with the usual names, such as `input` and `answer`, needs no flag."
    return refusals.undecided(table.where(index), doubt, readings, advice)


def _many_columns(table: Table, reading: Reading) -> UsageError:
    """Offers the likely roles of three or more columns that have no usual headings."""
    wide = [index for index, row in enumerate(table.rows) if any(row.cells[2:])]
    if refusals.are_few(len(wide), len(table.rows)) and 2 * len(wide) < len(table.rows):
        lines = refusals.named_lines([table.rows[index].line for index in wide])
        return UsageError(
            f"{table.path}, {lines}: there are more columns than in the other lines. Put a cell "
            "that holds the separator in quotes."
        )
    last, top = table.width - 1, table.rows[wide[0]]
    second, final = (_likely_role(table, 1), 1), (_likely_role(table, last), last)
    choices = [
        [("string", 0), second],
        [("string", 0), second, *(("string", at) for at in range(2, last + 1))],
        [*(("string", at) for at in range(last)), final],
        [("string", last - 1), final],
    ]
    readings = _readings(table, choices)
    if headers.may_be_header(table, wide[0], reading) or not top.at(0):  # That is pandas' index.
        headed = [places for places in choices if all(top.at(at) for _, at in places)]
        readings = _readings(headers.without_top(table, wide[0]), headed) | readings
    doubt = f"nothing says what the {table.width:,} columns hold"
    advice = "Under a header, name the columns, as in --columns=input=NAME,answer=NAME."
    return refusals.undecided(table.where(wide[0]), doubt, readings, advice)


def _likely_role(table: Table, at: int) -> str:
    """Names the role with which a refusal offers a column."""
    are_labels = all(as_label(row.at(at)) is not None for row in table.rows[1:] or table.rows)
    return "label" if are_labels else "answer"


def _readings(table: Table, choices: list[_Places]) -> dict[str, list[str]]:
    """Returns the flag for each choice of roles, with the first rows as it reads them."""
    return {
        refusals.flag("columns", _spelled(table, places)): [
            refusals.example([role for role, _ in places], [row.at(at) for _, at in places])
            for row in table.rows[: refusals.SHOWN]
        ]
        for places in choices
    }


def _spelled(table: Table, places: _Places) -> str:
    """Writes roles as `--columns` takes them: by heading if each has its own, or else in order."""
    header, words = list(table.header), refusals.in_words([role for role, _ in places])
    places = [(word, at) for word, (_, at) in zip(words, places, strict=True)]
    if all(at < len(header) and header[at] and header.count(header[at]) == 1 for _, at in places):
        return ",".join(f"{role}={header[at]}" for role, at in places)
    roles = {at: role for role, at in places}
    return ",".join(roles.get(at, IGNORED) for at in range(max(table.width, max(roles) + 1)))
