"""Turns the stored measurements into the page and its data files.

The page's sentences are in page.md, which quotes the measurements through these fields:

    {cell[TABLE][ROW][COLUMN]}  one cell, where ROW is the row's first cell
    {span[TABLE][COLUMN]}       a column's least and greatest cell, as in "4.9x to 12.0x"
    {table[TABLE]}              a table of `_SHOWN`
    {PART[FACT]}                a fact that a part recorded, or its `machine`
"""

import json
import re
from pathlib import Path
from typing import Any

from experiments import pages, records
from experiments.benchmark.measured import Rows
from jflt._base.tables import markdown

STORED = records.RESULTS / "benchmark.json"

Parts = dict[str, Any]

# Each table's columns, as {stored name: heading}. These tables stand on the page.
_SHOWN = {
    "step": {
        "model": "model",
        "PyTorch": "PyTorch (ms)",
        "XLA": "XLA (ms)",
        "fused": "fused (ms)",
        "sin": "fused with sin (ms)",
        "XLA gain": "gain of XLA",
        "fused gain": "gain of fused",
        "PyTorch / sin": "gain of fused with sin",
    },
    "mamba": {
        "model": "model",
        "parameters of jflt and PyTorch": "parameters in jflt and in PyTorch",
        "PyTorch": "PyTorch (ms)",
        "jflt": "jflt (ms)",
        "gain": "gain",
    },
    "transduction": {
        "model": "model",
        "engine": "engine",
        "PyTorch": "PyTorch (ms)",
        "jflt": "jflt (ms)",
        "gain": "gain",
    },
    "growth": {
        "engine": "engine",
        "change": "change to the run",
        "ms": "epoch (ms)",
        "growth": "multiple of the unchanged time",
        "peak MB": "peak memory (MB)",
    },
    "commands": {"what": "command", "seconds": "seconds", "peak MB": "peak memory (MB)"},
}

_PYTORCH = {"model": "model", "variant": "pytorch_variant", "PyTorch": "pytorch_ms"}
_ENGINES = {"XLA": "xla_ms", "fused": "fused_ms"}
_GAINS = {"XLA gain": "xla_gain", "fused gain": "fused_gain"}
# These tables are written to data/speed-TABLE.csv.
_FILED = {
    "step": _PYTORCH | _ENGINES | _GAINS,
    "scoring": _PYTORCH | _ENGINES | _GAINS,
    "epoch": {"model": "model", "PyTorch": "pytorch_ms"} | _ENGINES | _GAINS,
    "schemes": {
        "model": "model",
        "none": "no_positions_ms",
        "sin": "sin_ms",
        "relative": "relative_ms",
        "bare": "bare_ms",
        "relative / none": "relative_over_no_positions",
        "PyTorch / sin": "sin_gain",
        "sin: share of peak": "sin_percent_of_peak",
    },
    "width": _PYTORCH
    | {"fused": "fused_ms", "gain over PyTorch": "gain", "share of peak": "percent_of_peak"},
    "randomness": {"model": "settings", "fused": "fused_ms", "against sin": "multiple_of_sin"},
    "models": {"model": "settings"} | _ENGINES | {"gain": "xla_over_fused"},
    "lengths": {
        "model": "model",
        "length": "length",
        "ms a step": "step_ms",
        "µs a position": "microseconds_per_position",
        "peak MB": "peak_mb",
        "kB a position": "kb_per_added_position",
    },
    "transduction": _PYTORCH
    | {"engine": "engine", "jflt": "jflt_ms", "gain": "gain", "gain at peak": "gain_at_peak"},
    "decoding": {
        "model": "model",
        "n": "answer_length",
        "decoding": "decoding_ms",
        "XLA pass": "xla_pass_ms",
        "fused pass": "fused_pass_ms",
        "decoding / XLA pass": "decoding_over_xla_pass",
    },
    "pytorch_engine": {
        "model": "model",
        "jflt": "through_jflt_ms",
        "plain loop": "plain_loop_ms",
        "cost": "jflt_over_plain_loop",
    },
    "prefixes": {"language": "language"}
    | {
        f"{engine}: {stored}": f"{engine}_{heading}"
        for engine in ("xla", "fused")
        for stored, heading in (
            ("apart", "without_sharing_ms"),
            ("shared", "with_sharing_ms"),
            ("gain", "without_over_with"),
        )
    },
    "long_strings": {"what": "positions_and_engine", "seconds": "seconds", "peak MB": "peak_mb"},
    "cores": {
        "engine": "engine",
        "ensemble, s": "one_process_seconds",
        "processes, s": "process_per_core_seconds",
        "efficiency": "one_process_percent_of_speed",
    },
    "one_member": {
        "model": "model",
        "strings": "batch_size",
        "one core": "one_core_ms",
        "all cores": "all_cores_ms",
        "efficiency": "percent_of_perfect_speedup",
    },
    "avx2": {"model": "model", "now": "step_ms"},
    "data": {"language": "language", "seconds": "seconds"},
    "sweep": {
        "points so far": "points_so_far",
        "seconds a point": "seconds_per_point",
        "MB in use": "mb_in_use",
    },
}
_NUMBER = re.compile(r"([\d,.]+)[x%]?")


def load() -> Parts:
    """Reads the stored results of each part."""
    stored = json.loads(STORED.read_text())
    del stored["format"]
    return stored


def texts(parts: Parts) -> dict[str, str]:
    """Returns the page and its data files, by their paths under docs/results/."""
    tables, files = tables_of(parts), {"benchmark.md": page(parts)}
    for name, columns in _FILED.items():
        rows = ([_plain(row.get(column, "")) for column in columns] for row in tables[name])
        path = f"data/speed-{name.replace('_', '-')}.csv"
        files[path] = pages.csv_text(list(columns.values()), rows)
    return files


def tables_of(parts: Parts) -> dict[str, Rows]:
    """Returns the rows of every part's tables, as the page, its files and its figure use them."""
    tables = {
        name: [_with_words_apart(row) for row in rows]
        for part in parts.values()
        for name, rows in part["tables"].items()
    }
    tables["avx2"] = [row for row in tables["avx2"] + tables.pop("avx2_small") if "now" in row]
    return tables


def page(parts: Parts) -> str:
    tables = tables_of(parts)
    cell = {name: {_first(row): row for row in rows} for name, rows in tables.items()}
    with_sin = cell["schemes"] | {"Transformers, geometric mean": cell["schemes"]["geometric mean"]}
    shown = tables | {"step": [with_sin.get(row["model"], {}) | row for row in tables["step"]]}
    versions = {part["facts"]["pytorch"] for part in parts.values() if "pytorch" in part["facts"]}
    recurrent_decoding = [row for row in tables["decoding"] if row["model"] == "lstm"]
    spanned = tables | {
        "lstm_decoding": recurrent_decoding,
        "attention_decoding": [row for row in tables["decoding"] if row not in recurrent_decoding],
    }
    return pages.filled(
        Path(__file__).with_name("page.md"),
        cell=cell,
        span={name: _spans(rows) for name, rows in spanned.items()},
        table={name: _table(shown[name], columns) for name, columns in _SHOWN.items()},
        headline=headline(tables),
        pytorch=" or ".join(sorted(versions)),
        one_member_rows=tables["one_member"],
        torch_on_cores=" The `torch` engine trained a GRU." if "torch" in cell["cores"] else "",
        avx2_times=_avx2_times(tables["avx2"]),
        gpu=_gpu(tables["gpu"], parts["accelerator"]["facts"]),
        **{name: part["facts"] | {"machine": part["machine"]} for name, part in parts.items()},
    )


def headline(tables: dict[str, Rows]) -> dict[str, int]:
    """Returns the three gains that open the page and that the README quotes, rounded down."""
    (wide,) = (row for row in tables["width"] if row["model"].startswith("transformer d=64"))
    gains = {
        "sin": tables["schemes"][-1]["PyTorch / sin"],
        "none": tables["step"][-1]["fused gain"],
        "wide": wide["gain over PyTorch"],
    }
    return {name: int(_number(gain)) for name, gain in gains.items()}


def whole_table(rows: Rows) -> str:
    """Writes every column of a table as Markdown, under its stored name."""
    columns = {column: column for row in rows for column in row}
    return _table(rows, columns) if rows else "This machine cannot measure it."


def _avx2_times(rows: Rows) -> str:
    if not rows:
        return "The stored results have no such times, because their processor has no AVX2."
    times = {row["model"]: row["now"] for row in rows}
    return (
        f"Built for AVX2, it takes {times['transformer d=8 h=2 l=2']} ms for a step of "
        f"`transformer d=8 h=2 l=2`, and {times['transformer d=64 h=8 l=5']} ms for "
        "`transformer d=64 h=8 l=5`."
    )


def _gpu(rows: Rows, facts: dict[str, Any]) -> str:
    if not rows:
        return "There are no times for a GPU, because the measuring machine had none."
    return (
        f"The table gives the training steps per second on {facts['device']}, summed over the "
        "members of a run. A number in a heading is how many members jflt trains at once, while "
        f"PyTorch trains one.\n\n{whole_table(rows)}"
    )


def _table(rows: Rows, columns: dict[str, str]) -> str:
    cells = [[row.get(column, "") for column in columns] for row in rows]
    return markdown(list(columns.values()), cells)


def _with_words_apart(row: dict[str, Any]) -> dict[str, Any]:
    """Gives the word in a cell such as "4.12 compiled" or "2.3 fused" a column of its own."""
    row = dict(row)
    for column, word in (("PyTorch", "variant"), ("jflt", "engine")):
        if " " in row.get(column, ""):
            row[column], row[word] = row[column].split(" ", 1)
    return row


def _spans(rows: Rows) -> dict[str, str]:
    numbers: dict[str, list[str]] = {}
    for row in rows:
        for column, cell in row.items():
            if _NUMBER.fullmatch(str(cell)):
                numbers.setdefault(column, []).append(str(cell))
    return {
        column: f"{min(cells, key=_number)} to {max(cells, key=_number)}"
        for column, cells in numbers.items()
    }


def _first(row: dict[str, Any]) -> Any:
    return next(iter(row.values()))


def _number(cell: str) -> float:
    return float(_plain(cell))


def _plain(cell: Any) -> str:
    """Takes the commas and the unit off a number, so that a program can read it."""
    number = _NUMBER.fullmatch(str(cell))
    return number[1].replace(",", "") if number else str(cell)
