"""The next-symbol task: turns words into a padded batch, with targets read off the machine."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jflt.languages.language import END, Language
from jflt.languages.machine import Machine, State, Word


class Batch(NamedTuple):
    """Padded rows, in NumPy or JAX arrays, perhaps with more axes in front."""

    tokens: Any  # int32 [rows, time]
    lengths: Any  # int32 [rows]
    targets: Any  # uint8 [rows, time, columns]
    weights: Any  # float32 [rows, time]: how many strings each position stands for


@dataclasses.dataclass(frozen=True)
class Task:
    language: Language
    targets: str  # next, symbols or end
    bos: bool = False  # the start symbol is one more token; its position has no weight

    @property
    def vocabulary(self) -> int:
        return len(self.language.alphabet) + self.bos

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.language.alphabet, END)[self._kept_columns]

    @property
    def _kept_columns(self) -> slice:
        return {"next": slice(None), "symbols": slice(-1), "end": slice(-1, None)}[self.targets]

    def inputs(self, words: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
        """Tokens and lengths."""
        lengths = np.array([len(word) + self.bos for word in words], np.int32)
        tokens = np.zeros((len(words), lengths.max(initial=1)), np.int32)
        if self.bos:
            tokens[:, 0] = len(self.language.alphabet)
        real = self._symbol_positions(tokens, lengths)
        tokens[real] = np.fromiter(itertools.chain.from_iterable(words), np.int32)
        return tokens, lengths

    def batch(self, words: Sequence[Word]) -> Batch:
        tokens, lengths = self.inputs(words)
        real = self._symbol_positions(tokens, lengths)
        targets = np.zeros((*tokens.shape, len(self.columns)), np.uint8)
        targets[real] = _legal_after_each(self.language._machine, words)[:, self._kept_columns]
        return Batch(tokens, lengths, targets, real.astype(np.float32))

    def _symbol_positions(self, tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        time = np.arange(tokens.shape[1])
        return (time >= self.bos) & (time < lengths[:, None])


def _legal_after_each(machine: Machine, words: Sequence[Word]) -> np.ndarray:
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
