"""The deterministic machine, from which membership, targets and counts are derived."""

import abc
import itertools
from collections.abc import Collection, Hashable, Mapping
from typing import Any

Word = tuple[int, ...]  # symbols, as indices into the alphabet
State = Any  # anything hashable; None is the dead state


class Machine(abc.ABC):
    """Reads a word symbol by symbol, and dies exactly when no member extends what it has read."""

    alphabet: tuple[str, ...]
    start: State

    @abc.abstractmethod
    def step(self, state: State, symbol: int) -> State | None:
        """The state after `symbol`, or None if no member continues that way."""

    @abc.abstractmethod
    def accepts(self, state: State) -> bool:
        """Whether a word that ends in this live state is a member."""

    def counters(self, state: State) -> tuple[int, ...]:
        """What a probe may look for in a model, if the machine counts anything."""
        return ()

    def trace(self, live_word: Word) -> list[State]:
        """The state after each symbol."""
        return list(itertools.accumulate(live_word, self.step, initial=self.start))[1:]

    def run(self, word: Word) -> State | None:
        state = self.start
        for symbol in word:
            if state is None:
                break
            state = self.step(state, symbol)
        return state


class Dfa(Machine):
    """A finite automaton, trimmed so that states that cannot reach acceptance are dead."""

    def __init__(
        self,
        alphabet: Collection[str],
        arcs: Mapping[Any, Mapping[str, Hashable]],
        accepting: Collection[Hashable],
    ) -> None:
        """`arcs[state][symbol]` is the next state; the first state listed is the start."""
        self.alphabet = tuple(alphabet)
        self._accepting = frozenset(accepting)
        live = set(accepting)
        while grown := {s for s in arcs if s not in live and live & set(arcs[s].values())}:
            live |= grown
        self._arcs = {
            (state, self.alphabet.index(symbol)): target
            for state in arcs
            for symbol, target in arcs[state].items()
            if target in live
        }
        first = next(iter(arcs))
        self.start = first if first in live else None

    def step(self, state: State, symbol: int) -> State | None:
        return self._arcs.get((state, symbol))

    def accepts(self, state: State) -> bool:
        return state in self._accepting
