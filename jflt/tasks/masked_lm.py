"""Pretraining that hides symbols of a member and asks for them back: BERT's and XLNet's."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np

from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.tasks.floors import Counter
from jflt.tasks.objectives import Array, Softmax
from jflt.tasks.pretraining import Pretraining
from jflt.tasks.task import Batch, Needs

_MASKED_SHARE, _MOST_MASKED = 0.15, 20
_PERMUTED_SHARE = 1 / 6
_MASK, _SEPARATOR = "[MASK]", "[SEP]"


class Question(NamedTuple):
    tokens: list[int]  # The start symbol is not among them.
    hidden: dict[int, int]  # It gives the symbol at each place that is asked for.
    is_mismatched: bool = False


class Hiding(Pretraining):
    """A scored string always has the same places hidden. In training they depend on the batch."""

    labels_each_symbol = False
    has_right_answers = False

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        return dataclasses.replace(super().of(language, **settings), bos=True, objective=Softmax())

    @abc.abstractmethod
    def ask(self, word: Word, rng: Random, others: Sequence[Word] = ()) -> Question:
        """In training, `others` are the words of the batch."""

    @abc.abstractmethod
    def hide(self, word: Word, place: int) -> Word:
        """Gives the tokens with which this one place is asked for."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.language.alphabet

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        return np.eye(len(self.columns), dtype=np.uint8)[[s for word in words for s in word]]

    def encode(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        return self._batch([self._scored(word) for word in words])

    def encode_training(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        rng = Random(str(words))
        return self._batch([self.ask(word, rng, words) for word in words])

    def predict(
        self, words: Sequence[Word], run: Callable[[Sequence[Word]], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """Each position is hidden in turn."""

        def of_word(word: Word) -> np.ndarray:
            outputs = run([self.hide(word, place) for place in range(len(word))])
            found = np.array([own[place] for place, own in enumerate(outputs)], np.float32)
            return found.reshape(len(word), len(self.columns))

        return list(map(of_word, words))

    def _scored(self, word: Word) -> Question:
        return self.ask(word, Random(str(word)))

    def _batch(self, questions: Sequence[Question]) -> Batch:
        tokens, lengths = self.inputs([tuple(own.tokens) for own in questions])
        targets, weights = (
            np.zeros((*tokens.shape, 2), np.int32),
            np.zeros(tokens.shape, np.float32),
        )
        for row, (_, hidden, is_mismatched) in enumerate(questions):
            places = [place + self.bos for place in hidden]
            targets[row, places, 0], weights[row, places] = list(hidden.values()), 1
            targets[row, :, 1] = is_mismatched
        return Batch(tokens, lengths, targets[..., : 1 + (self.objective != Softmax())], weights)


@dataclasses.dataclass(frozen=True)
class WithPair(Softmax):
    """At the start symbol, the last two columns say whether the second part fits the first."""

    def training_losses(self, logits: Array, targets: Array) -> Array:
        return self.losses(logits, targets) + super().losses(logits[:, :1, -2:], targets[:, :1, 1:])

    def losses(self, logits: Array, targets: Array) -> Array:
        return super().losses(logits[..., :-2], targets)

    def probabilities(self, logits: Array) -> Array:
        return super().probabilities(logits[..., :-2])

    def logits_are_right(self, logits: Array, targets: Array) -> Array:
        return super().logits_are_right(logits[..., :-2], targets)


@dataclasses.dataclass(frozen=True)
class Masked(Hiding):
    """BERT's (Devlin et al. 2019). Of the chosen symbols, 80% are masked and 10% drawn anew."""

    name = "masked"
    own_settings = ("pair",)

    pair: bool = False

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        task = super().of(language, **settings)
        return (
            dataclasses.replace(task, pair=True, objective=WithPair()) if settings["pair"] else task
        )

    @property
    def needs(self) -> Needs:
        return Needs.BOTH_SIDES

    @property
    def outputs(self) -> int:
        return len(self.columns) + 2 * self.pair

    @property
    def tokens(self) -> tuple[str, ...]:
        return *self.language.alphabet, _MASK, *[_SEPARATOR] * self.pair, "^"

    def width(self, symbols: int) -> int:
        return super().width(symbols) + self.pair

    def ask(self, word: Word, rng: Random, others: Sequence[Word] = ()) -> Question:
        tokens, mask, is_mismatched = list(word), len(self.columns), False
        if self.pair:
            cut = rng.randint(1, max(1, len(word) - 1))
            if is_mismatched := bool(others) and cut < len(word) and rng.random() < 0.5:
                tokens[cut:] = rng.choice(others)[cut - len(word) :]
            tokens.insert(cut, mask + 1)
        ordinary = [place for place, token in enumerate(tokens) if token < mask]
        count = min(_MOST_MASKED, max(1, round(_MASKED_SHARE * len(ordinary))))
        hidden = {place: tokens[place] for place in rng.sample(ordinary, count)}
        for place in hidden:
            if (chance := rng.random()) < 0.9:
                tokens[place] = mask if chance < 0.8 else rng.randrange(mask)
        return Question(tokens, hidden, is_mismatched)

    def hide(self, word: Word, place: int) -> Word:
        return *word[:place], len(self.columns), *word[place + 1 :]

    def least_loss(self, counter: Counter, words: Sequence[Word], batch: Batch) -> float:
        """It is told which places were chosen. A model is not, so may not reach this floor."""
        total, mask = 0.0, len(self.columns)
        for word in words:
            tokens, hidden, _ = self._scored(word)
            shown = [(token, t in hidden) for t, token in enumerate(tokens) if token <= mask]
            # A chosen place shows its own symbol as often as it shows a drawn one.
            choices = [
                {s: 1 + mask * (s == token) for s in range(mask)} if is_chosen else {token: 1}
                for token, is_chosen in shown
            ]
            total += counter.surprise(choices, word, (t for t, own in enumerate(shown) if own[1]))
        return total


class Permuted(Hiding):
    """XLNet's (Yang et al. 2019). A token carries its rank in the order; see `two_streams`."""

    name = "permuted"

    @property
    def needs(self) -> Needs:
        return Needs.ORDER

    def ask(self, word: Word, rng: Random, others: Sequence[Word] = ()) -> Question:
        order = rng.sample(range(len(word)), max(1, round(_PERMUTED_SHARE * len(word))))
        tokens = list(word)
        for rank, place in enumerate(order, start=1):
            tokens[place] += rank * self.vocabulary
        return Question(tokens, {place: word[place] for place in order})

    def hide(self, word: Word, place: int) -> Word:
        return *word[:place], word[place] + self.vocabulary, *word[place + 1 :]

    def least_loss(self, counter: Counter, words: Sequence[Word], batch: Batch) -> float:
        """In any order, the losses add up to the log of the number of ways to fill the gaps."""
        total = 0.0
        for word in words:
            hidden = self._scored(word).hidden
            choices = [counter.any_symbol if t in hidden else {s: 1} for t, s in enumerate(word)]
            total += counter.log_weight(choices)
        return total
