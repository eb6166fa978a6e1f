"""Next-symbol prediction: after each symbol, say which symbols may follow.

This is the task of Bhattamishra et al. (2020), and the default. There is a sigmoid for each symbol,
and one for END, which is on where the string may end. On `dyck-1`:

    after     (      (      )      )
    target    ( )    ( )    ( )    ( END
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jflt.languages.language import END, Language
from jflt.languages.machine import Foreseeing, Machine, State, Word
from jflt.tasks.objectives import DEFAULT_LOSS, Outputs, Sigmoids
from jflt.tasks.rows import RowLayout, Vocabulary
from jflt.tasks.task import ModelCalls, Prediction, Task, TaskSettings

# The choices of `--targets`. Each keeps some of the columns: one for each symbol, and then END.
TARGETS = {"next": slice(None), "symbols": slice(-1), "end": slice(-1, None)}
_MOST_REMEMBERED = 3 * 10**8  # This bounds states times symbols times the length of a word.


@dataclasses.dataclass(frozen=True)
class NextSymbols(Task):
    """A language that is known only by a file's labels has that file's columns instead.

    Attributes:
        targets: The key in `TARGETS` of the columns that are kept.
    """

    name = "next"

    targets: str

    @classmethod
    def create(cls, language: Language, settings: TaskSettings) -> Self:
        targets = settings.targets or language.defaults.targets
        columns = language.file_columns or (*language.alphabet, END)[TARGETS[targets]]
        outputs = Outputs(columns, Sigmoids(settings.loss or DEFAULT_LOSS))
        return cls(language, Vocabulary.of(language.alphabet, settings.bos), outputs, targets)

    @functools.cached_property
    def layout(self) -> RowLayout:
        return RowLayout(self.vocabulary.start_tokens, shares_prefixes=True)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"targets": None if self.language.file_columns else self.targets}

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        return legal_after_each(self.language.machine, words)[:, TARGETS[self.targets]]

    def describe(self, words: Sequence[Word], model: ModelCalls) -> list[Prediction]:
        predictions = super().describe(words, model)
        if not self.language.is_known:
            return predictions
        # Once a string has left the language, nothing may follow, and it may not end either.
        is_live = (legal_after_each(self.language.machine, [word]).any(axis=1) for word in words)
        return [
            prediction if flags.all() else prediction._replace(live=int(flags.sum()))
            for prediction, flags in zip(predictions, is_live, strict=True)
        ]


def legal_after_each(machine: Machine, words: Sequence[Word]) -> np.ndarray:
    """Says, after each symbol of some words, which symbols may follow and whether END may.

    Returns:
        uint8 [positions, symbols + 1]. The positions of all the words lie end to end.
    """
    if isinstance(machine, Foreseeing):
        return machine.legal_after_each(words)
    symbols = range(len(machine.alphabet))
    # A state that recurs is examined only once. `known` gives its row in `legal` and its
    # successors. Row 0 is that of None, the dead state.
    known: dict[State, tuple[int, list[State]]] = {None: (0, [None for _ in symbols])}
    legal = [[False] * (len(symbols) + 1)]
    # A stack can be as large as its word, so only this many states are remembered.
    most_states = _MOST_REMEMBERED // (len(symbols) * max([1, *map(len, words)]))

    def examine(state: State) -> tuple[int, list[State]]:
        successors = [machine.step(state, symbol) for symbol in symbols]
        if len(known) < most_states:
            known[state] = len(legal), successors
        legal.append([*(after is not None for after in successors), machine.accepts(state)])
        return len(legal) - 1, successors

    visited_rows = []
    for word in words:
        _, successors = known.get(machine.start) or examine(machine.start)
        for symbol in word:
            row, successors = known.get(successors[symbol]) or examine(successors[symbol])
            visited_rows.append(row)
    return np.array(legal, np.uint8).take(np.fromiter(visited_rows, np.intp), axis=0)
