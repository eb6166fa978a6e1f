"""FLaRe's sampler for a regular language: a random walk on its automaton, given the length."""

import bisect
import itertools
from random import Random

import numpy as np

from jflt.languages.machine import Dfa


class Walks:
    """A proposal. In each state, every legal symbol is as likely as stopping, if that is legal."""

    def __init__(self, dfa: Dfa) -> None:
        numbers = {state: number for number, state in enumerate(dfa.states)}
        symbols = range(len(dfa.alphabet))
        self._start = numbers[dfa.start]
        self._arcs = [
            [(s, numbers[after]) for s in symbols if (after := dfa.step(state, s)) is not None]
            for state in dfa.states
        ]
        self._stops = np.array(list(map(dfa.accepts, dfa.states)), float)
        self._chances: list[list[float]] = []  # [symbols left][state], each row at its own scale

    def __call__(self, rng: Random, lo: int, hi: int) -> list[int] | None:
        if len(chances := self._chances) <= hi:
            chances = self._chances = self._chances_of_stopping(2 * hi)
        if not any(chances[length][self._start] for length in range(lo, hi + 1)):
            return None
        while not chances[length := rng.randint(lo, hi)][self._start]:
            pass
        word, state = [], self._start
        for left in reversed(range(length)):
            arcs, row = self._arcs[state], chances[left]
            totals = list(itertools.accumulate([row[after] for _, after in arcs]))
            symbol, state = arcs[bisect.bisect(totals, rng.random() * totals[-1])]
            word.append(symbol)
        return word

    def _chances_of_stopping(self, longest: int) -> list[list[float]]:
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
