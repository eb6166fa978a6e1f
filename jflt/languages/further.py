"""Languages from later work: stacks, copies, and the regular tasks of common benchmarks."""

import itertools
import operator
from collections.abc import Callable

from jflt.languages.automata import from_steps
from jflt.languages.census import Census
from jflt.languages.counters import ShuffleDyck
from jflt.languages.machine import Dfa, Machine, State, Word

_Stack = tuple[int, ...]
_ONE_TYPE = ShuffleDyck(1)


class Dyck(Machine, Census):
    """Well-nested brackets `(0 )0 (1 )1 ...`. The state is the stack of open types."""

    start: _Stack = ()

    def __init__(self, types: int) -> None:
        self._types = types
        self.alphabet = tuple(f"{side}{kind}" for kind in range(types) for side in "()")

    def step(self, state: _Stack, symbol: int) -> _Stack | None:
        kind, closes = divmod(symbol, 2)
        if not closes:
            return (*state, kind)
        return state[:-1] if state[-1:] == (kind,) else None

    def accepts(self, state: _Stack) -> bool:
        return not state

    def counters(self, state: _Stack) -> tuple[int, ...]:
        return (len(state),)

    def count(self, length: int) -> int:
        return _ONE_TYPE.count(length) * self._types ** (length // 2)

    def member(self, length: int, rank: int) -> Word:
        kinds, shape = divmod(rank, _ONE_TYPE.count(length))
        word, stack = [], []
        for closes in _ONE_TYPE.member(length, shape):
            if not closes:
                kinds, kind = divmod(kinds, self._types)
                stack.append(kind)
            word.append(2 * stack.pop() + 1 if closes else 2 * stack[-1])
        return tuple(word)


def bounded_dyck(types: int, depth: int) -> Dfa:
    dyck = Dyck(types)

    def step(stack: _Stack, symbol: str) -> _Stack | None:
        after = dyck.step(stack, dyck.alphabet.index(symbol))
        return None if after is None or len(after) > depth else after

    return from_steps(dyck.alphabet, (), step, dyck.accepts).to_dfa()


class Majority(Machine):
    alphabet = ("0", "1")
    start = 0

    def step(self, state: int, symbol: int) -> int:
        return state + 2 * symbol - 1

    def accepts(self, state: int) -> bool:
        return state > 0

    def counters(self, state: int) -> tuple[int, ...]:
        return (state,)


class Marked(Machine, Census):
    """Bits, `#`, and those bits again or reversed. The state is (marked, the bits to come)."""

    alphabet = ("0", "1", "#")
    start = (False, b"")

    def __init__(self, reverse: bool) -> None:
        self._order = -1 if reverse else 1

    def step(self, state: tuple[bool, bytes], symbol: int) -> tuple[bool, bytes] | None:
        marked, bits = state
        if marked:
            return (True, bits[1:]) if bits[:1] == bytes([symbol]) else None
        return (True, bits[:: self._order]) if symbol == 2 else (False, bits + bytes([symbol]))

    def accepts(self, state: tuple[bool, bytes]) -> bool:
        return state == (True, b"")

    def counters(self, state: tuple[bool, bytes]) -> tuple[int, ...]:
        return (len(state[1]),)

    def count(self, length: int) -> int:
        return length % 2 * 2 ** (length // 2)

    def member(self, length: int, rank: int) -> Word:
        bits = [rank >> place & 1 for place in range(length // 2)]
        return (*bits, 2, *bits[:: self._order])


def flip_flop() -> Dfa:
    """Pairs of write, read or ignore and a bit, from a write to a read."""

    def step(state: State, symbol: str) -> State:
        stored, pending, _ = state
        if not pending:
            return (stored, symbol, False) if symbol in ("wri" if stored else "w") else None
        if symbol not in (stored if pending == "r" else "01"):
            return None
        return symbol if pending == "w" else stored, "", pending == "r"

    return from_steps("wri01", ("", "", False), step, lambda state: state[2]).to_dfa()


def even_pairs() -> Dfa:
    """The state is the first symbol and the last."""
    return from_steps(
        "01", "", lambda ends, s: (ends or s)[0] + s, lambda e: e[:1] == e[1:]
    ).to_dfa()


def first() -> Dfa:
    return Dfa("01", {"start": {"1": "yes"}, "yes": {"0": "yes", "1": "yes"}}, {"yes"})


def cycle_navigation() -> Dfa:
    moves = {">": 1, "<": -1, "=": 0}
    arcs = {
        place: {move: (place + by) % 5 for move, by in moves.items()} | {str(place): 5}
        for place in range(5)
    }
    return Dfa("><=01234", arcs, {5})


def modular_arithmetic() -> Dfa:
    """The state is the value so far, and the sign that waits for a digit."""
    operations: dict[str, Callable] = {
        "+": operator.add,
        "-": operator.sub,
        "\N{MULTIPLICATION SIGN}": operator.mul,
    }

    def step(state: State, symbol: str) -> State:
        value, sign = state
        if sign == "done" or symbol.isdigit() != bool(sign):
            return None
        if not sign:
            return value, symbol
        if sign == "=":
            return (0, "done") if int(symbol) == value else None
        return operations[sign](value, int(symbol)) % 5, ""

    return from_steps(
        [*"01234", *operations, "="], (0, "+"), step, lambda s: s[1] == "done"
    ).to_dfa()


def cyclic_group(order: int) -> Dfa:
    arcs = {a: {str(b): (a + b) % order for b in range(order)} for a in range(order)}
    return Dfa(arcs[0], arcs, {0})


def permutation_group(size: int, even_only: bool) -> Dfa:
    """A token such as `102` sends 0, 1 and 2 to its digits; tokens apply from left to right."""
    identity = "0123456789"[:size]
    elements = [
        "".join(p)
        for p in itertools.permutations(identity)
        if not even_only or sum(a > b for a, b in itertools.combinations(p, 2)) % 2 == 0
    ]
    applying = {element: str.maketrans(identity, element) for element in elements}
    arcs = {a: {b: a.translate(applying[b]) for b in elements} for a in elements}
    return Dfa(elements, arcs, {identity})
