"""`Task`, which says what a model is asked, and `Batch`, the arrays in which it is asked.

A task takes part in a run at three points:

1. `sampler` draws strings. A string is held as a *word*, a tuple of indices into the alphabet.
2. `encode` turns words into a `Batch`. Engines train and score on batches, and need nothing else
   of the task but the loss in its `outputs`.
3. `predict`, `describe` and `rescore` are given functions that run a trained model, and read its
   outputs back.

`tests/toys.py` has a complete task in a few lines.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jflt._base.parsing import Record, Window
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import Sampler
from jflt.tasks.objectives import Outputs
from jflt.tasks.rows import Decode, RowLayout, ScoredAt, Vocabulary, symbol_positions


class Batch(NamedTuple):
    """Strings as padded rows, in NumPy or JAX arrays. There may be more axes in front.

    Attributes:
        tokens: int32 [rows, time], what the model reads. Padding is token 0.
        lengths: int32 [rows], the number of tokens in each row before its padding.
        targets: What the task's objective compares the logits with. For sigmoids it is uint8
            [rows, time, columns], and for a softmax int32 [rows, time, 1]. A network with several
            heads is trained on `heads.HeadTargets`.
        weights: float32 [rows, time], the mask of the scored positions. A weight is 0 or 1, unless
            strings with a common prefix share a row. It then counts the strings scored there.
    """

    tokens: Any
    lengths: Any
    targets: Any
    weights: Any


@dataclasses.dataclass(frozen=True)
class TaskSettings:
    """The settings of a run that concern its task. Each task reads those that apply to it.

    Attributes:
        bos: Whether to put a start symbol before each string.
        loss: The loss on sigmoids, which is a key of `objectives.LOSSES`. None is the default.
        targets: For `next`, which columns to keep. None is the language's default.
        answer: For `transduce`, "generate" or "slots". None is "generate".
        computation_tokens: For `transduce`, how many follow the input for each of its symbols.
        answer_style: For `transduce`, the model's own style of answering, if it has one. It is a
            key of `answer_styles.STYLES`, and takes the place of `answer`.
        label_smoothing: For `transduce`, the share of each target that is spread over all columns.
        lm_weight: For `classify`, the weight of the auxiliary loss on the symbol that follows.
        next_weight: For `classify`, the weight of that on the symbols that may follow.
        pair: For `masked`, whether to add BERT's pair loss.
        spans: For `masked`, whether to hide runs of symbols in place of single ones.
        sampler: The sampler that draws the strings, or None if they are read from files.
        recipe_version: 1 for a run that was begun with the first version of the recipe.
    """

    bos: bool = False
    loss: str | None = None
    targets: str | None = None
    answer: str | None = None
    computation_tokens: int | None = None
    answer_style: str | None = None
    label_smoothing: float | None = None
    lm_weight: float | None = None
    next_weight: float | None = None
    pair: bool = False
    spans: bool = False
    sampler: str | None = "paper"
    recipe_version: int | None = None


class ModelCalls(NamedTuple):
    """The ways in which a task can run a trained model.

    Attributes:
        run: Takes rows of tokens without the start symbol. Returns, for each row, the
            probabilities [time, columns] at every position, that of any start symbol included.
        decode: Takes the inputs of a transduction. Returns, for each input, the columns that the
            model chooses when it reads back each of its choices.
        edit: Takes the inputs of a transduction whose model writes in rounds. Returns, for each
            input, the answer after each round.
    """

    run: Callable[[Sequence[Word]], list[np.ndarray]]
    decode: Decode
    edit: Callable[[Sequence[Word]], list[list[Word]]]


class Prediction(NamedTuple):
    """What a model says about one string, beside what is right, in a form for a reader.

    Attributes:
        positions: A name for each scored position, such as the symbol that is read there. It is
            None if the output is judged as one whole answer.
        probabilities: [positions, columns].
        predicted: For each position, the names of the columns that are on. Without `positions` it
            is the symbols of the answer, or None if the model did not get to the end of one.
        expected: The right value of `predicted`, or None if the language cannot tell.
        separator: What stands between those names or symbols when they are printed.
        scratchpad: The symbols that the model wrote before its answer, if the task has such steps.
        expected_scratchpad: The steps that it was trained to write, if the language can tell.
        rounds: The symbols after each round, if the model writes in rounds.
        live: How many positions come before the string leaves the language, if it does. A model is
            never trained on the later ones, so it cannot be wrong there.
    """

    positions: Sequence[str] | None
    probabilities: np.ndarray
    predicted: Sequence[Any] | None
    expected: Sequence[Any] | None
    separator: str = " "
    scratchpad: Sequence[str] | None = None
    expected_scratchpad: Sequence[str] | None = None
    rounds: Sequence[Sequence[str]] | None = None
    live: int | None = None

    @property
    def is_right(self) -> bool | None:
        """Says whether the model gives what is expected, or None if the language cannot tell."""
        if self.expected is None:
            return None
        if self.predicted is None:
            return False
        return self.predicted[: self.live] == self.expected[: self.live]


class RowScore(NamedTuple):
    """A new score for one row of a batch; see `Task.rescore`.

    Attributes:
        row: The row's index.
        is_wrong: bool [scored positions], which flags those with a wrong output.
        is_finite: Whether all the model's outputs were finite.
    """

    row: int
    is_wrong: np.ndarray
    is_finite: bool


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """What a model is asked about the strings of one language.

    A subclass gives `name`, `create` and `targets_of`. Unless it overrides more, it draws the
    language's members, has a target after each symbol, and needs a causal model.

    A task is a hashable value, and datasets are cached by it. So a subclass keeps any further
    setting in a dataclass field.

    Attributes:
        name: What `--task` calls it.
        language: Where its strings come from.
        vocabulary: The tokens that a model reads.
        outputs: The columns that a model writes, and the objective that judges them.
    """

    name: ClassVar[str]

    language: Language
    vocabulary: Vocabulary
    outputs: Outputs

    @classmethod
    def suits(cls, language: Language) -> bool:
        """Says whether the task can be set on this language. By default it needs a machine."""
        return language.has_machine

    @classmethod
    @abc.abstractmethod
    def create(cls, language: Language, settings: TaskSettings) -> Self:
        """Builds the task from a run's settings. Those that belong to other tasks are ignored."""

    @functools.cached_property
    def layout(self) -> RowLayout:
        """Says how wide a row is, which positions are scored, and what each of them may see."""
        return RowLayout(self.vocabulary.start_tokens)

    @property
    def settings(self) -> dict[str, Any]:
        """Gives the run's settings as the task filled them in. They enter the run's identity."""
        settings = {"task": self.name, "bos": self.vocabulary.bos, "targets": None}
        if self.outputs.objective.sigmoid_loss:
            settings["loss"] = self.outputs.objective.sigmoid_loss
        return settings

    def sampler(self, window: Window, kind: str) -> Sampler:
        """Gives what draws the task's strings.

        Args:
            window: The shortest and the longest length to draw.
            kind: One of the choices of `--sampler`.
        """
        return self.language.sampler(window, kind)

    @abc.abstractmethod
    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        """Gives the right outputs for some words.

        Returns:
            uint8 [positions, columns], with a 1 for each column that should be on. The scored
            positions of all the words lie end to end.
        """

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        """Turns words into a batch with one row for each.

        Args:
            words: The strings.
            given: The labels that a file has for them, to use in place of `targets_of`.
            training: Whether the batch is for training, which may ask more than scoring does.
        """
        targets = self.targets_of(words) if given is None else given
        return self._batch(words, self.outputs.objective.encoded(targets))

    def rescore(
        self, words: Sequence[Word], batch: Batch, failed: np.ndarray, decode: Decode
    ) -> list[RowScore]:
        """Corrects the scores that an engine found by comparing logits with targets.

        Those are final, unless the model has to read its earlier outputs, as in generation.

        Args:
            words: The scored strings.
            batch: Their rows, in the same order unless the layout shares prefixes.
            failed: bool [rows], the rows in which the engine found a wrong position.
            decode: Runs the model, as in `ModelCalls`.

        Returns:
            The scores that replace the engine's.
        """
        return []

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        """Gives what can be scored on these words and their batch without learning the task.

        Every task has `constant`, the accuracy of the best output that is the same everywhere.
        """
        first_targets = batch.targets[np.arange(len(words)), batch.weights.argmax(axis=-1)]
        is_as_first = (batch.targets == first_targets[:, None]).all(axis=-1) | (batch.weights == 0)
        constant_targets = first_targets[is_as_first.all(axis=-1)]
        _, counts = np.unique(constant_targets, axis=0, return_counts=True)
        return {"constant": int(counts.max(initial=0)) / len(words)}

    def predict(self, words: Sequence[Word], model: ModelCalls) -> list[np.ndarray]:
        """Gives what `Run.predict` returns: here, [symbols, columns] probabilities for each."""
        return [row[self.vocabulary.start_tokens :] for row in model.run(words)]

    def describe(self, words: Sequence[Word], model: ModelCalls) -> list[Prediction]:
        """Gives what the command `predict` shows for each word."""
        return [
            self._prediction(word, self.language.symbols(word), probabilities)
            for word, probabilities in zip(words, self.predict(words, model), strict=True)
        ]

    def _batch(self, words: Sequence[Word], scored_targets: np.ndarray) -> Batch:
        """Pads the words, and puts targets [positions, columns] at their scored positions."""
        tokens, lengths = self.vocabulary.pad(words)
        if self.layout.scored_at is ScoredAt.END:
            is_scored = np.arange(tokens.shape[1]) == lengths[:, None] - 1
        else:
            is_scored = symbol_positions(lengths, tokens.shape[1], self.vocabulary.bos)
        targets = np.zeros((*tokens.shape, scored_targets.shape[1]), scored_targets.dtype)
        targets[is_scored] = scored_targets
        return Batch(tokens, lengths, targets, is_scored.astype(np.float32))

    def _prediction(
        self, word: Word, positions: Sequence[str], probabilities: np.ndarray
    ) -> Prediction:
        predicted = [self.outputs.names_on(row) for row in probabilities]
        expected = None
        if self.language.is_known:
            expected = [self.outputs.names_on(row) for row in self.targets_of([word])]
        return Prediction(positions, probabilities, predicted, expected)
