"""What each part of the benchmark returns, and how it writes times and ratios."""

import importlib
import os
import platform
from pathlib import Path
from typing import Any

Rows = list[dict[str, Any]]


class Measured:
    """The results of one part. The sentences that explain them are in page.md.

    Args:
        tables: The rows of each table, by a name that no other part uses.
        **facts: Whatever else the page quotes from this run, such as the version of PyTorch.
    """

    def __init__(self, tables: dict[str, Rows], **facts: Any) -> None:
        self.tables, self.facts = tables, facts


def measure(part: str) -> Measured:
    return importlib.import_module(f"experiments.benchmark.{part}").measure()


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
