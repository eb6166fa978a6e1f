"""FLaRe's sampler for a regular language: a random walk on its automaton, given the length.

In each state the walk chooses uniformly among the legal symbols and, if the state accepts,
stopping. The length is drawn first, and the walk is conditioned on stopping just there. So each arc
is weighted by the chance that a walk from its target stops after the symbols that are left.
"""

import bisect
import itertools
from random import Random

import numpy as np

from jflt.languages.machine import Dfa


class Walks:
    """A proposal (see `sampling/proposals.py`) that draws such walks on an automaton."""

    def __init__(self, dfa: Dfa) -> None:
        numbers = {state: number for number, state in enumerate(dfa.states)}
        symbols = range(len(dfa.alphabet))
        self._start = numbers[dfa.start]
        self._arcs: list[list[tuple[int, int]]] = []  # For each state, its symbols and targets.
        for state in dfa.states:
            steps = [(symbol, dfa.step(state, symbol)) for symbol in symbols]
            self._arcs.append(
                [(symbol, numbers[after]) for symbol, after in steps if after is not None]
            )
        self._stops = np.array(list(map(dfa.accepts, dfa.states)), float)
        self._chances: list[list[float]] = []  # It is extended when a longer window needs it.

    def __call__(self, rng: Random, lo: int, hi: int) -> list[int] | None:
        chances = self._chances
        if len(chances) <= hi:
            chances = self._chances = self._chances_of_stopping(2 * hi)
        if not any(chances[length][self._start] for length in range(lo, hi + 1)):
            return None
        length = rng.randint(lo, hi)
        while not chances[length][self._start]:
            length = rng.randint(lo, hi)
        word, state = [], self._start
        for left in reversed(range(length)):
            arcs, row = self._arcs[state], chances[left]
            totals = list(itertools.accumulate([row[after] for _, after in arcs]))
            symbol, state = arcs[bisect.bisect(totals, rng.random() * totals[-1])]
            word.append(symbol)
        return word

    def _chances_of_stopping(self, longest: int) -> list[list[float]]:
        """Returns [n][state]: the chance that a walk from the state stops after exactly n symbols.

        Only the ratios within a row matter, so each row is rescaled, which prevents underflow.
        """
        moves = np.zeros((len(self._arcs), len(self._arcs)))
        for state, arcs in enumerate(self._arcs):
            for _, after in arcs:
                moves[state, after] += 1
        actions = moves.sum(axis=1) + self._stops
        rows = [self._stops / actions]
        for _ in range(longest):
            row = moves @ rows[-1] / actions
            rows.append(row / (row.max() or 1))
        return np.array(rows).tolist()
