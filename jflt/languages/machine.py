"""The deterministic machine, from which membership, targets and counts are derived."""

import abc
import itertools
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jflt._base.errors import UsageError

Word = tuple[int, ...]  # symbols, as indices into the alphabet
State = Any  # anything hashable; None is the dead state

MAX_SYMBOLS = 1_024


def checked_alphabet(given: str | Iterable[str]) -> tuple[str, ...]:
    """Text is one symbol a character, or, if it has spaces, tokens between them."""
    symbols = tuple(given.split() if isinstance(given, str) and " " in given.strip() else given)
    if not 1 <= len(symbols) <= MAX_SYMBOLS:
        raise UsageError(f"an alphabet has 1 to {MAX_SYMBOLS:,} symbols, not {len(symbols):,}.")
    if not all(isinstance(symbol, str) and symbol for symbol in symbols):
        raise UsageError("the symbols of an alphabet must be non-empty strings.")
    if len(set(symbols)) < len(symbols) or "END" in symbols:
        raise UsageError("an alphabet must not repeat a symbol, nor hold END.")
    if any(len(s) > 1 for s in symbols) and any(s.split() != [s] for s in symbols):
        raise UsageError("tokens are written with spaces between them, so they cannot hold any.")
    return symbols


class Machine(abc.ABC):
    """Reads a word symbol by symbol, and dies exactly when no member extends what it has read."""

    alphabet: tuple[str, ...]
    start: State

    @abc.abstractmethod
    def step(self, state: State, symbol: int) -> State | None:
        """Gives the state after `symbol`, or None if no member continues that way."""

    @abc.abstractmethod
    def accepts(self, state: State) -> bool:
        """Says whether a word that ends in this live state is a member."""

    def allows(self, state: State, symbol: int) -> bool:
        """Says whether some member continues with `symbol`."""
        return self.step(state, symbol) is not None

    def is_neutral(self, symbol: int) -> bool:
        """Says whether the symbol is known to leave every state as it is, as 0 does in parity."""
        return False

    def counters(self, state: State) -> tuple[int, ...]:
        """Gives what a probe may look for in a model, if the machine counts anything."""
        return ()

    def trace(self, live_word: Word) -> list[State]:
        """Gives the state after each symbol."""
        return list(itertools.accumulate(live_word, self.step, initial=self.start))[1:]

    def live_prefix(self, word: Word) -> Word:
        """Cuts the word before the first symbol after which no member can follow."""
        state = self.start
        for length, symbol in enumerate(word):
            if (state := self.step(state, symbol)) is None:
                return word[:length]
        return word

    def is_member(self, word: Word) -> bool:
        return (state := self.run(word)) is not None and self.accepts(state)

    def run(self, word: Word) -> State | None:
        state = self.start
        for symbol in word:
            if state is None:
                break
            state = self.step(state, symbol)
        return state


class Foreseeing(Machine):
    """A machine whose steps are dear, and which knows the legal symbols without trying each."""

    @abc.abstractmethod
    def legal_after_each(self, words: Sequence[Word]) -> np.ndarray:
        """Gives uint8 [positions of all words, symbols + END]."""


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
        sources: dict[Hashable, set[Hashable]] = {}
        for state, row in arcs.items():
            for target in row.values():
                sources.setdefault(target, set()).add(state)
        live, frontier = set(accepting), set(accepting)
        while frontier:
            frontier = {source for state in frontier for source in sources.get(state, ())} - live
            live |= frontier
        index = {symbol: number for number, symbol in enumerate(self.alphabet)}
        self._arcs = {
            (state, index[symbol]): target
            for state in arcs
            for symbol, target in arcs[state].items()
            if target in live
        }
        self.states = [state for state in dict.fromkeys([*arcs, *accepting]) if state in live]
        first = next(iter(arcs))
        self.start = first if first in live else None

    def step(self, state: State, symbol: int) -> State | None:
        return self._arcs.get((state, symbol))

    def accepts(self, state: State) -> bool:
        return state in self._accepting

    def is_neutral(self, symbol: int) -> bool:
        return all(self.step(state, symbol) == state for state in self.states)


class UnknownMachine(Machine):
    """Stands for a language whose members are not known here: that of a file, or one in code."""

    start = 0

    def __init__(self, alphabet: Sequence[str], why: str, columns: Sequence[str] = ()) -> None:
        self.alphabet, self.why = tuple(alphabet), why
        self.columns = tuple(columns)  # of a file's own labels

    def step(self, state: State, symbol: int) -> State | None:
        raise UsageError(self.why)

    def accepts(self, state: State) -> bool:
        raise UsageError(self.why)
