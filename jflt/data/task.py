"""A task turns words into a padded batch, with targets read off the machine."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jflt.languages.language import END, Language
from jflt.languages.machine import Machine, State, Word

_LEGAL_COLUMNS = {"next": slice(None), "symbols": slice(-1), "end": slice(-1, None)}


class Batch(NamedTuple):
    """Padded rows, in NumPy or JAX arrays, perhaps with more axes in front."""

    tokens: Any  # int32 [rows, time]
    lengths: Any  # int32 [rows]
    targets: Any  # uint8 [rows, time, columns]
    weights: Any  # float32 [rows, time]: how many strings each position stands for


@dataclasses.dataclass(frozen=True)
class Task:
    language: Language
    targets: str  # next, symbols or end; or the tasks state and classify; or a file's own: given
    bos: bool = False  # the start symbol is one more token

    @property
    def vocabulary(self) -> int:
        return len(self.language.alphabet) + self.bos

    @property
    def columns(self) -> tuple[str, ...]:
        if self.targets in _LEGAL_COLUMNS:
            return (*self.language.alphabet, END)[_LEGAL_COLUMNS[self.targets]]
        if self.targets == "state":
            return tuple(f"q{number}" for number in range(len(self.language._minimal.states)))
        return ("member",) if self.classifies else self.language._file_columns

    @property
    def classifies(self) -> bool:
        """Only the last position counts; for the empty string, that is the start symbol's."""
        return self.targets == "classify"

    def inputs(self, words: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
        """Tokens and lengths."""
        lengths = np.array([len(word) + self.bos for word in words], np.int32)
        tokens = np.zeros((len(words), lengths.max(initial=1)), np.int32)
        if self.bos:
            tokens[:, 0] = len(self.language.alphabet)
        real = self._symbol_positions(tokens, lengths)
        tokens[real] = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        return tokens, lengths

    def batch(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        """`given` has a row of targets for each position that counts, in place of the machine's."""
        tokens, lengths = self.inputs(words)
        counted = self._symbol_positions(tokens, lengths)
        if self.classifies:
            counted = np.arange(tokens.shape[1]) == lengths[:, None] - 1
        targets = np.zeros((*tokens.shape, len(self.columns)), np.uint8)
        targets[counted] = self.targets_of(words) if given is None else given
        return Batch(tokens, lengths, targets, counted.astype(np.float32))

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        """[the positions that count, columns]."""
        machine = self.language._machine
        if self.classifies:
            return np.array(list(map(machine.is_member, words)), np.uint8).reshape(-1, 1)
        if self.targets == "state":
            minimal = self.language._minimal
            numbers = {state: number for number, state in enumerate(minimal.states)}
            visited = [numbers.get(state, -1) for word in words for state in minimal.trace(word)]
            return np.eye(len(numbers) + 1, len(numbers), dtype=np.uint8)[visited]  # dead is all 0
        return legal_after_each(machine, words)[:, _LEGAL_COLUMNS.get(self.targets, slice(None))]

    def named(self, row: np.ndarray) -> list[str]:
        """The columns that are on in a row of targets or of probabilities."""
        return [column for column, value in zip(self.columns, row, strict=True) if value >= 0.5]

    def _symbol_positions(self, tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        time = np.arange(tokens.shape[1])
        return (time >= self.bos) & (time < lengths[:, None])


def legal_after_each(machine: Machine, words: Sequence[Word]) -> np.ndarray:
    """[positions of all words, symbols + END]. Each distinct state is examined only once."""
    symbols = range(len(machine.alphabet))
    known: dict[State, tuple[int, list[State]]] = {None: (0, [None for _ in symbols])}
    legal = [[False] * (len(symbols) + 1)]

    def examine(state: State) -> tuple[int, list[State]]:
        successors = [machine.step(state, symbol) for symbol in symbols]
        known[state] = len(legal), successors
        legal.append([*(s is not None for s in successors), machine.accepts(state)])
        return known[state]

    visited = []
    for word in words:
        number, successors = known.get(machine.start) or examine(machine.start)
        for symbol in word:
            number, successors = known.get(successors[symbol]) or examine(successors[symbol])
            visited.append(number)
    return np.array(legal, np.uint8)[visited]
