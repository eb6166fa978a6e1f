"""Cuts the known hidden states into groups, where that matters most, and puts a box around each."""

import dataclasses

import numpy as np

from jflt.analysis.proofs.certificates import LEAF, Certificate
from jflt.analysis.proofs.exploration import squashed, unsquashed
from jflt.analysis.proofs.points import Points
from jflt.analysis.proofs.recurrence import Recurrence
from jflt.analysis.specification import UNASKED, Automaton

_TRIALS, _STEPS = 2, 6  # A box's effect is measured along so many random words, of this length.
_LEAST_EFFECT = 1e-6


class Partition:
    """A certificate's trees, with each box tight around the points in its leaf."""

    def __init__(self, network: Recurrence, automaton: Automaton) -> None:
        self._network, self._automaton, self._rng = network, automaton, np.random.default_rng(0)
        roots = len(automaton.arcs)
        nowhere = np.zeros((network.features, roots))
        forest = np.arange(roots), np.full(roots, LEAF), np.zeros(roots), np.zeros(roots, int)
        self._boxes = Certificate(network.digest, 1, *forest, nowhere, nowhere)
        self._hidden, self.leaves = nowhere[:, :0], np.zeros(0, int)  # of each point
        self.work = 0

    @property
    def size(self) -> int:
        return len(self._boxes.boxes)

    def boxes(self, depth: int) -> Certificate:
        b = self._boxes
        return dataclasses.replace(b, depth=depth, low=b.low.copy(), high=b.high.copy())

    def enclose(self, hidden: np.ndarray, states: np.ndarray) -> None:
        """Takes the points that it has, and more after them."""
        self._hidden, self.leaves = hidden, np.append(self.leaves, states[len(self.leaves) :])
        self._fit()

    def refine(self, size: int) -> None:
        """Halves the boxes across which the outputs change most, until there are so many."""
        while (before := self.size) < size:
            self.split(self._boxes.boxes, min(size - before, 1 + before // 3))
            if self.size == before:
                return

    def split(self, leaves: np.ndarray, most: int) -> None:
        """Halves the widest of these leaves, each across the feature that matters most."""
        b = self._boxes
        leaves = np.intersect1d(leaves, b.boxes)
        low, high = squashed(b.low[:, leaves]), squashed(b.high[:, leaves])
        effects = self._effects(low, high, b.state[leaves])
        chosen = np.argsort(-effects.sum(axis=0))[:most]
        chosen = chosen[effects[:, chosen].max(axis=0) > _LEAST_EFFECT]
        leaves, features, new = leaves[chosen], effects[:, chosen].argmax(axis=0), 2 * len(chosen)
        state = np.append(b.state, b.state[leaves].repeat(2))
        feature = np.pad(b.feature, (0, new), constant_values=LEAF)
        cut, child = np.pad(b.cut, (0, new)), np.pad(b.child, (0, new))
        feature[leaves], cut[leaves] = features, unsquashed((low + high)[features, chosen] / 2)
        child[leaves] = len(b.state) + np.arange(0, new, 2)
        self._boxes = dataclasses.replace(b, state=state, feature=feature, cut=cut, child=child)
        self._fit()

    def _fit(self) -> None:
        b, hidden, leaves = self._boxes, self._hidden, self.leaves
        while len(inner := np.flatnonzero(b.feature[leaves] != LEAF)):
            at = leaves[inner]
            leaves[inner] = b.child[at] + (hidden[b.feature[at], inner] > b.cut[at])
        order = np.argsort(leaves)
        held, firsts = np.unique(leaves[order], return_index=True)
        low, high = (np.full((len(hidden), len(b.state)), end) for end in (np.inf, -np.inf))
        hidden = hidden.take(order, axis=1)
        low[:, held] = np.minimum.reduceat(hidden, firsts, axis=1)
        high[:, held] = np.maximum.reduceat(hidden, firsts, axis=1)
        self._boxes = dataclasses.replace(b, low=low, high=high)
        self.work += hidden.size // 4

    def _effects(self, low: np.ndarray, high: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Gives [features, boxes]: how far the next logits move, from face to face of a box."""
        features, count = low.shape
        is_moved = np.eye(features, dtype=bool)[:, :, None]
        faces = [np.where(is_moved, end[:, None], (low + high)[:, None] / 2) for end in (low, high)]
        start = unsquashed(np.stack(faces, axis=1).reshape(features, -1))
        effects = np.zeros((features, count))
        for _ in range(_TRIALS * bool(count)):
            points, at = Points(start), states
            for _ in range(_STEPS):
                arcs = self._automaton.arcs[at]
                symbols = (self._rng.random(arcs.shape) + (arcs != UNASKED)).argmax(axis=1)
                at = arcs[np.arange(count), symbols]
                points, logits = self._network.step(points, np.tile(symbols, 2 * features))
                below, above = np.split(logits.values, 2, axis=1)
                effects += abs(above - below).max(axis=0).reshape(features, count)
                self.work += start.size
        return np.nan_to_num(effects)
