"""XLNet's pretraining (Yang et al. 2019): name some symbols of a member, in a drawn order.

A sixth of the positions are asked for, one after the other. Each may see the positions that are not
asked for, and those that come before it in the order.

A row carries the order in its tokens. The position that is asked for in turn `rank`, counted from
1, holds `symbol + rank * vocabulary.size`. The model takes these apart again, and keeps each symbol
from the position that has to name it; see `models/architectures/two_streams.py`.
"""

import functools
from collections.abc import Sequence
from random import Random
from typing import Self

from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.tasks.floors import MemberCounter
from jflt.tasks.objectives import Outputs, Softmax
from jflt.tasks.pretraining import HiddenSymbols, Question, draws_uniformly
from jflt.tasks.rows import RowLayout, ScoredAt, Visibility, Vocabulary
from jflt.tasks.task import TaskSettings

_ASKED_SHARE = 1 / 6


class Permuted(HiddenSymbols):
    """Its tokens are the symbols and the start symbol. It needs no [MASK]."""

    name = "permuted"

    @classmethod
    def create(cls, language: Language, settings: TaskSettings) -> Self:
        vocabulary = Vocabulary.of(language.alphabet, bos=True)
        outputs = Outputs(language.alphabet, Softmax())
        return cls(language, vocabulary, outputs, draws_uniformly(language, settings))

    @functools.cached_property
    def layout(self) -> RowLayout:
        return RowLayout(self.vocabulary.start_tokens, ScoredAt.HIDDEN_SYMBOLS, Visibility.ORDER)

    def _ask(self, word: Word, rng: Random, batch_words: Sequence[Word] = ()) -> Question:
        order = rng.sample(range(len(word)), max(1, round(_ASKED_SHARE * len(word))))
        tokens = list(word)
        for rank, position in enumerate(order, start=1):
            tokens[position] += rank * self.vocabulary.size
        return Question(tokens, {position: word[position] for position in order})

    def _hide(self, word: Word, position: int) -> Word:
        return *word[:position], word[position] + self.vocabulary.size, *word[position + 1 :]

    def _least_loss(self, counter: MemberCounter, words: Sequence[Word]) -> float:
        """In any order, the losses add up to the log of the number of ways to fill the gaps."""
        total = 0.0
        for word in words:
            hidden = self._scored_question(word).hidden
            choices = [
                counter.any_symbol if position in hidden else {symbol: 1}
                for position, symbol in enumerate(word)
            ]
            total += counter.log_weight(choices)
        return total
