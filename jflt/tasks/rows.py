"""How a string becomes a row of tokens.

A *row* is what a model reads for one string. A task describes its rows by two values, so that
models and engines need not know the task. `Vocabulary` numbers the tokens. `RowLayout` says how
wide a row is, which of its positions are scored, and what each position may see. For the string
`ab`, with a start symbol:

    task                          row            scored positions
    next, state, lm               ^ a b          a and b
    classify                      ^ a b          b
    masked                        ^ a [MASK]     [MASK]
    transduce, answer `ba`        ^ a b → b      → and the last b
"""

import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.machine import Word

_START = "^"

# Takes inputs, and gives for each the columns that a model chooses when it reads back its choices.
Decode = Callable[[Sequence[Word]], list[Word]]


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The tokens that a model reads.

    Attributes:
        tokens: The name of each token. Any start symbol is the last.
        bos: Whether each row begins with a start symbol.
        symbol_tokens: The token of each symbol in the language's alphabet, if several languages
            share the vocabulary. If it is empty, a symbol's token is its index in the alphabet.
    """

    tokens: tuple[str, ...]
    bos: bool = False
    symbol_tokens: tuple[int, ...] = ()

    @classmethod
    def of(cls, symbols: Iterable[str], bos: bool) -> Self:
        """Makes the vocabulary of these symbols, followed by a start symbol if `bos` is set."""
        return cls((*symbols, _START) if bos else tuple(symbols), bos)

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def start_tokens(self) -> int:
        """Counts the tokens that come before a string's first symbol, which is 0 or 1."""
        return 1 if self.bos else 0

    def pad(
        self, words: Sequence[Word], shape: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Puts any start symbol before each word, and pads the rows with token 0.

        Args:
            words: The tokens of each row, without the start symbol.
            shape: The rows and the time to pad to. By default there is one row for each word, as
                wide as the longest. A row that only fills the shape has the length 0.

        Returns:
            The tokens, int32 [rows, time], and the lengths, int32 [rows].
        """
        start_tokens = self.start_tokens
        lengths = np.array([start_tokens + len(word) for word in words], np.int32)
        tokens = np.zeros((len(words), lengths.max(initial=1)), np.int32)
        if self.bos:
            tokens[:, 0] = self.size - 1
        symbols = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        if self.symbol_tokens:
            symbols = np.take(self.symbol_tokens, symbols)
        tokens[symbol_positions(lengths, tokens.shape[1], self.bos)] = symbols
        if shape is None:
            return tokens, lengths
        more_rows, more_time = (0, shape[0] - len(words)), (0, shape[1] - tokens.shape[1])
        return np.pad(tokens, (more_rows, more_time)), np.pad(lengths, more_rows)


def symbol_positions(lengths: np.ndarray, time: int, bos: bool) -> np.ndarray:
    """Gives a mask [rows, time] of the positions that are neither padding nor a start symbol."""
    positions = np.arange(time)
    return (positions >= int(bos)) & (positions < lengths[:, None])


class ScoredAt(enum.Enum):
    """The positions of a row that have a target."""

    # After each symbol.
    EVERY_SYMBOL = enum.auto()
    # At the last token. The empty string is scored too, at its start symbol.
    END = enum.auto()
    # At the positions of the answer that follows the string.
    ANSWER = enum.auto()
    # At a few symbols that are hidden from the model. Even the best model is sometimes wrong there.
    HIDDEN_SYMBOLS = enum.auto()
    # At the positions that each string marks for itself, as in a token task.
    MARKED = enum.auto()


class Visibility(enum.Enum):
    """What the scored positions may see of their row. A model must offer exactly that.

    Each value names the tasks that ask for it, for use in error messages.
    """

    # Each output sees only its prefix, as what follows gives the answer away.
    CAUSAL = "--task=next, state or lm"
    # The scored outputs see the whole input.
    WHOLE_INPUT = "--task=classify without auxiliary losses"
    # Each output of an answer sees the input, and no later answer token.
    GENERATION = "a transduction with --answer=generate"
    # The outputs at the placeholders see the whole input.
    SLOTS = "a transduction with --answer=slots"
    # Every output sees the whole input.
    BOTH_SIDES = "--task=masked"
    # Each output sees the tokens that come before its position in an order which the row gives.
    ORDER = "--task=permuted"


@dataclasses.dataclass(frozen=True)
class Answering:
    """Where a row holds an input and its answer, for the models and decoders that must know.

    A row is a start symbol if there is one, the input, any computation tokens, and then the
    answer's positions. The first of those holds the separator. Methods that take `symbols`, the
    length of an input, accept an integer or an array.

    Attributes:
        separator: The token that ends the input.
        tokens: For each column, the token as which it is fed back. Any END is the last.
        length: How long the answer to an input of a given length may be.
        is_fed_back: If set, each later position of the answer holds the answer's previous symbol.
            If not, it holds the separator again, as a placeholder.
        bos: Whether the row begins with a start symbol.
        computation_tokens: How many of them follow the input, for each of its symbols. They are
            all one token, and give the model further steps before it must answer.
        least_spare: The fewest positions that an answer has beyond its symbols.
    """

    separator: int
    tokens: tuple[int, ...]
    length: AnswerLength
    is_fed_back: bool
    bos: bool
    computation_tokens: int = 0
    least_spare: int = 0

    @property
    def computation_token(self) -> int:
        """The token that stands between the input and the separator, if there are any."""
        return self.separator - 1

    @property
    def spare_positions(self) -> int:
        """The positions that an answer has beyond its symbols, such as that of END."""
        return max(self.least_spare, int(self.length.ends))

    def start(self, symbols: Any) -> Any:
        """Gives the position of the separator, at which the answer starts."""
        return int(self.bos) + (1 + self.computation_tokens) * symbols

    def positions(self, symbols: Any) -> Any:
        """Gives the most positions that the answer to an input of this length has, with END."""
        return self.length.most(symbols) + self.spare_positions

    def width(self, symbols: Any) -> Any:
        """Gives the most tokens in a row whose input has this length."""
        return self.start(symbols) + self.positions(symbols)

    def row(self, word: Word, written: Word = ()) -> Word:
        """Gives the tokens, without the start symbol, that a model reads while it answers.

        Args:
            word: The input.
            written: The columns that the model chooses. It never reads the last of them.
        """
        prompt = word + (self.computation_token,) * (self.computation_tokens * len(word))
        if not self.is_fed_back:
            return prompt + (self.separator,) * self.positions(len(word))
        return *prompt, self.separator, *(self.tokens[column] for column in written[:-1])

    def input_lengths(self, tokens: Any) -> Any:
        """Counts the symbols of each row's input, given tokens [rows, time]."""
        before_separator = (tokens == self.separator).argmax(axis=1) - int(self.bos)
        return before_separator // (1 + self.computation_tokens)

    def parts(self, width: int) -> tuple[int, int]:
        """Bounds the two parts into which an encoder-decoder splits rows of this width.

        Returns:
            The most tokens up to the separator, and the most from it on. Both count the separator.
        """
        may_be_short = self.is_fed_back and not self.length.is_exact
        started = (length for length in range(width) if self.start(length) < width)
        inputs = [length for length in started if may_be_short or self.width(length) <= width]
        answers = [min(self.positions(length), width - self.start(length)) for length in inputs]
        return min(width, self.start(max(inputs, default=0)) + 1), max([1, *answers])


@dataclasses.dataclass(frozen=True)
class Wording:
    """What tables and reports call the things that a task scores.

    Attributes:
        rows: What the rows are called, of which a share is right at every scored position.
        positions: What the scored positions are called.
        legend: The lines that explain both scores under the table of `train`.
        no_output: Stands for an output in which no column is on.
    """

    rows: str = "strings"
    positions: str = "positions"
    legend: tuple[str, ...] = (
        "strings right (%): a string counts only if the model is right at every position of it.",
        "positions right (%): here each position counts by itself.",
    )
    no_output: str = "nothing"


@dataclasses.dataclass(frozen=True)
class RowLayout:
    """How a task lays a string out in a row.

    Here a row holds the string and special tokens. A task whose rows hold more has a subclass, as
    `transduce.py` does.

    Attributes:
        special_tokens: How many tokens, such as a start symbol, a row has beside the string's
            symbols and any answer.
        scored_at: The positions that have a target.
        visibility: What those positions may see.
        shares_prefixes: Whether a string may be computed in the row of a longer one that begins
            with it, which saves work. That needs a causal model, a target after every symbol, and
            targets that do not depend on what follows.
        answering: Where the answer lies, if one follows the string. This is for the models and
            decoders that treat an input and its answer differently.
        target_bytes: The memory that the target of one position takes while words are encoded. It
            is None if that grows with the columns, as in `Task.targets_of`.
        wording: What a reader is told that the scores count.
        is_compression: Whether a decoder gives the outputs of every position from the model's
            hidden vector at the last one.
    """

    special_tokens: int
    scored_at: ScoredAt = ScoredAt.EVERY_SYMBOL
    visibility: Visibility = Visibility.CAUSAL
    shares_prefixes: bool = False
    answering: Answering | None = None
    target_bytes: int | None = None
    wording: Wording = Wording()
    is_compression: bool = False

    def width(self, symbols: int) -> int:
        """Gives the most tokens in the row of a string with this many symbols."""
        return symbols + self.special_tokens

    def rows(self, words: Sequence[Word], decode: Decode) -> Sequence[Word]:
        """Gives the tokens, without the start symbol, that a trained model reads for each word.

        `decode` runs the model, and is called only if the model reads back what it writes.
        """
        return words

    def judged(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Gives a mask [rows, time] of the positions of a batch that count towards its accuracy.

        These are all that have a target, except for those of a scratchpad.
        """
        return weights > 0

    def judged_columns(self, columns: int) -> int:
        """Counts those of the task's columns among which a blind guess at such a position picks."""
        return columns

    def check_windows(self, windows: Iterable[Window]) -> None:
        """Raises a UsageError if a range of lengths has strings with no position to score."""
        scores_empty_string = self.scored_at in (ScoredAt.END, ScoredAt.ANSWER)
        if not scores_empty_string and any(shortest == 0 for shortest, _ in windows):
            raise UsageError(
                "the empty string has no position to predict at. Start the windows of "
                "--train_lengths, --validation_lengths and --bins at 1."
            )
