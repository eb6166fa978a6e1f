"""Reads the plain files of a dataset into splits. MLRegTest's files are such text too.

`read_plain` shows the steps. Each file is parsed into a `Table`, and its columns get their roles.
Then the strings are cut into symbols, and the second column is read as labels, targets or answers.
"""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError
from jflt._base.files import numbered, read_all_lines
from jflt.data.files.corpus import FileSplit, Tokens
from jflt.data.files.names import Source
from jflt.data.files.plain import abbadingo, delimited, headers, lines, records, refusals, symbols
from jflt.data.files.plain.columns import Columns, find_columns
from jflt.data.files.plain.second_column import Second, read_second
from jflt.data.files.plain.table import Column, Table
from jflt.data.files.reading import Reading

_SUFFIXES = {".csv": "csv", ".json": "json", ".jsonl": "json", ".ndjson": "json"}
_FORMATS = {"pattern": "given by --pattern", "parallel": "one file for each column"}
_BETWEEN_COLUMNS = "|"  # Without this symbol, 1 and 23 would join to the same input as 12 and 3.


def read_plain(sources: dict[str, Source], reading: Reading) -> tuple[list[FileSplit], list[str]]:
    """Returns the splits, without their roles, and lines that say how they were read.

    A file is one split, or those that its `split` column names.
    """
    files = [find_columns(_table(source, reading), reading) for source in sources.values()]
    for file in files:
        if file.second is None and any(other.second for other in files):
            raise UsageError(f"{file.table.path} has no labels, and the other splits have.")
    files = [
        file._replace(
            strings=[symbols.prepared(x, reading.tokens, reading.alphabet) for x in file.strings]
        )
        for file in files
    ]
    strings, kinds = _strings(files, reading)
    second = read_second(files, strings, reading) if files[0].second else None

    splits, accounts = [], collections.defaultdict(list)
    for index, (name, file) in enumerate(zip(sources, files, strict=True)):
        table = file.table
        whole = FileSplit(
            name,
            "",
            table.path,
            [row.line for row in table.rows],
            strings[index],
            unit=table.unit,
            withheld=table.withheld,
        )
        if second:
            values: dict[str, Any] = {second.field: second.values[index]}
            whole = dataclasses.replace(whole, **values)
        splits += _splits(whole, file.split)
        accounts[_account(file, kinds[index], second)].append(table.path.name)
    if len(accounts) == 1:
        return splits, list(next(iter(accounts)))
    told = []
    for sentences, names in accounts.items():
        told += [f"In {', '.join(names)}:", *(f"  {sentence}" for sentence in sentences)]
    return splits, told


def _table(source: Source, reading: Reading) -> Table:
    """Parses a split's file in the format that a flag, its suffix or its first lines give."""
    if source.headings:
        if reading.read_as or reading.pattern:
            raise UsageError(f"{source.paths[0]} is a column; leave out --read_as and --pattern.")
        return lines.read_parallel(source.paths, source.headings)
    (path,) = source.paths
    every_line = read_all_lines(path)
    filled = numbered(every_line)
    if not filled:
        raise UsageError(f"{path} holds no strings.")
    if filled[0][1].startswith("```") and filled[-1][1] == "```" and "`" not in reading.alphabet:
        raise UsageError(f"{path} is inside a code fence; delete its first and last lines.")
    if reading.pattern:
        return lines.read_by_pattern(path, filled, reading.pattern)
    format = reading.read_as or _SUFFIXES.get(path.suffix.lower()) or _format(path, filled, reading)
    if format in abbadingo.LENGTH_FIELD:
        if reading.columns:
            raise UsageError(f"the format {format} fixes the columns; leave out --columns.")
        return abbadingo.read_counted(path, filled, format)
    if format == "json":
        return records.read_records(path, every_line, reading)
    if format == "csv":
        table = delimited.read_csv(path, every_line, reading)
        if table.width == 1 and reading.order != ["string"] and not reading.named:
            lines.refuse_pairs_in_lines(path, filled, reading)
        return table
    if any("\t" in line for _, line in filled):
        return delimited.read_tabbed(path, every_line, reading)
    return lines.read_plain_lines(path, filled, reading)


def _format(path: Path, filled: list[tuple[int, str]], reading: Reading) -> str:
    """Tells the format of a file from its header, where its name does not."""
    keys = re.findall(r'"([^"]*)":', filled[0][1].lower()) if filled[0][1][0] == "{" else []
    if headers.is_header(keys, reading):
        return "json"
    counted = None if reading.columns else abbadingo.counted_format(path, filled)
    return counted or ("csv" if delimited.has_csv_header(filled, reading) else "text")


def _strings(files: Sequence[Columns], reading: Reading) -> tuple[list[list[Tokens]], list[str]]:
    """Cuts each file's strings into symbols, and says in words what those are.

    Several columns are each cut on their own terms, and then joined.
    """
    has_separator = not reading.alphabet or _BETWEEN_COLUMNS in reading.alphabet
    between = (_BETWEEN_COLUMNS,) if has_separator else ()
    strings: list[list[Tokens]] = []
    kinds: list[str] = []
    for columns in zip(*(file.strings for file in files), strict=True):
        found = symbols.kinds_of(columns, reading.tokens, reading.alphabet)
        cut = list(map(symbols.cut, columns, found))
        found = [symbols.IN_WORDS[kind] for kind in found]
        if strings:
            found = [
                f"{so_far}, and then {kind}" for so_far, kind in zip(kinds, found, strict=True)
            ]
            cut = [
                [start + between + end for start, end in zip(starts, ends, strict=True)]
                for starts, ends in zip(strings, cut, strict=True)
            ]
        strings, kinds = cut, found
    return strings, kinds


def _splits(whole: FileSplit, column: Column | None) -> list[FileSplit]:
    """Divides a file's strings by its column `split`, if it has one."""
    indices = collections.defaultdict(list)
    for index, cell in enumerate(column.cells if column else ()):
        indices[unicodedata.normalize("NFC", str(cell or "").strip().lower())].append(index)
    if not any(indices):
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


def _account(file: Columns, kind: str, second: Second | None) -> tuple[str, ...]:
    """Says in sentences how a file was read, so that a user can see whether that was right."""
    table, used = file.table, {at for _, at in file.places}

    def column(at: int) -> str:
        name = table.header[at] if at < len(table.header) else ""
        return f"column {refusals.shown(name) if name else at + 1}"

    roles = file.roles(second.role if second else "")
    if table.format in ("text", "csv", "json") and (table.width > 1 or table.header):
        where = ", and ".join(f"{column(at)} has the {role}" for role, at in roles)
    else:
        where = f"each example has {' and '.join(f'the {role}' for role, _ in roles)}"
    sentences = [f"the format is {_FORMATS.get(table.format, table.format)}", where]
    sentences += [f"the symbols are {kind}", *([second.account] if second else [])]
    sentences += file.strings[0].table.notes
    ignored = [
        column(at)
        for at, name in enumerate(table.header)
        if at not in used and (name or (at < table.width and any(table.texts(at))))
    ]
    if ignored:
        sentences.append(f"these are ignored: {', '.join(ignored[:10])}")
    return tuple(f"{text[0].upper()}{text[1:]}." for text in sentences if text)
