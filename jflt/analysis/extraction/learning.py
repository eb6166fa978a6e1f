"""The Moore machine that extraction learns, and the call of the learning algorithm.

A Moore machine is a finite automaton with an output in each state. Here that output is a *label*,
which says for each of the model's columns whether it is on. The algorithm is that of Kearns and
Vazirani (1994), in AALpy's version.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflt.languages.machine import Word

Label = tuple[bool, ...]


@dataclasses.dataclass(frozen=True)
class Moore:
    """A Moore machine. Its states are numbered in breadth-first order from the start, state 0.

    Attributes:
        arcs: The next state, as `arcs[state][symbol]`.
        labels: The output of each state.
        access: A shortest word that leads to each state.
    """

    arcs: list[list[int]]
    labels: list[Label]
    access: list[Word]

    @classmethod
    def reachable_from(
        cls, start: Any, successors: Callable[[Any], Sequence[Any]], label: Callable[[Any], Label]
    ) -> "Moore":
        """Builds the machine of all states that can be reached, in any representation of states.

        Args:
            start: The first state. States must be hashable.
            successors: Returns a state's next state for each symbol.
            label: Returns a state's output.
        """
        states, numbers, arcs = [start], {start: 0}, []
        access: list[Word] = [()]
        for number, state in enumerate(states):  # The list grows as new states are met.
            next_states = successors(state)
            for symbol, next_state in enumerate(next_states):
                if next_state not in numbers:
                    numbers[next_state] = len(states)
                    states.append(next_state)
                    access.append((*access[number], symbol))
            arcs.append([numbers[next_state] for next_state in next_states])
        return cls(arcs, list(map(label, states)), access)

    @property
    def live(self) -> list[int]:
        """All states but the dead one, which has no column on and which no symbol leaves."""
        return [
            state
            for state, label in enumerate(self.labels)
            if any(label) or set(self.arcs[state]) != {state}
        ]

    def label(self, word: Word) -> Label:
        """Returns the output of the state that the word leads to."""
        state = 0
        for symbol in word:
            state = self.arcs[state][symbol]
        return self.labels[state]


def learn(
    alphabet_size: int,
    label: Callable[[Word], Label],
    disagreement: Callable[[Moore], Word | None],
    max_states: int,
) -> Moore:
    """Learns a machine from a teacher's answers.

    Each disagreement adds one state. Learning ends when there is none, or at `max_states`.

    Args:
        alphabet_size: The number of symbols.
        label: Answers a *membership query*: what is the label of this word?
        disagreement: Answers an *equivalence query*: it returns a word that this hypothesis labels
            wrongly, or None.
        max_states: Learning stops here. A last round that meets new outputs may add a few more.
    """
    from aalpy import run_KV

    # These two have the methods and counters that AALpy expects of its `SUL` and its `Oracle`.
    class System:
        """Answers membership queries, in the form that AALpy asks of a system under learning."""

        num_queries = num_steps = num_cached_queries = 0

        def query(self, word: Word) -> list[Label]:
            return [label(tuple(word))]  # The learner reads only the last output.

    class Oracle:
        """Answers equivalence queries for AALpy, with a counterexample ("cex") or None."""

        num_queries = num_steps = 0

        def find_cex(self, hypothesis: Any) -> Word | None:
            return disagreement(_from_aalpy(hypothesis, alphabet_size))

    hypothesis = run_KV(
        list(range(alphabet_size)),
        System(),
        Oracle(),
        "moore",
        cache_and_non_det_check=False,
        print_level=0,
        max_learning_rounds=max_states - 1,
    )
    return _from_aalpy(hypothesis, alphabet_size)


def _from_aalpy(hypothesis: Any, alphabet_size: int) -> Moore:
    return Moore.reachable_from(
        hypothesis.initial_state,
        lambda state: [state.transitions[symbol] for symbol in range(alphabet_size)],
        lambda state: tuple(np.array(state.output, bool).tolist()),
    )
