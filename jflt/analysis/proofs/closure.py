"""Grows boxes around known hidden states until they are closed under every symbol, or fail."""

from typing import NamedTuple

import numpy as np

from jflt.analysis.proofs.certificates import Certificate
from jflt.analysis.proofs.checker import is_right
from jflt.analysis.proofs.ranges import Ranges
from jflt.analysis.proofs.recurrence import LARGEST_CELL, Recurrence
from jflt.analysis.specification import UNASKED, Automaton
from jflt.languages.machine import Word

_NUMBERS_AT_ONCE = 100_000
_CALL = 30_000  # A step on few sets takes as long as so many numbers more.
_START = -1
# A bound moves further than it must, by a share that grows each time, so that a slow drift ends.
_OVERSHOOT, _OVERSHOOT_GROWTH = 0.1, 1.3
_MOST_ASTRAY = 300


class _Trail(NamedTuple):
    """The symbols along which a box grew, after those of the box that they were read from."""

    before: "_Trail | None"
    source: int
    symbols: list[int]

    def unwound(self) -> tuple[list[int], Word]:
        trails = [self]
        while before := trails[-1].before:
            trails.append(before)
        word = tuple(symbol for trail in reversed(trails) for symbol in trail.symbols)
        return [trail.source for trail in reversed(trails)], word


class _Ended(Exception):
    pass


class Closure:
    def __init__(
        self, network: Recurrence, automaton: Automaton, boxes: Certificate, budget: float
    ) -> None:
        self._network, self._automaton, self._boxes = network, automaton, boxes
        self._growths = np.zeros((2, *boxes.low.shape))
        self._trails: dict[int, _Trail] = {}
        self._grown = set(boxes.boxes.tolist())
        self._budget = budget
        self.work = 0
        # Along each of these boxes and words, a set grew until an output could be wrong.
        self.astray: list[tuple[list[int], Word]] = []

    def run(self) -> bool:
        """Says whether the boxes are closed now. It changes them in place."""
        network, boxes = self._network, self._boxes
        start = Ranges.exactly(np.zeros((network.features, 1)))
        if self._automaton.start_token is not None:
            start, _ = network.step(start, np.array([self._automaton.start_token]))
        try:
            self._follow(np.zeros(1, int), Ranges.box(start.low, start.high), np.array([[_START]]))
            while self._grown and not self.astray:
                sources, self._grown = np.array(sorted(self._grown)), set()
                hidden = Ranges.box(boxes.low[:, sources], boxes.high[:, sources])
                self._follow(boxes.state[sources], hidden, sources[:, None])
        except _Ended:
            return False
        return not self.astray

    def _follow(self, states: np.ndarray, hidden: Ranges, paths: np.ndarray) -> None:
        """A path is the box that a set came from, and then the symbols that it has read."""
        network, automaton, boxes = self._network, self._automaton, self._boxes
        sources, symbols = np.nonzero(automaton.arcs[states] != UNASKED)
        numbers = (len(hidden.terms) + network.features + 20) * network.features
        at_once = max(1, _NUMBERS_AT_ONCE // numbers)
        for first in range(0, len(sources), at_once):
            source, symbol = sources[first : first + at_once], symbols[first : first + at_once]
            reached, path = automaton.arcs[states[source], symbol], np.c_[paths[source], symbol]
            after, logits = network.step(hidden.take(source).promoted(), symbol)
            self.work += _CALL + numbers * len(source)
            right = is_right(logits, automaton, reached)
            _, wrong = np.unique(path[~right, 0], return_index=True)
            self.astray += [self._trail(own).unwound() for own in path[~right][wrong]]
            if len(self.astray) > _MOST_ASTRAY or self.work > self._budget:
                raise _Ended
            if not right.all():
                kept = np.flatnonzero(~np.isin(path[:, 0], path[~right, 0]))
                reached, path, after = reached[kept], path[kept], after.take(kept)
            origin, leaves, low, high = boxes.pieces(reached, after.low, after.high)
            self.work += 4 * low.size
            outside = np.flatnonzero(~boxes.holds(leaves, low, high))
            if len(outside) and path.shape[1] > boxes.depth:
                own = path[origin[outside]]
                self._grow(leaves[outside], low[:, outside], high[:, outside], own)
            elif len(outside):
                own = np.unique(origin[outside])
                self._follow(reached[own], after.take(own), path[own])

    def _trail(self, path: np.ndarray) -> _Trail:
        source, *symbols = path.tolist()
        return _Trail(self._trails.get(source), source, symbols)

    def _grow(
        self, leaves: np.ndarray, low: np.ndarray, high: np.ndarray, paths: np.ndarray
    ) -> None:
        boxes = self._boxes
        excess = np.maximum(boxes.low[:, leaves] - low, high - boxes.high[:, leaves]).max(axis=0)
        order = np.lexsort([-excess, leaves])
        grown, firsts = np.unique(leaves[order], return_index=True)
        self._grown.update(grown.tolist())
        self._trails.update(
            zip(grown.tolist(), [*map(self._trail, paths[order[firsts]])], strict=True)
        )
        for side, (sign, bounds, new) in enumerate(((-1, boxes.low, low), (1, boxes.high, high))):
            old = sign * bounds[:, grown]
            needed = np.maximum.reduceat(sign * new[:, order], firsts, axis=1)
            moves = needed > old
            self._growths[side][:, grown] += moves
            gap = np.where(np.isfinite(old), needed - old, 0)
            share = _OVERSHOOT * _OVERSHOOT_GROWTH ** self._growths[side][:, grown]
            further = needed + 1e-6 + share * gap
            most = np.where(needed <= 1, 1, np.maximum(needed, LARGEST_CELL))
            bounds[:, grown] = sign * np.where(moves, np.minimum(further, most), old)
