"""The format of `strings.npz`."""

import io
from pathlib import Path

import numpy as np

from jflt._base.parsing import Record
from jflt.data.splits import Split, Splits
from jflt.runs import files


def write(path: Path, splits: Splits) -> None:
    arrays = {}
    for split in splits:
        narrowest = np.min_scalar_type(split.symbols.max(initial=0))
        arrays[f"{split.name}.symbols"] = split.symbols.astype(narrowest)
        arrays[f"{split.name}.lengths"] = split.lengths
        if split.targets is not None:
            arrays[f"{split.name}.targets"] = split.targets
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, format=files.FORMAT, **arrays)
    files.write_bytes(path, packed.getvalue())


def read(path: Path, records: list[Record], digest: str) -> Splits:
    """`records` are what `Splits.describe` gave when the file was written."""
    with files.reading(path), path.open("rb") as file:
        arrays = dict(np.load(file, allow_pickle=False))
        splits = Splits(_split(record, arrays) for record in records)
        if splits.digest != digest:
            raise ValueError("the strings are not the ones that were saved")
    return splits


def _split(record: Record, arrays: dict[str, np.ndarray]) -> Split:
    name = record["name"]
    return Split(
        name,
        record["role"],
        tuple(record["lengths"]),
        arrays[f"{name}.symbols"].astype(np.int32),
        arrays[f"{name}.lengths"],
        record["topped_up"],
        arrays.get(f"{name}.targets"),
        record.get("fresh", False),
    )
