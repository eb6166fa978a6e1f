"""Judges a one-layer Transformer on every string of each length, by the counts of its symbols.

Such a model's output depends only on those counts and on the last token; see `one_layer.py`. So all
prefixes with the same counts and the same state of the language's machine are one *node* of a
graph, and an *edge* adds one symbol. Grading an edge grades every string that ends with it. The
graph grows only as a power of the length, while the number of strings grows exponentially.

Strings are paths in this graph. So counting the paths with no wrong edge gives the exact accuracy.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from jflt._base.parsing import Record
from jflt._base.progress import reported
from jflt.analysis.proofs.one_layer import PROBABLY_RIGHT, PROBABLY_WRONG, RIGHT, WRONG, OneLayer
from jflt.analysis.specification import UNASKED, Specification
from jflt.languages.machine import Word
from jflt.tasks.rows import ScoredAt

# Work is counted in edges of a model of width 8, so that where it ends does not depend on a clock.
_FINE_EDGE_COST = 60  # of an edge that needs the fine bounds
_ARC_COST = 30  # of following one arc of the language's machine
_CALL_COST = 3_000  # the fixed cost of one length, and of one call for fine bounds
_ALMOST_ALL = 1 - 1e-12  # No accuracy is given as more than this, unless every string is right.
_MAX_NODES = 2_000_000  # at one length
# Right paths are counted three times, once with each of these as the worst grade that is allowed.
# The counts give the lower bound on the accuracy, its best estimate, and its upper bound.
_MIN_GRADES = np.array([RIGHT, PROBABLY_RIGHT, PROBABLY_WRONG])[:, None]


@dataclasses.dataclass
class Counted:
    """What counting found.

    Attributes:
        right_to: Up to this length, every output is right by more than its rounding.
        reached: The last length that was judged.
        candidates: Words on which an output is wrong or probably wrong, the shortest first.
        accuracy: For each length that has members, the `accuracy` on them, from `low` to `high`.
    """

    right_to: int
    reached: int
    candidates: list[Word]
    accuracy: list[Record]


class _Level(NamedTuple):
    """The nodes at one length, or the edges that lead to them.

    Attributes:
        counts: float32 [kinds, nodes], how often each kind of token has been read.
        states: [nodes], the state of the language's machine.
        paths: [3, nodes], the right paths to each node, under each of `_MIN_GRADES`. All are
            scaled by one factor at each length, or they would overflow.
    """

    counts: np.ndarray
    states: np.ndarray
    paths: np.ndarray


class _States:
    """The states of a specification that have been met so far, as arrays.

    Attributes:
        arcs: [expanded states, symbols], the next state, or UNASKED.
        targets: bool [columns, states].
        accepting: bool [states].
    """

    def __init__(self, spec: Specification) -> None:
        self._spec = spec
        self.arcs = np.zeros((0, len(spec.task.language.alphabet)), int)
        self.targets = np.zeros((len(spec.task.outputs.names), 0), bool)
        self.accepting = np.zeros(0, bool)
        self._label_new_states()

    def expand(self) -> int:
        """Follows one more symbol from every state, and says how many arcs that took."""
        new = [self._spec.successors(n) for n in range(len(self.arcs), len(self.accepting))]
        self.arcs = np.vstack([self.arcs, *new])
        self._label_new_states()
        return len(new) * self.arcs.shape[1]

    def _label_new_states(self) -> None:
        if new := range(len(self.accepting), self._spec.size):
            self.targets = np.hstack([self.targets, np.array(list(map(self._spec.target, new))).T])
            self.accepting = np.append(self.accepting, list(map(self._spec.accepts, new)))


def count(layer: OneLayer, spec: Specification, max_length: int, budget: float) -> Counted:
    """Grades the model's output on every string, in order of length.

    Args:
        layer: The model.
        spec: The right outputs.
        max_length: The last length to judge.
        budget: The work that is allowed, in edges. If the next length would exceed it, counting
            stops early and returns what it has.
    """
    return _Search(layer, spec, budget).run(max_length)


class _Search:
    """Builds the graph one length at a time, and keeps only the nodes of the latest."""

    def __init__(self, layer: OneLayer, spec: Specification, budget: float) -> None:
        self._layer, self._task, self._machine = layer, spec.task, _States(spec)
        self._budget, self._edge_cost = budget, max(1, (layer.width / 8) ** 1.25)
        # For each length, one edge into each node, from which a word can be spelled. They are
        # dropped once a word is known that is certainly wrong.
        self._origins: list[np.ndarray] | None = []
        self._found = Counted(-1, 0, [], [])

    def run(self, max_length: int) -> Counted:
        """Judges the empty string and then each length, up to `max_length` or the budget's end."""
        layer, task, found = self._layer, self._task, self._found
        nodes = _Level(np.zeros((layer.kinds, 1), np.float32), np.zeros(1, int), np.ones((3, 1)))
        grades = np.array([RIGHT])
        if task.vocabulary.bos:
            start = layer.kind(task.vocabulary.size - 1, 0)
            nodes.counts[start] = 1
            if task.layout.scored_at is ScoredAt.END:
                grades = self._grade(nodes, np.array([start]))
        if grades[0] == RIGHT:
            found.right_to = 0
        elif grades[0] < PROBABLY_RIGHT:
            found.candidates.append(())

        all_paths: np.ndarray = np.ones(1)  # the paths to each state, right or wrong
        # For each of the three counts, this flags the states that some wrong string leads to.
        spoiled = np.zeros((3, 1), bool)
        for length in reported(range(1, max_length + 1), "Checking all strings of each length"):
            self._budget -= _CALL_COST + _ARC_COST * self._machine.expand()
            arcs, accepting = self._machine.arcs, self._machine.accepting
            if not self._can_afford(nodes, length):
                break
            nodes, right, newly_spoiled = self._advance(nodes, length)
            sources, symbols = np.nonzero(arcs != UNASKED)
            if task.layout.scored_at is ScoredAt.EVERY_SYMBOL:
                counts, edges = np.nonzero(spoiled[:, sources])
                newly_spoiled[counts, arcs[sources[edges], symbols[edges]]] = True
            spoiled = newly_spoiled
            all_paths = np.bincount(arcs[sources, symbols], all_paths[sources], len(accepting))
            found.reached = length
            if members := all_paths[accepting].sum():
                # One wrong string among very many is lost in the rounding, but must still show.
                most = np.where(spoiled[:, accepting].any(axis=1), _ALMOST_ALL, 1)
                low, accuracy, high = np.minimum((right / members).round(12), most).tolist()
                point = {"length": length, "accuracy": accuracy, "low": low, "high": high}
                found.accuracy.append(point)
            scale = 2.0 ** -np.frexp(all_paths.max())[1]  # A power of two loses no digit.
            all_paths, nodes = scale * all_paths, nodes._replace(paths=scale * nodes.paths)
        return found

    def _can_afford(self, nodes: _Level, length: int) -> bool:
        """Charges for the next length's edges, and says whether the work and the sizes allow it."""
        self._budget -= self._edge_cost * np.count_nonzero(
            self._machine.arcs[nodes.states] != UNASKED
        )
        # `_merge` packs a node's state and counts into one 64-bit integer.
        keys = (length + 2) ** (self._layer.kinds - 1) * len(self._machine.accepting)
        is_small = len(nodes.states) <= _MAX_NODES and (keys < 2**63 or not len(nodes.states))
        return bool(self._budget > 0 and is_small)

    def _advance(self, nodes: _Level, length: int) -> tuple[_Level, np.ndarray, np.ndarray]:
        """Judges the edges of this length.

        Returns:
            The new nodes, the three counts of the members that are right, and for each of those
            counts a flag for each state that a wrong edge leads to.
        """
        found, arcs = self._found, self._machine.arcs[nodes.states].T
        origins = np.flatnonzero(arcs != UNASKED)  # Each is a symbol and a node, in one number.
        symbols, sources = np.divmod(origins, max(1, len(nodes.states)))
        position = self._task.vocabulary.start_tokens + length - 1
        last = self._layer.kind(0, position) + symbols
        counts = nodes.counts.take(sources, axis=1)
        counts[last, np.arange(len(last))] += 1
        edges = _Level(counts, arcs.ravel()[origins], nodes.paths.take(sources, axis=1))
        grades = self._grade(edges, last) if len(last) else np.zeros(0, np.int8)
        if found.right_to == length - 1 and (grades == RIGHT).all():
            found.right_to = length
        if self._origins is not None and grades.min(initial=RIGHT) < PROBABLY_RIGHT:
            worst = grades.argmin()
            found.candidates.append((*self._word_to(sources[worst]), int(symbols[worst])))
            if grades[worst] == WRONG:
                self._origins = None

        right = np.where(grades >= _MIN_GRADES, edges.paths, 0.0)
        members = right @ self._machine.accepting[edges.states]
        spoiled = np.zeros((3, len(self._machine.accepting)), bool)
        which, wrong = np.nonzero(grades < _MIN_GRADES)
        spoiled[which, edges.states[wrong]] = True
        kept = np.arange(len(grades))
        if self._task.layout.scored_at is ScoredAt.EVERY_SYMBOL:
            # One wrong position spoils every string that goes on from it.
            edges, kept = edges._replace(paths=right), np.flatnonzero(grades != WRONG)
        nodes, firsts = self._merge(edges, kept, length)
        if self._origins is not None:
            self._origins.append(origins[firsts].astype(np.int32))
        return nodes, members, spoiled

    def _grade(self, edges: _Level, last: np.ndarray) -> np.ndarray:
        """Grades all edges with the coarse bounds, and the undecided ones again with the fine."""
        targets = self._machine.targets.take(edges.states, axis=1)
        grades = self._layer.coarse_grades(edges.counts, last, targets)
        undecided = np.flatnonzero((grades > WRONG) & (grades < RIGHT))
        if len(undecided):
            self._budget -= self._edge_cost * (_CALL_COST + _FINE_EDGE_COST * len(undecided))
            counts = edges.counts[:, undecided].astype(float)
            grades[undecided] = self._layer.fine_grades(
                counts, last[undecided], targets[:, undecided]
            )
        return grades

    def _merge(self, edges: _Level, kept: np.ndarray, length: int) -> tuple[_Level, np.ndarray]:
        """Joins the `kept` edges into nodes, and also returns one of the edges into each node."""
        keys = edges.states[kept]
        for counts in edges.counts[:-1]:  # The last count follows from the others.
            keys = keys * (length + 2) + counts[kept].astype(int)
        order = np.argsort(keys, kind="stable")
        starts, kept = np.flatnonzero(np.diff(keys[order], prepend=-1)), kept[order]
        paths = np.add.reduceat(edges.paths.take(kept, axis=1), starts, axis=1)
        firsts = kept[starts]
        return _Level(edges.counts.take(firsts, axis=1), edges.states[firsts], paths), firsts

    def _word_to(self, node: int) -> Word:
        """Spells one path to a node of the latest length."""
        assert self._origins is not None
        word = []
        for length in reversed(range(len(self._origins))):
            before = len(self._origins[length - 1]) if length else 1
            symbol, node = divmod(int(self._origins[length][node]), before)
            word.append(symbol)
        return tuple(reversed(word))
