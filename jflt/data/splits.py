"""The training, validation and test strings of a run.

A `Split` is one list of strings with a role. A run has one training split, one validation split,
and a test split for each *bin*, which is a range of lengths. `Splits` holds them all, and knows
which strings they share. The splits come from `drawing.py` or from `files/`, and a run folder
stores them.
"""

import collections
import dataclasses
import enum
import functools
import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from jflt._base import text
from jflt._base.errors import UsageError
from jflt._base.parsing import Record, Window
from jflt.languages.machine import Word
from jflt.languages.tokens.examples import Example, labels_of, with_labels
from jflt.tasks.classify import Classify
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.task import Task
from jflt.tasks.transduce import Transduce

FRESH_SAMPLE = 4_000  # This many training strings stand for a run's fresh batches.
# A split in this role trained the network, but not on this language in this run.
OUTSIDE = "outside"
_MOST_KEPT_OUT = 0.25  # Of the draws at one length, no more than this share are discarded.


class FileLabels(enum.Enum):
    """The kinds of label that a file may have, and the form of each in `Split.targets`."""

    POSITIONS = enum.auto()  # uint8 [symbols of all strings, columns]
    MEMBERSHIP = enum.auto()  # uint8 [strings, 1]
    ANSWERS = enum.auto()  # int32, as `pack_answers` makes them


_FILE_LABELS = {
    NextSymbols.name: FileLabels.POSITIONS,
    Classify.name: FileLabels.MEMBERSHIP,
    Transduce.name: FileLabels.ANSWERS,
}


def file_labels_of(task: Task | type[Task]) -> FileLabels | None:
    """Says which of a file's labels can serve as this task's targets, if any can."""
    return _FILE_LABELS.get(task.name)


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """One list of strings.

    Attributes:
        name: Such as "train" or "bin0", or the name of a file.
        role: "train", "validation", "test" or OUTSIDE.
        window: The shortest and the longest length that its strings may have.
        symbols: int32, the alphabet indices of all its strings, end to end.
        lengths: int32 [strings].
        topped_up: How many strings were drawn uniformly after the paper's sampler found no more.
        targets: A file's labels, to use in place of the language's; see `FileLabels`.
        is_fresh: Whether the strings are only a sample of those that fresh batches draw.
        labels: If the strings are a token task's `Example`s, the labels of all of them end to end.
    """

    name: str
    role: str
    window: Window
    symbols: np.ndarray
    lengths: np.ndarray
    topped_up: int = 0
    targets: np.ndarray | None = None
    is_fresh: bool = False
    labels: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, role: str, window: Window, words: list[Word], **more: Any) -> "Split":
        """Makes a split of these words. `more` gives any of the optional attributes."""
        symbols = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        if role != OUTSIDE and words and isinstance(words[0], Example):
            more["labels"] = labels_of(words)
        return cls(name, role, window, symbols, np.array(list(map(len, words)), np.int32), **more)

    @classmethod
    def outside(cls, name: str, words: Iterable[Word]) -> "Split":
        """Makes a split in the role OUTSIDE, with each of these words once."""
        distinct = sorted(set(words))
        return cls.of(name, OUTSIDE, (0, max(map(len, distinct), default=0)), distinct)

    @functools.cached_property
    def words(self) -> list[Word]:
        symbols = self.symbols.tolist()
        ends = itertools.accumulate(self.lengths.tolist(), initial=0)
        words = [tuple(symbols[start:end]) for start, end in itertools.pairwise(ends)]
        return words if self.labels is None else with_labels(words, self.labels)


class Splits:
    """Holds splits in their stored order, and hands them out by role.

    Two of these are equal if their content is, so they can be keys of a cache.

    Attributes:
        outside: The splits with strings that trained the network in an earlier run, or on another
            language. They do not belong to the run, so iterating leaves them out. If one
            `is_fresh`, any string in its window may have been trained on.
        protected: The sets of strings that fresh batches should avoid, the most important first.
            If there are none, batches avoid the validation and test strings.
    """

    def __init__(self, splits: Iterable[Split], protected: Sequence[frozenset[Word]] = ()) -> None:
        splits = list(splits)
        self._splits = tuple(split for split in splits if split.role != OUTSIDE)
        self.outside = tuple(split for split in splits if split.role == OUTSIDE)
        self.protected = tuple(protected)

    def __iter__(self) -> Iterator[Split]:
        return iter(self._splits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Splits) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @property
    def train(self) -> Split:
        (split,) = self._with_role("train")
        return split

    @property
    def validation(self) -> Split:
        (split,) = self._with_role("validation")
        return split

    @property
    def tests(self) -> list[Split]:
        return self._with_role("test")

    @property
    def scored(self) -> list[Split]:
        return self._with_role("validation", "test")

    @property
    def seen(self) -> list[Split]:
        """Gives the splits that shaped a model, by training it or by choosing its epoch."""
        return [*self.outside, self.train, self.validation]

    @functools.cached_property
    def digest(self) -> str:
        """Gives a fingerprint of the run's own strings, in their order.

        Strings that only a source run or another language trained on do not enter it.
        """
        return _digest(self)

    @functools.cached_property
    def kept_out(self) -> frozenset[Word]:
        """Gives the scored strings that fresh batches avoid.

        A length at which they are a large share of the training sample has too few strings to
        spare them. Batches may draw those strings, and `describe` counts them as shared.
        """
        sample = self.train.words
        drawn_by_length = collections.Counter(map(len, sample))
        wanted: set[Word] = set()
        kept_out: set[Word] = set()
        for words in self.protected or [words_in(self.scored)]:
            wanted |= words
            hits_by_length = collections.Counter(len(word) for word in sample if word in wanted)
            for word in wanted:
                if hits_by_length[len(word)] <= _MOST_KEPT_OUT * drawn_by_length[len(word)]:
                    kept_out.add(word)
        return frozenset(kept_out)

    def describe(self, kept_out: Set[Word] | None = None) -> list[Record]:
        """Gives each split's size, and how many of its strings an earlier split has too.

        Fresh batches may hold any string in their window that is not `kept_out`. For validation
        and test strings, the outside splits count as earlier ones.

        Args:
            kept_out: What the batches avoided, if they were drawn for other test splits than these.
        """
        records = []
        earlier: set[Word] = set()
        met_outside = words_in(self.outside)
        for split in self.outside:
            if split.is_fresh:
                met_outside |= self._scored_within(split.window)
        for split in self:
            distinct = set(split.words)
            record = {
                "name": split.name,
                "role": split.role,
                "lengths": list(split.window),
                "strings": len(split.words),
                "distinct": len(distinct),
                "shared": len(distinct & earlier),
                "topped_up": split.topped_up,
            }
            if split.is_fresh:
                drawable = self._scored_within(split.window)
                earlier |= drawable - (self.kept_out if kept_out is None else kept_out)
                records.append(record | {"fresh": True})
            else:
                earlier |= distinct
                records.append(record)
            earlier |= met_outside
        return records

    def _scored_within(self, window: Window) -> set[Word]:
        return {word for word in words_in(self.scored) if window[0] <= len(word) <= window[1]}

    def _with_role(self, *roles: str) -> list[Split]:
        return [split for split in self if split.role in roles]

    @functools.cached_property
    def _content(self) -> tuple:
        about = [
            (split.role, split.window, split.topped_up, split.is_fresh)
            for split in (*self.outside, *self)
        ]
        return self.digest, _digest(self.outside), self.protected, *about


def _digest(splits: Iterable[Split]) -> str:
    sha = hashlib.sha256()
    for split in splits:
        sha.update(f"{split.name} {len(split.lengths)}".encode())
        sha.update(split.lengths.astype("<i4").tobytes())
        sha.update(split.symbols.astype("<i4").tobytes())
        sha.update(b"" if split.targets is None else split.targets.tobytes())
        sha.update(b"" if split.labels is None else split.labels.astype("<i4").tobytes())
    return sha.hexdigest()


def words_in(splits: Iterable[Split]) -> set[Word]:
    return {word for split in splits for word in split.words}


def in_order_of_length(windows: Sequence[Sequence[int]]) -> list[int]:
    """Gives the indices of bins by longest and then shortest length. Files may have any order."""
    return sorted(range(len(windows)), key=lambda index: (windows[index][1], windows[index][0]))


def cut_into_bins(
    tests: Sequence[Split], labels: FileLabels | None, bins: Sequence[Window], most: int | None
) -> list[Split]:
    """Sorts the test strings of a dataset on disk into bins by their length.

    Args:
        tests: The dataset's test splits. The one named `test` is used if there is one, and else all
            that are not spare validation splits.
        labels: The kind of label that their `targets` hold, if they have any.
        bins: The range of lengths of each bin.
        most: A bin keeps this many strings from its start, or all if this is None.

    Raises:
        UsageError: A bin would be empty.
    """
    named_test = [split for split in tests if split.name.lower() == "test"]
    not_validation = [split for split in tests if not re.match("val|dev", split.name.lower())]
    chosen = named_test or not_validation or list(tests)
    words = [word for split in chosen for word in split.words]
    targets = [rows for split in chosen for rows in _targets_by_string(split, labels)]
    binned = []
    for number, (shortest, longest) in enumerate(bins):
        kept = [index for index, word in enumerate(words) if shortest <= len(word) <= longest]
        kept = kept[:most]
        if not kept:
            lengths = text.window((min(map(len, words)), max(map(len, words))))
            names = ", ".join(split.name for split in chosen)
            raise UsageError(
                f"no test string has a length in {shortest}-{longest}; those of {names} have "
                f"{lengths}. Choose other --bins."
            )
        bin_words = [words[index] for index in kept]
        bin_targets = np.concatenate([targets[index] for index in kept]) if targets else None
        window = shortest, longest
        binned.append(Split.of(f"bin{number}", "test", window, bin_words, targets=bin_targets))
    return binned


def _targets_by_string(split: Split, labels: FileLabels | None) -> list[np.ndarray]:
    """Cuts a split's targets into those of each string. The list is empty if it has none."""
    if split.targets is None:
        return []
    if labels is FileLabels.ANSWERS:
        ends = np.flatnonzero(split.targets < 0) + 1
    elif labels is FileLabels.POSITIONS:
        ends = split.lengths.cumsum()
    else:
        ends = np.arange(1, len(split.lengths) + 1)
    return [split.targets[start:end] for start, end in itertools.pairwise([0, *ends])]
