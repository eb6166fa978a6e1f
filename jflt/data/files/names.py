"""Finds the files of a dataset's splits by their names, such as `train.txt` or `parity_Test1.txt`.

A name is an optional prefix, the name of a split, and a suffix. In a match of the patterns below,
group 1 is the prefix and group 2 is the split.
"""

import logging
import re
from pathlib import Path

from jflt._base.errors import UsageError

_OTHERS = r"(?:dev|val(?:id(?:ation)?)?|test\w*)(?:[-_][\w-]+)?"
_DATA_SUFFIXES = (".txt", ".tsv", ".csv", ".jsonl")

# Each has a prefix and a split's name. The usual names win wherever they include a training split,
# so that a `train_old.txt` beside `train.txt` is left out.
_USUAL = re.compile(rf"(?i)(|.+?_)(train(?:ing)?|{_OTHERS})\.(?:txt|tsv|csv|jsonl)")
_ANY = re.compile(
    rf"(?i)(|.+?[-_.])(train(?:ing)?(?:[-_]?[0-9]+|[-_][\w-]+)?|{_OTHERS})"
    r"(?:\.(?:txt|tsv|csv|jsonl?|ndjson|dat|words))?"
)

_log = logging.getLogger("jflt")


def split_files(path: Path) -> tuple[str, dict[str, Path]]:
    """Returns the layout and each split's file, for a file, a folder or a common prefix."""
    usual = _USUAL.fullmatch(path.name)
    if path.is_file() and not (usual and usual[1]):
        return "plain", {"train": path}
    folder = path if path.is_dir() else path.parent
    files = sorted((file for file in folder.iterdir() if not file.is_dir()), key=in_natural_order)
    prefixes = [usual[1]] if usual and path.is_file() else [path.name + mark for mark in "_.-"]

    def named(pattern: re.Pattern[str]) -> list[re.Match[str]]:
        matches = (pattern.fullmatch(file.name) for file in files)
        return [m for m in matches if m and (path.is_dir() or m[1] in prefixes)]

    matches = named(_USUAL)
    if not _training(matches):
        wider = named(_ANY)
        if _training(wider) or not matches:
            matches = wider
    if not matches:
        raise UsageError(f"there is no dataset at {path}; docs/datasets.md lists the formats.")
    if (
        len({m[1] for m in matches}) > 1
        or len({m[2] for m in matches}) < len(matches)
        or (matches[0].re is _ANY and len(_training(matches)) > 1)
    ):
        raise UsageError(f"{path} holds several datasets; name one file, such as {matches[0][0]}.")
    if path.is_dir():
        _account_for_the_rest(files, matches)
    is_mlregtest = matches[0].re is _USUAL and matches[0][1]
    return "mlregtest" if is_mlregtest else "plain", {m[2]: folder / m[0] for m in matches}


def _training(matches: list[re.Match[str]]) -> list[re.Match[str]]:
    return [match for match in matches if match[2].lower().startswith("train")]


def _account_for_the_rest(files: list[Path], matches: list[re.Match[str]]) -> None:
    """Warns of files that look like data and are left out, and refuses a lone test split."""
    taken = {match[0] for match in matches}
    rest = [file for file in files if file.name not in taken and not file.name.startswith(".")]
    if rest and len(matches) == 1 and not _training(matches):
        raise UsageError(
            f"{rest[0].parent} has {matches[0][0]} but no file named like a training split; if "
            f"that is {rest[0].name}, rename it to train{rest[0].suffix}."
        )
    for file in rest:
        if file.suffix in _DATA_SUFFIXES or _ANY.fullmatch(file.name):
            _log.warning("%s is not named like the other splits; leaving it out.", file)


def in_natural_order(path: Path) -> list[str]:
    """Returns a sort key that puts `Test2` before `Test10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", path.name)]
