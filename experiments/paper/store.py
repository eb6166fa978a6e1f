"""Results as one JSON line a member, in a file for each language."""

import json
from pathlib import Path
from typing import Any

from experiments.paper.design import Key
from jflt.runs import files

RESULTS = Path(__file__).parent.parent / "results"

Results = dict[Key, dict[str, Any]]


def load(folder: Path) -> Results:
    lines = (
        line
        for path in sorted(folder.glob("members/*.jsonl"))
        for line in path.read_text().splitlines()
    )
    return {
        Key(*(record[name] for name in Key._fields)): record for record in map(json.loads, lines)
    }


def add(folder: Path, record: dict[str, Any]) -> None:
    """Lines are kept sorted, so that results from several machines merge well in git."""
    path = folder / "members" / f"{record['lang']}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.read_text().splitlines() if path.exists() else []
    lines.append(json.dumps({"format": 1} | record, separators=(",", ":")))
    files.write_bytes(path, "".join(f"{line}\n" for line in sorted(lines)).encode())
