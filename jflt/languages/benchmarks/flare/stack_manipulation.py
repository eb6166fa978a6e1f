"""FLaRe's `stack-manipulation`: a stack of bits, operations on it, `#`, and the resulting stack.

The first stack is written from its bottom, and the result from its top. For example:

    0 1 POP PUSH 0 PUSH 1 # 1 0 0
"""

import dataclasses
import enum
from collections.abc import Sequence
from random import Random

from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.census import Census, Counted, take_census

_PUSH, _POP, _MARK = 2, 3, 4  # Symbols 0 and 1 are the bits.


class _Phase(enum.Enum):
    """The part of a string that the machine is in."""

    FILLING = enum.auto()  # The first stack is being read.
    OPERATING = enum.auto()  # An operation or `#` comes next.
    PUSHING = enum.auto()  # The bit of a PUSH comes next.
    ANSWERING = enum.auto()  # The result is being read.


_State = tuple[_Phase, bytes]


class StackManipulation(Machine, Counted):
    """The language's machine. The state is the phase and the stack, with its top last."""

    alphabet = ("0", "1", "PUSH", "POP", "#")
    start: _State = (_Phase.FILLING, b"")

    def step(self, state: _State, symbol: int) -> _State | None:
        phase, stack = state
        if phase is _Phase.ANSWERING:
            return (phase, stack[:-1]) if stack and stack[-1] == symbol else None
        if symbol < _PUSH:
            after = _Phase.OPERATING if phase is _Phase.PUSHING else phase
            return None if phase is _Phase.OPERATING else (after, stack + bytes([symbol]))
        if phase is _Phase.PUSHING:
            return None
        if symbol == _POP:
            return (_Phase.OPERATING, stack[:-1]) if stack else None
        return (_Phase.PUSHING if symbol == _PUSH else _Phase.ANSWERING), stack

    def accepts(self, state: _State) -> bool:
        return state == (_Phase.ANSWERING, b"")

    def counters(self, state: _State) -> tuple[int, ...]:
        return (len(state[1]),)

    def census(self, longest: int) -> Census:
        return _Answered(take_census(_Forgetful(self), longest))


class _Forgetful(Machine):
    """The same machine, but it stacks every bit as 0.

    Each member's result is then all zeros, so it has as many members with far fewer states.
    """

    def __init__(self, machine: StackManipulation) -> None:
        self.alphabet, self.start, self._machine = machine.alphabet, machine.start, machine

    def step(self, state: _State, symbol: int) -> _State | None:
        after = self._machine.step(state, symbol)
        if after is None:
            return None
        phase, stack = after
        return phase, bytes(len(stack))

    def accepts(self, state: _State) -> bool:
        return self._machine.accepts(state)


@dataclasses.dataclass(frozen=True)
class _Answered(Census):
    """Turns the census of `_Forgetful` into that of the language, by mending each result."""

    with_zeros: Census

    def count(self, length: int) -> int:
        return self.with_zeros.count(length)

    def member(self, length: int, rank: int) -> Word:
        word = self.with_zeros.member(length, rank)
        return _with_answer(word[: word.index(_MARK)])


def _with_answer(question: Sequence[int]) -> Word:
    """Appends `#` and the resulting stack to a first stack and its operations."""
    stack: list[int] = []
    for symbol in question:
        if symbol == _POP:
            stack.pop()
        elif symbol != _PUSH:
            stack.append(symbol)
    return (*question, _MARK, *reversed(stack))


def propose(rng: Random, lo: int, hi: int) -> Word | None:
    """Proposes a member as FLaRe does.

    Towards the length, a bit of the first stack counts two symbols and a push three, whether or not
    the bit is popped.
    """
    depths = range(lo // 2, (hi - 1) // 2 + 1)
    if not depths:
        return None
    depth = rng.choice(depths)
    pushes = rng.randint(0, (hi - 2 * depth - 1) // 3)
    word = rng.choices((0, 1), k=depth)
    while True:
        if depth and rng.getrandbits(1):
            word.append(_POP)
            depth -= 1
        elif pushes:
            word += [_PUSH, rng.getrandbits(1)]
            depth, pushes = depth + 1, pushes - 1
        else:
            return _with_answer(word)
