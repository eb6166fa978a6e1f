"""The paper's regular languages, as automata."""

from jflt.languages.machine import Dfa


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
