"""Reads the plain files of a dataset into splits. MLRegTest's files are such text too.

Each file is parsed into a `Table`, its strings are cut into symbols, and its second column is read
as labels of membership, as a target for each symbol, or as answers.
"""

import collections
import dataclasses
import re
import unicodedata
from pathlib import Path

from jflt._base.errors import UsageError
from jflt._base.files import numbered, read_all_lines
from jflt.data.files.corpus import FileSplit, Tokens, as_label, label
from jflt.data.files.plain import abbadingo, cells, masked, pairs, symbols
from jflt.data.files.plain.headers import read_table
from jflt.data.files.plain.records import read_records
from jflt.data.files.plain.rows import Table
from jflt.data.files.reading import IGNORED, PAIR_NAMES, TARGET_ROLES, Reading

_SUFFIXES = {".csv": "csv", ".json": "json", ".jsonl": "json", ".ndjson": "json"}


def read_plain(files: dict[str, Path], reading: Reading) -> tuple[list[FileSplit], str]:
    """Returns the splits, without their roles, and says how they were read.

    A file is one split, or those that its `split` column names.
    """
    tables = [symbols.prepared(_table(path, reading), reading) for path in files.values()]
    kinds = symbols.kinds_of(tables, reading)
    strings = [
        [symbols.symbols_of(table, row, kind) for row in table.rows]
        for table, kind in zip(tables, kinds, strict=True)
    ]
    second_cells = (row.answer for table in tables for row in table.rows)
    is_masked = not reading.wants_answers and masked.holds_mark(second_cells)
    by_position = [
        is_masked or _has_targets(table, cut, reading)
        for table, cut in zip(tables, strings, strict=True)
    ]
    answers = None
    if not is_masked and pairs.has_answers(tables, reading, any(by_position)):
        answers, answer_kind = pairs.answers_in(tables, strings, kinds[0] != "characters", reading)
    splits, accounts = [], collections.defaultdict(list)
    for index, (name, table) in enumerate(zip(files, tables, strict=True)):
        lines = [row.line for row in table.rows]
        whole = FileSplit(
            name, "", table.path, lines, strings[index], unit=table.unit, withheld=table.withheld
        )
        if answers:
            whole = dataclasses.replace(whole, answers=answers[index])
            role, more = "answer", f", answers as {answer_kind}"
        elif by_position[index]:
            whole = dataclasses.replace(whole, targets=_targets(table, whole.strings))
            role, more = "targets", ", a target for each symbol (answers with --task=transduce)"
        else:
            whole = dataclasses.replace(whole, members=_members(table))
            role, more = "label", ""
        splits += _splits(whole, table)
        accounts[_account(table, kinds[index] + more, role, reading)].append(table.path.name)
    if len(accounts) == 1:
        return splits, next(iter(accounts))
    return splits, " and ".join(f"{how} ({', '.join(names)})" for how, names in accounts.items())


def _table(path: Path, reading: Reading) -> Table:
    """Parses a file in the format that `--read_as`, its suffix or its content gives."""
    lines = read_all_lines(path)
    filled = numbered(lines)
    if not filled:
        raise UsageError(f"{path} holds no strings.")
    format = reading.read_as or _SUFFIXES.get(path.suffix.lower())
    if not format and not reading.columns:
        format = abbadingo.counted_format(path, filled)
    format = format or ("csv" if cells.has_csv_header(lines, reading) else "text")
    if format in abbadingo.LENGTH_FIELD:
        if reading.columns:
            raise UsageError(f"the format {format} fixes the columns; leave out --columns.")
        table = abbadingo.read_counted(path, filled, format)
    elif format == "json":
        table = read_records(path, lines, reading)
    elif format == "csv":
        table = read_table(path, format, cells.csv_cells(path, lines, reading), reading)
    else:
        table = read_table(path, format, cells.text_cells(path, lines, reading), reading)
    if not table.rows:
        raise UsageError(f"{path} holds no strings.")
    if format == "json":
        return table
    blank = (row.line for row in table.rows if row.answer == "")
    separator = re.compile("[\t,;|]" if format == "csv" else "\t")
    lines_without_separator = frozenset(n for n in blank if not separator.search(lines[n - 1]))
    return dataclasses.replace(table, lines_without_separator=lines_without_separator)


def _has_targets(table: Table, strings: list[Tokens], reading: Reading) -> bool:
    """Says whether the second column has a target for each symbol.

    A heading such as `target` may also stand over labels, and then the cells' lengths decide.
    """
    if table.columns.get("string") in PAIR_NAMES and not reading.columns:
        return False
    if "targets" in table.columns or reading.columns or not table.columns.get("label"):
        return "targets" in table.columns
    long = [
        (row.answer or "", len(string))
        for row, string in zip(table.rows, strings, strict=True)
        if len(string) > 1
    ]
    aligned = [
        str(answer)
        for answer, length in long
        if as_label(answer) is None and len(symbols.targets_in(answer, length)) == length
    ]
    # Two words such as `pos` and `neg` may be as long as the strings by chance.
    is_no_pair_of_words = len(set(aligned)) > 2 or any(" " in answer for answer in aligned)
    return 2 * len(aligned) > len(long) and is_no_pair_of_words


def _targets(table: Table, strings: list[Tokens]) -> list[Tokens]:
    targets = []
    for row, string in zip(table.rows, strings, strict=True):
        # A lone -100 is one target, and not four characters.
        expected = 1 if masked.holds_mark([row.answer]) else len(string)
        of_row = symbols.targets_in(row.answer or "", expected)
        targets.append(of_row)
        if len(of_row) != len(string):
            raise UsageError(
                f"{table.where(row)}: {len(of_row):,} targets for {len(string):,} symbols; "
                "expected one for each. If they are answers, give --task=transduce."
            )
    return targets


def _members(table: Table) -> list[bool] | None:
    has_labels = "label" in table.columns or any(row.answer is not None for row in table.rows)
    otherwise = " If these are classes or answers, give --task=transduce."
    return (
        [label(row.answer or "", table.where(row), otherwise) for row in table.rows]
        if has_labels
        else None
    )


def _splits(whole: FileSplit, table: Table) -> list[FileSplit]:
    """Divides a file's strings by its column `split`, if it has one."""
    indices = collections.defaultdict(list)
    for index, row in enumerate(table.rows):
        indices[unicodedata.normalize("NFC", row.split.strip().lower())].append(index)
    if list(indices) == [""]:
        return [whole]
    spellings: dict[str, str] = {}
    for name, rows in indices.items():
        where = whole.where(rows[0])
        if not name:
            raise UsageError(
                f"{where}: this string has no split, and others have; write train, validation or "
                "test."
            )
        if not name.isprintable():
            raise UsageError(f"{where}: the split {name[:40]!r} has an invisible character.")
        # A misspelt `train` would become a test split, or take the place of the real one.
        bare = unicodedata.normalize("NFKC", name).strip(".,;:!?*'\"")
        other = spellings.setdefault(bare, name)
        if other != name:
            raise UsageError(f"{where}: spell the splits {name!r} and {other!r} alike.")
    return [whole.subset(rows, name=name) for name, rows in indices.items()]


def _account(table: Table, kind: str, role: str, reading: Reading) -> str:
    """Says how a file was read, in the words of the flags, so that a user can change them."""
    second = next((column for column in TARGET_ROLES if column in table.columns), None)
    columns = {
        role if column == second else column: heading
        for column, heading in table.columns.items()
        if column == second or column not in TARGET_ROLES
    }
    if reading.order:
        shown = ",".join(reading.order)
    elif columns["string"]:
        shown = ",".join(
            f"{column}={name}" for column, name in columns.items() if column != IGNORED
        )
    else:
        shown = ",".join(columns)
    notes = "".join(f"; {note}" for note in table.notes)
    return f"format {table.format}, columns {shown}, tokens {kind}{notes}"
