"""Searches for a proof that a recurrent network is right at every length, or for a mistake.

The proof is an *invariant*: boxes of hidden states that are *closed*, which means that every string
leads from a box back into the boxes, with right outputs on the way. An attempt has three steps:

1. `Explorer` collects hidden states that strings really reach, or *points*.
2. `Partition` cuts the points into groups, and puts a tight box around each group.
3. `Closure` grows those boxes until they are closed, or until an output could be wrong.

A failure in step 3 may come from a box that is too large, or from a real mistake. So the explorer
looks along the word that led to the failure, and the next attempt has smaller boxes. There are two
ways to get those, and they share the work:

- Cut the boxes that failed in two. This suits a small state that saturates, such as an LSTM's.
- Keep a box for each sequence of the last few symbols, and remember ever more of them. This suits a
  large state that fades, such as Mamba's, in which each cut would narrow only a few features.

None of this has to be trusted, because `checker.py` verifies the result.
"""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from jflt.analysis.proofs import checker, outputs
from jflt.analysis.proofs.certificates import Certificate
from jflt.analysis.proofs.closure import Closure
from jflt.analysis.proofs.exploration import Explorer
from jflt.analysis.proofs.forecasts import pump_where_forecast_wrong
from jflt.analysis.proofs.partition import Partition
from jflt.analysis.proofs.ranges import Ranges
from jflt.analysis.proofs.recurrence import OutOfWork, Recurrence
from jflt.analysis.proofs.simulation import NARROW, WIDE, Simulator
from jflt.analysis.specification import UNASKED, Automaton
from jflt.languages.machine import Word

# Work is counted in numbers computed, so that where it ends does not depend on a clock.
_WORK = 3e9  # at an effort of 1
# These are the shares of it for one batch of walks, for the forecasts, for one attempt at a proof,
# and for the last and longest walks.
_WALK_SHARE, _FORECAST_SHARE, _ATTEMPT_SHARE, _PUMPING_SHARE = 0.015, 0.05, 0.2, 0.15
_LEAST_WALK_WORK = 3e7  # Even the least effort takes the first walks of a small network.

_DEPTHS = 2, 4, 6, 8  # The attempts that cut boxes take these in turn.
_FIRST_BOXES = 8  # for each state of the language's automaton
_MORE_BOXES = 1.3  # Each attempt has this many times the boxes of the one before.
_MAX_STATES = 4_096  # of an automaton that remembers symbols
_LONGEST_WINDOW = 4
_DEEPEST_WITH_HISTORY = 3
_ROUNDS_BETWEEN_TRIALS = 8
_CORNERS = 16  # from each box, in a trial
_LARGEST_ARRAY = 30_000_000  # numbers, in a step from a single box
# Pairs of a number of walks and their steps: all before the first attempt, and one after each.
_FIRST_WALKS = (64, 20), (256, 20), (256, 100), (128, 600), (64, 3_000), (512, 30), (512, 8)
_LATER_WALKS = (512, 30), (1_024, 6), (256, 100), (1_024, 12), (64, 1_000)

_GROWING = "jflt found no region of hidden states in which the model stays and is always right"
_LOOSE = (
    "its hidden states stay in a known region, but the bounds on its outputs there are too loose"
)

_log = logging.getLogger("jflt.proofs")


class Limits(NamedTuple):
    """How far a search may go.

    Attributes:
        max_length: The longest mistake to look for.
        effort: Multiplies the work that is allowed.
        seconds: After this much CPU time, nothing new is started.
    """

    max_length: int
    effort: float = 1.0
    seconds: float = math.inf


class Found(NamedTuple):
    """The result of a search. Exactly one field is set.

    Attributes:
        certificate: A proof that the checker has passed.
        mistake: A word that the real network gets wrong.
        obstacle: A phrase that says why there is no proof.
    """

    certificate: Certificate | None = None
    mistake: Word | None = None
    obstacle: str | None = None


def find(
    recurrence: Recurrence,
    automaton: Automaton,
    limits: Limits,
    confirm: Callable[[Sequence[Word]], Word | None],
) -> Found:
    """Looks by turns for a mistake and for a proof.

    Args:
        recurrence: The network.
        automaton: The right outputs.
        limits: How far the search may go.
        confirm: Runs words on the real network, and returns one that it gets wrong, or None.
    """
    deadline = time.process_time() + limits.seconds
    # The matrices are small, and threads that wait for each other cost far more than they save.
    with np.errstate(all="ignore"), threadpool_limits(1, "blas"):
        search = _Search(recurrence, automaton, limits.max_length, limits.effort * _WORK)
        for proposal in search.proposals():
            if isinstance(proposal, Certificate):
                return Found(certificate=proposal)
            if (mistake := confirm(proposal)) is not None:
                return Found(mistake=mistake)
            if time.process_time() > deadline:
                return Found(obstacle="the time for a quick attempt ran out")
    return Found(obstacle=search.obstacle)


_Proposals = Iterator[Certificate | list[Word]]  # a verified proof, or words that may be mistakes


class _Search:
    """The order in which `find` tries things, and the work that is left for them.

    Attributes:
        obstacle: Why no proof has been found so far.
    """

    def __init__(
        self, recurrence: Recurrence, automaton: Automaton, max_length: int, budget: float
    ) -> None:
        self._recurrence, self._automaton, self._budget = recurrence, automaton, budget
        self._simulator = Simulator(recurrence)
        self._explorer = Explorer(self._simulator, automaton, max_length)
        self._work_before = recurrence.work
        self.obstacle = f"a state of {recurrence.features:,} numbers is too large for this effort"

    @property
    def _work(self) -> int:
        return self._simulator.work + self._recurrence.work - self._work_before

    def proposals(self) -> _Proposals:
        """Yields what it finds, from the cheapest to find to the dearest."""
        for walks, steps in _FIRST_WALKS:
            yield self._explore(walks, steps)
        yield pump_where_forecast_wrong(self._explorer, _FORECAST_SHARE * self._budget)
        yield from self._pump(_PUMPING_SHARE / 4)

        if unsupported := self._recurrence.unsupported:
            self.obstacle = f"its step uses {' and '.join(unsupported)}, which proofs do not cover"
        elif self._recurrence.numbers_in_a_set(0) < min(_LARGEST_ARRAY, self._budget / 1_000):
            yield from self._attempts(until=(1 - _PUMPING_SHARE) * self._budget)
        yield from self._pump(_PUMPING_SHARE)

    def _pump(self, share: float) -> _Proposals:
        """Looks for a drift that no forecast has caught, on a few very long walks."""
        known = len(self._explorer.states)
        yield self._explore(NARROW, self._explorer.max_length, share * self._budget)
        yield self._explorer.branch_off(known)

    def _explore(self, walks: int, steps: int, work: float = 0) -> list[Word]:
        """Takes some walks, but fewer or shorter ones if they would need more than this work."""
        work = work or max(_WALK_SHARE * self._budget, _LEAST_WALK_WORK)
        needed = self._simulator.work_of(walks, steps)
        walks = min(walks, max(NARROW, int(walks * work / needed)))
        steps = min(steps, 1 + int(steps * work / self._simulator.work_of(walks, steps)))
        return self._explorer.explore(walks, steps)

    def _attempts(self, until: float) -> _Proposals:
        """Lets the two ways to smaller boxes take turns, so that each gets half of the work."""
        window = self._window()
        spent = {self._by_history(window, until): 0, self._by_cuts(window, until): 0}
        while spent and (before := self._work) < until:
            way = min(spent, key=spent.__getitem__)
            proposal = next(way, None)
            spent[way] += self._work - before
            if proposal is None:
                del spent[way]
            else:
                yield proposal

    def _by_cuts(self, history: int, until: float) -> _Proposals:
        explorer, max_depth = self._explorer, max(_DEPTHS)
        automaton = self._remembering(history)
        assert automaton is not None
        partition = Partition(self._simulator, automaton)
        for depth, walks in zip(itertools.cycle(_DEPTHS), itertools.cycle(_LATER_WALKS)):
            if (depth := min(depth, max_depth)) < 1:
                return
            partition.enclose(explorer.hidden, explorer.states_in(automaton))
            min_boxes = _FIRST_BOXES * len(self._automaton.arcs)
            partition.refine(max(min_boxes, int(_MORE_BOXES * partition.size)))
            boxes = partition.certificate(self._recurrence.digest, depth=depth, history=history)
            closure = Closure(self._recurrence, automaton, boxes)
            with self._attempt(boxes, closure, until):
                closure.run()
            if closure.is_closed and not checker.flaw(boxes, self._recurrence, self._automaton):
                yield boxes

            candidates = self._explore(*walks) + self._follow(closure, partition)
            if closure.failures:
                failed_boxes = np.concatenate([failure.boxes for failure in closure.failures])
                partition.split(failed_boxes, most=1 + partition.size // 2)
            else:  # The attempt ran out of work, so later ones follow fewer symbols.
                max_depth = depth - 1
            yield candidates

    def _by_history(self, history: int, until: float) -> _Proposals:
        """Closes the boxes first, and only then has their outputs judged, piece by piece."""
        recurrence, depth = self._recurrence, 1
        while history <= checker.MAX_HISTORY and (automaton := self._remembering(history)):
            partition = Partition(self._simulator, automaton)
            partition.enclose(self._explorer.hidden, self._explorer.states_in(automaton))
            limits = {"depth": depth, "history": history, "halvings": checker.MAX_HALVINGS}
            boxes = partition.certificate(recurrence.digest, **limits)
            closure, is_proof = Closure(recurrence, automaton, boxes), False
            with self._attempt(boxes, closure, until):
                while not closure.failures and self._corners_are_right(boxes, automaton):
                    if closure.is_closed:
                        self.obstacle = _LOOSE
                        is_proof = not checker.flaw(boxes, recurrence, self._automaton)
                        break
                    closure.run(closure.rounds + _ROUNDS_BETWEEN_TRIALS)
            yield boxes if is_proof else []
            if closure.rounds and not closure.is_closed and depth < _DEEPEST_WITH_HISTORY:
                depth += 1  # A state that turns may come back into its box only after a few steps.
            else:
                depth, history = 1, history + 1 + history // 5

    def _corners_are_right(self, boxes: Certificate, automaton: Automaton) -> bool:
        """Tries some corners of each box. If one has a wrong output, no bounds could help."""
        rng = np.random.default_rng(0)
        rows, symbols = np.nonzero(automaton.arcs[boxes.state[boxes.boxes]] != UNASKED)
        chosen = rng.integers(len(rows), size=min(_CORNERS * len(rows), _MAX_STATES))
        leaves, symbols = boxes.boxes[rows[chosen]], symbols[chosen]
        is_low = rng.random((len(boxes.low), len(leaves))) < 0.5
        corners = np.where(is_low, boxes.low[:, leaves], boxes.high[:, leaves])
        _, logits = self._simulator.run(corners, symbols[None])
        reached = automaton.arcs[boxes.state[leaves], symbols]
        return bool(outputs.is_right(Ranges.exactly(logits[:, 0]), automaton, reached).all())

    def _remembering(self, history: int) -> Automaton | None:
        return self._automaton.remembering(history, max(_MAX_STATES, len(self._automaton.arcs)))

    @contextlib.contextmanager
    def _attempt(self, boxes: Certificate, closure: Closure, until: float) -> Iterator[None]:
        """Ends one attempt when its work runs out, and notes what stood in its way."""
        recurrence, before = self._recurrence, self._work
        recurrence.max_work = recurrence.work + min(until - before, _ATTEMPT_SHARE * self._budget)
        try:
            with contextlib.suppress(OutOfWork):
                yield
        finally:
            recurrence.max_work = math.inf
        # The obstacle is that of the attempt which came furthest.
        if self.obstacle != _LOOSE and (closure.failures or closure.rounds > 1):
            self.obstacle = _GROWING
        shape = len(boxes.boxes), boxes.history, boxes.depth, boxes.halvings
        _log.debug(
            "%d boxes, history %d, depth %d, halvings %d: %d rounds, %d failures, work %.2g",
            *(*shape, closure.rounds, len(closure.failures), self._work - before),
        )

    def _follow(self, closure: Closure, partition: Partition) -> list[Word]:
        """Follows the first failure from the last point in its first box, or from the start."""
        if not closure.failures:
            return []
        first = closure.failures[0]
        points = np.flatnonzero(partition.leaves == first.boxes[0])
        return self._explorer.follow(points[-1] if len(points) else 0, first.word)

    def _window(self) -> int:
        """Counts the symbols that the state simply stores, as a short convolution's cache does.

        A feature is of that kind if the same few symbols give it the same value from any point. A
        box that mixed its values would be of no use.
        """
        hidden, width = self._explorer.hidden, WIDE
        states = hidden[:, np.linspace(0, hidden.shape[1] - 1, width).astype(int)]
        settled = []
        for token in np.arange(_LONGEST_WINDOW + 1) % self._automaton.arcs.shape[1]:
            settled.append(np.sum(np.ptp(states, axis=1) == 0))
            states, _ = self._simulator.run(states, np.full((1, width), token))
        window = int(np.argmax(settled))
        while not self._remembering(window):
            window -= 1
        return window
