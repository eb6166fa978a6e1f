"""How long the answer of a transduction may be, given only the length of its input.

This bound says how much room a batch leaves for the answer, and where decoding stops. A built-in
transduction states it. For pairs from a file, and for a custom function, it is fitted to examples.
"""

import dataclasses
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError


@dataclasses.dataclass(frozen=True)
class AnswerLength:
    """The bound ceil(`per_symbol` * n) + `extra` on the answer to an input of n symbols.

    Attributes:
        per_symbol: The symbols of the answer for each symbol of the input.
        extra: The symbols that are added to those. It may be negative.
        is_exact: Whether every answer is exactly as long as the bound.
        ends: Whether a model must write END after its answer. If not, the model is told the length,
            which is then exact.
    """

    per_symbol: Fraction | int = 0
    extra: int = 0
    is_exact: bool = False  # Every answer is just that long.
    ends: bool = True  # A model must write END. Otherwise it is told the length, which is exact.

    @classmethod
    def told(cls, per_symbol: Fraction | int = 0, extra: int = 0) -> "AnswerLength":
        """Makes an exact length that the model is told, so that it writes no END."""
        return cls(per_symbol, extra, is_exact=True, ends=False)

    @classmethod
    def given(cls, longest: Any, name: str = "longest_answer") -> "AnswerLength":
        """Reads the argument `name` of `jflt.transduction`: a number, or (per_symbol, extra)."""
        pair = longest if isinstance(longest, tuple | list) else (0, longest)
        if len(pair) != 2:
            raise UsageError(f"{name} is a number or a pair of them, not {longest!r}.")
        rate, extra = (parsing.integer(name, n, 0, parsing.MAX_LENGTH) for n in pair)
        return cls(rate, extra)

    @classmethod
    def covering(cls, lengths: Iterable[tuple[int, int]]) -> "AnswerLength":
        """Fits the bound that holds for all of a file's pairs, and is the lowest on average.

        Args:
            lengths: For each pair, the length of its input and that of its answer.
        """
        pairs = list(lengths)
        if {answer for _, answer in pairs} == {1}:
            return LABEL
        longest = dict(sorted(set(pairs)))  # The last answer at each length is the longest.
        total = sum(n for n, _ in pairs)
        best = cls._at_rate(0, longest)
        while best.extra and total:
            steeper = cls._at_rate(best.per_symbol + 1, longest)
            # Summed over the pairs, the steeper bound adds `total` and saves on `extra`.
            if (best.extra - steeper.extra) * len(pairs) < total:
                break
            best = steeper
        return best

    @classmethod
    def extrapolating(cls, lengths: Iterable[tuple[int, int]]) -> "AnswerLength":
        """Fits a bound to some trials that should hold for other inputs, and longer ones, too.

        Short inputs show the worst case, which long random ones never reach. So the bound grows
        as fast as any answer does from the shortest input on, unless the answers level off.

        Args:
            lengths: For each trial, the length of its input and that of its answer.
        """
        pairs = sorted(lengths)
        if {answer for _, answer in pairs} == {1}:
            return LABEL
        longest = dict(pairs)  # The last answer at each length is the longest.
        first, middle = pairs[0][0], pairs[len(pairs) // 2][0]
        most = max(longest.values())
        # The answers level off if a tenth of all trials reach the maximum in the shorter half.
        early_maxima = [n for n, answer in pairs if answer == most and n <= middle]
        if 10 * len(early_maxima) >= len(pairs):
            return cls(0, most)
        rates = (
            math.ceil(min(answer / n, (answer - longest[first]) / (n - first)))
            for n, answer in longest.items()
            if n > first
        )
        return cls._at_rate(max([1, *rates]), longest)

    @classmethod
    def _at_rate(cls, rate: Fraction | int, longest: dict[int, int]) -> "AnswerLength":
        """Returns the lowest bound of this slope. `longest[n]` is the longest answer at n."""
        return cls(rate, max(0, *(int(answer - rate * n) for n, answer in longest.items())))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "AnswerLength":
        return cls(**stored)

    def __str__(self) -> str:
        """Writes the bound as in "at most ceil(n/2) + 1, then END"."""
        return f"{self.formula}, then END" if self.ends else self.formula

    @property
    def formula(self) -> str:
        """The bound without END, as in "at most ceil(n/2) + 1"."""
        rate = self.per_symbol
        if not rate:
            text = str(self.extra)
        else:
            text = "n" if rate.numerator == 1 else f"{rate.numerator}n"
            if rate.denominator != 1:
                text = f"ceil({text}/{rate.denominator})"
            if self.extra:
                sign = "-" if self.extra < 0 else "+"
                text += f" {sign} {abs(self.extra)}"
        return text if self.is_exact else f"at most {text}"

    @property
    def stored(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def most(self, symbols: Any) -> Any:
        """Returns the bound for an input of this length, or for each in an array of lengths."""
        rate = self.per_symbol
        rounded_up = (rate.numerator * symbols + rate.denominator - 1) // rate.denominator
        bound = rounded_up + self.extra
        return bound * (bound > 0)  # This is max(bound, 0) for an int, NumPy and JAX alike.

    def after_scratchpad(self, scratchpad: "AnswerLength") -> "AnswerLength":
        """Bounds a scratchpad, the mark that ends it and this answer together.

        The model decides how long its scratchpad is, so the whole is never exact and has an END.
        """
        # Two terms that are each rounded up may exceed their sum, rounded up, by one.
        rounding = min(self.per_symbol.denominator, scratchpad.per_symbol.denominator) > 1
        extra = scratchpad.extra + 1 + self.extra + int(rounding)
        return AnswerLength(scratchpad.per_symbol + self.per_symbol, extra)

    def allows(self, symbols: int, answer: int) -> bool:
        """Says whether an input of length `symbols` may have an answer of length `answer`."""
        return answer == self.most(symbols) if self.is_exact else answer <= self.most(symbols)


# A label is an answer of exactly one symbol.
LABEL = AnswerLength.told(extra=1)
