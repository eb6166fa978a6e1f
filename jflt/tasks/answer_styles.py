"""The ways in which a model can give the answer of a transduction.

Each way is a *style*. It says what a row holds after the separator, and how the answer is read
from a trained model. For the input `abc` and the answer `cba`:

    style       row                     the answer is
    generate    a b c → c b             chosen symbol by symbol, and each choice is read back
    slots       a b c → → →             the likeliest symbol at each placeholder, in one pass
    rounds      a b c → → → → → → →     what the model has after its own rounds of edits

`--answer` chooses between the first two. A model that can answer in only one way names that style
as `ModelSpec.answer_style`. `Transduce` holds a style, and never asks which one it is.
"""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from jflt._base.errors import UsageError
from jflt.languages.machine import Word
from jflt.tasks.task import ModelCalls, Task

NO_COLUMN = -1  # This stands where a model chose nothing.


@dataclasses.dataclass(frozen=True)
class AnswerStyle:
    """How a model answers. The methods take a transduction's task, and run a model on its inputs.

    Attributes:
        is_fed_back: Whether the row holds the answer's symbols, or else placeholders.
        reads_itself: Whether the model reads what it has written, so that a scratchpad can help.
        least_spare: The fewest positions that an answer has beyond its symbols.
    """

    is_fed_back: ClassVar[bool] = False
    reads_itself: ClassVar[bool] = True
    least_spare: ClassVar[int] = 0

    def written(self, task: Task, words: Sequence[Word], model: ModelCalls) -> list[Word]:
        """Gives the columns that the model chooses at the positions of each input's answer."""
        return model.decode(words)

    def probabilities(
        self, task: Task, words: Sequence[Word], model: ModelCalls
    ) -> list[np.ndarray]:
        """Gives the probabilities, [positions, columns], from which those columns were chosen."""
        rows = model.run(task.layout.rows(words, model.decode))
        return [row[_start(task, word) :] for word, row in zip(words, rows, strict=True)]

    def rounds(self, words: Sequence[Word], model: ModelCalls) -> Sequence[list[Word] | None]:
        """Gives the answer to each input after each round, or None if the style has no rounds."""
        return [None] * len(words)

    def require_rounds(self) -> None:
        """Raises a UsageError unless the model can show its rounds, and start from a draft."""
        raise UsageError(
            "this run's model does not write its answer in rounds, so it has none to show and "
            "takes no drafts. Train with --model=levenshtein or --model=insertion."
        )

    def labels(self, task: Task, word: Word, model: ModelCalls) -> tuple[list[str], list[str]]:
        """Names the positions of one input's row, for a figure of the model's activations.

        Returns:
            What the model reads at each position, and what it writes from the separator on.
        """
        (probabilities,) = self.probabilities(task, [word], model)
        written = [" ".join(task.outputs.names_on(output)) for output in probabilities]
        return _tokens_read(task, word, model), written


class Generate(AnswerStyle):
    """The model writes from left to right, and reads back each symbol."""

    is_fed_back = True


class Slots(AnswerStyle):
    """The model gives all symbols in one pass, each at a placeholder."""

    reads_itself = False

    def written(self, task: Task, words: Sequence[Word], model: ModelCalls) -> list[Word]:
        written = []
        for probabilities in self.probabilities(task, words, model):
            is_nan = np.isnan(probabilities).any(axis=1)
            chosen = np.where(is_nan, NO_COLUMN, probabilities.argmax(axis=1))
            written.append(tuple(chosen.tolist()))
        return written


class Rounds(AnswerStyle):
    """The model edits an answer that it keeps to itself, and gives it at the placeholders."""

    # It reads its answer between two marks. It may also write two symbols too many, so that the
    # limit never ends an answer for it.
    least_spare = 4

    def probabilities(
        self, task: Task, words: Sequence[Word], model: ModelCalls
    ) -> list[np.ndarray]:
        pairs = zip(super().probabilities(task, words, model), model.decode(words), strict=True)
        return [rows[: len(written)] for rows, written in pairs]

    def rounds(self, words: Sequence[Word], model: ModelCalls) -> Sequence[list[Word] | None]:
        return model.edit(words)

    def require_rounds(self) -> None:
        pass

    def labels(self, task: Task, word: Word, model: ModelCalls) -> tuple[list[str], list[str]]:
        """The decoder's activations are those on the finished answer, between its two marks."""
        (rounds,) = model.edit([word])
        answer = [task.outputs.names[column] for column in (rounds[-1] if rounds else ())]
        source = _tokens_read(task, word, model)[: _start(task, word) + 1]
        return [*source, *answer, "$"], ["^", *answer, "$"]


STYLES: dict[str, AnswerStyle] = {"generate": Generate(), "slots": Slots(), "rounds": Rounds()}


def _start(task: Task, word: Word) -> int:
    """Gives the position of the separator in an input's row."""
    assert task.layout.answering
    return task.layout.answering.start(len(word))


def _tokens_read(task: Task, word: Word, model: ModelCalls) -> list[str]:
    (tokens,), _ = task.vocabulary.pad(task.layout.rows([word], model.decode))
    return [task.vocabulary.tokens[token] for token in tokens]
