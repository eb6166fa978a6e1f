"""The lowest loss that there is without a leak, if the members of one length are equally likely.

It is the loss of a predictor that counts the members which fit what it sees.
"""

import collections
import functools
import math
from collections.abc import Iterable, Mapping, Sequence

from jflt.languages.machine import Machine, State, Word

_MOST_STEPS = 3_000_000  # Of the machine, for one split; they take a few seconds.

Choices = Sequence[Mapping[int, int]]  # Each position's possible symbols, with their weights.


class TooManyStatesError(Exception):
    """The floor cannot be counted in reasonable time."""


class Counter:
    """Adds up the weights of members, where a member weighs the product of its symbols' weights."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._steps_left = machine, _MOST_STEPS
        self._step = functools.lru_cache(maxsize=100_000)(machine.step)
        self.any_symbol = dict.fromkeys(range(len(machine.alphabet)), 1)

    def log_weight(self, choices: Choices) -> float:
        return math.log(self._accepted(self._forward(choices)[-1]))

    def surprise(self, choices: Choices, word: Word, places: Iterable[int]) -> float:
        """Sums, over these places, minus the log of the share of the weight that has its symbol."""
        reached, asked, total = self._forward(choices), set(places), 0.0
        whole = self._accepted(reached[-1])
        ahead = {state: int(self._machine.accepts(state)) for state in reached[-1]}
        for place in reversed(range(min(asked), len(word))):
            ways = {
                (state, symbol): weight * ahead.get(self._step(state, symbol), 0)
                for state in reached[place]
                for symbol, weight in choices[place].items()
            }
            if place in asked:
                own = sum(n * ways[state, word[place]] for state, n in reached[place].items())
                total += math.log(whole) - math.log(own)
            ahead = {s: sum(ways[s, symbol] for symbol in choices[place]) for s in reached[place]}
        return total

    def entropy_after_first(self, words: Sequence[Word]) -> float:
        """Gives the information in all these words, given their first symbols."""
        lengths = collections.Counter(map(len, words))
        reached = self._forward([self.any_symbol] * max(lengths))
        within = sum(n * math.log(self._accepted(reached[size])) for size, n in lengths.items())
        return (
            within + _information(lengths) - _information(collections.Counter(w[0] for w in words))
        )

    def _forward(self, choices: Choices) -> list[dict[State, int]]:
        reached: list[dict[State, int]] = [{self._machine.start: 1}]
        for possible in choices:
            self._steps_left -= len(reached[-1]) * len(possible)
            if self._steps_left < 0:
                raise TooManyStatesError
            after: dict[State, int] = collections.defaultdict(int)
            for state, ways in reached[-1].items():
                for symbol, weight in possible.items():
                    if (successor := self._step(state, symbol)) is not None:
                        after[successor] += ways * weight
            reached.append(after)
        return reached

    def _accepted(self, reached: Mapping[State, int]) -> int:
        return sum(ways for state, ways in reached.items() if self._machine.accepts(state))


def _information(counts: collections.Counter[int]) -> float:
    return sum(n * math.log(counts.total() / n) for n in counts.values())
