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
        rate, extra = (parsing.integer("longest_answer", n, 0, parsing.MAX_LENGTH) for n in pair)
        return cls(rate, extra)

    @classmethod
    def covering(cls, lengths: Iterable[tuple[int, int]]) -> "AnswerLength":
        """Fits the bound that is lowest, on average, to the lengths of all inputs and answers."""
        pairs = list(lengths)
        if {answer for _, answer in pairs} == {1}:
            return LABEL
        longest, total = dict(sorted(set(pairs))), sum(n for n, _ in pairs)
        best = cls._at_rate(0, longest)
        while best.extra and total:
            steeper = cls._at_rate(best.per_symbol + 1, longest)
            if (best.extra - steeper.extra) * len(pairs) < total:
                break
            best = steeper
        return best

    @classmethod
    def extrapolating(cls, lengths: Iterable[tuple[int, int]]) -> "AnswerLength":
        """Fits a bound to some trials that should hold for other inputs, and longer ones, too.

        Short inputs show the worst case, which long random ones never reach. So the bound grows
        as fast as any answer does from the shortest input on, unless the answers level off.
        """
        pairs = sorted(lengths)
        if {answer for _, answer in pairs} == {1}:
            return LABEL
        longest, middle = dict(pairs), pairs[len(pairs) // 2][0]
        most, first = max(longest.values()), pairs[0][0]
        if 10 * sum(answer == most and n <= middle for n, answer in pairs) >= len(pairs):
            return cls(0, most)
        rates = (
            math.ceil(min(answer / n, (answer - longest[first]) / (n - first)))
            for n, answer in longest.items()
            if n > first
        )
        return cls._at_rate(max([1, *rates]), longest)

    @classmethod
    def _at_rate(cls, rate: Fraction | int, longest: dict[int, int]) -> "AnswerLength":
        return cls(rate, max(0, *(int(answer - rate * n) for n, answer in longest.items())))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "AnswerLength":
        return cls(**stored)

    def __str__(self) -> str:
        rate, bound = self.per_symbol, str(self.extra)
        if rate:
            times = f"{rate.numerator}n".removeprefix("1" * (rate.numerator == 1))
            bound = times if rate.denominator == 1 else f"ceil({times}/{rate.denominator})"
            bound += f" {'+-'[self.extra < 0]} {abs(self.extra)}" * bool(self.extra)
        return "at most " * (not self.is_exact) + bound + ", then END" * self.ends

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
