"""The paper's regular languages, as automata."""

import itertools
import operator
from collections.abc import Callable

from jflt.languages.automata.tables import from_steps
from jflt.languages.machine import Dfa, State


def repetition(alphabet: str, unit: str) -> Dfa:
    """Accepts `(unit)*`; the state is the position within the unit."""
    return Dfa(alphabet, {i: {s: (i + 1) % len(unit)} for i, s in enumerate(unit)}, {0})


class BoundedDyck(Dfa):
    """Balanced `a` and `b`, nested at most `depth` deep. The state is the depth."""

    def __init__(self, depth: int) -> None:
        super().__init__("ab", {i: {"a": i + 1, "b": i - 1} for i in range(depth + 1)}, {0})

    def counters(self, state: int) -> tuple[int, ...]:
        return (state,)


PARITY = Dfa("01", {"even": {"0": "even", "1": "odd"}, "odd": {"0": "odd", "1": "even"}}, {"even"})

TOMITA_3 = Dfa(
    "01",
    {
        "free": {"0": "free", "1": "odd ones"},
        "odd ones": {"0": "odd zeros", "1": "free"},
        "odd zeros": {"0": "even zeros"},
        "even zeros": {"0": "odd zeros", "1": "odd ones"},
    },
    {"free", "odd ones", "even zeros"},
)

# The state is the number of 0s just read.
TOMITA_4 = Dfa("01", {zeros: {"0": zeros + 1, "1": 0} for zeros in range(3)}, range(3))

# One bit of the state for the parity of each symbol.
TOMITA_5 = Dfa("01", {bits: {"0": bits ^ 1, "1": bits ^ 2} for bits in range(4)}, {0})

TOMITA_6 = Dfa("01", {gap: {"0": (gap + 1) % 3, "1": (gap - 1) % 3} for gap in range(3)}, {0})

TOMITA_7 = Dfa("01", {run: {"0101"[run]: run, "1010"[run]: run + 1} for run in range(4)}, range(4))

ABCDE = Dfa(
    "abcde",
    {
        "start": {"a": "a"},
        "a": {"a": "a", "b": "b"},
        "b": {"b": "b", "c": "c"},
        "c": {"c": "c", "d": "d"},
        "d": {"d": "d", "e": "e"},
        "e": {"e": "e"},
    },
    {"e"},
)

AB_D_BC = Dfa(
    "abcd",
    {"before": {"a": "before", "b": "before", "d": "after"}, "after": {"b": "after", "c": "after"}},
    {"after"},
)

ZERO_THEN_TWOS = Dfa(
    "012",
    {"no": {"0": "yes", "1": "no", "2": "no"}, "yes": {"0": "yes", "1": "no", "2": "yes"}},
    {"yes"},
)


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
