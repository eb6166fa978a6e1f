"""The machines that users define, by counters or by code, and the checks on them.

`languages.py` wraps `CounterMachine` and `CodeMachine` in a `Language`. Unlike a `Dfa`, neither
can be trimmed so that it dies in time, so `check_dies_in_time` searches for a fault instead.
"""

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

RESET = "reset"  # The update that sets a counter to 0.
MAX_COUNTERS = 8
_MAX_RULES = 200_000
_MAX_STATELESS_COUNTERS = 10  # A construction has a hidden unit for each pattern of zeros.
_MAX_STATELESS_UPDATE = 100

_CHECKED_STATES = 200  # This many states are checked for a way on to a member.
_COMPLETION_STATES = 20_000  # This bounds the search from each of them.
_FINGERPRINTED_STATES = 3_000

_CounterState = tuple[int, tuple[int, ...]]  # The number of the finite state, and the counters.
_StatelessState = tuple[int | None, tuple[int, ...]]  # The last symbol, and the counters.
_PENDING_WARNINGS: weakref.WeakKeyDictionary[Machine, str] = weakref.WeakKeyDictionary()


class CounterMachine(Machine):
    """A machine with finitely many states and some counters, as in Definition B.1 of the paper.

    Of its counters it sees only which are zero. That is a pattern: a number in which bit i is set
    if counter i is zero. The machine is held as tables, so that a run can store it as JSON.

    Attributes:
        rules: [state][pattern][symbol]. Each entry is None where the machine dies, or else the next
            state and an update for each counter.
        accepting: [state][pattern]. Whether a member may end there.
    """

    def __init__(
        self, alphabet: Sequence[str], counters: int, rules: list, accepting: list
    ) -> None:
        self.alphabet = tuple(alphabet)
        self.start: _CounterState = (0, (0,) * counters)
        self.rules = rules
        self.accepting = accepting

    @classmethod
    def tabulate(
        cls,
        alphabet: Sequence[str],
        counters: int,
        start: Hashable,
        step: Callable,
        accepts: Callable,
    ) -> "CounterMachine":
        """Calls the functions of `jflt.counter_machine` on every reachable state and pattern."""
        patterns = [
            tuple(bool(pattern >> counter & 1) for counter in range(counters))
            for pattern in range(2**counters)
        ]
        states, numbers = [start], {start: 0}

        def rule(state: Hashable, symbol: str, is_zero: tuple[bool, ...]) -> list | None:
            """Calls `step` once and checks its move. A state that is new joins `states`.

            It returns the number of the next state and the counters' updates, or None if there is
            no move.
            """
            move = step(state, symbol, is_zero)
            if move is None:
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
            target, updates = move
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            if len(states) * len(patterns) * len(alphabet) > _MAX_RULES:
                raise UsageError(
                    "this counter machine has too many states. Keep what it counts in its "
                    "counters, and not in its state."
                )
            amounts = [
                update if update == RESET else parsing.integer("an update", update, -(2**31))
                for update in updates
            ]
            return [numbers[target], amounts]

        rules = []
        for state in states:  # The list grows as `rule` finds new states.
            rules.append(
                [[rule(state, symbol, is_zero) for symbol in alphabet] for is_zero in patterns]
            )
        accepting = [[bool(accepts(state, is_zero)) for is_zero in patterns] for state in states]
        return cls(alphabet, counters, rules, accepting)

    def step(self, state: _CounterState, symbol: int) -> _CounterState | None:
        number, counters = state
        rule = self.rules[number][_pattern(counters)][symbol]
        if rule is None:
            return None
        target, updates = rule
        return target, tuple(
            0 if update == RESET else value + update
            for value, update in zip(counters, updates, strict=True)
        )

    def accepts(self, state: _CounterState) -> bool:
        number, counters = state
        return self.accepting[number][_pattern(counters)]

    def counters(self, state: _CounterState) -> tuple[int, ...]:
        return state[1]


def _pattern(counters: tuple[int, ...]) -> int:
    return sum(1 << index for index, value in enumerate(counters) if value == 0)


class StatelessMachine(Machine):
    """A counter machine whose only state is the last symbol, for `jflt.construct`.

    This is Definition C.1 of the paper. Each symbol adds fixed amounts to the counters. The machine
    never dies, so it tells only where END is legal.

    Args:
        updates: For each symbol, what it adds to each counter.
        accepts: `accepts(last_symbol, is_zero)` gets one flag for each counter, and says whether a
            non-empty string is a member.

    Raises:
        UsageError: The symbols do not all update the same 1 to 10 counters by at most 100.

    Example:
        >>> as_many = jflt.StatelessMachine({"a": [1], "b": [-1]}, lambda _, is_zero: is_zero[0])
        >>> construction = jflt.construct(as_many)
    """

    def __init__(
        self, updates: Mapping[str, Sequence[int]], accepts: Callable[[str, tuple[bool, ...]], bool]
    ) -> None:
        self.alphabet = tuple(updates)
        self._updates = [
            [
                parsing.integer("an update", amount, -_MAX_STATELESS_UPDATE, _MAX_STATELESS_UPDATE)
                for amount in amounts
            ]
            for amounts in updates.values()
        ]
        counts = {len(amounts) for amounts in self._updates}
        if len(counts) != 1 or not 1 <= min(counts) <= _MAX_STATELESS_COUNTERS:
            raise UsageError(
                f"every symbol must update the same 1 to {_MAX_STATELESS_COUNTERS} counters."
            )
        self._accepts = accepts
        self.start: _StatelessState = (None, (0,) * min(counts))

    def step(self, state: _StatelessState, symbol: int) -> _StatelessState:
        return symbol, tuple(map(sum, zip(state[1], self._updates[symbol], strict=True)))

    def accepts(self, state: _StatelessState) -> bool:
        last, counters = state
        is_zero = tuple(value == 0 for value in counters)
        return last is not None and bool(self._accepts(self.alphabet[last], is_zero))

    def counters(self, state: _StatelessState) -> tuple[int, ...]:
        return state[1]


class CodeMachine(Machine):
    """The machine of `jflt.machine`. It calls the user's functions, with symbols as text."""

    def __init__(
        self, alphabet: Sequence[str], start: Hashable, step: Callable, accepts: Callable
    ) -> None:
        self.alphabet = tuple(alphabet)
        self.start = start
        self._step = step
        self._accepts = accepts

    def step(self, state: State, symbol: int) -> State | None:
        return self._step(state, self.alphabet[symbol])

    def accepts(self, state: State) -> bool:
        return bool(self._accepts(state))


def _breadth_first(machine: Machine, start: State) -> Iterator[tuple[State, Word]]:
    """Yields each live state that `start` leads to, with a shortest word that leads there."""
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
    """Searches, within bounds, for a prefix that the machine keeps alive but no member extends.

    If the search for a member after some prefix runs out of budget, it only warns.

    Raises:
        UsageError: It is certain that no member extends such a prefix.
    """
    live: set[State] = set()
    budget = _COMPLETION_STATES // len(machine.alphabet)
    for state, word in itertools.islice(_breadth_first(machine, machine.start), _CHECKED_STATES):
        later = (found for found, _ in _breadth_first(machine, state))
        if any(
            found in live or machine.accepts(found) for found in itertools.islice(later, budget)
        ):
            live.add(state)
            continue
        prefix = " ".join(machine.alphabet[symbol] for symbol in word)
        advice = "step must give None as soon as no member can follow, or the targets are wrong"
        if next(later, None) is None:  # The search saw every state that can follow.
            raise UsageError(f"no member starts with {prefix!r}: {advice}.")
        _PENDING_WARNINGS[machine] = (
            f"Found no member of {name} that starts with {prefix!r}: {advice}."
        )
        log_pending_warning(machine)
        return


def log_pending_warning(machine: Machine) -> None:
    """Logs the warning that `check_dies_in_time` has for this machine, at most once.

    A module that --lang imports may define several machines. So nothing is logged during the
    import, and `jflt.language` calls this again for the one machine that was named.
    """
    if not is_importing() and (warning := _PENDING_WARNINGS.pop(machine, None)):
        logging.getLogger("jflt").warning("%s", warning)


def behaviour_digest(machine: Machine) -> str:
    """Returns a digest of what the machine allows in its first few thousand states."""
    sha, symbols = hashlib.sha256(), range(len(machine.alphabet))
    for state, word in itertools.islice(
        _breadth_first(machine, machine.start), _FINGERPRINTED_STATES
    ):
        legal = [machine.step(state, symbol) is not None for symbol in symbols]
        sha.update(repr((len(word), word[-8:], machine.accepts(state), legal)).encode())
    return sha.hexdigest()
