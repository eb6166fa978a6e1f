"""Learns a Moore machine from a predictor, by AALpy's version of Kearns and Vazirani (1994)."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflt.languages.machine import Word

Label = tuple[bool, ...]  # Each column is on or off.


@dataclasses.dataclass(frozen=True)
class Moore:
    """It starts in state 0. A state's number is its place in a breadth-first walk."""

    arcs: list[list[int]]  # [state][symbol]
    labels: list[Label]
    access: list[Word]  # the shortest word to each state

    @classmethod
    def walked(
        cls, start: Any, successors: Callable[[Any], Sequence[Any]], label: Callable[[Any], Label]
    ) -> "Moore":
        states, numbers, arcs = [start], {start: 0}, []
        access: list[Word] = [()]
        for number, state in enumerate(states):
            for symbol, after in enumerate(targets := successors(state)):
                if after not in numbers:
                    numbers[after] = len(states)
                    states.append(after)
                    access.append((*access[number], symbol))
            arcs.append([numbers[after] for after in targets])
        return cls(arcs, list(map(label, states)), access)

    @property
    def live(self) -> list[int]:
        """Leaves out the dead state, from which no column is ever on."""
        rows = enumerate(zip(self.arcs, self.labels, strict=True))
        return [state for state, (row, label) in rows if any(label) or set(row) != {state}]

    def label(self, word: Word) -> Label:
        state = 0
        for symbol in word:
            state = self.arcs[state][symbol]
        return self.labels[state]


def learn(
    symbols: int,
    label: Callable[[Word], Label],
    disagreement: Callable[[Moore], Word | None],
    most_states: int,
) -> Moore:
    """Each disagreement adds a state, until there is none or the states run out."""
    from aalpy import run_KV

    class System:
        num_queries = num_steps = num_cached_queries = 0

        def query(self, word: Word) -> list[Label]:
            """The learner reads only the last output."""
            return [label(tuple(word))]

    class Oracle:
        num_queries = num_steps = 0

        def find_cex(self, hypothesis: Any) -> Word | None:
            return disagreement(_moore(hypothesis, symbols))

    options = {"cache_and_non_det_check": False, "print_level": 0}
    options |= {"max_learning_rounds": most_states - 1}
    return _moore(run_KV(list(range(symbols)), System(), Oracle(), "moore", **options), symbols)


def _moore(hypothesis: Any, symbols: int) -> Moore:
    return Moore.walked(
        hypothesis.initial_state,
        lambda state: [state.transitions[symbol] for symbol in range(symbols)],
        lambda state: tuple(np.array(state.output, bool).tolist()),
    )
