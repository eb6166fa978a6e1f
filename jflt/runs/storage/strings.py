"""The format of `strings.npz`, which holds the strings of every split.

A run keeps its strings so that it resumes, and is scored, on the same ones even if a sampler or a
dataset changes. Each split has these arrays:

    NAME.symbols   all its strings end to end, as indices into the alphabet
    NAME.lengths   the length of each string
    NAME.targets   the labels, only if they came from files
    NAME.labels    only for a token task: each token's target and whether it is scored

An outside split has strings that shaped the weights but are not the run's: those of the source of
a fine-tuned run, or of another language of `--also`. `config.json` does not describe such splits,
so here they also have `NAME.window` and `NAME.fresh`.
"""

import io
from pathlib import Path

import numpy as np

from jflt._base.parsing import Record
from jflt.data.splits import OUTSIDE, Split, Splits
from jflt.runs.storage import files

_OUTSIDE = "outside/"  # No split that comes from a file has a slash in its name.


def write(path: Path, splits: Splits) -> None:
    arrays = {}
    named = {split.name: split for split in splits}
    for number, split in enumerate(splits.outside):
        name = f"{_OUTSIDE}{number}.{split.name}"
        named[name] = split
        arrays[f"{name}.window"] = np.array(split.window)
        arrays[f"{name}.fresh"] = np.array(split.is_fresh)
    for name, split in named.items():
        narrowest = np.min_scalar_type(split.symbols.max(initial=0))
        arrays[f"{name}.symbols"] = split.symbols.astype(narrowest)
        arrays[f"{name}.lengths"] = split.lengths
        if split.targets is not None:
            arrays[f"{name}.targets"] = split.targets
        if split.labels is not None:
            arrays[f"{name}.labels"] = split.labels
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, format=files.FORMAT, **arrays)
    files.write_bytes(path, packed.getvalue())


def read(path: Path, records: list[Record], digest: str) -> Splits:
    """Reads the splits.

    Args:
        path: The file.
        records: What `Splits.describe` gave when the file was written.
        digest: What the strings must hash to.

    Raises:
        DamagedError: The file cannot be read, or holds other strings.
    """
    with files.reading(path), path.open("rb") as file:
        arrays = dict(np.load(file, allow_pickle=False))
        splits = Splits([*_outside_splits(arrays), *(_split(record, arrays) for record in records)])
        if splits.digest != digest:
            raise ValueError("the strings are not the ones that were saved")
    return splits


def _outside_splits(arrays: dict[str, np.ndarray]) -> list[Split]:
    names = [key.removesuffix(".window") for key in arrays if key.endswith(".window")]
    return [
        Split(
            name.partition(".")[2],
            OUTSIDE,
            tuple(arrays[f"{name}.window"].tolist()),
            arrays[f"{name}.symbols"].astype(np.int32),
            arrays[f"{name}.lengths"],
            is_fresh=bool(arrays[f"{name}.fresh"]),
        )
        for name in names
    ]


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
        arrays.get(f"{name}.labels"),
    )
