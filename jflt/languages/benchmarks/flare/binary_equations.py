"""FLaRe's true equations between binary numbers: sums, products and square roots.

A number is written lowest bit first, with any number of high zeros, so `1+10=01` says that
1 + 1 = 2. A number's width is how many bits are written. `Equation` does the reading, the drawing
and the counting, and each subclass supplies only its arithmetic.
"""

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
# A block of members: the widths of the operands and the result, and all operands but the widest.
_Block = tuple[_Numbers, _Numbers]

# This limit holds with two operands, since each value of the narrower one is counted apart.
_LONGEST_COUNTED = 30
_QUICKLY_COUNTED = 22


class Equation(Machine, Census):
    """The machine of operands, each followed by its sign, and then their result.

    Symbols 0 and 1 are the bits. The later symbols are the signs that follow the operands, in
    their order, so the last is `=`.

    Attributes:
        shares: The parameters of the Dirichlet distribution by which `propose` divides the bits
            among the operands and the result.
    """

    start: _State = ((), 0, 0)
    shares: _Numbers

    @abc.abstractmethod
    def result(self, operands: _Numbers) -> int:
        """Returns the right-hand side. The order of the operands must not matter."""

    @abc.abstractmethod
    def largest(self, others: _Numbers, most: int) -> float:
        """Returns the largest further operand that keeps the result at `most` or below."""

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
        number = self.result(operands) if len(operands) == self._arity else 0
        return operands, number, 0

    def accepts(self, state: _State) -> bool:
        operands, number, bits = state
        return len(operands) == self._arity and bits > 0 and number == 0

    def propose(self, rng: Random, lo: int, hi: int) -> Word | None:
        """Proposes a member: the widths, then each operand from those that fit, narrowest first."""
        least = 2 * self._arity + 1
        if hi < least:
            return None
        spare = rng.randint(max(lo, least), hi) - least
        # Normalised gamma variates are a Dirichlet draw. Each number has one bit besides its share.
        parts = list(itertools.accumulate(rng.gammavariate(share, 1) for share in self.shares))
        cuts = [0, *(int(spare * part / parts[-1]) for part in parts[:-1]), spare]
        *widths, result_width = (1 + end - start for start, end in itertools.pairwise(cuts))
        operands: _Numbers = ()
        for width in sorted(widths):
            operands += (rng.randrange(self._choices(operands, width, result_width)),)
        written = list(zip(operands, sorted(widths), strict=True))
        rng.shuffle(written)
        return self._spelled(written, result_width)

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
        (*widths, result_width), others = blocks[index]
        operands = list(others)
        operands.insert(widths.index(max(widths)), rank - starts[index])
        return self._spelled(list(zip(operands, widths, strict=True)), result_width)

    def blocks(self, length: int) -> Iterator[tuple[_Block, int]]:
        """Yields the members in blocks that differ only in their widest operand, with the sizes."""
        if self._arity > 1 and length > _LONGEST_COUNTED:
            raise TooManyStatesError(
                length,
                f"Ask for at most {_LONGEST_COUNTED} symbols, or leave out --sampler=uniform.",
            )
        for widths in itertools.product(range(1, length), repeat=self._arity):
            result_width = length - self._arity - sum(widths)
            if result_width > 0:
                *narrower, widest = sorted(widths)
                for others in itertools.product(*(range(2**width) for width in narrower)):
                    size = self._choices(others, widest, result_width)
                    if size:
                        yield ((*widths, result_width), others), size

    def _choices(self, others: _Numbers, width: int, result_width: int) -> int:
        """Counts the values of a further operand with which it and the result fit their widths."""
        return max(0, int(min(2**width - 1, self.largest(others, 2**result_width - 1))) + 1)

    def _spelled(self, operands: Sequence[tuple[int, int]], result_width: int) -> Word:
        """Writes the equation of these operands, each of which is a number and its width."""
        word: list[int] = []
        for place, (number, width) in enumerate(operands):
            word += [*_bits(number, width), 2 + place]
        result = self.result(tuple(number for number, _ in operands))
        return (*word, *_bits(result, result_width))


@functools.lru_cache(maxsize=512)
def _blocks(equation: Equation, length: int) -> tuple[list[_Block], list[int]]:
    """Returns the blocks, and the rank at which each starts and the last ends."""
    sized = list(equation.blocks(length))
    return [block for block, _ in sized], [0, *itertools.accumulate(size for _, size in sized)]


def _bits(number: int, width: int) -> Iterator[int]:
    return map(int, reversed(f"{number:0{width}b}"))


class Addition(Equation):
    """The equations x + y = z."""

    alphabet = ("0", "1", "+", "=")
    shares = (1, 1, 1)

    def result(self, operands: _Numbers) -> int:
        return sum(operands)

    def largest(self, others: _Numbers, most: int) -> float:
        return most - sum(others)


class Multiplication(Equation):
    """The equations x * y = z."""

    alphabet = ("0", "1", "\N{MULTIPLICATION SIGN}", "=")
    shares = (1, 1, 2)

    def result(self, operands: _Numbers) -> int:
        return math.prod(operands)

    def largest(self, others: _Numbers, most: int) -> float:
        return most // others[0] if any(others) else math.inf


class SquareRoot(Equation):
    """The equations x = z, which say that z is the square root of x, rounded down."""

    alphabet = ("0", "1", "=")
    shares = (2, 1)

    def result(self, operands: _Numbers) -> int:
        return math.isqrt(operands[0])

    def largest(self, others: _Numbers, most: int) -> float:
        return (most + 1) ** 2 - 1
