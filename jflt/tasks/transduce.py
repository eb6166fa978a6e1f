"""Transduction: read an input, and then give its answer.

Input and answer share one row, so every model has the same signature for this task as for the
others. A softmax names the answer's symbols, followed by END if the input's length does not fix the
answer's length. Reversing `abc` looks like this under the two choices of `--answer`:

    generate    tokens   a b c → c b        slots    tokens   a b c → → →
                targets        c b a                 targets        c b a

Training feeds the true answer back. A test feeds back what the model chose. With
`--computation_tokens=1` the row begins `a b c … … … →`, so the model has three more steps to think.

`answer_styles.py` has these two styles of answering, and that of the models which write in rounds.

If the transduction has a scratchpad, the model writes that first, and ends it with `⇒`. This is the
row for the parity of `011`, where the scratchpad `EOE` leads to the answer `E`:

    tokens   0 1 1 → E O E ⇒ E
    targets        E O E ⇒ E END

The loss covers every target. Accuracy counts only what the model writes after its own `⇒`.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt._base.parsing import Record
from jflt.languages.answer_lengths import AnswerLength
from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.languages.transduction import END_OF_SCRATCHPAD, NoAnswerError, Transduction
from jflt.tasks.answer_styles import NO_COLUMN, STYLES, AnswerStyle
from jflt.tasks.objectives import Outputs, Softmax
from jflt.tasks.rows import Answering, Decode, RowLayout, ScoredAt, Visibility, Vocabulary, Wording
from jflt.tasks.task import Batch, ModelCalls, Prediction, RowScore, Task, TaskSettings

ANSWERS = {"generate": Visibility.GENERATION, "slots": Visibility.SLOTS}  # `--answer`
_SEPARATOR = "→"
_COMPUTATION = "…"
_WORDING = Wording(
    rows="answers",
    positions="tokens",
    legend=(
        "answers right (%): an answer counts only if all of it is right. The model writes it "
        "without seeing any of the true answer. The lengths are those of the inputs.",
        "tokens right (%): here each token of an answer counts by itself.",
    ),
)
_SCRATCHPAD_WORDING = dataclasses.replace(
    _WORDING, legend=(*_WORDING.legend, "The model writes its own scratchpad, which is not scored.")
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ScratchpadLayout(_AnswerLayout):
    """The layout of rows in which a scratchpad, ended by the column `mark`, precedes the answer.

    The judged positions and columns are those that the task would have without its scratchpad. They
    are `answer_columns` many, and include END only if `judges_end` is set.
    """

    mark: int
    answer_columns: int
    judges_end: bool

    def judged(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        is_mark = targets[..., 0] == self.mark
        is_judged = (weights > 0) & (is_mark.cumsum(axis=-1) > is_mark)
        return is_judged if self.judges_end else is_judged & (targets[..., 0] < self.mark)

    def judged_columns(self, columns: int) -> int:
        return self.answer_columns


@dataclasses.dataclass(frozen=True)
class Transduce(Task):
    """The task of giving a transduction's answer, one symbol at a time, after reading its input.

    Its *columns*, the classes of the softmax, are the output symbols and any END. Its tokens are
    the input symbols, the columns that are not input symbols, the separator and any start symbol.
    A symbol of both alphabets is one token, so that a model can match one with the other.
    If there are computation tokens, theirs comes just before the separator.

    Attributes:
        answer: The value of `--answer`, which is a key of `ANSWERS`.
        style: How the model answers. It follows from `answer`, unless the model has its own.
        computation_tokens: How many follow the input, for each of its symbols.
    """

    name = "transduce"

    language: Transduction
    answer: str
    style: AnswerStyle
    computation_tokens: int = 0

    @classmethod
    def suits(cls, language: Language) -> bool:
        return isinstance(language, Transduction)

    @classmethod
    def create(cls, language: Any, settings: TaskSettings) -> "Transduce":
        kind = TransduceWithScratchpad if language.scratchpad_format else cls
        columns = kind.column_names(language)
        computation_tokens = settings.computation_tokens or 0
        special = [_COMPUTATION, _SEPARATOR] if computation_tokens else [_SEPARATOR]
        symbols = [*dict.fromkeys([*language.alphabet, *columns]), *special]
        vocabulary = Vocabulary.of(symbols, settings.bos or language.defaults.bos)
        outputs = Outputs(columns, Softmax(settings.label_smoothing or 0.0))
        answer = settings.answer or "generate"
        style = STYLES[settings.answer_style or answer]
        return kind(language, vocabulary, outputs, answer, style, computation_tokens)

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
        columns, _ = self._columns_of(self._to_write(words))
        return np.eye(len(self.outputs.names), dtype=np.uint8)[columns]

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        """Lays out each input and its answer in one row, as the module's docstring shows.

        The transduction supplies the answers, unless a file's are `given`, in the form that
        `pack_answers` makes.
        """
        answering, start_tokens = self._answering, self.vocabulary.start_tokens
        answers = self._to_write(words) if given is None else _unpack_answers(given)
        columns, answer_lengths = self._columns_of(answers)
        input_lengths = np.fromiter(map(len, words), np.int32, len(words))
        input_ends, answer_starts = start_tokens + input_lengths, answering.start(input_lengths)
        answer_ends = answer_starts + answer_lengths
        # A row of slots has room for the longest answer that its input's length allows, since the
        # number of slots must not tell how long the true answer is.
        lengths = answer_ends if answering.is_fed_back else answering.width(input_lengths)

        positions = np.arange(lengths.max(initial=1), dtype=np.int32)
        is_input = (start_tokens <= positions) & (positions < input_ends[:, None])
        is_scored = (answer_starts[:, None] <= positions) & (positions < answer_ends[:, None])
        targets = np.zeros(is_scored.shape, np.int32)
        targets[is_scored] = columns

        tokens = np.where(positions < lengths[:, None], np.int32(answering.separator), 0)
        if self.computation_tokens:  # The start symbol and the input overwrite the first of these.
            tokens[positions < answer_starts[:, None]] = answering.computation_token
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
        if not self._is_rescored:
            return []
        rows = np.flatnonzero(failed & (np.count_nonzero(batch.weights, axis=1) > 1)).tolist()
        scores = []
        for row, written in zip(rows, decode([words[row] for row in rows]), strict=True):
            targets = batch.targets[row, batch.weights[row] > 0, 0].tolist()
            is_wrong = self.wrong_positions(written, self.answer_in(targets) or ())
            broke_off = self._broke_off(words[row], written, len(targets))
            scores.append(RowScore(row, is_wrong, is_finite=not broke_off))
        return scores

    def predict(self, words: Sequence[Word], model: ModelCalls) -> list[np.ndarray]:
        """Gives the probabilities at each position of the answer that the model gives."""
        return self.style.probabilities(self, words, model)

    def describe(self, words: Sequence[Word], model: ModelCalls) -> list[Prediction]:
        """Compares whole answers, so it names no positions."""
        outputs = self.predict(words, model), self.written(words, model)
        all_rounds = self.style.rounds(words, model)
        separator = " " if self.language.is_answer_spaced else ""
        predictions = []
        for word, probabilities, written, rounds in zip(words, *outputs, all_rounds, strict=True):
            predicted, expected = self.answer_symbols(written), None
            if self.language.is_known:
                with contextlib.suppress(NoAnswerError):
                    expected = self.language.answer_symbols(self.language.answers([word])[0])
            named = None if rounds is None else list(map(self.names_of, rounds))
            prediction = Prediction(
                None, probabilities, predicted, expected, separator, rounds=named
            )
            predictions.append(self._with_scratchpads(prediction, word, written))
        return predictions

    def written(self, words: Sequence[Word], model: ModelCalls) -> list[Word]:
        """Gives the columns that the model chooses at the positions of each input's answer."""
        return self.style.written(self, words, model)

    def answer_symbols(self, written: Word) -> tuple[str, ...] | None:
        """Gives the answer in the columns that a model chose, as users see it."""
        answer = self.answer_in(written)
        return None if answer is None else self.names_of(answer)

    def answer_in(self, written: Sequence[int]) -> Word | None:
        """Gives the chosen columns that come before the first END or the first `NO_COLUMN`.

        Only a model that writes a scratchpad can fail to answer at all, which gives None.
        """
        symbols = len(self.language.output_alphabet)
        return tuple(itertools.takewhile(lambda column: 0 <= column < symbols, written))

    def wrong_positions(self, written: Word, answer: Word) -> np.ndarray:
        """Flags each position of the answer, and of any END, at which another column was chosen."""
        wanted = self.ended(tuple(answer))
        # What the model wrote is cut or padded to the wanted length. Padding counts as wrong.
        chosen = [*written, *[NO_COLUMN] * len(wanted)][: len(wanted)]
        is_wrong = np.not_equal(chosen, wanted)
        if not self._length.ends and len(written) > len(wanted):  # It should have stopped.
            is_wrong[-1:] = True
        return is_wrong

    def ended(self, columns: Word) -> Word:
        """Appends END to some columns, if the task has one."""
        return (*columns, self._end_column) if self._length.ends else columns

    def longest_answer(self, word: Word) -> int:
        """Gives the most symbols that a right answer to this input may have."""
        return self._length.most(len(word))

    def encode_draft(self, draft: Any) -> Word:
        """Turns a `str` or a sequence of symbols into columns, or raises a UsageError."""
        names = self.outputs.names[:-1] if self._length.ends else self.outputs.names
        if not isinstance(draft, Iterable):
            raise UsageError(f"a draft is a string or a list of symbols, not {draft!r}.")
        is_spaced = isinstance(draft, str) and any(len(name) > 1 for name in names)
        symbols = draft.split() if is_spaced else list(draft)  # type: ignore[attr-defined]
        for symbol in symbols:
            if symbol not in names:
                raise UsageError(
                    f"a draft has the symbol {symbol!r}, which is not among those of an answer: "
                    f"{' '.join(names)[:200]}"
                )
        return tuple(map(names.index, symbols))

    def names_of(self, columns: Word) -> tuple[str, ...]:
        return tuple(self.outputs.names[column] for column in columns)

    @staticmethod
    def column_names(language: Transduction) -> tuple[str, ...]:
        """Names what a model may write. Any END is the last."""
        symbols = language.output_alphabet
        return (*symbols, END) if language.answer_length.ends else symbols

    @property
    def _length(self) -> AnswerLength:
        """The bound on all that a model writes for an input."""
        return self.language.answer_length

    @property
    def _is_rescored(self) -> bool:
        """Whether a row in which an engine found a wrong position must be decoded to be scored."""
        return self._answering.is_fed_back

    def _to_write(self, words: Sequence[Word]) -> list[Word]:
        """Gives the columns that a model is trained to write for each input, without END."""
        return self.language.answers(words)

    def _broke_off(self, word: Word, written: Word, targets: int) -> bool:
        """Says whether decoding met an output that is not finite, in a row of so many targets."""
        # Decoding stops early only after END, or at such an output.
        return len(written) < targets and self.answer_in(written) == written

    def _with_scratchpads(self, prediction: Prediction, word: Word, written: Word) -> Prediction:
        """Adds the model's scratchpad and the true one to a prediction, if the task has them."""
        return prediction

    @functools.cached_property
    def _answering(self) -> Answering:
        vocabulary = self.vocabulary
        return Answering(
            separator=vocabulary.size - 1 - vocabulary.start_tokens,
            tokens=tuple(map(vocabulary.tokens.index, self.outputs.names)),
            length=self._length,
            is_fed_back=self.style.is_fed_back,
            bos=vocabulary.bos,
            computation_tokens=self.computation_tokens,
            least_spare=self.style.least_spare,
        )

    @property
    def _end_column(self) -> int:
        return len(self.outputs.names) - 1

    def _columns_of(self, answers: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
        """Gives the columns of all answers, end to end and with any END, and each one's count."""
        columns = np.fromiter(itertools.chain.from_iterable(answers), np.int32)
        counts = np.fromiter(map(len, answers), np.int32, len(answers))
        if not self._length.ends:
            return columns, counts
        return np.insert(columns, counts.cumsum(), self._end_column), counts + 1


@dataclasses.dataclass(frozen=True)
class TransduceWithScratchpad(Transduce):
    """The task that `Transduce.create` makes of a transduction that has a scratchpad.

    Its columns are the output alphabet, the scratchpad's other symbols, `⇒` and END. The model's
    answer is what it writes between its first `⇒` and END, whatever came before.
    """

    def __post_init__(self) -> None:
        if not self.style.reads_itself:
            raise ImpossibleConfigError(
                f"--answer={self.answer} cannot be used with {self.language}, which has a "
                "scratchpad: a model in slots never reads what it writes, so its steps could not "
                "help its answer. Leave --answer out, or use the task without its scratchpad."
            )

    @functools.cached_property
    def layout(self) -> RowLayout:
        fields: dict[str, Any] = {**vars(super().layout), "wording": _SCRATCHPAD_WORDING}
        return _ScratchpadLayout(
            **fields,
            mark=self._mark_column,
            answer_columns=len(Transduce.column_names(self.language)),
            judges_end=self.language.answer_length.ends,
        )

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        """Gives those of the answers alone, as a scratchpad is not scored."""
        is_judged = self.layout.judged(batch.targets, batch.weights)
        return super().baselines(words, batch._replace(weights=is_judged))

    def answer_in(self, written: Sequence[int]) -> Word | None:
        """Gives what stands between the first `⇒` and END, or None unless the model wrote both."""
        rest = self._after_scratchpad(written)
        return rest[: rest.index(self._end_column)] if self._end_column in rest else None

    def wrong_positions(self, written: Word, answer: Word) -> np.ndarray:
        """Counts from the model's first `⇒`. If it wrote none, every position is wrong.

        A label has no END without a scratchpad, so here a missing END makes the label itself wrong.
        """
        is_wrong = super().wrong_positions(self._after_scratchpad(written), answer)
        if self.language.answer_length.ends:
            return is_wrong
        return np.append(is_wrong[:-2], is_wrong[-2:].any())

    def scratchpad_symbols(self, written: Word) -> tuple[str, ...]:
        """Gives the symbols that a model wrote before its first `⇒`, or before it stopped."""
        return self.names_of(tuple(itertools.takewhile(lambda c: c < self._mark_column, written)))

    @staticmethod
    def column_names(language: Transduction) -> tuple[str, ...]:
        assert language.scratchpad_format
        symbols = dict.fromkeys([*language.output_alphabet, *language.scratchpad_format.alphabet])
        return *symbols, END_OF_SCRATCHPAD, END

    @functools.cached_property
    def _length(self) -> AnswerLength:
        assert self.language.scratchpad_format
        return self.language.answer_length.after_scratchpad(self.language.scratchpad_format.length)

    @property
    def _is_rescored(self) -> bool:
        return True  # The answer may be right after a wrong scratchpad.

    def _to_write(self, words: Sequence[Word]) -> list[Word]:
        language, mark = self.language, self._mark_column
        pairs = zip(language.scratchpads(words), language.answers(words), strict=True)
        column_of = self._scratchpad_columns.__getitem__
        return [(*map(column_of, scratchpad), mark, *answer) for scratchpad, answer in pairs]

    def _broke_off(self, word: Word, written: Word, targets: int) -> bool:
        # The true scratchpad says nothing about the length of the model's, so use the limit.
        limit = self._answering.positions(len(word))
        return len(written) < limit and self._end_column not in written

    def _with_scratchpads(self, prediction: Prediction, word: Word, written: Word) -> Prediction:
        expected = None
        if prediction.expected is not None:
            expected = self.language.scratchpad(self.language.symbols(word))
        is_spaced = any(len(name) > 1 for name in self.outputs.names[: self._mark_column])
        return prediction._replace(
            scratchpad=self.scratchpad_symbols(written),
            expected_scratchpad=expected,
            separator=" " if is_spaced else "",
        )

    def _after_scratchpad(self, written: Sequence[int]) -> Word:
        mark = self._mark_column
        return tuple(written[written.index(mark) + 1 :]) if mark in written else ()

    @functools.cached_property
    def _scratchpad_columns(self) -> tuple[int, ...]:
        """The column of each symbol in the scratchpad's alphabet."""
        assert self.language.scratchpad_format
        return tuple(map(self.outputs.names.index, self.language.scratchpad_format.alphabet))

    @property
    def _mark_column(self) -> int:
        return self._end_column - 1


def pack_answers(answers: Iterable[Word]) -> np.ndarray:
    """Gives a file's answers as a split stores them: in one array, each followed by -1."""
    ended = ((*answer, -1) for answer in answers)
    return np.fromiter(itertools.chain.from_iterable(ended), np.int32)


def _unpack_answers(packed: np.ndarray) -> list[Word]:
    symbols, ends = packed.tolist(), np.flatnonzero(packed < 0).tolist()
    return [tuple(symbols[start + 1 : end]) for start, end in itertools.pairwise([-1, *ends])]
