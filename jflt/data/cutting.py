"""Cuts a dataset's own test strings into bins by their length."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt._base.text import window as shown
from jflt.data.splits import FileLabels, Split


def cut_into_bins(
    tests: Sequence[Split], labels: FileLabels | None, bins: Sequence[Window], most: int | None
) -> list[Split]:
    """Takes the split named `test` or else all, but for spare validation splits.

    A bin keeps its first `most` strings.
    """
    chosen = [split for split in tests if split.name.lower() == "test"]
    chosen = chosen or [s for s in tests if not re.match("val|dev", s.name.lower())]
    chosen = chosen or list(tests)
    words = [word for split in chosen for word in split.words]
    targets = [own for split in chosen for own in _targets_by_string(split, labels)]
    cut = []
    for number, (lo, hi) in enumerate(bins):
        kept = [index for index, word in enumerate(words) if lo <= len(word) <= hi][:most]
        if not kept:
            have = shown((min(map(len, words)), max(map(len, words))))
            names = ", ".join(split.name for split in chosen)
            raise UsageError(
                f"no test string has a length in {lo}-{hi}; those of {names} have {have}. Choose "
                "other --bins."
            )
        own = np.concatenate([targets[index] for index in kept]) if targets else None
        cut.append(
            Split.of(f"bin{number}", "test", (lo, hi), [words[i] for i in kept], targets=own)
        )
    return cut


def _targets_by_string(split: Split, labels: FileLabels | None) -> list[np.ndarray]:
    if split.targets is None:
        return []
    if labels is FileLabels.ANSWERS:
        ends = np.flatnonzero(split.targets < 0) + 1
    else:
        ends = (
            split.lengths if labels is FileLabels.POSITIONS else np.ones_like(split.lengths)
        ).cumsum()
    return [split.targets[start:end] for start, end in itertools.pairwise([0, *ends])]
