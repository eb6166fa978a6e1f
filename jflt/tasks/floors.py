"""Counts members of a language, to find the lowest loss that a pretraining task allows.

Suppose that the members of one length are equally likely. The best predictor then counts the
members that fit what it sees, and gives each symbol its share of them. Its loss is the *floor*. A
model that goes below the floor has seen something that it should not have.

The counting is dynamic programming over the states of the language's machine, as in the
forward-backward algorithm. All losses are in nats.
"""

import collections
import functools
import math
from collections.abc import Iterable, Mapping, Sequence

from jflt.languages.machine import Machine, State, Word

_MOST_STEPS = 3_000_000  # The machine takes at most this many for one split, in a few seconds.

# What is known of a string: for each position, the symbols that it may hold, each with a weight.
Choices = Sequence[Mapping[int, int]]


class TooManyStatesError(Exception):
    """The floor cannot be counted in reasonable time."""


class MemberCounter:
    """Adds up the weights of members, where a member weighs the product of its symbols' weights.

    Its methods share one budget of steps, and raise TooManyStatesError when that is spent.

    Attributes:
        any_symbol: The choice at a position of which nothing is known.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, self._steps_left = machine, _MOST_STEPS
        self._step = functools.lru_cache(maxsize=100_000)(machine.step)
        self.any_symbol = dict.fromkeys(range(len(machine.alphabet)), 1)

    def log_weight(self, choices: Choices) -> float:
        """Gives the log of the total weight of the members that fit the choices."""
        return math.log(self._accepted(self._forward(choices)[-1]))

    def surprise(self, choices: Choices, word: Word, positions: Iterable[int]) -> float:
        """Gives the best predictor's loss on some positions of a word, if it knows `choices`.

        The loss at a position is minus the log of the share, in the weight of all members that fit,
        of those which have the word's symbol there.
        """
        reached, asked, loss = self._forward(choices), set(positions), 0.0
        total_weight = self._accepted(reached[-1])
        # Going backwards, this is the weight of all ways from each state to an accepting end.
        ahead = {state: int(self._machine.accepts(state)) for state in reached[-1]}
        for position in reversed(range(min(asked), len(word))):
            states, symbols = reached[position], choices[position]
            through = {
                (state, symbol): weight * ahead.get(self._step(state, symbol), 0)
                for state in states
                for symbol, weight in symbols.items()
            }
            if position in asked:
                right = word[position]
                right_weight = sum(states[state] * through[state, right] for state in states)
                loss += math.log(total_weight) - math.log(right_weight)
            ahead = {state: sum(through[state, symbol] for symbol in symbols) for state in states}
        return loss

    def entropy_after_first(self, words: Sequence[Word]) -> float:
        """Gives the information in all these words, given their first symbols.

        That is the information in their lengths, plus that in the choice of a member of each
        length, less that in the first symbols, which a language model is not asked for.
        """
        lengths = collections.Counter(map(len, words))
        first_symbols = collections.Counter(word[0] for word in words)
        reached = self._forward([self.any_symbol] * max(lengths))
        within_lengths = sum(
            count * math.log(self._accepted(reached[length])) for length, count in lengths.items()
        )
        return within_lengths + _information(lengths) - _information(first_symbols)

    def _forward(self, choices: Choices) -> list[dict[State, int]]:
        """Gives, for each length from 0, the weight of the prefixes that reach each state."""
        reached: list[dict[State, int]] = [{self._machine.start: 1}]
        for symbols in choices:
            self._steps_left -= len(reached[-1]) * len(symbols)
            if self._steps_left < 0:
                raise TooManyStatesError
            after: dict[State, int] = collections.defaultdict(int)
            for state, prefix_weight in reached[-1].items():
                for symbol, weight in symbols.items():
                    successor = self._step(state, symbol)
                    if successor is not None:
                        after[successor] += prefix_weight * weight
            reached.append(after)
        return reached

    def _accepted(self, reached: Mapping[State, int]) -> int:
        return sum(weight for state, weight in reached.items() if self._machine.accepts(state))


def _information(counts: collections.Counter[int]) -> float:
    """Gives the entropy of the counted values, times their number."""
    return sum(count * math.log(counts.total() / count) for count in counts.values())
