"""True equations between binary numbers, written lowest bit first with any number of high zeros."""

import abc
import bisect
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from random import Random

from jflt.languages.machine import Machine, Word
from jflt.languages.sampling.census import Census, TooManyStatesError

_Numbers = tuple[int, ...]
# The operands that are complete, the number being read, and how many of its bits were read.
# After `=`, the number is what remains of the result.
_State = tuple[_Numbers, int, int]
# The widths of the operands and the result, and all operands but the widest.
_Block = tuple[_Numbers, _Numbers]

_LONGEST_COUNTED = 30  # with two operands, as each value of the narrower one is counted apart
_QUICKLY_COUNTED = 22


class Equation(Machine, Census):
    """The symbols after the two bits are the signs that follow each operand, in their order."""

    start: _State = ((), 0, 0)
    shares: _Numbers  # The sampler divides the bits among the numbers by this Dirichlet law.

    @abc.abstractmethod
    def result(self, operands: _Numbers) -> int:
        """Gives the right-hand side. The order of the operands must not matter."""

    @abc.abstractmethod
    def largest(self, others: _Numbers, most: int) -> float:
        """Gives the largest further operand that keeps the result at `most` or below."""

    @property
    def _arity(self) -> int:
        return len(self.shares) - 1

    def step(self, state: _State, symbol: int) -> _State | None:
        operands, number, bits = state
        if len(operands) == self._arity:
            return (operands, number >> 1, 1) if symbol == number & 1 else None
        if symbol < 2:
            return operands, number | symbol << bits, bits + 1
        if not bits or symbol != 2 + len(operands):
            return None
        operands = (*operands, number)
        return operands, self.result(operands) if len(operands) == self._arity else 0, 0

    def accepts(self, state: _State) -> bool:
        operands, number, bits = state
        return len(operands) == self._arity and bits > 0 and number == 0

    def propose(self, rng: Random, lo: int, hi: int) -> Word | None:
        """Draws the widths and then each operand among those that fit, the narrower first."""
        least = 2 * self._arity + 1
        if hi < least:
            return None
        spare = rng.randint(max(lo, least), hi) - least
        parts = list(itertools.accumulate(rng.gammavariate(share, 1) for share in self.shares))
        cuts = [0, *(int(spare * part / parts[-1]) for part in parts[:-1]), spare]
        *widths, last = (1 + end - start for start, end in itertools.pairwise(cuts))
        operands: _Numbers = ()
        for width in sorted(widths):
            operands += (rng.randrange(self._choices(operands, width, last)),)
        written = list(zip(operands, sorted(widths), strict=True))
        rng.shuffle(written)
        return self._spelled(written, last)

    def count(self, length: int) -> int:
        return _blocks(self, length)[1][-1]

    def at_least(self, length: int) -> int:
        """A high zero lengthens any member, and one operand can take nearly half the bits."""
        if length <= _QUICKLY_COUNTED:
            return self.count(length)
        return max(self.count(_QUICKLY_COUNTED), 2 ** (length // 2 - 1))

    def member(self, length: int, rank: int) -> Word:
        blocks, starts = _blocks(self, length)
        index = bisect.bisect(starts, rank) - 1
        (*widths, last), others = blocks[index]
        operands = list(others)
        operands.insert(widths.index(max(widths)), rank - starts[index])
        return self._spelled(list(zip(operands, widths, strict=True)), last)

    def blocks(self, length: int) -> Iterator[tuple[_Block, int]]:
        """Yields the members in blocks that differ only in their widest operand, with the sizes."""
        if self._arity > 1 and length > _LONGEST_COUNTED:
            raise TooManyStatesError(
                length,
                f"Ask for at most {_LONGEST_COUNTED} symbols, or leave out --sampler=uniform.",
            )
        for widths in itertools.product(range(1, length), repeat=self._arity):
            if (last := length - self._arity - sum(widths)) > 0:
                *narrower, widest = sorted(widths)
                for others in itertools.product(*(range(2**width) for width in narrower)):
                    if size := self._choices(others, widest, last):
                        yield ((*widths, last), others), size

    def _choices(self, others: _Numbers, width: int, result_width: int) -> int:
        return max(0, int(min(2**width - 1, self.largest(others, 2**result_width - 1))) + 1)

    def _spelled(self, operands: Sequence[tuple[int, int]], result_width: int) -> Word:
        word: list[int] = []
        for place, (number, width) in enumerate(operands):
            word += [*_bits(number, width), 2 + place]
        return (*word, *_bits(self.result(tuple(n for n, _ in operands)), result_width))


@functools.lru_cache(maxsize=512)
def _blocks(equation: Equation, length: int) -> tuple[list[_Block], list[int]]:
    """Gives the blocks, and the rank at which each starts and the last ends."""
    sized = list(equation.blocks(length))
    return [block for block, _ in sized], [0, *itertools.accumulate(size for _, size in sized)]


def _bits(number: int, width: int) -> Iterator[int]:
    return map(int, reversed(f"{number:0{width}b}"))


class Addition(Equation):
    alphabet = ("0", "1", "+", "=")
    shares = (1, 1, 1)

    def result(self, operands: _Numbers) -> int:
        return sum(operands)

    def largest(self, others: _Numbers, most: int) -> float:
        return most - sum(others)


class Multiplication(Equation):
    alphabet = ("0", "1", "\N{MULTIPLICATION SIGN}", "=")
    shares = (1, 1, 2)

    def result(self, operands: _Numbers) -> int:
        return math.prod(operands)

    def largest(self, others: _Numbers, most: int) -> float:
        return most // others[0] if any(others) else math.inf


class SquareRoot(Equation):
    alphabet = ("0", "1", "=")
    shares = (2, 1)

    def result(self, operands: _Numbers) -> int:
        return math.isqrt(operands[0])

    def largest(self, others: _Numbers, most: int) -> float:
        return (most + 1) ** 2 - 1
