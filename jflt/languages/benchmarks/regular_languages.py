"""The built-in regular languages, as automata: the paper's, and later ones.

Small automata are written out as `Dfa(alphabet, arcs, accepting)`. An arc to a state that is not
listed leads nowhere, and so rejects. Larger ones are written as a step function, from which
`from_steps` finds the minimal automaton.
"""

import operator
from collections.abc import Callable

from jflt.languages.automata.tables import from_steps
from jflt.languages.machine import Dfa, State

# The paper's languages.


def repetition(alphabet: str, unit: str) -> Dfa:
    """Accepts `(unit)*`. The state is the position within the unit."""
    return Dfa(alphabet, {i: {symbol: (i + 1) % len(unit)} for i, symbol in enumerate(unit)}, {0})


class BoundedDyck(Dfa):
    """Balanced `a` and `b`, nested at most `depth` deep. The state is the depth."""

    def __init__(self, depth: int) -> None:
        super().__init__("ab", {i: {"a": i + 1, "b": i - 1} for i in range(depth + 1)}, {0})

    def counters(self, state: int) -> tuple[int, ...]:
        return (state,)


# An even number of 1s.
PARITY = Dfa("01", {"even": {"0": "even", "1": "odd"}, "odd": {"0": "odd", "1": "even"}}, {"even"})

# No odd run of 1s is directly followed by an odd run of 0s.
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

# No 000. The state is the number of 0s just read.
TOMITA_4 = Dfa("01", {zeros: {"0": zeros + 1, "1": 0} for zeros in range(3)}, range(3))

# Even numbers of 0s and of 1s. The state has a bit for the parity of each.
TOMITA_5 = Dfa("01", {bits: {"0": bits ^ 1, "1": bits ^ 2} for bits in range(4)}, {0})

# The numbers of 0s and of 1s differ by a multiple of 3.
TOMITA_6 = Dfa("01", {gap: {"0": (gap + 1) % 3, "1": (gap - 1) % 3} for gap in range(3)}, {0})

# 0*1*0*1*. The state is the run that is being read.
TOMITA_7 = Dfa(
    "01", {0: {"0": 0, "1": 1}, 1: {"1": 1, "0": 2}, 2: {"0": 2, "1": 3}, 3: {"1": 3}}, range(4)
)

# a+b+c+d+e+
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

# [ab]*d[bc]*
AB_D_BC = Dfa(
    "abcd",
    {"before": {"a": "before", "b": "before", "d": "after"}, "after": {"b": "after", "c": "after"}},
    {"after"},
)

# [012]*02*
ZERO_THEN_TWOS = Dfa(
    "012",
    {"no": {"0": "yes", "1": "no", "2": "no"}, "yes": {"0": "yes", "1": "no", "2": "yes"}},
    {"yes"},
)


# The languages of later benchmarks.


def flip_flop() -> Dfa:
    """Pairs of an instruction and a bit, from a write to a read. A read repeats the last write.

    The instructions are `w` for write, `r` for read and `i` for ignore. The state is the stored
    bit, the instruction that waits for its bit, and whether a read has just been completed.
    """

    def step(state: State, symbol: str) -> State:
        stored, pending, _ = state
        if not pending:
            instructions = "wri" if stored else "w"
            return (stored, symbol, False) if symbol in instructions else None
        bits = stored if pending == "r" else "01"
        if symbol not in bits:
            return None
        if pending == "w":
            stored = symbol
        return stored, "", pending == "r"

    return from_steps("wri01", ("", "", False), step, lambda state: state[2]).to_dfa()


def even_pairs() -> Dfa:
    """An even number of 01 and 10 together, which means that the first and last bits are equal."""

    def step(ends: str, symbol: str) -> str:
        first_bit = ends[0] if ends else symbol
        return first_bit + symbol

    return from_steps("01", "", step, lambda ends: ends[:1] == ends[1:]).to_dfa()


def first() -> Dfa:
    """The strings that start with 1."""
    return Dfa("01", {"start": {"1": "yes"}, "yes": {"0": "yes", "1": "yes"}}, {"yes"})


def cycle_navigation() -> Dfa:
    """Moves on a cycle of 5 places, and then the digit of the place reached. State 5 is the end."""
    moves = {">": 1, "<": -1, "=": 0}
    arcs = {
        place: {move: (place + by) % 5 for move, by in moves.items()} | {str(place): 5}
        for place in range(5)
    }
    return Dfa("><=01234", arcs, {5})


def modular_arithmetic() -> Dfa:
    """True equations modulo 5, such as `1+2-4=4`, evaluated from left to right.

    The state is the value so far, and the sign that waits for a digit, if any.
    """
    operations: dict[str, Callable] = {
        "+": operator.add,
        "-": operator.sub,
        "\N{MULTIPLICATION SIGN}": operator.mul,
    }

    def step(state: State, symbol: str) -> State:
        value, sign = state
        is_digit_due = sign != ""
        if sign == "done" or symbol.isdigit() != is_digit_due:
            return None
        if not sign:
            return value, symbol
        if sign == "=":
            return (0, "done") if int(symbol) == value else None
        return operations[sign](value, int(symbol)) % 5, ""

    return from_steps(
        [*"01234", *operations, "="], (0, "+"), step, lambda state: state[1] == "done"
    ).to_dfa()
