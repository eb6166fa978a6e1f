"""Judges a one-layer Transformer on every string of each length, by the counts of its symbols.

Prefixes with the same counts and the same state of the machine are one node, and an edge adds a
symbol. So the work grows as a power of the length, and the strings are paths that can be counted.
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
_FINE_EDGE, _STATE, _LENGTH = 60, 30, 3_000
_MOST_NODES = 2_000_000  # at one length
# Paths are counted three times: if every grade on them is at least the first, second and third.
_ENOUGH = np.array([RIGHT, PROBABLY_RIGHT, PROBABLY_WRONG])[:, None]


@dataclasses.dataclass
class Counted:
    right_to: int  # Up to this length, every output is right by more than its rounding.
    reached: int
    candidates: list[Word]  # The shortest come first.
    accuracy: list[Record]  # on the members of each length


class _Level(NamedTuple):
    """The nodes at one length, or the edges that lead to them."""

    counts: np.ndarray  # float32 [kinds, nodes]
    states: np.ndarray
    paths: np.ndarray  # [3, nodes], on a scale that is common to one length


class _States:
    """The part of a specification that has been met, as arrays."""

    def __init__(self, spec: Specification) -> None:
        self._spec = spec
        self.arcs = np.zeros((0, len(spec.task.language.alphabet)), int)
        self.targets = np.zeros((len(spec.task.outputs.names), 0), bool)
        self.accepting = np.zeros(0, bool)
        self._label_the_new()

    def expand(self) -> int:
        """Follows one more symbol from every state, and says how many arcs that took."""
        new = [self._spec.successors(n) for n in range(len(self.arcs), len(self.accepting))]
        self.arcs = np.vstack([self.arcs, *new])
        self._label_the_new()
        return len(new) * self.arcs.shape[1]

    def _label_the_new(self) -> None:
        if new := range(len(self.accepting), self._spec.size):
            self.targets = np.hstack([self.targets, np.array(list(map(self._spec.target, new))).T])
            self.accepting = np.append(self.accepting, list(map(self._spec.accepts, new)))


def count(layer: OneLayer, spec: Specification, longest: int, budget: float) -> Counted:
    """Stops early, with what it has, where the next length would exceed the budget."""
    return _Search(layer, spec, budget).run(longest)


class _Search:
    def __init__(self, layer: OneLayer, spec: Specification, budget: float) -> None:
        self._layer, self._task, self._machine = layer, spec.task, _States(spec)
        self._budget, self._weight = budget, max(1, (layer.width / 8) ** 1.25)
        self._origins: list[np.ndarray] | None = []  # of each length's nodes, until one is wrong
        self._found = Counted(-1, 0, [], [])

    def run(self, longest: int) -> Counted:
        layer, task, found = self._layer, self._task, self._found
        nodes = _Level(np.zeros((layer.kinds, 1), np.float32), np.zeros(1, int), np.ones((3, 1)))
        grades = np.array([RIGHT])
        if task.vocabulary.bos:
            nodes.counts[start := layer.kind(task.vocabulary.size - 1, 0)] = 1
            if task.layout.scored_at is ScoredAt.END:
                grades = self._grade(nodes, np.array([start]))
        found.right_to += int(grades[0] == RIGHT)
        found.candidates += [()] * int(grades[0] < PROBABLY_RIGHT)
        everything: np.ndarray = np.ones(1)  # the paths to each state, right or wrong
        for length in reported(range(1, longest + 1), "Counting to each length"):
            self._budget -= _LENGTH + _STATE * self._machine.expand()
            arcs, accepting = self._machine.arcs, self._machine.accepting
            if not self._can_afford(nodes, length):
                break
            nodes, right = self._advance(nodes, length)
            sources, symbols = np.nonzero(arcs != UNASKED)
            everything = np.bincount(arcs[sources, symbols], everything[sources], len(accepting))
            found.reached = length
            if members := everything[accepting].sum():
                low, accuracy, high = np.minimum(right / members, 1).round(12).tolist()
                point = {"length": length, "accuracy": accuracy, "low": low, "high": high}
                found.accuracy.append(point)
            scale = 2.0 ** -np.frexp(everything.max())[1]  # A power of two loses no digit.
            everything, nodes = scale * everything, nodes._replace(paths=scale * nodes.paths)
        return found

    def _can_afford(self, nodes: _Level, length: int) -> bool:
        self._budget -= self._weight * np.count_nonzero(self._machine.arcs[nodes.states] != UNASKED)
        keys = (length + 2) ** (self._layer.kinds - 1) * len(self._machine.accepting)
        is_small = len(nodes.states) <= _MOST_NODES and (keys < 2**63 or not len(nodes.states))
        return bool(self._budget > 0 and is_small)

    def _advance(self, nodes: _Level, length: int) -> tuple[_Level, np.ndarray]:
        """Gives the nodes at this length, and the three counts of the members that are right."""
        found, arcs = self._found, self._machine.arcs[nodes.states].T
        origins = np.flatnonzero(arcs != UNASKED)  # Each is a symbol and a node, in one number.
        symbols, sources = np.divmod(origins, max(1, len(nodes.states)))
        last = self._layer.kind(0, length - 1 + self._task.vocabulary.bos) + symbols
        counts = nodes.counts.take(sources, axis=1)
        counts[last, np.arange(len(last))] += 1
        edges = _Level(counts, arcs.ravel()[origins], nodes.paths.take(sources, axis=1))
        grades = self._grade(edges, last) if len(last) else np.zeros(0, np.int8)
        if found.right_to == length - 1 and (grades == RIGHT).all():
            found.right_to = length
        if self._origins is not None and grades.min(initial=RIGHT) < PROBABLY_RIGHT:
            worst = grades.argmin()
            found.candidates.append((*self._word(sources[worst]), int(symbols[worst])))
            self._origins = None if grades[worst] == WRONG else self._origins

        right = edges.paths * (grades >= _ENOUGH)
        members = right @ self._machine.accepting[edges.states]
        kept = np.arange(len(grades))
        if (
            self._task.layout.scored_at is ScoredAt.EVERY_SYMBOL
        ):  # One wrong position spoils all that follows it.
            edges, kept = edges._replace(paths=right), np.flatnonzero(grades != WRONG)
        nodes, firsts = self._merge(edges, kept, length)
        if self._origins is not None:
            self._origins.append(origins[firsts].astype(np.int32))
        return nodes, members

    def _grade(self, edges: _Level, last: np.ndarray) -> np.ndarray:
        targets = self._machine.targets.take(edges.states, axis=1)
        grades = self._layer.coarsely(edges.counts, last, targets)
        close = np.flatnonzero((grades > WRONG) & (grades < RIGHT))
        if len(close):
            self._budget -= self._weight * (_LENGTH + _FINE_EDGE * len(close))
            counts = edges.counts[:, close].astype(float)
            grades[close] = self._layer.finely(counts, last[close], targets[:, close])
        return grades

    def _merge(self, edges: _Level, kept: np.ndarray, length: int) -> tuple[_Level, np.ndarray]:
        """Also gives one of the edges into each node. The last count follows from the others."""
        keys = edges.states[kept]
        for counts in edges.counts[:-1]:
            keys = keys * (length + 2) + counts[kept].astype(int)
        order = np.argsort(keys, kind="stable")
        starts, kept = np.flatnonzero(np.diff(keys[order], prepend=-1)), kept[order]
        paths, firsts = (
            np.add.reduceat(edges.paths.take(kept, axis=1), starts, axis=1),
            kept[starts],
        )
        return _Level(edges.counts.take(firsts, axis=1), edges.states[firsts], paths), firsts

    def _word(self, node: int) -> Word:
        """Spells one path to a node of the latest length."""
        assert self._origins is not None
        word = []
        for length in reversed(range(len(self._origins))):
            before = len(self._origins[length - 1]) if length else 1
            symbol, node = divmod(int(self._origins[length][node]), before)
            word.append(symbol)
        return tuple(reversed(word))
