"""FLaRe's languages whose second half repeats the first, as it is or rearranged.

Their machines must remember the first half, which they hold as `bytes` with one for each symbol.
A member is determined by its first half, so each machine is also its own `Census`.
"""

import abc
from collections.abc import Sequence
from random import Random

from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.census import Census

# Whether `#` has been read, and the symbols read before it or, after it, those still to come.
_Marked = tuple[bool, bytes]
_BLANK = 2  # The index of `_` in the alphabet of `MissingDuplicate`.


class _Rearranged(Machine, Census):
    """Any string, `#`, and that string in another order. `#` is the last symbol."""

    start: _Marked = (False, b"")

    @abc.abstractmethod
    def arranged(self, symbols: bytes) -> bytes:
        """Returns what must follow the `#`."""

    def step(self, state: _Marked, symbol: int) -> _Marked | None:
        marked, symbols = state
        if marked:
            return (True, symbols[1:]) if symbols and symbols[0] == symbol else None
        if symbol == len(self.alphabet) - 1:
            return True, self.arranged(symbols)
        return False, symbols + bytes([symbol])

    def accepts(self, state: _Marked) -> bool:
        return state == (True, b"")

    def count(self, length: int) -> int:
        return (len(self.alphabet) - 1) ** (length // 2) if length % 2 else 0

    def at_least(self, length: int) -> int:
        return 2 ** (length // 2) if length % 2 else 0

    def member(self, length: int, rank: int) -> Word:
        return self._completed(_digits(rank, len(self.alphabet) - 1, length // 2))

    def draw(self, length: int, rng: Random) -> Word:
        return self._completed(rng.choices(range(len(self.alphabet) - 1), k=length // 2))

    def _completed(self, first: Sequence[int]) -> Word:
        return (*first, len(self.alphabet) - 1, *self.arranged(bytes(first)))


class OddsFirst(_Rearranged):
    """Bits, `#`, and then bits 1, 3, 5, ... followed by bits 2, 4, 6, ..."""

    alphabet = ("0", "1", "#")

    def arranged(self, symbols: bytes) -> bytes:
        return symbols[::2] + symbols[1::2]

    def counters(self, state: _Marked) -> tuple[int, ...]:
        return (len(state[1]),)


class BucketSort(_Rearranged):
    """Digits, `#`, and those digits in ascending order."""

    alphabet = ("1", "2", "3", "4", "5", "#")

    def arranged(self, symbols: bytes) -> bytes:
        return bytes(sorted(symbols))

    def counters(self, state: _Marked) -> tuple[int, ...]:
        return tuple(map(state[1].count, range(5)))


class UnmarkedReversal(Machine, Census):
    """Bits, and then those bits reversed. Any prefix can go on, so the state is the prefix."""

    alphabet = ("0", "1")
    start = b""

    def step(self, state: bytes, symbol: int) -> bytes:
        return state + bytes([symbol])

    def accepts(self, state: bytes) -> bool:
        return len(state) % 2 == 0 and state == state[::-1]

    def count(self, length: int) -> int:
        return 0 if length % 2 else 2 ** (length // 2)

    def member(self, length: int, rank: int) -> Word:
        bits = _digits(rank, 2, length // 2)
        return (*bits, *reversed(bits))


class MissingDuplicate(Machine, Census):
    """Bits twice over, with one of the 1s written as `_`. The state is the prefix."""

    alphabet = ("0", "1", "_")
    start = b""

    def step(self, state: bytes, symbol: int) -> bytes | None:
        return None if symbol == _BLANK and _BLANK in state else state + bytes([symbol])

    def accepts(self, state: bytes) -> bool:
        bits, half = state.replace(bytes([_BLANK]), bytes([1])), len(state) // 2
        return _BLANK in state and bits[:half] == bits[half:]

    def count(self, length: int) -> int:
        """A member is a place for the `_`, and the other bits of a half."""
        return 0 if length % 2 or not length else length * 2 ** (length // 2 - 1)

    def member(self, length: int, rank: int) -> Word:
        others, place = divmod(rank, length)
        half = _digits(others, 2, length // 2 - 1)
        half.insert(place % (length // 2), 1)
        word = half * 2
        word[place] = _BLANK
        return tuple(word)


def missing_duplicate(rng: Random, lo: int, hi: int) -> list[int] | None:
    """Proposes a member as FLaRe does: bits with at least one 1, twice, and one 1 replaced."""
    sizes = range(max(1, (lo + 1) // 2), hi // 2 + 1)
    if not sizes:
        return None
    half = rng.choices((0, 1), k=rng.choice(sizes))
    half[rng.randrange(len(half))] = 1
    word = half * 2
    word[rng.choice([place for place, bit in enumerate(word) if bit])] = _BLANK
    return word


def _digits(number: int, base: int, size: int) -> list[int]:
    """Returns `size` digits of a number, the lowest first."""
    digits = []
    for _ in range(size):
        number, digit = divmod(number, base)
        digits.append(digit)
    return digits
