"""The built-in languages whose machines remember a sequence: nested brackets, and marked copies.

These machines have exponentially many states, which are too many to count over. So each brings its
own way to count its members (see `sampling/census.py`).
"""

import dataclasses
from collections.abc import Callable, Iterable
from random import Random

from jflt.languages.automata.tables import from_steps, most_states
from jflt.languages.benchmarks.counter_languages import ShuffleDyck
from jflt.languages.benchmarks.regular_languages import BoundedDyck
from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.census import LONG, Census, Counted, take_census

_Stack = tuple[int, ...]
_MARK = 2  # The index of `#` in the alphabet of `Marked`.


class Dyck(Machine, Counted):
    """Well-nested brackets of several types: `(0 )0 (1 )1 ...`.

    Symbol 2i opens type i, and 2i + 1 closes it. The state is the stack of open types.
    """

    start: _Stack = ()

    def __init__(self, types: int) -> None:
        self.types = types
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

    def census(self, longest: int) -> Census:
        return _TypedBrackets(ShuffleDyck(1), self.types)


class BoundedStack(Dyck):
    """Brackets at most `depth` deep. The language is regular, but needs no table of its stacks."""

    def __init__(self, types: int, depth: int) -> None:
        super().__init__(types)
        self.depth = depth

    def step(self, state: _Stack, symbol: int) -> _Stack | None:
        is_full = len(state) == self.depth
        return None if is_full and symbol % 2 == 0 else super().step(state, symbol)

    def census(self, longest: int) -> Census:
        return _TypedBrackets(take_census(BoundedDyck(self.depth), longest), self.types)

    @property
    def states(self) -> int:
        """The number of live states in the minimal automaton.

        Each stack has a different shortest completion, so minimising keeps them all.
        """
        return self._stacks_up_to(self.depth)

    @property
    def monoid_size(self) -> int:
        """The size of the syntactic monoid.

        A word either kills every state, or acts by the room that it needs, the stack that it pops
        and the stack that it pushes.
        """
        return 1 + sum(self._stacks_up_to(room) ** 2 for room in range(self.depth + 1))

    def _stacks_up_to(self, depth: int) -> int:
        return sum(self.types**size for size in range(depth + 1))


def bounded_dyck(types: int, depth: int) -> Machine:
    """Returns the machine of `dyck-k-D`: a `Dfa` if its table fits, and else a `BoundedStack`.

    A `Dfa` is preferred because some tasks need numbered states.
    """
    stack = BoundedStack(types, depth)
    if stack.states > most_states(len(stack.alphabet)):
        return stack
    index = {symbol: number for number, symbol in enumerate(stack.alphabet)}
    return from_steps(
        stack.alphabet, (), lambda state, symbol: stack.step(state, index[symbol]), stack.accepts
    ).to_dfa()


@dataclasses.dataclass(frozen=True)
class _TypedBrackets(Census):
    """Counts a member as a shape, with one type of bracket, and a type for each of its pairs.

    Attributes:
        shapes: The census of the shapes.
        types: The number of types.
    """

    shapes: Census
    types: int

    def count(self, length: int) -> int:
        shapes = self.shapes.count(length)
        return shapes * self.types ** (length // 2) if shapes else 0

    def at_least(self, length: int) -> int:
        return self.shapes.at_least(length)

    def member(self, length: int, rank: int) -> Word:
        kinds, shape = divmod(rank, self.shapes.count(length))

        def next_kind() -> int:
            nonlocal kinds
            kinds, kind = divmod(kinds, self.types)
            return kind

        return _typed(self.shapes.member(length, shape), next_kind)

    def draw(self, length: int, rng: Random) -> Word:
        if length <= LONG:
            return super().draw(length, rng)
        return _typed(self.shapes.draw(length, rng), lambda: rng.randrange(self.types))


def _typed(shape: Iterable[int], next_kind: Callable[[], int]) -> Word:
    """Gives each pair of brackets in a shape the type that `next_kind` returns."""
    word, stack = [], []
    for closes in shape:
        if not closes:
            stack.append(next_kind())
        word.append(2 * stack.pop() + 1 if closes else 2 * stack[-1])
    return tuple(word)


class Marked(Machine, Census):
    """Bits, `#`, and those bits again, as they are or reversed.

    The state says whether `#` has been read. It also holds the bits read so far, before the `#`, or
    the bits that are still to come, after it.
    """

    alphabet = ("0", "1", "#")
    start = (False, b"")

    def __init__(self, reverse: bool) -> None:
        self.reverses = reverse
        self._order = -1 if reverse else 1

    def step(self, state: tuple[bool, bytes], symbol: int) -> tuple[bool, bytes] | None:
        marked, bits = state
        if marked:
            return (True, bits[1:]) if bits[:1] == bytes([symbol]) else None
        if symbol == _MARK:
            return True, bits[:: self._order]
        return False, bits + bytes([symbol])

    def accepts(self, state: tuple[bool, bytes]) -> bool:
        return state == (True, b"")

    def counters(self, state: tuple[bool, bytes]) -> tuple[int, ...]:
        return (len(state[1]),)

    def count(self, length: int) -> int:
        return 2 ** (length // 2) if length % 2 else 0

    def member(self, length: int, rank: int) -> Word:
        bits = [rank >> place & 1 for place in range(length // 2)]
        return (*bits, _MARK, *bits[:: self._order])
