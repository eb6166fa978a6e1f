"""State tracking: after each symbol, name the state that the minimal automaton has reached.

On `parity`, for example, the string 1 1 0 1 has the targets q1 q0 q0 q1. On a group, the state is
the product of the elements so far, so this is the word problem of Merrill et al. (2024).
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from jflt._base.parsing import Window
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.languages.sampling.live_prefixes import prefix_sampler
from jflt.languages.sampling.samplers import Sampler
from jflt.tasks.objectives import DEFAULT_LOSS, Outputs, Sigmoids, Softmax
from jflt.tasks.rows import RowLayout, Vocabulary
from jflt.tasks.task import Batch, Task, TaskSettings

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

    is_version_1: bool

    @classmethod
    def create(cls, language: Language, settings: TaskSettings) -> Self:
        is_version_1 = settings.recipe_version == 1
        states = tuple(f"q{number}" for number in range(len(language.minimal.states)))
        objective = Sigmoids(settings.loss or DEFAULT_LOSS) if is_version_1 else Softmax()
        vocabulary = Vocabulary.of(language.alphabet, settings.bos)
        return cls(language, vocabulary, Outputs(states, objective), is_version_1)

    @functools.cached_property
    def layout(self) -> RowLayout:
        # `encode` writes a state's number as one int32, where version 1 has a byte for each state.
        target_bytes = None if self.is_version_1 else 4
        start_tokens = self.vocabulary.start_tokens
        return RowLayout(start_tokens, shares_prefixes=True, target_bytes=target_bytes)

    def sampler(self, window: Window, kind: str) -> Sampler:
        """A sampler that belongs to one language, such as flip-flop's, still draws its members."""
        if self.is_version_1 or kind not in ("paper", "uniform"):
            return super().sampler(window, kind)
        return prefix_sampler(self.language.name, self.language.minimal, window, kind == "paper")

    def targets_of(self, words: Sequence[Word]) -> np.ndarray:
        """In the dead state, no column is on."""
        visited = self._visited(words)
        return (visited[:, None] == np.arange(len(self.outputs.names))).astype(np.uint8)

    def encode(
        self, words: Sequence[Word], given: np.ndarray | None = None, training: bool = False
    ) -> Batch:
        """Goes straight to the states' numbers, as a column for each of thousands would be slow."""
        if self.is_version_1:
            return super().encode(words, given)
        return self._batch(words, self._visited(words)[:, None])

    def states(self, live_word: Word) -> list[str]:
        """Names the state after each symbol, as the outputs do."""
        return [self.outputs.names[number] for number in self._visited([live_word])]

    def _visited(self, words: Sequence[Word]) -> np.ndarray:
        """Gives the number of the state after each symbol, for all the words end to end."""
        minimal = self.language.minimal
        numbers = {state: number for number, state in enumerate(minimal.states)}
        visited = [numbers.get(state, _DEAD) for word in words for state in minimal.trace(word)]
        return np.array(visited, np.int32)
