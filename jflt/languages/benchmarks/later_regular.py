"""The regular languages of later benchmarks, as automata."""

import operator
from collections.abc import Callable

from jflt.languages.automata.tables import from_steps
from jflt.languages.machine import Dfa, State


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
