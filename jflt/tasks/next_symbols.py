"""The paper's task: after each symbol, say which symbols may follow."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jflt.languages.language import END, Language
from jflt.languages.machine import Foreseeing, Machine, State, Word
from jflt.tasks.task import FileLabels, Task

# Each keeps some of the columns: one for each symbol, and then END.
TARGETS = {"next": slice(None), "symbols": slice(-1), "end": slice(-1, None)}


@dataclasses.dataclass(frozen=True)
class NextSymbols(Task):
    """A language that is known only by a file's labels has that file's columns."""

    name = "next"
    file_labels = FileLabels.POSITIONS

    targets: str = "next"

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        targets = settings["targets"] or language.defaults.targets
        return dataclasses.replace(super().of(language, **settings), targets=targets)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"targets": None if self.language.file_columns else self.targets}

    @property
    def columns(self) -> tuple[str, ...]:
        return self.language.file_columns or (*self.language.alphabet, END)[TARGETS[self.targets]]

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        return legal_after_each(self.language.machine, words)[:, TARGETS[self.targets]]


def legal_after_each(machine: Machine, words: Sequence[Word]) -> np.ndarray:
    """Gives [positions of all words, symbols + END], examining a state that recurs only once."""
    if isinstance(machine, Foreseeing):
        return machine.legal_after_each(words)
    symbols = range(len(machine.alphabet))
    known: dict[State, tuple[int, list[State]]] = {None: (0, [None for _ in symbols])}
    legal = [[False] * (len(symbols) + 1)]
    # A stack can be as large as its word, so only so many states are remembered.
    room = 3 * 10**8 // (len(symbols) * max([1, *map(len, words)]))

    def examine(state: State) -> tuple[int, list[State]]:
        successors = [machine.step(state, symbol) for symbol in symbols]
        if len(known) < room:
            known[state] = len(legal), successors
        legal.append([*(s is not None for s in successors), machine.accepts(state)])
        return len(legal) - 1, successors

    visited = []
    for word in words:
        number, successors = known.get(machine.start) or examine(machine.start)
        for symbol in word:
            number, successors = known.get(successors[symbol]) or examine(successors[symbol])
            visited.append(number)
    return np.array(legal, np.uint8)[visited]
