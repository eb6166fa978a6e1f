"""The stateless counter machines of the paper's Definition C.1."""

from collections.abc import Callable, Mapping, Sequence

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt.languages.machine import Machine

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
