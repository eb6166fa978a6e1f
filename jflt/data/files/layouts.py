"""Recognises a dataset's layout from its files, and reads it into a `Corpus`.

Two layouts are fixed, and are read here: that of Bhattamishra et al. (2020), called "authors", and
FLaRe's. Any other dataset consists of plain files, which plain/ reads.
"""

import dataclasses
import functools
import re
from pathlib import Path

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.files import parse_json_line, read_all_lines, read_lines
from jflt._base.text import counted
from jflt.data.files.corpus import Corpus, FileSplit, NextSet, first_to_look_ahead, label, tokens
from jflt.data.files.names import TRAINING, Source, in_natural_order, split_files
from jflt.data.files.plain.reader import read_plain
from jflt.data.files.plain.refusals import are_few
from jflt.data.files.reading import FLAGS, Reading

_PICKLES = (".pk", ".pkl", ".pickle", ".pt", ".npy")
_ACCOUNTS = {
    "authors": "the layout of the paper's authors, with a character for each symbol",
    "flare": "FLaRe's layout, with spaces between tokens",
}
_NOTHING_SAID = Reading()


def read_corpus(given: str | Path, reading: Reading = _NOTHING_SAID) -> Corpus:
    """Reads a dataset. It returns the same object again while the files stay as they are.

    Args:
        given: A file, a folder, or the prefix that the names of the splits' files share.
        reading: What the user has said about plain files.

    Raises:
        UsageError: The files are missing, malformed or ambiguous.
    """
    path = parsing.path(given)
    try:
        format, files = _locate(path, reading)
        paths = [file for source in files.values() for file in source.paths]
        watched = [*path.rglob("*")] if path.is_dir() else paths
        version = tuple(
            (str(p.absolute()), p.stat().st_mtime_ns, p.stat().st_size) for p in watched
        )
    except OSError as error:
        raise UsageError(f"cannot read {error.filename} ({error.strerror}).") from error
    return _read(path, format, tuple(files.items()), reading, version)


def _locate(path: Path, reading: Reading) -> tuple[str, dict[str, Source]]:
    """Returns the format, and each split's file of strings."""
    if path.suffix.lower() in _PICKLES:
        raise UsageError(f"{path} is a pickle, which jflt never opens; save the strings as text.")
    if _is_authors(path, reading):
        found = sorted(path.glob("*src*.txt"), key=in_natural_order)
        return "authors", {re.sub(r"^val_src_|_src", "", x.stem): Source((x,)) for x in found}
    if (path / "main.tok").exists() or path.name == "main.tok":
        folder = path if path.is_dir() else path.parent
        others = sorted(
            folder.glob("datasets/*/main.tok"),
            key=lambda p: (p.parent.name != "validation-short", "test" in p.parent.name, p),
        )
        files = {"train": folder / "main.tok"} | {file.parent.name: file for file in others}
        return "flare", {name: Source((file,)) for name, file in files.items()}
    return split_files(path, reading)


def _is_authors(path: Path, reading: Reading) -> bool:
    """Tells the authors' layout from other parallel files, which may have the same names.

    Their `tgt` file has equally many labels for each symbol, which follow from the symbols so far.
    """
    strings, labels = path / "train_src.txt", path / "train_tgt.txt"
    if not strings.exists() or not labels.exists():
        return strings.exists()
    if reading.wants_answers or reading.columns:
        return False
    if any(path.glob("val_src_bin*.txt")):
        return True
    texts, codes = ([text for _, text in read_lines(file)] for file in (strings, labels))
    if not texts or len(texts) != len(codes) or any(" " in line for line in (*texts, *codes)):
        return False
    if all(text.endswith("T") for text in texts) and len(codes[0]) == len(texts[0]) - 1 > 0:
        return True
    width = max(1, len(codes[0]) // len(texts[0]))
    stray = sum(len(code) != width * len(text) for text, code in zip(texts, codes, strict=True))
    if stray:
        return are_few(stray, len(texts))
    targets = [re.findall("." * width, code) for code in codes]
    return reading.allows_targets or first_to_look_ahead(texts, targets) is None


@functools.lru_cache(maxsize=2)
def _read(
    path: Path,
    format: str,
    files: tuple[tuple[str, Source], ...],
    reading: Reading,
    _version: tuple,
) -> Corpus:
    """Reads the files. `_version` has their times and sizes, only to be part of the cache's key."""
    if format in _ACCOUNTS:
        for flag in FLAGS:
            if getattr(reading, flag):
                raise UsageError(f"{path} has {_ACCOUNTS[format]}; leave out --{flag}.")
        read = _read_authors if format == "authors" else _read_flare
        splits = [read(source.paths[0], name) for name, source in files]
        how = [f"The files have {_ACCOUNTS[format]}."]
    else:
        splits, how = read_plain(dict(files), reading)
        how.append("If any of this is wrong, use --read_as, --columns, --pattern or --tokens.")
    if len({split.name for split in splits}) < len(splits):
        raise UsageError(f"two files beside {splits[0].path} name the same split.")
    count = sum(len(split.strings) for split in splits)
    paths = [file for _, source in files for file in source.paths]
    place = f"{len(paths)} files at {path}" if len(paths) > 1 else paths[0]
    account = "\n  ".join([f"Read {counted(count, 'string')} from {place}.", *how])
    return Corpus(format, _with_roles(splits), account)


def _with_roles(splits: list[FileSplit]) -> list[FileSplit]:
    """The first split named like training or validation gets that role; the rest are tests."""
    roles = {}
    for role, pattern in (("train", TRAINING), ("validation", "val|dev")):
        names = [split.name for split in splits if re.match(pattern, split.name.lower())]
        if names:
            roles[names[0]] = role
    found = [dataclasses.replace(split, role=roles.get(split.name, "test")) for split in splits]
    return sorted(found, key=lambda split: ("train", "validation", "test").index(split.role))


def _require_aligned(
    path: Path, count: int, other: Path, expected: int, what: str = "strings"
) -> None:
    if count != expected:
        raise UsageError(f"{path} has {count:,} lines for the {expected:,} {what} of {other}.")


def _read_authors(path: Path, name: str) -> FileSplit:
    """Reads a `src` file of strings and, if there is one, the `tgt` file of their labels."""
    sources, labels = read_lines(path), path.with_name(path.name.replace("src", "tgt"))
    if not sources:
        raise UsageError(f"{path} holds no strings.")
    lines, texts, codes = [number for number, _ in sources], [text for _, text in sources], None
    if labels.exists():
        targets = read_lines(labels)
        _require_aligned(labels, len(targets), path, len(sources))
        codes = [code for _, code in targets]
        if all(set(code) <= set("yn") for code in codes):
            codes = [code.translate(str.maketrans("yn", "10")) for code in codes]
        if all(
            text.endswith("T") and len(code) == len(text) - 1 > 0
            for text, code in zip(texts, codes, strict=True)
        ):
            texts = [text[:-1] for text in texts]  # The T marks the end, and has no target.
        width = max(1, len(codes[0]) // len(texts[0]))
        for (number, code), text in zip(targets, texts, strict=True):
            if len(code) != width * len(text):
                raise UsageError(
                    f"{labels}, line {number}: {len(code)} labels for {len(text)} symbols; "
                    f"expected {width} for each. If they are answers, give --task=transduce."
                )
    strings = [
        tokens(text, False, f"{path}, line {number}")
        for number, text in zip(lines, texts, strict=True)
    ]
    return FileSplit(name, "", path, lines, strings, codes=codes)


def _read_flare(path: Path, name: str) -> FileSplit:
    """Reads `main.tok` and `labels.txt` and, if there is one, `next-symbols.jsonl`."""
    labels, sets = path.with_name("labels.txt"), path.with_name("next-symbols.jsonl")
    members = [label(text, f"{labels}, line {number}") for number, text in read_lines(labels)]
    # A blank line is the empty string, unless it comes after the last label.
    texts = read_all_lines(path)
    if not texts[-1]:
        texts.pop()  # What follows the last line break is not a line.
    while len(texts) > len(members) and not texts[-1].strip():
        texts.pop()
    _require_aligned(labels, len(members), path, len(texts))
    if not texts:
        raise UsageError(f"{path} holds no strings.")
    strings = [
        tokens(text, True, f"{path}, line {number}") for number, text in enumerate(texts, start=1)
    ]
    split = FileSplit(name, "", path, list(range(1, len(texts) + 1)), strings, members)
    if not sets.exists():
        return split
    lines = read_lines(sets)
    _require_aligned(sets, len(lines), path, sum(members), "members")
    waiting = iter(lines)
    next_sets = [
        _next_sets(sets, *next(waiting), len(string)) if is_member else None
        for string, is_member in zip(strings, members, strict=True)
    ]
    return dataclasses.replace(split, next_sets=next_sets)


def _next_sets(path: Path, number: int, line: str, length: int) -> list[NextSet]:
    where = f"{path}, line {number}"
    items = parse_json_line(line, where)
    if (
        not isinstance(items, list)
        or len(items) != length + 1
        or not all(
            isinstance(item, dict) and isinstance(item.get("s"), str) and "e" in item
            for item in items
        )
    ):
        raise UsageError(f'{where}: expected {length + 1} objects with "s" and "e".')
    return [(item["s"], label(item["e"], where)) for item in items]
