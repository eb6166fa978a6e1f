"""Searches for a proof that a recurrent network is right at every length, or for a mistake.

The proof is an *invariant*: boxes of hidden states that are *closed*, which means that every string
leads from a box back into the boxes, with right outputs on the way. `find` repeats three steps:

1. `Explorer`, of `exploration.py`, collects hidden states that strings really reach, or *points*.
2. `Partition` cuts the points into groups, and puts a tight box around each group.
3. `Closure` grows those boxes until they are closed, or until an output could be wrong.

A failure in step 3 may come from a box that is too large, or from a real mistake. So that box is
split, and the explorer looks along the word that led to the failure.

None of this has to be trusted, because `checker.py` verifies the result.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jflt.analysis.proofs import checker
from jflt.analysis.proofs.certificates import LEAF, Certificate
from jflt.analysis.proofs.exploration import Explorer, Points, squashed, unsquashed
from jflt.analysis.proofs.ranges import Ranges
from jflt.analysis.proofs.recurrence import LARGEST_CELL, Recurrence
from jflt.analysis.specification import UNASKED, Automaton
from jflt.languages.machine import Word

# Work is counted in numbers computed, so that where it ends does not depend on a clock.
_WORK = 5e8  # at an effort of 1
_ATTEMPTS = 5  # One attempt at a proof may take a fifth of the work.
_DEPTHS = 2, 4, 6, 8  # The attempts take these in turn.
_FIRST_BOXES = 8  # for each state of the automaton
_MORE_BOXES = 1.3  # Each attempt has this many times the boxes of the one before.
# Pairs of a number of walks and their steps: all before the first attempt, and one after each.
_FIRST_WALKS = (64, 20), (256, 20), (256, 100), (128, 600), (32, 3_000), (512, 30), (512, 8)
_LATER_WALKS = (512, 30), (1_000, 6), (256, 100), (1_000, 12), (64, 1_000)

# For `Partition`: a box's effect on the logits is measured along a few random words.
_TRIAL_WORDS = 2
_TRIAL_LENGTH = 6
_MIN_EFFECT = 1e-6  # A box with less is not split.

# For `Closure`.
_NUMBERS_AT_ONCE = 100_000
_STEP_OVERHEAD = 30_000  # The fixed cost of a step, as a count of numbers computed.
_START = -1  # It stands for the initial state, where the number of a box is expected.
# A bound moves further than it must, by a share that grows each time, so that a slow drift ends.
_OVERSHOOT, _OVERSHOOT_GROWTH = 0.1, 1.3
_MAX_FAILURES = 300


def find(
    recurrence: Recurrence,
    automaton: Automaton,
    max_length: int,
    effort: float,
    confirm: Callable[[Sequence[Word]], Word | None],
) -> Certificate | Word | None:
    """Looks by turns for a mistake and for a proof.

    Args:
        recurrence: The network.
        automaton: The right outputs.
        max_length: The longest mistake to look for.
        effort: Multiplies the work that is allowed.
        confirm: Runs words on the real network, and returns one that it gets wrong, or None.

    Returns:
        A certificate that the checker has passed, a confirmed mistake, or None if the work ran out.
    """
    with np.errstate(all="ignore"):
        explorer = Explorer(recurrence, automaton, max_length)
        partition = Partition(recurrence, automaton)
        for walks in _FIRST_WALKS:
            if (mistake := confirm(explorer.explore(*walks))) is not None:
                return mistake

        budget, max_depth = effort * _WORK, max(_DEPTHS)
        for depth, walks in zip(itertools.cycle(_DEPTHS), itertools.cycle(_LATER_WALKS)):
            work_left = budget - explorer.work - partition.work
            if work_left <= 0 or max_depth < 1:
                break
            depth = min(depth, max_depth)

            partition.enclose(explorer.hidden, explorer.states)
            min_boxes = _FIRST_BOXES * len(automaton.arcs)
            partition.refine(max(min_boxes, int(_MORE_BOXES * partition.size)))
            boxes = partition.certificate(depth)
            allowed = min(work_left, effort * _WORK / _ATTEMPTS)
            closure = Closure(recurrence, automaton, boxes, allowed)
            if closure.run() and checker.flaw(boxes, recurrence, automaton) is None:
                return boxes
            budget -= closure.work

            candidates = explorer.explore(*walks)
            if closure.failures:
                # Follow the first failure from the last point in its first box, or from the start.
                first = closure.failures[0]
                points = np.flatnonzero(partition.leaves == first.boxes[0])
                candidates += explorer.follow(points[-1] if len(points) else 0, first.word)
                failed_boxes = np.concatenate([failure.boxes for failure in closure.failures])
                partition.split(failed_boxes, most=1 + partition.size // 2)
            else:  # The attempt ran out of work, so later ones follow fewer symbols.
                max_depth = depth - 1
            if (mistake := confirm(candidates)) is not None:
                return mistake
    return None


class Partition:
    """The trees of a certificate, with each box tight around the points in its leaf.

    Attributes:
        leaves: [points], the leaf in which each point lies.
        work: How many numbers have been computed so far.
    """

    def __init__(self, recurrence: Recurrence, automaton: Automaton) -> None:
        self._recurrence, self._automaton = recurrence, automaton
        self._rng = np.random.default_rng(0)
        roots = len(automaton.arcs)
        self._trees = Certificate(  # At first each tree is a single leaf.
            digest=recurrence.digest,
            depth=1,
            state=np.arange(roots),
            feature=np.full(roots, LEAF),
            cut=np.zeros(roots),
            child=np.zeros(roots, int),
            low=np.zeros((recurrence.features, roots)),
            high=np.zeros((recurrence.features, roots)),
        )
        self._hidden = np.zeros((recurrence.features, 0))
        self.leaves = np.zeros(0, int)
        self.work = 0

    @property
    def size(self) -> int:
        """The number of boxes that are not empty."""
        return len(self._trees.boxes)

    def certificate(self, depth: int) -> Certificate:
        """Returns the trees with a copy of the boxes, which a `Closure` may grow."""
        trees = self._trees
        return dataclasses.replace(trees, depth=depth, low=trees.low.copy(), high=trees.high.copy())

    def enclose(self, hidden: np.ndarray, states: np.ndarray) -> None:
        """Fits the boxes to the explorer's points, which begin with those of the last call."""
        # A new point starts at the root of its tree, which has the number of its state.
        self._hidden, self.leaves = hidden, np.append(self.leaves, states[len(self.leaves) :])
        self._fit_boxes()

    def refine(self, size: int) -> None:
        """Halves the boxes across which the outputs change most, until there are `size` boxes."""
        while (before := self.size) < size:
            self.split(self._trees.boxes, min(size - before, 1 + before // 3))
            if self.size == before:
                return

    def split(self, leaves: np.ndarray, most: int) -> None:
        """Halves up to `most` of these leaves: those across which the outputs change most.

        Each is cut in the middle of the feature that has the greatest effect.
        """
        trees = self._trees
        leaves = np.intersect1d(leaves, trees.boxes)
        low, high = squashed(trees.low[:, leaves]), squashed(trees.high[:, leaves])
        effects = self._effects(low, high, trees.state[leaves])
        chosen = np.argsort(-effects.sum(axis=0))[:most]
        chosen = chosen[effects[:, chosen].max(axis=0) > _MIN_EFFECT]
        leaves, features = leaves[chosen], effects[:, chosen].argmax(axis=0)

        # Each chosen leaf becomes an inner node, and its two children are added at the end.
        added = 2 * len(chosen)
        state = np.append(trees.state, trees.state[leaves].repeat(2))
        feature = np.pad(trees.feature, (0, added), constant_values=LEAF)
        cut, child = np.pad(trees.cut, (0, added)), np.pad(trees.child, (0, added))
        feature[leaves] = features
        cut[leaves] = unsquashed((low + high)[features, chosen] / 2)
        child[leaves] = len(trees.state) + np.arange(0, added, 2)
        self._trees = dataclasses.replace(trees, state=state, feature=feature, cut=cut, child=child)
        self._fit_boxes()

    def _fit_boxes(self) -> None:
        """Moves each point down its tree to a leaf, and makes each box tight around its points."""
        trees, hidden, leaves = self._trees, self._hidden, self.leaves
        while len(moving := np.flatnonzero(trees.feature[leaves] != LEAF)):
            nodes = leaves[moving]
            is_above = hidden[trees.feature[nodes], moving] > trees.cut[nodes]
            leaves[moving] = np.where(is_above, trees.child[nodes] + 1, trees.child[nodes])
        order = np.argsort(leaves)
        occupied, firsts = np.unique(leaves[order], return_index=True)
        shape = len(hidden), len(trees.state)
        low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
        hidden = hidden.take(order, axis=1)
        low[:, occupied] = np.minimum.reduceat(hidden, firsts, axis=1)
        high[:, occupied] = np.maximum.reduceat(hidden, firsts, axis=1)
        self._trees = dataclasses.replace(trees, low=low, high=high)
        self.work += hidden.size // 4

    def _effects(self, low: np.ndarray, high: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Measures how much each feature's width in each box matters to the next logits.

        From the centre of a box, one feature is moved to its lower end and to its upper end. Both
        points read the same random words, and the differences of their logits are summed.

        Args:
            low: [features, boxes], the squashed lower corners.
            high: [features, boxes], the squashed upper corners.
            states: [boxes], the automaton's state in each box.

        Returns:
            The sums, as [features, boxes].
        """
        features, count = low.shape
        effects = np.zeros((features, count))
        if not count:
            return effects
        is_moved = np.eye(features, dtype=bool)[:, :, None]
        faces = [np.where(is_moved, end[:, None], (low + high)[:, None] / 2) for end in (low, high)]
        start = unsquashed(np.stack(faces, axis=1).reshape(features, -1))
        for _ in range(_TRIAL_WORDS):
            points, reached = Points(start), states
            for _ in range(_TRIAL_LENGTH):
                arcs = self._automaton.arcs[reached]
                # A legal symbol's random number is raised by 1, so the greatest is a legal one's.
                symbols = (self._rng.random(arcs.shape) + (arcs != UNASKED)).argmax(axis=1)
                reached = arcs[np.arange(count), symbols]
                points, logits = self._recurrence.step(points, np.tile(symbols, 2 * features))
                from_low, from_high = np.split(logits.values, 2, axis=1)
                effects += abs(from_high - from_low).max(axis=0).reshape(features, count)
                self.work += start.size
        return np.nan_to_num(effects)


class Failure(NamedTuple):
    """A word along which a set grew until an output could be wrong, and the boxes on its way."""

    boxes: list[int]
    word: Word


class _Trail(NamedTuple):
    """Why a box grew: `symbols` were read from the box `source`, which had grown by `before`."""

    before: "_Trail | None"
    source: int
    symbols: list[int]

    def as_failure(self) -> Failure:
        trails = [self]
        while before := trails[-1].before:
            trails.append(before)
        trails.reverse()
        word = tuple(symbol for trail in trails for symbol in trail.symbols)
        return Failure([trail.source for trail in trails], word)


class _GaveUp(Exception):
    """Ends a closure that has run out of work, or has met too many failures."""


class Closure:
    """One attempt to grow a certificate's boxes until they are closed.

    It follows strings as the checker does. Where the checker would refuse a set that is outside
    the boxes after `depth` symbols, this grows the boxes to hold it, and follows them again.

    Attributes:
        failures: Where an output could be wrong, so that growing cannot help.
        work: How many numbers have been computed so far.
    """

    def __init__(
        self, recurrence: Recurrence, automaton: Automaton, boxes: Certificate, budget: float
    ) -> None:
        self._recurrence, self._automaton, self._boxes = recurrence, automaton, boxes
        self._budget = budget
        self._times_moved = np.zeros((2, *boxes.low.shape))  # for each lower and upper bound
        self._trails: dict[int, _Trail] = {}  # by box
        self._to_follow = set(boxes.boxes.tolist())
        self.failures: list[Failure] = []
        self.work = 0

    def run(self) -> bool:
        """Grows the boxes in place, and says whether they ended up closed."""
        recurrence, boxes = self._recurrence, self._boxes
        start = Ranges.exactly(np.zeros((recurrence.features, 1)))
        if self._automaton.start_token is not None:
            start, _ = recurrence.step(start, np.array([self._automaton.start_token]))
        try:
            self._follow(np.zeros(1, int), Ranges.box(start.low, start.high), np.array([[_START]]))
            while self._to_follow and not self.failures:
                sources, self._to_follow = np.array(sorted(self._to_follow)), set()
                hidden = Ranges.box(boxes.low[:, sources], boxes.high[:, sources])
                self._follow(boxes.state[sources], hidden, sources[:, None])
        except _GaveUp:
            return False
        return not self.failures

    def _follow(self, states: np.ndarray, hidden: Ranges, paths: np.ndarray) -> None:
        """Reads each symbol from each set, and goes on from those that are not yet in boxes.

        Args:
            states: [sets], the automaton's state.
            hidden: The sets of hidden states.
            paths: [sets, 1 + symbols read]: the box that each set came from, and then its symbols.
        """
        recurrence, automaton, boxes = self._recurrence, self._automaton, self._boxes
        sources, symbols = np.nonzero(automaton.arcs[states] != UNASKED)
        numbers_per_set = (len(hidden.terms) + recurrence.features + 20) * recurrence.features
        at_once = max(1, _NUMBERS_AT_ONCE // numbers_per_set)
        for first in range(0, len(sources), at_once):
            source, symbol = sources[first : first + at_once], symbols[first : first + at_once]
            reached, path = automaton.arcs[states[source], symbol], np.c_[paths[source], symbol]
            after, logits = recurrence.step(hidden.take(source).promoted(), symbol)
            self.work += _STEP_OVERHEAD + numbers_per_set * len(source)

            # Record one failure for each box with a doubtful output, and drop that box's sets.
            is_right = checker.is_right(logits, automaton, reached)
            failed = path[~is_right]
            _, firsts = np.unique(failed[:, 0], return_index=True)
            self.failures += [self._trail(row).as_failure() for row in failed[firsts]]
            if len(self.failures) > _MAX_FAILURES or self.work > self._budget:
                raise _GaveUp
            if len(failed):
                kept = np.flatnonzero(~np.isin(path[:, 0], failed[:, 0]))
                reached, path, after = reached[kept], path[kept], after.take(kept)

            origin, leaves, low, high = boxes.pieces(reached, after.low, after.high)
            self.work += 4 * low.size
            outside = np.flatnonzero(~boxes.holds(leaves, low, high))
            is_at_full_depth = path.shape[1] > boxes.depth
            if len(outside) and is_at_full_depth:
                self._grow(
                    leaves[outside], low[:, outside], high[:, outside], path[origin[outside]]
                )
            elif len(outside):
                sets = np.unique(origin[outside])
                self._follow(reached[sets], after.take(sets), path[sets])

    def _trail(self, path: np.ndarray) -> _Trail:
        source, *symbols = path.tolist()
        return _Trail(self._trails.get(source), source, symbols)

    def _grow(
        self, leaves: np.ndarray, low: np.ndarray, high: np.ndarray, paths: np.ndarray
    ) -> None:
        """Grows each leaf's box to hold its pieces, whose corners are [features, pieces]."""
        boxes = self._boxes
        # A box's trail is that of the piece which lies furthest outside it.
        excess = np.maximum(boxes.low[:, leaves] - low, high - boxes.high[:, leaves]).max(axis=0)
        order = np.lexsort([-excess, leaves])
        grown, firsts = np.unique(leaves[order], return_index=True)
        trails = [self._trail(path) for path in paths[order[firsts]]]
        self._trails.update(zip(grown.tolist(), trails, strict=True))
        self._to_follow.update(grown.tolist())

        # Lower bounds are negated, so that the same lines raise both kinds of bound.
        for side, (sign, bounds, new) in enumerate(((-1, boxes.low, low), (1, boxes.high, high))):
            old = sign * bounds[:, grown]
            needed = np.maximum.reduceat(sign * new[:, order], firsts, axis=1)
            moves = needed > old
            self._times_moved[side][:, grown] += moves
            gap = np.where(np.isfinite(old), needed - old, 0)
            share = _OVERSHOOT * _OVERSHOOT_GROWTH ** self._times_moved[side][:, grown]
            further = needed + 1e-6 + share * gap
            # The overshoot ends at 1, the limit of most hidden values, or at the largest cell.
            limit = np.where(needed <= 1, 1, np.maximum(needed, LARGEST_CELL))
            bounds[:, grown] = sign * np.where(moves, np.minimum(further, limit), old)
