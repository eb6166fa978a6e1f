"""Counts and numbers the members of each length, which makes uniform sampling exact.

A census gives each member of one length a rank, from 0 to their number minus 1. To draw a member
uniformly is then to draw a rank. `take_census` builds a census for any machine with few enough
states. A machine with too many can count in closed form, as a `Census`, or be `Counted`.
"""

import abc
import dataclasses
import math
from random import Random

import numpy as np

from jflt._base.errors import UsageError
from jflt.languages.machine import Machine, Word

# Longer strings are drawn in quicker ways. Moving this would change the strings of a seed.
LONG = 5_000

# This bounds states * length ** 2, as a table has states * length counts of about `length` bits.
_MAX_TABLE_BITS = 2 * 10**10
_MAX_STATES = 100_000
_MAX_ADDED_BITS = 4 * 10**11  # Adding this many bits to fill the table takes some seconds.

_ADVICE = (
    "Ask for shorter strings, or for the paper's sampler if the language has one. Give a machine "
    "of your own a `sample`."
)


class TooManyStatesError(UsageError):
    """Counting or parsing the members of some length would take too much memory or time."""

    def __init__(self, length: int, advice: str = _ADVICE, doing: str = "counting") -> None:
        super().__init__(
            f"{doing} this language's members of length {length:,} needs too much memory or "
            f"time. {advice}"
        )


class Census(abc.ABC):
    """Counts the members of each length, and finds the member of a given rank."""

    @abc.abstractmethod
    def count(self, length: int) -> int:
        """Returns the number of members of this length."""

    def at_least(self, length: int) -> int:
        """Returns a lower bound on `count` that is quick to find, and 0 only if the count is 0."""
        return self.count(length)

    @abc.abstractmethod
    def member(self, length: int, rank: int) -> Word:
        """Returns a different member of this length for each rank from 0 to `count(length) - 1`."""

    def draw(self, length: int, rng: Random) -> Word:
        """Draws a member uniformly. The length must have some."""
        return self.member(length, rng.randrange(self.count(length)))

    def has_more_than(self, length: int, count: int) -> bool:
        """Says whether this length has more than `count` members, by the quick bound if it can."""
        return self.at_least(length) > count or self.count(length) > count


class Counted(abc.ABC):
    """A machine with too many states to count over, which builds on a smaller machine's census."""

    @abc.abstractmethod
    def census(self, longest: int) -> Census:
        """Returns a census that is good for lengths up to `longest`."""


def take_census(machine: Machine, longest: int) -> Census:
    """Returns a census of a machine's members that is good for lengths up to `longest`.

    It is the machine's closed form if it has one, and otherwise a count over its states.

    Raises:
        TooManyStatesError: The count would take too much memory or time.
    """
    if isinstance(machine, Counted):
        return machine.census(longest)
    return machine if isinstance(machine, Census) else _StateCensus.of(machine, longest)


@dataclasses.dataclass(frozen=True)
class _StateCensus(Census):
    """Counts by dynamic programming over the states. State 0 is the dead one, and 1 the start.

    Attributes:
        successors: [state][symbol]. The next state.
        completions: [symbols left][state]. How many words of that length lead to acceptance.
    """

    successors: list[list[int]]
    completions: list[list[int]]

    @classmethod
    def of(cls, machine: Machine, longest: int) -> "_StateCensus":
        """Numbers the states that `longest` symbols can reach, and then fills in the counts."""
        symbols = range(len(machine.alphabet))
        states = [None, machine.start]
        numbers = {machine.start: 1, None: 0}
        successors = [[0 for _ in symbols]]
        most_states = min(_MAX_STATES, _MAX_TABLE_BITS // max(1, longest) ** 2)
        for _ in range(longest):
            for state in states[len(successors) :]:  # These were first reached one symbol ago.
                targets = [machine.step(state, symbol) for symbol in symbols]
                for target in targets:
                    if target not in numbers:
                        numbers[target] = len(states)
                        states.append(target)
                successors.append([numbers[target] for target in targets])
                if len(states) > most_states:
                    raise TooManyStatesError(longest)
        # States first reached at the last symbol lead nowhere within `longest`.
        successors += successors[:1] * (len(states) - len(successors))

        # States with the same successors in any order have the same counts, as all of a group's do.
        rows, row_of = np.unique(np.sort(successors, axis=1), axis=0, return_inverse=True)
        choices = np.count_nonzero(rows, axis=1)
        mean_bits = longest / 2 * math.log2(max(1, choices.max()))
        if choices.sum() * longest * mean_bits > _MAX_ADDED_BITS:
            raise TooManyStatesError(longest)
        is_accepting = [state is not None and machine.accepts(state) for state in states]
        # An array of objects holds Python's integers, which never overflow.
        ways = np.array(list(map(int, is_accepting)), dtype=object)
        completions = [ways.tolist()]
        for _ in range(longest):
            ways = ways[rows].sum(axis=1)[row_of.ravel()]
            completions.append(ways.tolist())
        return cls(successors, completions)

    def count(self, length: int) -> int:
        return self.completions[length][1]

    def member(self, length: int, rank: int) -> Word:
        """Ranks are in lexicographic order, so each step skips the words with a smaller symbol."""
        word, state = [], 1
        for left in reversed(range(length)):
            ways, targets, symbol = self.completions[left], self.successors[state], 0
            while rank >= ways[targets[symbol]]:
                rank -= ways[targets[symbol]]
                symbol += 1
            word.append(symbol)
            state = targets[symbol]
        return tuple(word)
