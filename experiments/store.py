"""Results as JSON lines, in a file for each language."""

import json
from pathlib import Path
from typing import NamedTuple, TypeVar

from jflt.parsing import Record
from jflt.runs import files

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parent.parent / "docs"

Key = TypeVar("Key", bound=NamedTuple)  # the fields that tell one run from another


def load(folder: Path, key_type: type[Key]) -> dict[Key, Record]:
    texts = (path.read_text() for path in sorted(folder.glob("*.jsonl")))
    records = (json.loads(line) for text in texts for line in text.splitlines())
    return {key_of(record, key_type): record for record in records}


def key_of(record: Record, key_type: type[Key]) -> Key:
    return key_type._make(record[name] for name in key_type._fields)


def add(folder: Path, record: Record) -> None:
    """Lines are kept sorted, so that results from several machines merge well in git."""
    path = folder / f"{record['lang']}.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    lines = path.read_text().splitlines() if path.exists() else []
    lines.append(json.dumps({"format": 1} | record, separators=(",", ":")))
    files.write_bytes(path, "".join(f"{line}\n" for line in sorted(lines)).encode())


def pages_for(results: Path) -> Path:
    """Only the project's own results write to its docs."""
    results.mkdir(parents=True, exist_ok=True)
    return DOCS if results.resolve() == RESULTS.resolve() else results
