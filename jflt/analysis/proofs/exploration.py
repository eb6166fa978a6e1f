"""Collects the hidden states that strings really reach, and watches for a wrong output.

This is the first half of the search for a proof: `invariants.py` builds its boxes around these
states. Nothing here needs a bound on rounding, so it computes with plain vectors.

A *point* is a known hidden state. A *walk* sets out from a point and repeats a short pattern of
symbols, which is how a slow drift shows. The explorer keeps one point from each cell of a fine
grid, and sets out again from those that it has, so that the effort goes to what is new.
"""

from collections.abc import Sequence

import numpy as np

from jflt.analysis.proofs.ranges import NORM_EPSILON, lead
from jflt.analysis.proofs.recurrence import Recurrence
from jflt.analysis.specification import UNASKED, Automaton
from jflt.languages.machine import Word

_GRID = 100  # cells for each unit of a squashed feature
_PERIODS = np.array([1, 1, 2, 2, 3, 4, 5, 6, 60])  # A random pattern has one of these periods.
_PATTERN_LENGTH = 60  # Each period divides it.
_PUMPED_STEPS = 200
_MAX_NUMBERS = 4_000_000  # Once the points hold this many, only those at a mistake are added.
_STEP_OVERHEAD = 2_000  # The fixed cost of a step, as a count of numbers computed.
_CANDIDATES = 8  # from one batch of walks


class Points:
    """Plain vectors with the methods of `Ranges`, so that `Recurrence.step` runs on them."""

    __slots__ = ("values",)

    def __init__(self, values: np.ndarray) -> None:
        self.values = values  # [features, points]

    @classmethod
    def exactly(cls, values: np.ndarray) -> "Points":
        return cls(values)

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        return cls(np.concatenate([part.values for part in parts]))

    def split(self, parts: int) -> list["Points"]:
        return list(map(Points, self.values.reshape(parts, -1, self.values.shape[1])))

    def within(self, low: float, high: float) -> "Points":
        return self

    def linear(self, kernel: np.ndarray, bias: np.ndarray, summands: int = 0) -> "Points":
        return Points(kernel.T @ self.values + bias[:, None])

    def rounded(self, times: int) -> "Points":
        return self

    def __add__(self, other: "Points") -> "Points":
        return Points(self.values + other.values)

    def __mul__(self, other: "Points") -> "Points":
        return Points(self.values * other.values)

    def scaled(self, factor: float, shift: float = 0.0) -> "Points":
        return Points(factor * self.values + shift)

    def blend(self, a: "Points", b: "Points") -> "Points":
        return Points(b.values + self.values * (a.values - b.values))

    def tanh(self) -> "Points":
        return Points(np.tanh(self.values))

    def sigmoid(self) -> "Points":
        return Points(1 / (1 + np.exp(-self.values)))

    def norm(self, scale: np.ndarray, bias: np.ndarray) -> "Points":
        centred = self.values - self.values.mean(axis=0)
        standard = centred / np.sqrt((centred * centred).mean(axis=0) + NORM_EPSILON)
        return Points(standard * scale[:, None] + bias[:, None])


def squashed(values: np.ndarray) -> np.ndarray:
    """Rescales hidden values to be about linear near 0 and logarithmic far from it.

    The further an LSTM's cell is from 0, the less its exact value matters.
    """
    return np.arcsinh(2 * values) / 2


def unsquashed(places: np.ndarray) -> np.ndarray:
    return np.sinh(2 * places) / 2


class Explorer:
    """The points that are known, and the walks that add to them.

    A point's *margin* is the distance of its least certain logit from the threshold. It is negative
    if an output is wrong. The word that leads to such a point is a *candidate*: a mistake in
    float64, which the caller must confirm on the real network.

    Attributes:
        hidden: [features, points], the hidden states. Point 0 is the start.
        states: [points], the automaton's state at each point.
        work: How many numbers have been computed so far.
    """

    def __init__(self, recurrence: Recurrence, automaton: Automaton, max_length: int) -> None:
        """Prepares the tables that the walks read, and begins with the start as the only point."""
        self._recurrence, self._max_length = recurrence, max_length
        self._rng = np.random.default_rng(0)
        arcs, symbols = automaton.arcs, automaton.arcs.shape[1]
        # A walk that can go no further rests in a last state, where no output is wrong.
        self._arcs = np.vstack([arcs, np.full(symbols, UNASKED)])
        # [columns, states]: 1 where a logit should be positive, -1 where negative, NaN at rest.
        self._signs = np.vstack([2.0 * automaton.targets - 1, np.nan * automaton.targets[:1]]).T
        self._is_softmax = automaton.is_softmax
        # Where a pattern's symbol is not legal, the next legal one takes its place.
        self._legal_symbol = np.tile(np.arange(symbols), (len(self._arcs), 1))
        for _ in range(symbols - 1):
            is_legal = np.take_along_axis(self._arcs, self._legal_symbol, 1) != UNASKED
            self._legal_symbol = np.where(
                is_legal, self._legal_symbol, (self._legal_symbol + 1) % symbols
            )
        self._hash = self._rng.integers(1, 2**40, recurrence.features)  # of a grid cell

        start = Points(np.zeros((recurrence.features, 1)))
        if automaton.start_token is not None:
            start, _ = recurrence.step(start, np.array([automaton.start_token]))
        self.work = 0
        self.hidden = start.values
        self.states, self._lengths = np.zeros(1, int), np.zeros(1, int)
        self._margins, self._grid_cells = np.full(1, np.inf), np.full(1, -1)
        # A point is reached from its parent by a pattern, repeated for the difference in length.
        self._parents, self._patterns = np.zeros(1, int), np.zeros((1, _PATTERN_LENGTH), np.int16)

    def explore(self, walks: int, steps: int) -> list[Word]:
        """Takes this many walks with random patterns, and returns any candidates.

        A third of the walks start evenly from the automaton's states, a third from recent points,
        and a third from points with narrow margins.
        """
        count, third = len(self.states), walks // 3
        rarity = 1 / np.bincount(self.states)[self.states]
        starts = np.concatenate(
            [
                self._rng.choice(count, walks - 2 * third, p=rarity / rarity.sum()),
                count - 1 - self._mostly_small(count, third),
                np.argsort(self._margins)[self._mostly_small(count, third)],
            ]
        )
        drawn = self._rng.integers(self._arcs.shape[1], size=(walks, _PATTERN_LENGTH))
        places = np.arange(_PATTERN_LENGTH) % self._rng.choice(_PERIODS, (walks, 1))
        return self._walk(starts, np.take_along_axis(drawn, places, 1), steps)

    def follow(self, parent: int, word: Word) -> list[Word]:
        """Looks for a real mistake along a word on which a box failed, and returns any candidates.

        It reads the word from the point `parent`. Then, from the points on the way, it repeats the
        last few symbols many times.
        """
        word = word[: 5 * _PATTERN_LENGTH]
        starts, patterns, candidates = [], [], []
        for first in range(0, len(word), _PATTERN_LENGTH):
            part = word[first : first + _PATTERN_LENGTH]
            known = len(self.states)
            pattern = np.resize(part, (1, _PATTERN_LENGTH))
            candidates += self._walk(np.array([parent]), pattern, len(part), keep_all=True)
            for end, point in enumerate(range(known, len(self.states)), start=first + 1):
                periods = [period for period in (1, 2, 3, 4, 5, 6, 10, 12) if period <= end]
                patterns += [
                    np.resize(word[end - period : end], _PATTERN_LENGTH) for period in periods
                ]
                starts += [point] * len(periods)
            parent = len(self.states) - 1
        if candidates or not starts:
            return candidates
        return self._walk(np.array(starts[-128:]), np.array(patterns[-128:]), _PUMPED_STEPS)

    def _mostly_small(self, count: int, size: int) -> np.ndarray:
        """Draws `size` numbers below `count`, with every order of magnitude equally likely."""
        return (count ** self._rng.random(size)).astype(int) - 1

    def _walk(
        self, starts: np.ndarray, patterns: np.ndarray, steps: int, keep_all: bool = False
    ) -> list[Word]:
        """Takes a batch of walks, until one meets a wrong output, and adds their new points.

        Args:
            starts: [walks], the point from which each sets out.
            patterns: [walks, _PATTERN_LENGTH], the symbols that each repeats.
            steps: The most steps to take.
            keep_all: Whether to add the point after every step. Otherwise the steps at which
                points are taken thin out geometrically, and those in a known grid cell are dropped.

        Returns:
            The shortest candidates.
        """
        hidden, states = Points(self.hidden[:, starts]), self.states[starts]
        steps_allowed = self._max_length - self._lengths[starts]
        snapshots, next_snapshot = [], 1.0
        for step in range(1, min(steps, steps_allowed.max()) + 1):
            symbols = self._legal_symbol[states, patterns[:, (step - 1) % _PATTERN_LENGTH]]
            hidden, logits = self._recurrence.step(hidden, symbols)
            self.work += _STEP_OVERHEAD + hidden.values.size
            states = np.where(step <= steps_allowed, self._arcs[states, symbols], UNASKED)
            scores = lead(logits.values, logits.values) if self._is_softmax else logits.values
            margins = (scores * self._signs[:, states]).min(axis=0)
            is_wrong = (margins < 0).any()
            if step >= next_snapshot or step == steps or is_wrong or keep_all:
                snapshots.append((hidden.values, states, margins, np.full(len(states), step)))
                next_snapshot = 1.15 * step
            if is_wrong:
                break
        if not snapshots:
            return []

        # Keep the first point in each new grid cell, and every point with a wrong output.
        points, states, margins, taken = (
            np.hstack(parts) for parts in zip(*snapshots, strict=True)
        )
        walks, known = np.tile(np.arange(len(starts)), len(snapshots)), len(self.states)
        grid_cells = self._hash @ np.rint(_GRID * squashed(points)).astype(int) + states
        is_new = np.zeros(len(grid_cells), bool)
        is_new[np.unique(grid_cells, return_index=True)[1]] = True
        is_new &= ~np.isin(grid_cells, self._grid_cells) & (self.hidden.size < _MAX_NUMBERS)
        self.work += self.hidden.size // 2
        new = np.flatnonzero((is_new | (margins < 0) | keep_all) & ~np.isnan(margins))
        parents = starts[walks[new]]
        self.hidden = np.hstack([self.hidden, points[:, new]])
        self.states = np.append(self.states, states[new])
        self._lengths = np.append(self._lengths, self._lengths[parents] + taken[new])
        self._margins = np.append(self._margins, margins[new])
        self._grid_cells = np.append(self._grid_cells, grid_cells[new])
        self._parents = np.append(self._parents, parents)
        self._patterns = np.vstack([self._patterns, patterns[walks[new]].astype(np.int16)])
        wrong = known + np.flatnonzero(margins[new] < 0)
        return [
            self._word_to(point) for point in wrong[np.argsort(self._lengths[wrong])][:_CANDIDATES]
        ]

    def _word_to(self, point: int) -> Word:
        """Spells the word that leads from the start to a point."""
        planned: list[int] = []
        while point:
            parent = self._parents[point]
            steps = self._lengths[point] - self._lengths[parent]
            planned = np.resize(self._patterns[point], steps).tolist() + planned
            point = parent
        word, state = [], 0
        for symbol in planned:
            word.append(int(self._legal_symbol[state, symbol]))
            state = self._arcs[state, word[-1]]
        return tuple(word)
