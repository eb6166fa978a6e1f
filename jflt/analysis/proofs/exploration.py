"""Collects the hidden states that strings really reach, and watches for a wrong output.

It keeps one state from each cell of a fine grid, and sets out again from those that it has, so the
effort goes to what is new. Each walk repeats a short pattern, which is how a slow drift shows.
"""

import numpy as np

from jflt.analysis.proofs.points import Points
from jflt.analysis.proofs.ranges import lead
from jflt.analysis.proofs.recurrence import Recurrence
from jflt.analysis.specification import UNASKED, Automaton
from jflt.languages.machine import Word

_GRID = 100  # cells for each unit of a squashed feature
_PERIODS = np.array([1, 1, 2, 2, 3, 4, 5, 6, 60])
_PATTERN = 60  # Each period divides it.
_PUMPED = 200  # steps
_MOST_NUMBERS = 4_000_000  # With so many known, it keeps only points on the way to a mistake.
_STEP = 2_000  # A step on few points takes as long as so many numbers more.
_SUSPECTS = 8  # from one walk


def squashed(values: np.ndarray) -> np.ndarray:
    """Far from 0, a cell's exact value matters less and less."""
    return np.arcsinh(2 * values) / 2


def unsquashed(places: np.ndarray) -> np.ndarray:
    return np.sinh(2 * places) / 2


class Explorer:
    def __init__(self, network: Recurrence, automaton: Automaton, longest: int) -> None:
        self._network, self._longest, self._rng = network, longest, np.random.default_rng(0)
        arcs, symbols = automaton.arcs, automaton.arcs.shape[1]
        # A walk that can go no further rests in a last state, where no output is wrong.
        self._arcs = np.vstack([arcs, np.full(symbols, UNASKED)])
        self._signs = np.vstack([2.0 * automaton.targets - 1, np.nan * automaton.targets[:1]]).T
        self._is_softmax = automaton.is_softmax
        # Where a pattern's symbol is not legal, the next legal one takes its place.
        self._instead = np.tile(np.arange(symbols), (len(self._arcs), 1))
        for _ in range(symbols - 1):
            is_legal = np.take_along_axis(self._arcs, self._instead, 1) != UNASKED
            self._instead = np.where(is_legal, self._instead, (self._instead + 1) % symbols)
        self._hash = self._rng.integers(1, 2**40, network.features)

        start = Points(np.zeros((network.features, 1)))
        if automaton.start_token is not None:
            start, _ = network.step(start, np.array([automaton.start_token]))
        self.work = 0
        self.hidden = start.values  # [features, points]
        self.states, self._lengths = np.zeros(1, int), np.zeros(1, int)
        self._margins, self._keys = np.full(1, np.inf), np.full(1, -1)
        # A point is reached from its parent by a pattern, repeated for the difference in length.
        self._parents, self._patterns = np.zeros(1, int), np.zeros((1, _PATTERN), np.int16)

    def explore(self, walks: int, steps: int) -> list[Word]:
        """Walks from new points, narrow margins and all states alike. Gives suspect words."""
        count, third = len(self.states), walks // 3
        rarity = 1 / np.bincount(self.states)[self.states]
        starts = np.concatenate(
            [
                self._rng.choice(count, walks - 2 * third, p=rarity / rarity.sum()),
                count - 1 - self._skewed(count, third),
                np.argsort(self._margins)[self._skewed(count, third)],
            ]
        )
        drawn = self._rng.integers(self._arcs.shape[1], size=(walks, _PATTERN))
        places = np.arange(_PATTERN) % self._rng.choice(_PERIODS, (walks, 1))
        return self._walk(starts, np.take_along_axis(drawn, places, 1), steps)

    def follow(self, parent: int, word: Word) -> list[Word]:
        """Reads from a point the word that led its box astray, and pumps each stretch of that."""
        word, starts, patterns = word[: 5 * _PATTERN], [], []
        suspects = []
        for first in range(0, len(word), _PATTERN):
            part = word[first : first + _PATTERN]
            known = len(self.states)
            pattern = np.resize(part, (1, _PATTERN))
            suspects += self._walk(np.array([parent]), pattern, len(part), keep_all=True)
            for end, point in enumerate(range(known, len(self.states)), start=first + 1):
                periods = [period for period in (1, 2, 3, 4, 5, 6, 10, 12) if period <= end]
                patterns += [np.resize(word[end - period : end], _PATTERN) for period in periods]
                starts += [point] * len(periods)
            parent = len(self.states) - 1
        if suspects or not starts:
            return suspects
        return self._walk(np.array(starts[-128:]), np.array(patterns[-128:]), _PUMPED)

    def _skewed(self, count: int, size: int) -> np.ndarray:
        return (count ** self._rng.random(size)).astype(int) - 1

    def _walk(
        self, starts: np.ndarray, patterns: np.ndarray, steps: int, keep_all: bool = False
    ) -> list[Word]:
        hidden, states = Points(self.hidden[:, starts]), self.states[starts]
        room, seen, due = self._longest - self._lengths[starts], [], 1.0
        for step in range(1, min(steps, room.max()) + 1):
            symbols = self._instead[states, patterns[:, (step - 1) % _PATTERN]]
            hidden, logits = self._network.step(hidden, symbols)
            self.work += _STEP + hidden.values.size
            states = np.where(step <= room, self._arcs[states, symbols], UNASKED)
            scores = lead(logits.values, logits.values) if self._is_softmax else logits.values
            margins = (scores * self._signs[:, states]).min(axis=0)
            is_wrong = (margins < 0).any()
            if step >= due or step == steps or is_wrong or keep_all:
                seen.append((hidden.values, states, margins, np.full(len(states), step)))
                due = 1.15 * step
            if is_wrong:
                break
        if not seen:
            return []
        points, states, margins, taken = (np.hstack(own) for own in zip(*seen, strict=True))
        walks, known = np.tile(np.arange(len(starts)), len(seen)), len(self.states)
        keys = self._hash @ np.rint(_GRID * squashed(points)).astype(int) + states
        is_new = np.zeros(len(keys), bool)
        is_new[np.unique(keys, return_index=True)[1]] = True
        is_new &= ~np.isin(keys, self._keys) & (self.hidden.size < _MOST_NUMBERS)
        self.work += self.hidden.size // 2
        new = np.flatnonzero((is_new | (margins < 0) | keep_all) & ~np.isnan(margins))
        parents = starts[walks[new]]
        self.hidden = np.hstack([self.hidden, points[:, new]])
        self.states = np.append(self.states, states[new])
        self._lengths = np.append(self._lengths, self._lengths[parents] + taken[new])
        self._margins = np.append(self._margins, margins[new])
        self._keys = np.append(self._keys, keys[new])
        self._parents = np.append(self._parents, parents)
        self._patterns = np.vstack([self._patterns, patterns[walks[new]].astype(np.int16)])
        wrong = known + np.flatnonzero(margins[new] < 0)
        return [self._word(point) for point in wrong[np.argsort(self._lengths[wrong])][:_SUSPECTS]]

    def _word(self, point: int) -> Word:
        planned: list[int] = []
        while point:
            parent = self._parents[point]
            steps = self._lengths[point] - self._lengths[parent]
            planned[:0], point = np.resize(self._patterns[point], steps).tolist(), parent
        word, state = [], 0
        for symbol in planned:
            word.append(int(self._instead[state, symbol]))
            state = self._arcs[state, word[-1]]
        return tuple(word)
