"""Parses JSON Lines, or a JSON array of records, into a `Table`.

A record is an object with named fields, a bare string, or a list. A list is a string's tokens,
unless `--columns` or the task says that it is a row.
"""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from jflt._base.errors import UsageError
from jflt._base.files import numbered, parse_json_line
from jflt.data.files.corpus import as_label
from jflt.data.files.plain import masked
from jflt.data.files.plain.rows import Cell, Row, Table
from jflt.data.files.reading import TARGET_ROLES, Reading

_Values = list[tuple[int, Any]]


def read_records(path: Path, lines: list[str], reading: Reading) -> Table:
    """Turns the lines of a JSON or JSON Lines file into a table, with one row for each record.

    Raises:
        UsageError: A record has no string, or only some of the records have targets.
    """
    values, unit = _values(path, lines)
    if not reading.columns and reading.wants_answers and _may_be_pairs(values, reading):
        reading = dataclasses.replace(reading, columns="string,answer")
    if not reading.columns:
        _refuse_pairs(values, reading, f"{path}, {unit}")
    if values and isinstance(values[0][1], dict):
        records = (_by_heading(value) for _, value in values if isinstance(value, dict))
        keys = list(_by_heading(values[0][1]))
        reading = masked.with_columns(reading, keys, records, are_keys=True)
    rows: list[Row] = []
    columns: dict[str, str] = {}
    for number, value in values:
        where = f"{path}, {unit} {number}"
        fields, headings = _fields(value, reading, where)
        columns = columns or headings
        if ("targets" in headings) != ("targets" in columns):
            raise UsageError(f"{where}: only some of the records have targets.")
        string = fields.get("string")
        answer = next((fields[role] for role in TARGET_ROLES if role in fields), None)
        if not isinstance(string, str | list):
            raise UsageError(
                f'{where}: expected {{"string": "...", "label": 1}}, with the string in quotes or '
                "as a list of tokens; --columns=string=NAME,label=NAME names other fields."
            )
        answer = None if answer is None else _cell(answer, where)
        split = "" if fields.get("split") is None else str(fields["split"])
        rows.append(Row(number, _cell(string, where), answer, split))
    return Table(path, "json", columns, rows, unit=unit)


def _values(path: Path, lines: list[str]) -> tuple[_Values, str]:
    """Returns the numbered values, and what those numbers count."""
    text, filled = "\n".join(lines), numbered(lines)
    is_array = re.match(r"\s*\[\s*\{", text) or (
        path.suffix.lower() == ".json"
        and re.match(r"\s*\[", text)
        and (len(filled) == 1 or not filled[0][1].endswith("]"))
    )
    if not is_array:
        return [(n, parse_json_line(line, f"{path}, line {n}")) for n, line in filled], "line"
    try:
        return list(enumerate(json.loads(text), start=1)), "record"
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", filled[0][0]), getattr(error, "msg", error)
        raise UsageError(f"{path}, line {line}: not JSON ({cause}).") from error


def _may_be_pairs(values: _Values, reading: Reading) -> bool:
    if not all(isinstance(value, list) and len(value) == 2 for _, value in values):
        return False
    return not {str(item) for _, pair in values for item in pair} <= reading.alphabet


def _refuse_pairs(values: _Values, reading: Reading, unit: str) -> None:
    """A bare list is a string's tokens, unless every one could also be a string and its label."""
    if not _may_be_pairs(values, reading):
        return
    pairs = [value for _, value in values]
    for order, label_at in (("string,label", 1), ("label,string", 0)):
        if all(as_label(pair[label_at]) is not None for pair in pairs) and any(
            len(str(pair[1 - label_at])) != 1 for pair in pairs
        ):
            raise UsageError(
                f"{unit} {values[0][0]}: {pairs[0][label_at]!r} may be a label or a token; give "
                f"--columns={order} or --columns=string."
            )


def _by_heading(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): item for key, item in record.items()}


def _fields(value: Any, reading: Reading, where: str) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the value and the heading of each role."""
    order = reading.order
    if isinstance(value, dict):
        if order:
            raise UsageError(
                f"{where}: fields go by their names, as in --columns=string=NAME,label=NAME."
            )
        fields = _by_heading(value)
        headings = list(fields)
        found = reading.find(headings)
        cause = reading.lacks(found, headings)
        if cause and ("string" in found or reading.is_named):
            start = "" if reading.is_named else 'there is no "label" among the other fields; '
            raise UsageError(f"{where}: {start}{cause}")
        return {role: fields[name] for role, name in found.items()}, found
    if reading.is_named:
        raise UsageError(f"{where}: expected an object with the fields that --columns names.")
    if len(order) < 2:
        return {"string": value}, {"string": ""}
    if not isinstance(value, list) or len(value) != len(order):
        raise UsageError(f"{where}: expected a list of {len(order)} items, as --columns says.")
    return dict(zip(order, value, strict=True)), dict.fromkeys(order, "")


def _cell(value: Any, where: str) -> Cell:
    if isinstance(value, dict):
        raise UsageError(f"{where}: a label or an answer is text, a number or a list of tokens.")
    if not isinstance(value, list):
        return str(value)
    if not all(type(item) in (str, int) and item != "" for item in value):
        raise UsageError(f"{where}: a token is a whole number, or non-empty text in quotes.")
    return list(map(str, value))
