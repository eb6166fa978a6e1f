"""A task turns a language's words into padded batches, with a target wherever an output counts."""

import abc
import bisect
import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterable, Sequence, Set
from random import Random
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Record, Window
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.languages.sampling.samplers import Sample, Sampler
from jflt.languages.transduction import Transduction
from jflt.tasks.answering import Answering
from jflt.tasks.objectives import Objective, Sigmoids


class Batch(NamedTuple):
    """Padded rows, in NumPy or JAX arrays, perhaps with more axes in front."""

    tokens: Any  # int32 [rows, time]
    lengths: Any  # int32 [rows]
    targets: Any  # uint8 [rows, time, columns], or for a softmax int32 [rows, time, 1]
    weights: Any  # float32 [rows, time]: how many strings each position stands for


class Needs(enum.Enum):
    """What a task needs of a model. The value names the tasks that do."""

    # Each output sees only its prefix, as what follows gives the answer away.
    CAUSAL = "--task=next, state or lm"
    # The outputs that count see the whole input.
    WHOLE_INPUT = "--task=classify without auxiliary losses"
    # Each output of an answer sees the input, and no later answer token.
    GENERATION = "a transduction with --answer=generate"
    # The outputs at the placeholders see the whole input.
    SLOTS = "a transduction with --answer=slots"
    # Every output sees the whole input.
    BOTH_SIDES = "--task=masked"
    # Each output sees the tokens that come before its own in an order which the row gives.
    ORDER = "--task=permuted"


class FileLabels(enum.Enum):
    """Which of a file's own labels can serve as a task's targets."""

    POSITIONS = enum.auto()
    MEMBERSHIP = enum.auto()
    ANSWERS = enum.auto()


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """A subclass gives `name`, `columns` and `targets_of`.

    Unless it overrides more, it trains on members and has a target after each symbol.
    """

    name: ClassVar[str]
    labels_each_symbol: ClassVar[bool] = True  # A task that overrides `counted` clears this.
    has_right_answers: ClassVar[bool] = True  # If not, even the best model is sometimes wrong.
    shares_prefixes: ClassVar[bool] = True  # A word's targets begin with those of its prefixes.
    file_labels: ClassVar[FileLabels | None] = None
    takes_empty_string: ClassVar[bool] = False  # If so, a start symbol gives it a position.
    own_settings: ClassVar[tuple[str, ...]] = ()  # Any other task refuses these.

    language: Language
    bos: bool = False  # The start symbol is one more token.
    objective: Objective = Sigmoids()  # noqa: RUF009 (it is frozen)
    _: dataclasses.KW_ONLY
    shared_symbols: tuple[str, ...] = ()  # These are those of all the languages on its body.
    companions: tuple["Task", ...] = ()  # These have the body's other heads; see `sharing`.

    @classmethod
    def suits(cls, language: Language) -> bool:
        return not isinstance(language, Transduction)

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        """Takes what it heeds of the settings that concern tasks."""
        bos, loss = settings["bos"] or cls.takes_empty_string, settings["loss"] or "mse"
        return cls(language, bos, Sigmoids(loss))

    @property
    def needs(self) -> Needs:
        return Needs.CAUSAL

    @property
    def settings(self) -> dict[str, Any]:
        """Gives the settings as this task took them. They enter a run's identity."""
        loss = {"loss": self.objective.sigmoid_loss} if self.objective.sigmoid_loss else {}
        return {"task": self.name, "bos": self.bos, "targets": None} | loss

    @property
    @abc.abstractmethod
    def columns(self) -> tuple[str, ...]:
        """Gives the names of the model's outputs."""

    @abc.abstractmethod
    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        """Gives uint8 [the positions that count in all the words, columns]."""

    @property
    def outputs(self) -> int:
        """Counts a model's outputs: the columns, and any that only training uses."""
        return len(self.columns) + sum(other.outputs for other in self.companions)

    @property
    def tokens(self) -> tuple[str, ...]:
        """Names what a model reads, for a reader. Any start symbol is the last."""
        return *(self.shared_symbols or self.language.alphabet), *["^"] * self.bos

    @property
    def vocabulary(self) -> int:
        return len(self.tokens)

    @property
    def answering(self) -> Answering | None:
        """Is None unless an answer follows the string."""
        return None

    def width(self, symbols: int) -> int:
        """Gives the most tokens in the row of a string with so many symbols."""
        return symbols + self.bos

    def longest_within(self, tokens: int) -> int:
        """Gives the most symbols that a string may have, if its row is to have so many tokens."""
        return bisect.bisect_right(range(tokens + 1), tokens, key=self.width) - 1

    def counted(self, lengths: np.ndarray, time: int) -> np.ndarray:
        """Marks the positions that have a target, in rows with this many tokens."""
        return self._symbol_positions(lengths, time)

    def places(self, word: Word) -> Sequence[str]:
        """Names the word's positions that count, for a reader."""
        return self.language.symbols(word)

    def sampler(self, window: Window, kind: str) -> Sampler:
        """Gives what draws this task's strings. `kind` is one of `--sampler`'s choices."""
        return self.language.sampler(window, kind)

    def draw(
        self, sampler: Sampler, count: int, rng: Random, avoid: Set[Word], training: bool
    ) -> Sample:
        """Draws one split. Only a training split repeats its strings where there are few."""
        return (sampler.with_repeats_if_few if training else sampler.distinct)(count, rng, avoid)

    def draw_independently(self, sampler: Sampler, count: int, rng: Random) -> list[Word]:
        """Draws training strings that may repeat."""
        return sampler.independent(count, rng)

    def check_windows(self, windows: Iterable[Window]) -> None:
        if not self.takes_empty_string and any(lo == 0 for lo, _ in windows):
            raise UsageError("the empty string has no position to predict at; start windows at 1.")

    def inputs(self, words: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
        """Gives the padded tokens and their lengths."""
        lengths = np.array([len(word) + self.bos for word in words], np.int32)
        tokens = np.zeros((len(words), lengths.max(initial=1)), np.int32)
        if self.bos:
            tokens[:, 0] = self.vocabulary - 1
        real = self._symbol_positions(lengths, tokens.shape[1])
        tokens[real] = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        if self.shared_symbols:
            tokens[real] = np.take([*map(self.tokens.index, self.language.alphabet)], tokens[real])
        return tokens, lengths

    def padded(self, words: Sequence[Word], rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives `inputs` in a fixed shape. The rows that only fill it are empty."""
        tokens, lengths = self.inputs(words)
        padding = (0, rows - len(words)), (0, width - tokens.shape[1])
        return np.pad(tokens, padding), np.pad(lengths, padding[0])

    def encode(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        """`given` has a row of targets for each position that counts, in place of the machine's."""
        tokens, lengths = self.inputs(words)
        counted = self.counted(lengths, tokens.shape[1])
        targets = np.zeros((*tokens.shape, len(self.columns)), np.uint8)
        targets[counted] = self.targets_of(words) if given is None else given
        return Batch(tokens, lengths, targets, counted.astype(np.float32))

    def encode_training(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        """Gives targets for all `outputs`."""
        return self.encode(words, given)

    def baselines(self, words: Sequence[Word], batch: Batch) -> Record:
        """Gives the accuracy of the best output that is the same at every position."""
        first = batch.targets[np.arange(len(words)), batch.weights.argmax(axis=-1)]
        same = (batch.targets == first[:, None]).all(axis=-1) | (batch.weights == 0)
        _, counts = np.unique(first[same.all(axis=-1)], axis=0, return_counts=True)
        return {"constant": int(counts.max(initial=0)) / len(words)}

    def predict(
        self, words: Sequence[Word], run: Callable[[Sequence[Word]], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """Gives each word's probabilities, where `run` gives those of any rows."""
        return run(words)

    def outputs_for(self, word: Word, row: np.ndarray) -> np.ndarray:
        """Cuts a model's padded outputs to one after each symbol, or one for the empty string."""
        first = self.bos and (bool(word) or not self.takes_empty_string)
        return row[first : len(word) + self.bos]

    def named(self, row: np.ndarray) -> list[str]:
        """Lists the columns that are on in a row of probabilities, or of sigmoids' targets."""
        return list(itertools.compress(self.columns, self.objective.decide(row)))

    def _symbol_positions(self, lengths: np.ndarray, time: int) -> np.ndarray:
        return (np.arange(time) >= self.bos) & (np.arange(time) < lengths[:, None])
