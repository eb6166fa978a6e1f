"""A measured table, and the page that is made of them."""

import importlib
import os
import platform
from pathlib import Path
from typing import Any, TypedDict

from experiments.benchmark import overview
from jflt._base.tables import markdown


class Table(TypedDict):
    title: str
    method: str
    rows: list[dict[str, Any]]


def measure(section: str) -> list[Table]:
    return importlib.import_module(f"experiments.benchmark.{section}").measure()


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = next(
        (line.split(": ")[1] for line in info.splitlines() if "model name" in line),
        platform.machine(),
    )
    vectors = next((name for name in ("avx512f", "avx2", "asimd") if name in info.split()), "")
    return f"{name}, {vectors.upper()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio >= 3 else f"{ratio:.2f}x"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:,.0f}"


def page(sections: dict[str, Any]) -> str:
    parts = [
        "# Speed",
        overview.finding(sections),
        f"![The gain over PyTorch for models of several sizes](../{overview.FIGURE})",
        "A model is named with its width d, its number of heads h and its number of layers l. "
        "[Performance](../reference/performance.md) explains the two engines, and how to read "
        "the tables.",
        "`python -m experiments.benchmark` makes these measurements and writes this page. It needs "
        "Linux and the `benchmark` extra. `--only=SECTION` measures one section again.",
        tables_of(sections),
    ]
    return "\n\n".join(parts)


def tables_of(sections: dict[str, Any]) -> str:
    parts = []
    for name, section in sections.items():
        parts += [f"## `{name}`", f"Measured on {section['machine']}."]
        for table in section["tables"]:
            headings = list(dict.fromkeys(key for row in table["rows"] for key in row))
            rows = [[row.get(key, "") for key in headings] for row in table["rows"]]
            parts += [f"### {table['title']}", table["method"]]
            if rows:
                parts.append(markdown(headings, rows))
    return "\n\n".join(parts) + "\n"
