"""Finite automata as tables: building, minimising and combining them within a size limit."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from jflt._base.errors import UsageError
from jflt.languages.machine import Dfa, State

MAX_STATES = 10_000
_MAX_ARCS = 1_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A complete automaton that starts in state 0. It has a dead state if it needs one."""

    alphabet: tuple[str, ...]
    arcs: np.ndarray  # [states, symbols]
    accepting: np.ndarray  # [states]

    def complement(self) -> "Table":
        return dataclasses.replace(self, accepting=~self.accepting)

    def to_dfa(self) -> Dfa:
        rows = enumerate(self.arcs.tolist())
        arcs = {state: dict(zip(self.alphabet, row, strict=True)) for state, row in rows}
        return Dfa(self.alphabet, arcs, np.flatnonzero(self.accepting).tolist())


def most_states(symbols: int) -> int:
    """Gives the limit for a table over so many symbols, not counting its dead state."""
    return min(MAX_STATES, _MAX_ARCS // symbols)


def explore(
    alphabet: Sequence[str],
    start: Hashable,
    successors: Callable[[Any], Iterable[Hashable]],
    accepts: Callable[[Any], bool],
) -> Table:
    """Numbers the reachable states breadth first. `successors` gives one for each symbol."""
    states, numbers, arcs = [start], {start: 0}, []
    limit = most_states(len(alphabet))
    for state in states:
        targets = list(successors(state))
        for target in targets:
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
        arcs.append([numbers[target] for target in targets])
        if len(states) > limit + 1:
            raise UsageError(
                f"this language's automaton needs more than {limit:,} states, the limit."
            )
    return Table(tuple(alphabet), np.array(arcs), np.array([bool(accepts(s)) for s in states]))


def from_steps(
    alphabet: Sequence[str],
    start: State,
    step: Callable[[State, str], State],
    accepts: Callable[[State], bool],
) -> Table:
    """Gives the minimal automaton of a finite machine, whose step gives None where it dies."""
    return minimize(
        explore(
            alphabet,
            start,
            lambda state: [None if state is None else step(state, symbol) for symbol in alphabet],
            lambda state: state is not None and accepts(state),
        )
    )


def table_of(dfa: Dfa, alphabet: Sequence[str] | None = None) -> Table:
    """Gives the minimal table, perhaps over more symbols, which are then never legal."""
    own = {symbol: index for index, symbol in enumerate(dfa.alphabet)}

    def step(state: State, symbol: str) -> State:
        return dfa.step(state, own[symbol]) if symbol in own else None

    return from_steps(alphabet or dfa.alphabet, dfa.start, step, dfa.accepts)


def combine(first: Dfa, second: Dfa, operation: Callable[[bool, bool], bool]) -> Table:
    alphabet = tuple(dict.fromkeys(first.alphabet + second.alphabet))
    a, b = table_of(first, alphabet), table_of(second, alphabet)
    product = explore(
        alphabet,
        (0, 0),
        lambda pair: zip(a.arcs[pair[0]].tolist(), b.arcs[pair[1]].tolist(), strict=True),
        lambda pair: operation(bool(a.accepting[pair[0]]), bool(b.accepting[pair[1]])),
    )
    return minimize(product)


def minimize(table: Table) -> Table:
    """Uses Hopcroft's algorithm. Equal languages over one alphabet get equal tables."""
    sources: list[dict[int, list[int]]] = [{} for _ in table.alphabet]
    for state, row in enumerate(table.arcs.tolist()):
        for symbol, target in enumerate(row):
            sources[symbol].setdefault(target, []).append(state)
    block_of = table.accepting.astype(int).tolist()
    blocks = [{state for state, block in enumerate(block_of) if block == b} for b in (0, 1)]
    waiting = [0, 1]
    while waiting:
        splitter = list(blocks[waiting.pop()])
        for into in sources:
            touched: dict[int, set[int]] = {}
            for state in (source for target in splitter for source in into.get(target, ())):
                touched.setdefault(block_of[state], set()).add(state)
            for block, inside in touched.items():
                if len(inside) < len(blocks[block]):
                    smaller = (
                        inside if 2 * len(inside) <= len(blocks[block]) else blocks[block] - inside
                    )
                    blocks[block] -= smaller
                    for state in smaller:
                        block_of[state] = len(blocks)
                    waiting.append(len(blocks))
                    blocks.append(smaller)
    example = {block: state for state, block in enumerate(block_of)}
    return explore(
        table.alphabet,
        block_of[0],
        lambda block: [block_of[target] for target in table.arcs[example[block]].tolist()],
        lambda block: table.accepting[example[block]],
    )
