"""What a task asks of a model, as a machine with a target in each state."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from jflt.languages.machine import Dfa, Machine, State
from jflt.tasks.classify import Classify
from jflt.tasks.next_symbols import TARGETS, NextSymbols
from jflt.tasks.rows import ScoredAt
from jflt.tasks.state import StateTracking
from jflt.tasks.task import Task

UNASKED = -1  # It stands for the state after a prefix that the task never asks about.


@dataclasses.dataclass(frozen=True)
class Automaton:
    """A whole specification, which starts in state 0."""

    arcs: np.ndarray  # [states, symbols]
    targets: np.ndarray  # bool [states, columns]
    start_token: int | None  # The model reads it first.
    asks_empty: bool  # The output after the start token counts.
    is_softmax: bool = False  # The column with the highest logit is on, and no other.


class Specification:
    """Numbers the machine's states as they are met, from 0. There may be no end to them."""

    def __init__(
        self, task: Task, machine: Machine, target: Callable[[State], Sequence[bool]]
    ) -> None:
        self.task, self._machine, self._target = task, machine, target
        self._states = [machine.start]
        self._numbers = {machine.start: 0}
        self._arcs: dict[int, list[int]] = {}

    @property
    def size(self) -> int:
        """Counts the states that have been met."""
        return len(self._states)

    def successors(self, number: int) -> list[int]:
        """Gives a state for each symbol. A classifier is asked about dead prefixes too."""
        if number not in self._arcs:
            state, symbols = self._states[number], range(len(self._machine.alphabet))
            after = (None if state is None else self._machine.step(state, s) for s in symbols)
            self._arcs[number] = [self._number(own) for own in after]
        return self._arcs[number]

    def target(self, number: int) -> tuple[bool, ...]:
        return tuple(map(bool, self._target(self._states[number])))

    def accepts(self, number: int) -> bool:
        return _accepts(self._machine, self._states[number])

    def automaton(self) -> Automaton | None:
        """Gives all the states, if the language was defined by a finite automaton."""
        if not isinstance(self._machine, Dfa):
            return None
        arcs: list[list[int]] = []
        while len(arcs) < self.size:
            arcs.append(self.successors(len(arcs)))
        targets = np.array([self.target(number) for number in range(self.size)], bool)
        start_token = self.task.vocabulary.size - 1 if self.task.vocabulary.bos else None
        is_softmax = not self.task.outputs.objective.sigmoid_loss
        return Automaton(
            np.array(arcs),
            targets,
            start_token,
            self.task.layout.scored_at is ScoredAt.END,
            is_softmax,
        )

    def _number(self, state: State) -> int:
        if state is None and self.task.layout.scored_at is ScoredAt.EVERY_SYMBOL:
            return UNASKED
        if state not in self._numbers:
            self._numbers[state] = len(self._states)
            self._states.append(state)
        return self._numbers[state]


def specification_of(task: Task) -> Specification | None:
    """Gives None unless a known machine's state decides the target."""
    lang = task.language
    if type(task) not in (NextSymbols, StateTracking, Classify) or not lang.is_known:
        return None
    machine = lang.minimal if isinstance(lang.machine, Dfa) else lang.machine

    def target(state: State) -> Sequence[bool]:
        if isinstance(task, NextSymbols):
            legal = [machine.step(state, s) is not None for s in range(len(lang.alphabet))]
            return [*legal, machine.accepts(state)][TARGETS[task.targets]]
        if isinstance(task, StateTracking):
            return [state == own for own in lang.minimal.states]
        return [_accepts(machine, state)]

    return Specification(task, machine, target)


def _accepts(machine: Machine, state: State) -> bool:
    return state is not None and machine.accepts(state)
