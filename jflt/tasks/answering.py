"""Where a row holds an input and its answer, for the models and decoders that must know."""

import dataclasses
from typing import Any

from jflt.languages.answer_lengths import AnswerLength


@dataclasses.dataclass(frozen=True)
class Answering:
    """A row is a start symbol if there is one, the input, and then the answer's positions.

    The first of those holds the separator. Each later one holds the answer's previous symbol if
    that `is_fed_back`, and else the separator again, as a placeholder.
    """

    separator: int
    tokens: tuple[int, ...]  # Each column is fed back as this token. END, if any, is the last.
    length: AnswerLength
    is_fed_back: bool
    bos: bool

    def positions(self, symbols: Any) -> Any:
        """Gives the most positions that the answer to an input of this length has, with END."""
        return self.length.most(symbols) + self.length.ends

    def width(self, symbols: Any) -> Any:
        """Gives the most tokens in a row whose input has this length."""
        return self.bos + symbols + self.positions(symbols)

    def input_lengths(self, tokens: Any) -> Any:
        """Counts the symbols of each row's input."""
        return (tokens == self.separator).argmax(axis=1) - self.bos

    def parts(self, width: int) -> tuple[int, int]:
        """Bounds, in rows of this width, the tokens up to the separator and those from it on.

        Both count the separator.
        """
        may_be_short = self.is_fed_back and not self.length.is_exact
        room = width - self.bos
        inputs = [n for n in range(room) if may_be_short or self.width(n) <= width]
        answers = (min(self.positions(n), room - n) for n in inputs)
        return min(width, self.bos + max(inputs, default=0) + 1), max([1, *answers])
