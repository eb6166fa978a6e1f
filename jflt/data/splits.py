"""The training, validation and test strings of a run."""

import collections
import dataclasses
import enum
import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from jflt._base.parsing import Record, Window
from jflt.languages.machine import Word
from jflt.tasks.classify import Classify
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.task import Task
from jflt.tasks.transduce import Transduce

FRESH_SAMPLE = 4_000  # So many training strings stand for a run's fresh batches.
OUTSIDE = (
    "outside"  # A split in this role trained the network, but not on this language in this run.
)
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
    name: str
    role: str  # The roles are train, validation, test and OUTSIDE.
    window: Window
    symbols: np.ndarray  # Every string's alphabet indices lie here, end to end.
    lengths: np.ndarray
    topped_up: int = 0  # So many strings were drawn uniformly after the paper's sampler ran dry.
    targets: np.ndarray | None = None  # These are a file's own labels, in place of the machine's.
    is_fresh: bool = False  # These are only a sample of the strings that fresh batches draw.

    @classmethod
    def of(cls, name: str, role: str, window: Window, words: list[Word], **more: Any) -> "Split":
        symbols = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        return cls(name, role, window, symbols, np.array(list(map(len, words)), np.int32), **more)

    @classmethod
    def outside(cls, name: str, words: Iterable[Word]) -> "Split":
        distinct = sorted(set(words))
        return cls.of(name, OUTSIDE, (0, max(map(len, distinct), default=0)), distinct)

    @functools.cached_property
    def words(self) -> list[Word]:
        symbols = self.symbols.tolist()
        ends = itertools.accumulate(self.lengths.tolist(), initial=0)
        return [tuple(symbols[start:end]) for start, end in itertools.pairwise(ends)]


class Splits:
    """Holds splits in their stored order, and hands them out by role. Equal content is equal.

    Attributes:
        outside: The splits with strings that trained the network in an earlier run, or on another
            language. They are not the run's own, so iterating leaves them out. If one `is_fresh`,
            any string in its window may have been trained on.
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
        """Gives a fingerprint of the run's own strings, in their order."""
        return _digest(self)

    @functools.cached_property
    def kept_out(self) -> frozenset[Word]:
        """Gives the scored strings that fresh batches avoid.

        A length at which they are a large share of the sample has too few strings to spare them.
        """
        sample, kept = self.train.words, set()
        drawn = collections.Counter(map(len, sample))
        wanted: set[Word] = set()
        for words in self.protected or [words_in(self.scored)]:
            wanted |= words
            hits = collections.Counter(len(word) for word in sample if word in wanted)
            kept |= {w for w in wanted if hits[len(w)] <= _MOST_KEPT_OUT * drawn[len(w)]}
        return frozenset(kept)

    def describe(self, kept_out: Set[Word] | None = None) -> list[Record]:
        """Gives each split's size, and how many of its strings an earlier split has too.

        Fresh batches may hold any string in their window that is not `kept_out`. For validation
        and test strings, the outside splits count as earlier ones.
        """
        records = []
        earlier: set[Word] = set()
        met_outside = words_in(self.outside).union(
            *(self._scored_within(split.window) for split in self.outside if split.is_fresh)
        )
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
        about = ((s.role, s.window, s.topped_up, s.is_fresh) for s in (*self.outside, *self))
        return self.digest, _digest(self.outside), self.protected, *about


def _digest(splits: Iterable[Split]) -> str:
    sha = hashlib.sha256()
    for split in splits:
        sha.update(f"{split.name} {len(split.lengths)}".encode())
        sha.update(split.lengths.astype("<i4").tobytes())
        sha.update(split.symbols.astype("<i4").tobytes())
        sha.update(b"" if split.targets is None else split.targets.tobytes())
    return sha.hexdigest()


def words_in(splits: Iterable[Split]) -> set[Word]:
    return {word for split in splits for word in split.words}


def in_order_of_length(windows: Sequence[Sequence[int]]) -> list[int]:
    """Orders bins by their longest and then their shortest length, as files may have any order."""
    return sorted(range(len(windows)), key=lambda index: (windows[index][1], windows[index][0]))
