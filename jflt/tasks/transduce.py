"""Transduction: read an input, and then give its answer."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from jflt._base.parsing import Window
from jflt.languages.language import END, Language
from jflt.languages.machine import Word
from jflt.languages.transduction import Transduction
from jflt.tasks.answering import Answering
from jflt.tasks.objectives import Softmax
from jflt.tasks.task import Batch, FileLabels, Needs, Task

ANSWERS = {"generate": Needs.GENERATION, "slots": Needs.SLOTS}


@dataclasses.dataclass(frozen=True)
class Transduce(Task):
    """Its tokens are the input symbols, the other columns, the separator and any start symbol."""

    name = "transduce"
    labels_each_symbol = False
    file_labels = FileLabels.ANSWERS
    own_settings = ("answer", "label_smoothing")

    language: Transduction
    objective: Softmax = Softmax()  # noqa: RUF009 (it is frozen)
    answer: str = "generate"

    @classmethod
    def suits(cls, language: Language) -> bool:
        return isinstance(language, Transduction)

    @classmethod
    def of(cls, language: Any, **settings: Any) -> Self:
        bos, smoothing = settings["bos"] or language.defaults.bos, settings["label_smoothing"]
        return cls(language, bos, Softmax(smoothing or 0.0), settings["answer"] or cls.answer)

    @property
    def needs(self) -> Needs:
        return ANSWERS[self.answer]

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"answer": self.answer, "loss": "cross_entropy"}

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.language.output_alphabet, *[END] * self.language.answer_length.ends

    @functools.cached_property
    def tokens(self) -> tuple[str, ...]:
        """A symbol of both alphabets is one token, so that a model can match one with the other."""
        return *dict.fromkeys([*self.language.alphabet, *self.columns]), "→", *["^"] * self.bos

    @functools.cached_property
    def answering(self) -> Answering:
        return Answering(
            separator=len(self.tokens) - 1 - self.bos,
            tokens=tuple(map(self.tokens.index, self.columns)),
            length=self.language.answer_length,
            is_fed_back=self.needs is Needs.GENERATION,
            bos=self.bos,
        )

    def width(self, symbols: int) -> int:
        return self.answering.width(symbols)

    def check_windows(self, windows: Iterable[Window]) -> None:
        """The empty input has a separator to answer at."""

    @staticmethod
    def packed(answers: Iterable[Word]) -> np.ndarray:
        """Gives a file's own answers as a split stores them, each followed by -1."""
        return np.fromiter(itertools.chain.from_iterable((*a, -1) for a in answers), np.int32)

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        return self._columns_of(self.language.answers(words))[0][:, None]

    def encode(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        answering = self.answering
        answers = self.language.answers(words) if given is None else _unpacked(given)
        columns, counts = self._columns_of(answers)
        symbols = np.fromiter(map(len, words), np.int32, len(words))
        starts = symbols + self.bos
        lengths = starts + counts if answering.is_fed_back else answering.width(symbols)
        places = np.arange(lengths.max(initial=1), dtype=np.int32)
        is_input = places < starts[:, None]
        counted = ~is_input & (places < (starts + counts)[:, None])

        targets = np.zeros(counted.shape, np.int32)
        targets[counted] = columns
        tokens = np.where(places < lengths[:, None], np.int32(answering.separator), 0)
        if answering.is_fed_back:
            fed = counted[:, :-1] & counted[:, 1:]
            tokens[:, 1:][fed] = np.array(answering.tokens)[targets[:, :-1][fed]]
        tokens[:, : self.bos] = self.vocabulary - 1
        is_input[:, : self.bos] = False
        tokens[is_input] = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        return Batch(tokens, lengths, targets[..., None], counted.astype(np.float32))

    def row(self, word: Word, written: Word = ()) -> Word:
        """Gives the tokens that a model reads while it writes these columns, without a start."""
        answering = self.answering
        if not answering.is_fed_back:
            return word + (answering.separator,) * answering.positions(len(word))
        return *word, answering.separator, *(answering.tokens[c] for c in written[:-1])

    def outputs_for(self, word: Word, row: np.ndarray) -> np.ndarray:
        """`word` is a whole `row`. Only the outputs at the answer's positions are kept."""
        return row[self.bos + word.index(self.answering.separator) : self.bos + len(word)]

    def answer_in(self, written: Iterable[int]) -> Word:
        """Cuts the columns that a model chose at END."""
        symbols = range(len(self.language.output_alphabet))
        return tuple(itertools.takewhile(symbols.__contains__, written))

    def wrong_positions(self, written: Word, answer: Word) -> np.ndarray:
        """Flags each position of the answer, and of any END, at which another column was chosen."""
        wanted = *answer, *[len(self.columns) - 1] * self.language.answer_length.ends
        got = (*written, *[-1] * len(wanted))[: len(wanted)]
        return np.not_equal(got, wanted)

    def _columns_of(self, answers: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
        """Gives the columns of all answers, end to end and with any END, and each one's count."""
        columns = np.fromiter(itertools.chain.from_iterable(answers), np.int32)
        counts = np.fromiter(map(len, answers), np.int32, len(answers))
        if not self.language.answer_length.ends:
            return columns, counts
        return np.insert(columns, counts.cumsum(), len(self.columns) - 1), counts + 1


def _unpacked(packed: np.ndarray) -> list[Word]:
    symbols, ends = packed.tolist(), np.flatnonzero(packed < 0).tolist()
    return [tuple(symbols[start + 1 : end]) for start, end in itertools.pairwise([-1, *ends])]
