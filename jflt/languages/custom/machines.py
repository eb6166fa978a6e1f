"""Machines that users define: by counters and tables, by code, or only by their alphabet."""

import collections
import hashlib
import itertools
import logging
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.user_code.importing import is_importing
from jflt.languages.machine import Machine, State, Word

RESET = "reset"
MAX_COUNTERS = 8
_MAX_RULES = 200_000
_CHECKED_STATES = 200
_COMPLETION_STATES = 20_000  # searched for each checked state
_FINGERPRINTED_STATES = 3_000

_CounterState = tuple[int, tuple[int, ...]]
_UNVOICED_DOUBTS: weakref.WeakKeyDictionary[Machine, str] = weakref.WeakKeyDictionary()


class CounterMachine(Machine):
    """Definition B.1 of the paper, as tables. A pattern has bit i set if counter i is zero."""

    def __init__(
        self, alphabet: Sequence[str], counters: int, rules: list, accepting: list
    ) -> None:
        self.alphabet = tuple(alphabet)
        self.start: _CounterState = (0, (0,) * counters)
        self.rules = rules  # [state][pattern][symbol]: None, or the next state and the updates
        self.accepting = accepting  # [state][pattern]

    @classmethod
    def tabulate(
        cls,
        alphabet: Sequence[str],
        counters: int,
        start: Hashable,
        step: Callable,
        accepts: Callable,
    ) -> "CounterMachine":
        patterns = [tuple(bool(p >> i & 1) for i in range(counters)) for p in range(2**counters)]
        states, numbers = [start], {start: 0}

        def rule(state: Hashable, symbol: str, is_zero: tuple[bool, ...]) -> list | None:
            if (move := step(state, symbol, is_zero)) is None:
                return None
            if not (
                isinstance(move, tuple)
                and len(move) == 2
                and isinstance(move[1], Sequence)
                and len(move[1]) == counters
            ):
                raise UsageError(
                    f"step must give None, or a state and {counters} updates, not {move!r}."
                )
            if numbers.setdefault(move[0], len(states)) == len(states):
                states.append(move[0])
            if len(states) * len(patterns) * len(alphabet) > _MAX_RULES:
                raise UsageError("this counter machine has too many states; count in its counters.")
            amounts = [
                u if u == RESET else parsing.integer("an update", u, -(2**31)) for u in move[1]
            ]
            return [numbers[move[0]], amounts]

        rules = [[[rule(q, s, is_zero) for s in alphabet] for is_zero in patterns] for q in states]
        accepting = [[bool(accepts(q, is_zero)) for is_zero in patterns] for q in states]
        return cls(alphabet, counters, rules, accepting)

    def step(self, state: _CounterState, symbol: int) -> _CounterState | None:
        if (rule := self.rules[state[0]][_pattern(state[1])][symbol]) is None:
            return None
        return rule[0], tuple(
            0 if u == RESET else c + u for c, u in zip(state[1], rule[1], strict=True)
        )

    def accepts(self, state: _CounterState) -> bool:
        return self.accepting[state[0]][_pattern(state[1])]

    def counters(self, state: _CounterState) -> tuple[int, ...]:
        return state[1]


def _pattern(counters: tuple[int, ...]) -> int:
    return sum((value == 0) << index for index, value in enumerate(counters))


class CodeMachine(Machine):
    def __init__(
        self, alphabet: Sequence[str], start: Hashable, step: Callable, accepts: Callable
    ) -> None:
        self.alphabet, self.start, self._step, self._accepts = tuple(alphabet), start, step, accepts

    def step(self, state: State, symbol: int) -> State | None:
        return self._step(state, self.alphabet[symbol])

    def accepts(self, state: State) -> bool:
        return bool(self._accepts(state))


def _breadth_first(machine: Machine, start: State) -> Iterator[tuple[State, Word]]:
    queue: collections.deque[tuple[State, Word]] = collections.deque([(start, ())])
    seen = {start, None}
    while queue:
        state, word = queue.popleft()
        yield state, word
        for symbol in range(len(machine.alphabet)):
            if (after := machine.step(state, symbol)) not in seen:
                seen.add(after)
                queue.append((after, (*word, symbol)))


def check_dies_in_time(machine: Machine, name: str) -> None:
    """Searches, within bounds, for a prefix that the machine keeps alive but no member extends."""
    live: set[State] = set()
    budget = _COMPLETION_STATES // len(machine.alphabet)
    for state, word in itertools.islice(_breadth_first(machine, machine.start), _CHECKED_STATES):
        later = (found for found, _ in _breadth_first(machine, state))
        if any(s in live or machine.accepts(s) for s in itertools.islice(later, budget)):
            live.add(state)
            continue
        prefix = " ".join(machine.alphabet[symbol] for symbol in word)
        advice = "step must give None as soon as no member can follow, or the targets are wrong"
        if next(later, None) is None:
            raise UsageError(f"no member starts with {prefix!r}: {advice}.")
        _UNVOICED_DOUBTS[machine] = (
            f"Found no member of {name} that starts with {prefix!r}: {advice}."
        )
        voice_doubt(machine)
        return


def voice_doubt(machine: Machine) -> None:
    """Warns once. A module may define several machines, so its own wait until they are named."""
    if not is_importing() and (doubt := _UNVOICED_DOUBTS.pop(machine, None)):
        logging.getLogger("jflt").warning("%s", doubt)


def behaviour(machine: Machine) -> str:
    """Gives a fingerprint of what the machine allows in its first few thousand states."""
    sha, symbols = hashlib.sha256(), range(len(machine.alphabet))
    for state, word in itertools.islice(
        _breadth_first(machine, machine.start), _FINGERPRINTED_STATES
    ):
        legal = [machine.step(state, symbol) is not None for symbol in symbols]
        sha.update(repr((len(word), word[-8:], machine.accepts(state), legal)).encode())
    return sha.hexdigest()


_MAX_COUNTERS = 10  # a construction has a hidden unit for each pattern of zeros
_MAX_UPDATE = 100

_State = tuple[int | None, tuple[int, ...]]


class StatelessMachine(Machine):
    """A counter machine whose only state is the last symbol, for `jflt.construct`.

    Each symbol adds fixed amounts to the counters. The machine never dies, so it tells only where
    END is legal.

    Args:
        updates: For each symbol, what it adds to each counter.
        accepts: `accepts(last_symbol, is_zero)` gets one flag for each counter, and says whether a
            non-empty string is a member.

    Raises:
        UsageError: The symbols do not all update the same 1 to 10 counters by at most 100.
    """

    def __init__(
        self, updates: Mapping[str, Sequence[int]], accepts: Callable[[str, tuple[bool, ...]], bool]
    ) -> None:
        self.alphabet = tuple(updates)
        self._updates = [
            [parsing.integer("an update", amount, -_MAX_UPDATE, _MAX_UPDATE) for amount in amounts]
            for amounts in updates.values()
        ]
        counts = {len(amounts) for amounts in self._updates}
        if len(counts) != 1 or not 1 <= min(counts) <= _MAX_COUNTERS:
            raise UsageError(f"every symbol must update the same 1 to {_MAX_COUNTERS} counters.")
        self._accepts = accepts
        self.start: _State = (None, (0,) * min(counts))

    def step(self, state: _State, symbol: int) -> _State:
        return symbol, tuple(map(sum, zip(state[1], self._updates[symbol], strict=True)))

    def accepts(self, state: _State) -> bool:
        last, counters = state
        is_zero = tuple(value == 0 for value in counters)
        return last is not None and bool(self._accepts(self.alphabet[last], is_zero))

    def counters(self, state: _State) -> tuple[int, ...]:
        return state[1]
