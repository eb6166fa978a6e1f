"""How long an answer may be, given only the length of its input."""

import dataclasses
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError


@dataclasses.dataclass(frozen=True)
class AnswerLength:
    """An input of n symbols has an answer of at most ceil(`per_symbol` * n) + `extra`."""

    per_symbol: Fraction | int = 0
    extra: int = 0
    is_exact: bool = False  # Every answer is just that long.
    ends: bool = True  # A model must write END. Otherwise it is told the length, which is exact.

    @classmethod
    def told(cls, per_symbol: Fraction | int = 0, extra: int = 0) -> "AnswerLength":
        return cls(per_symbol, extra, is_exact=True, ends=False)

    @classmethod
    def given(cls, longest: Any) -> "AnswerLength":
        """Reads `longest_answer`: a number of symbols, or (symbols for each of the input, more)."""
        pair = longest if isinstance(longest, tuple | list) else (0, longest)
        if len(pair) != 2:
            raise UsageError(f"longest_answer is a number or a pair of them, not {longest!r}.")
        return cls(*(parsing.integer("longest_answer", n, 0, parsing.MAX_LENGTH) for n in pair))

    @classmethod
    def covering(cls, lengths: Iterable[tuple[int, int]]) -> "AnswerLength":
        """Fits a bound to the lengths of some inputs and their answers. One symbol is a label."""
        pairs = sorted(set(lengths))
        if {answer for _, answer in pairs} == {1}:
            return LABEL
        half = pairs[-1][0] // 2
        short = max((answer for n, answer in pairs if n <= half), default=0)
        rates = [math.ceil(answer / n) for n, answer in pairs if n > half and answer > short]
        rate = max(rates, default=0)
        return cls(rate, max(0, *(answer - rate * n for n, answer in pairs)))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "AnswerLength":
        return cls(**stored)

    @property
    def stored(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def most(self, symbols: Any) -> Any:
        """Takes a length, or an array of them."""
        rate = self.per_symbol
        bound = -(-rate.numerator * symbols // rate.denominator) + self.extra
        return bound * (bound > 0)

    def allows(self, symbols: int, answer: int) -> bool:
        return answer == self.most(symbols) if self.is_exact else answer <= self.most(symbols)


LABEL = AnswerLength.told(extra=1)
