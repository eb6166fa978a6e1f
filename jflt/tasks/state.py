"""State tracking: after each symbol, name the state that the minimal automaton has reached.

On `parity`, for example, the string 1 1 0 1 has the targets q1 q0 q0 q1. On a group, the state is
the product of the elements so far, so this is the word problem of Merrill et al. (2024).
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jflt._base.parsing import Window
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.languages.sampling.live_prefixes import prefix_sampler
from jflt.languages.sampling.samplers import Sampler
from jflt.tasks.objectives import Softmax
from jflt.tasks.task import Batch, Task

_DEAD = -1  # This stands for the state after a prefix that no member starts with.


@dataclasses.dataclass(frozen=True)
class StateTracking(Task):
    """The strings are random walks through the automaton, and a softmax names the state.

    Members would not do as strings: they all end in an accepting state, so on a group the last
    target would always be the identity.

    Attributes:
        is_version_1: Whether to do as version 1 of the recipe did, which drew members all the
            same, and had a sigmoid for each state.
    """

    name = "state"

    is_version_1: bool = False

    @classmethod
    def of(cls, language: Language, **settings: Any) -> Self:
        if settings["recipe_version"] == 1:
            return dataclasses.replace(super().of(language, **settings), is_version_1=True)
        return cls(language, settings["bos"], Softmax())

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"q{number}" for number in range(len(self.language.minimal.states)))

    def sampler(self, window: Window, kind: str) -> Sampler:
        """A sampler that belongs to one language, such as flip-flop's, still draws its members."""
        if self.is_version_1 or kind not in ("paper", "uniform"):
            return super().sampler(window, kind)
        return prefix_sampler(self.language.name, self.language.minimal, window, kind == "paper")

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        """In the dead state, no column is on."""
        visited = self._visited(words)
        return (visited[:, None] == np.arange(len(self.columns))).astype(np.uint8)

    def encode(self, words: Sequence[Word], given: np.ndarray | None = None) -> Batch:
        if self.is_version_1:
            return super().encode(words, given)
        tokens, lengths = self.inputs(words)
        counted = self.counted(lengths, tokens.shape[1])
        targets = np.zeros((*tokens.shape, 1), np.int32)
        targets[counted, 0] = self._visited(words)
        return Batch(tokens, lengths, targets, counted.astype(np.float32))

    def _visited(self, words: Sequence[Word]) -> np.ndarray:
        """Gives the number of the state after each symbol, for all the words end to end."""
        minimal = self.language.minimal
        numbers = {state: number for number, state in enumerate(minimal.states)}
        visited = [numbers.get(state, _DEAD) for word in words for state in minimal.trace(word)]
        return np.array(visited, np.int32)
