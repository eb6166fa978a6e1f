"""Transduction: read an input, and then give its answer.

Input and answer share one row, so every model has the same signature for this task as for the
others. A softmax names the answer's symbols, followed by END if the input's length does not fix the
answer's length. Reversing `abc` looks like this under the two choices of `--answer`:

    generate    tokens   a b c → c b        slots    tokens   a b c → → →
                targets        c b a                 targets        c b a

Training feeds the true answer back. A test feeds back what the model chose.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.languages.transduction import NoAnswerError, Transduction
from jflt.tasks.objectives import Outputs, Softmax
from jflt.tasks.rows import Answering, Decode, RowLayout, ScoredAt, Visibility, Vocabulary, Wording
from jflt.tasks.task import Batch, ModelCalls, Prediction, RowScore, Task, TaskSettings

ANSWERS = {"generate": Visibility.GENERATION, "slots": Visibility.SLOTS}  # `--answer`
_SEPARATOR = "→"
_NO_COLUMN = -1  # This stands where a model chose nothing.
_WORDING = Wording(
    rows="exact",
    positions="tokens",
    legend="""\
selected: the percent of answers that match exactly, by the input's length, at the epoch that was
chosen on validation. tokens: the percent of the answers' tokens that are right at that epoch. No
true answer is fed back.""",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _AnswerLayout(RowLayout):
    """The layout of rows in which an answer follows the string."""

    answering: Answering

    def width(self, symbols: int) -> int:
        return self.answering.width(symbols)

    def rows(self, words: Sequence[Word], decode: Decode) -> Sequence[Word]:
        if self.answering.is_fed_back:
            return list(map(self.answering.row, words, decode(words)))
        return list(map(self.answering.row, words))


@dataclasses.dataclass(frozen=True)
class Transduce(Task):
    """The task of giving a transduction's answer, one symbol at a time, after reading its input.

    Its *columns*, the classes of the softmax, are the output symbols and any END. Its tokens are
    the input symbols, the columns that are not input symbols, the separator and any start symbol.
    A symbol of both alphabets is one token, so that a model can match one with the other.

    Attributes:
        answer: A key of `ANSWERS`.
    """

    name = "transduce"

    language: Transduction
    answer: str

    @classmethod
    def suits(cls, language: Language) -> bool:
        return isinstance(language, Transduction)

    @classmethod
    def create(cls, language: Any, settings: TaskSettings) -> Self:
        columns = tuple(language.output_alphabet)
        if language.answer_length.ends:
            columns += (END,)
        symbols = [*dict.fromkeys([*language.alphabet, *columns]), _SEPARATOR]
        vocabulary = Vocabulary.of(symbols, settings.bos or language.defaults.bos)
        outputs = Outputs(columns, Softmax(settings.label_smoothing or 0.0))
        return cls(language, vocabulary, outputs, settings.answer or "generate")

    @functools.cached_property
    def layout(self) -> RowLayout:
        return _AnswerLayout(
            self.vocabulary.start_tokens,
            ScoredAt.ANSWER,
            ANSWERS[self.answer],
            answering=self._answering,
            target_bytes=4,  # `encode` writes a column's number, as one int32.
            wording=_WORDING,
        )

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"answer": self.answer, "loss": "cross_entropy"}

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        columns, _ = self._columns_of(self.language.answers(words))
        return np.eye(len(self.outputs.names), dtype=np.uint8)[columns]

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        """Lays out each input and its answer in one row, as the module's docstring shows.

        The transduction supplies the answers, unless a file's are `given`, in the form that
        `pack_answers` makes.
        """
        answering, start_tokens = self._answering, self.vocabulary.start_tokens
        answers = self.language.answers(words) if given is None else _unpack_answers(given)
        columns, answer_lengths = self._columns_of(answers)
        input_lengths = np.fromiter(map(len, words), np.int32, len(words))
        answer_starts = start_tokens + input_lengths
        answer_ends = answer_starts + answer_lengths
        # A row of slots has room for the longest answer that its input's length allows, since the
        # number of slots must not tell how long the true answer is.
        lengths = answer_ends if answering.is_fed_back else answering.width(input_lengths)

        positions = np.arange(lengths.max(initial=1), dtype=np.int32)
        is_input = (start_tokens <= positions) & (positions < answer_starts[:, None])
        is_scored = (answer_starts[:, None] <= positions) & (positions < answer_ends[:, None])
        targets = np.zeros(is_scored.shape, np.int32)
        targets[is_scored] = columns

        tokens = np.where(positions < lengths[:, None], np.int32(answering.separator), 0)
        tokens[:, :start_tokens] = self.vocabulary.size - 1
        tokens[is_input] = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        if answering.is_fed_back:  # Each target but the last is the next position's token.
            is_fed = is_scored[:, :-1] & is_scored[:, 1:]
            tokens[:, 1:][is_fed] = np.array(answering.tokens)[targets[:, :-1][is_fed]]
        return Batch(tokens, lengths, targets[..., None], is_scored.astype(np.float32))

    def rescore(
        self, words: Sequence[Word], batch: Batch, failed: np.ndarray, decode: Decode
    ) -> list[RowScore]:
        """Counts the errors of the failed rows again, with the model's choices fed back.

        The rows were first scored with the true answer fed back. Decoding reads the same tokens up
        to its first mistake, so only a row that failed, and has several targets, can differ.
        """
        if not self._answering.is_fed_back:
            return []
        rows = np.flatnonzero(failed & (np.count_nonzero(batch.weights, axis=1) > 1)).tolist()
        scores = []
        for row, written in zip(rows, decode([words[row] for row in rows]), strict=True):
            answer = self.answer_in(batch.targets[row, batch.weights[row] > 0, 0].tolist())
            is_wrong = self.wrong_positions(written, answer)
            # Decoding stops early only after END, or at an output that is not finite.
            has_no_end = self.answer_in(written) == written
            broke_off = len(written) < len(is_wrong) and has_no_end
            scores.append(RowScore(row, int(is_wrong.sum()), is_finite=not broke_off))
        return scores

    def predict(self, words: Sequence[Word], model: ModelCalls) -> list[np.ndarray]:
        """Gives the probabilities at each position of the answer that the model gives."""
        probabilities = model.run(self.layout.rows(words, model.decode))
        return [
            row[self.vocabulary.start_tokens + len(word) :]
            for word, row in zip(words, probabilities, strict=True)
        ]

    def describe(self, words: Sequence[Word], model: ModelCalls) -> list[Prediction]:
        """Compares whole answers, so it names no positions."""
        outputs = zip(words, self.predict(words, model), self.written(words, model), strict=True)
        separator = " " if self.language.is_answer_spaced else ""
        predictions = []
        for word, probabilities, written in outputs:
            predicted, expected = self.language.answer_symbols(self.answer_in(written)), None
            if self.language.is_known:
                with contextlib.suppress(NoAnswerError):
                    expected = self.language.answer_symbols(self.language.answers([word])[0])
            predictions.append(Prediction(None, probabilities, predicted, expected, separator))
        return predictions

    def written(self, words: Sequence[Word], model: ModelCalls) -> list[Word]:
        """Gives the columns that the model chooses at the positions of each input's answer."""
        if self._answering.is_fed_back:
            return model.decode(words)
        written = []
        for probabilities in self.predict(words, model):
            is_nan = np.isnan(probabilities).any(axis=1)
            chosen = np.where(is_nan, _NO_COLUMN, probabilities.argmax(axis=1))
            written.append(tuple(chosen.tolist()))
        return written

    def answer_in(self, written: Iterable[int]) -> Word:
        """Gives the chosen columns that come before the first END or the first `_NO_COLUMN`."""
        symbols = len(self.language.output_alphabet)
        return tuple(itertools.takewhile(lambda column: 0 <= column < symbols, written))

    def wrong_positions(self, written: Word, answer: Word) -> np.ndarray:
        """Flags each position of the answer, and of any END, at which another column was chosen."""
        wanted = list(answer)
        if self.language.answer_length.ends:
            wanted.append(self._end_column)
        # What the model wrote is cut or padded to the wanted length. Padding counts as wrong.
        chosen = [*written, *[_NO_COLUMN] * len(wanted)][: len(wanted)]
        return np.not_equal(chosen, wanted)

    @functools.cached_property
    def _answering(self) -> Answering:
        vocabulary = self.vocabulary
        return Answering(
            separator=vocabulary.size - 1 - vocabulary.start_tokens,
            tokens=tuple(map(vocabulary.tokens.index, self.outputs.names)),
            length=self.language.answer_length,
            is_fed_back=self.answer == "generate",
            bos=vocabulary.bos,
        )

    @property
    def _end_column(self) -> int:
        return len(self.language.output_alphabet)

    def _columns_of(self, answers: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
        """Gives the columns of all answers, end to end and with any END, and each one's count."""
        columns = np.fromiter(itertools.chain.from_iterable(answers), np.int32)
        counts = np.fromiter(map(len, answers), np.int32, len(answers))
        if not self.language.answer_length.ends:
            return columns, counts
        return np.insert(columns, counts.cumsum(), self._end_column), counts + 1


def pack_answers(answers: Iterable[Word]) -> np.ndarray:
    """Gives a file's answers as a split stores them: in one array, each followed by -1."""
    ended = ((*answer, -1) for answer in answers)
    return np.fromiter(itertools.chain.from_iterable(ended), np.int32)


def _unpack_answers(packed: np.ndarray) -> list[Word]:
    symbols, ends = packed.tolist(), np.flatnonzero(packed < 0).tolist()
    return [tuple(symbols[start + 1 : end]) for start, end in itertools.pairwise([-1, *ends])]
