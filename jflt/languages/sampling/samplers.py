"""Draws members from a window of lengths, distinct for as long as the language allows."""

import abc
import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator, Set
from random import Random

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.census import LONG, Census, TooManyStatesError, take_census
from jflt.languages.sampling.proposals import Proposal

# A proposal that fails this often in a row is given up, so that sampling always ends.
MAX_REPEATS = 1_000
_MAX_MISSES = 50_000
# That would take minutes for long strings, so each of those may cost so many symbols on average.
_SYMBOLS_FOR_EACH = 5_000_000


class EmptyWindowError(UsageError):
    """No member has a length in the window."""

    @classmethod
    def of(cls, name: str, window: Window) -> "EmptyWindowError":
        return cls(
            f"{name} has no member with a length in {window[0]}-{window[1]}; choose other lengths "
            "with --train_lengths and --bins. `jflt describe` says if a language is finite or "
            "empty."
        )


@dataclasses.dataclass(frozen=True)
class Sample:
    words: list[Word]
    topped_up: int = 0  # drawn uniformly, because the paper's sampler found no more


class Sampler(abc.ABC):
    """Draws strings whose lengths lie in its window."""

    window: Window

    def require(self, count: int) -> None:  # noqa: B027 (most samplers have no such limit)
        """Refuses, before any is drawn, so many strings as would take too long to label."""

    @abc.abstractmethod
    def independent(self, count: int, rng: Random) -> list[Word]:
        """Gives `count` independent draws, so that strings of a length with few recur."""

    @abc.abstractmethod
    def with_repeats_if_few(
        self, count: int, rng: Random, avoid: Set[Word] = frozenset()
    ) -> Sample:
        """Gives `count` strings, which are distinct if there are enough."""

    @abc.abstractmethod
    def distinct(self, count: int, rng: Random, avoid: Set[Word] = frozenset()) -> Sample:
        """Gives at most `count` distinct strings. Those in `avoid` are a last resort."""


class SelfSampling(abc.ABC):
    """A machine whose members cannot be numbered, and which has a sampler of its own."""

    @abc.abstractmethod
    def sampler(self, name: str, window: Window, is_uniform: bool) -> Sampler:
        """`name` is the language's, for messages."""


class MemberSampler(Sampler):
    """Samples by `proposal`, or with none uniformly: a length with members, then a member."""

    def __init__(
        self, name: str, machine: Machine, window: Window, proposal: Proposal | None
    ) -> None:
        self.window = window
        self._machine, self._proposal = machine, proposal
        self._lengths = range(window[0], window[1] + 1)
        self._census: Census | None = None
        if not self._has_more_than(0):
            raise EmptyWindowError.of(name, window)

    def independent(self, count: int, rng: Random) -> list[Word]:
        words = list(itertools.islice(self._proposed(rng, None), count))
        if len(words) < count:
            census = self._counted()
            lengths = [n for n in self._lengths if census.has_more_than(n, 0)]
            words += (census.draw(n, rng) for n in rng.choices(lengths, k=count - len(words)))
        return words

    def with_repeats_if_few(
        self, count: int, rng: Random, avoid: Set[Word] = frozenset()
    ) -> Sample:
        if self._has_more_than(count - 1):
            return self.distinct(count, rng, avoid)
        return Sample(rng.choices(self._every_member(), k=count))

    def distinct(self, count: int, rng: Random, avoid: Set[Word] = frozenset()) -> Sample:
        taken = {word for word in avoid if len(word) in self._lengths}
        if not self._has_more_than(count + len(taken)):
            members = self._every_member()
            rng.shuffle(members)
            return Sample(sorted(members, key=taken.__contains__)[:count])
        words = list(itertools.islice(self._proposed(rng, taken), count))
        missing = count - len(words)
        try:
            words += itertools.islice(self._uniform(rng, taken), missing)
        except TooManyStatesError as error:
            if self._proposal is None:
                raise
            advice = "The sampler seldom hits this window; ask for shorter strings or a wider one."
            raise TooManyStatesError(self.window[1], advice) from error
        return Sample(words, missing if self._proposal else 0)

    def _counted(self) -> Census:
        self._census = self._census or take_census(self._machine, self.window[1])
        return self._census

    def _has_more_than(self, count: int) -> bool:
        try:
            census = self._counted()
        except TooManyStatesError:
            if self._proposal is None:
                raise
            return True  # only machines with a vast number of members get here
        return any(
            total > count
            for counter in (census.at_least, census.count)
            for total in itertools.accumulate(map(counter, self._lengths))
        )

    def _every_member(self) -> list[Word]:
        census = self._counted()
        return [census.member(n, rank) for n in self._lengths for rank in range(census.count(n))]

    def _proposed(self, rng: Random, taken: set[Word] | None) -> Iterator[Word]:
        """Yields words that are not `taken`, and adds them to it. With None, words may repeat."""
        repeats = misses = 0
        budget = _SYMBOLS_FOR_EACH if self.window[1] > LONG else math.inf
        while self._proposal and repeats < MAX_REPEATS and misses < _MAX_MISSES and budget > 0:
            proposed = self._proposal(rng, *self.window)
            budget -= self.window[1] if proposed is None else len(proposed)
            if proposed is None or len(proposed) not in self._lengths:
                misses += 1
            elif (word := tuple(proposed)) in (taken or ()):
                repeats += 1
            elif not self._machine.is_member(word):
                misses += 1
            else:
                repeats = misses = 0
                budget += _SYMBOLS_FOR_EACH
                if taken is not None:
                    taken.add(word)
                yield word

    def _uniform(self, rng: Random, taken: set[Word]) -> Iterator[Word]:
        census = self._counted()
        used = collections.Counter(map(len, taken))
        census.count(self._lengths[-1])  # if the longest is refused, that is known at once
        lengths = [n for n in self._lengths if census.has_more_than(n, used[n])]
        while lengths:
            length = rng.choice(lengths)
            while (word := census.draw(length, rng)) in taken:
                pass
            taken.add(word)
            used[length] += 1
            if not census.has_more_than(length, used[length]):
                lengths.remove(length)
            yield word
