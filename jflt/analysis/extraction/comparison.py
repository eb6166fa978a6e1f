"""Extracts a predictor's automaton, and holds it to the language's and to the predictor itself."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from random import Random

import numpy as np

from jflt.analysis.counterexamples.judge import Judge
from jflt.analysis.counterexamples.prefix_search import stress_words
from jflt.analysis.extraction.learning import Label, Moore, learn
from jflt.analysis.specification import UNASKED, Specification
from jflt.languages.machine import Word
from jflt.tasks.next_symbols import NextSymbols

_SHORT_WORDS, _FRESH_WORDS = 2_000, 300  # for all rounds, and for each
_MOST_PAIRS = 20_000  # of states, in comparing two machines
_DIFFERENCES = 5
_BATCH = 256


@dataclasses.dataclass(frozen=True)
class Difference:
    word: Word
    expected: Label
    extracted: Label
    predicted: Label


@dataclasses.dataclass(frozen=True)
class Extracted:
    machine: Moore
    converged: bool  # The predictor agreed with it on every test, before the states ran out.
    equivalent: bool | None  # None if the comparison could not be finished.
    differences: list[Difference]  # from the language; the shortest come first
    mistake: Word | None  # It is the shortest on which the predictor itself was seen to be wrong.
    queries: int


def extracted_from(
    judge: Judge,
    spec: Specification,
    longest: int,
    most_states: int,
    seed: int,
    suspects: Sequence[Word] = (),
) -> Extracted:
    teacher = _Teacher(judge, spec, longest, Random(seed), suspects)
    symbols = len(spec.task.language.alphabet)
    machine = learn(symbols, teacher.label, teacher.disagreement, most_states)
    converged = teacher.agreed or teacher.disagreement(machine) is None
    found, is_whole = differences(machine, spec, longest)
    listed = [Difference(w, wanted, machine.label(w), teacher.label(w)) for w, wanted in found]
    equivalent = False if found else is_whole or None
    return Extracted(machine, converged, equivalent, listed, teacher.mistake, len(teacher.labels))


def differences(
    machine: Moore, spec: Specification, longest: int
) -> tuple[list[tuple[Word, Label]], bool]:
    """Gives the first words with a wrong label, each with the right one, and if all were seen."""
    pairs: list[tuple[Word, int, int]] = [((), 0, 0)]
    seen, found, is_whole = {(0, 0)}, [], True
    for word, own, true in pairs:
        if machine.labels[own] != (wanted := spec.target(true)):
            found.append((word, wanted))
            if len(found) == _DIFFERENCES:
                break
        elif len(word) == longest or len(pairs) > _MOST_PAIRS:
            is_whole = False
        else:
            successors = zip(machine.arcs[own], spec.successors(true), strict=True)
            for symbol, pair in enumerate(successors):
                if pair[1] != UNASKED and pair not in seen:
                    seen.add(pair)
                    pairs.append(((*word, symbol), *pair))
    return found, is_whole


class _Teacher:
    """Answers the learner from the predictor, and remembers each answer so that it never changes.

    Where each symbol has a target, a predictor learned nothing of dead prefixes, so all is off
    after a symbol that it had ruled out. Only where it cannot say so is the language asked instead.
    """

    def __init__(
        self, judge: Judge, spec: Specification, longest: int, rng: Random, suspects: Sequence[Word]
    ) -> None:
        self._judge, self._spec, self._longest, self._rng = judge, spec, longest, rng
        task = self._task = spec.task
        self._symbols = range(len(task.language.alphabet))
        self._rules_out = isinstance(task, NextSymbols) and task.targets != "end"
        self.labels: dict[Word, Label] = {} if task.takes_empty_string else {(): spec.target(0)}
        self.mistake: Word | None = None
        self.agreed = False
        by_length = (itertools.product(self._symbols, repeat=n) for n in range(1, min(longest, 60)))
        short = itertools.islice(itertools.chain.from_iterable(by_length), _SHORT_WORDS)
        stress = stress_words(task.language.machine, longest, rng)
        cut = [word[: round(len(word) ** rng.random())] for word in stress]
        self._tests = sorted({*short, *stress, *cut, *suspects}, key=lambda w: (len(w), w))

    def label(self, word: Word) -> Label:
        self._ask([word])
        return self.labels[word]

    def disagreement(self, machine: Moore) -> Word | None:
        found, _ = differences(machine, self._spec, self._longest)
        for words in ([word for word, _ in found], self._tests, self._fresh(machine)):
            for first in range(0, len(words), _BATCH):
                self._ask(some := words[first : first + _BATCH])
                for word in some:
                    if machine.label(word) != self.labels[word]:
                        return word
        self.agreed = True
        return None

    def _fresh(self, machine: Moore) -> list[Word]:
        """Leaves each state by each symbol, and walks on at random, away from the dead state."""
        live, rng, words = set(machine.live), self._rng, set()
        arcs = [(state, symbol) for state in range(len(machine.arcs)) for symbol in self._symbols]
        for state, symbol in rng.choices(arcs, k=_FRESH_WORDS):
            word, state = [*machine.access[state], symbol], machine.arcs[state][symbol]
            for _ in range(round(self._longest ** rng.random()) - 1):
                row = machine.arcs[state]
                word.append(
                    rng.choice([s for s in self._symbols if row[s] in live] or self._symbols)
                )
                state = row[word[-1]]
            words.add(tuple(word[: self._longest]))
        return sorted(words, key=lambda word: (len(word), word))

    def _ask(self, words: Iterable[Word]) -> None:
        task, off = self._task, (False,) * len(self._task.columns)
        asked = []
        for word in (word for word in words if word not in self.labels):
            judged = word[:1] if self._rules_out else word
            if task.labels_each_symbol and task.language.machine.run(judged) is None:
                self.labels[word] = off
            else:
                asked.append(word)
        cut = [word[: self._judge.longest] for word in asked]
        for word, own, outputs in zip(asked, cut, self._judge.outputs(cut), strict=True):
            on = task.objective.decide(outputs)
            is_dead = self._rules_out and not on[np.arange(len(own) - 1), list(own[1:])].all()
            self.labels[word] = off if is_dead else tuple(on[-1].tolist())
            self._watch(own, on)

    def _watch(self, word: Word, on: np.ndarray) -> None:
        """Keeps the shortest string on which the predictor is wrong."""
        if self._task.labels_each_symbol:
            word = word[: len(word) if self.mistake is None else len(self.mistake) - 1]
            word = self._task.language.machine.live_prefix(word)
            wanted = self._task.targets_of([word]) if word else on[:0]
            wrong = np.flatnonzero((on[: len(word)] != wanted).any(axis=1))
            found = word[: wrong[0] + 1] if len(wrong) else None
        else:
            found = word if (on[-1] != self._task.targets_of([word])[0]).any() else None
        is_shorter = found is not None and (self.mistake is None or len(found) < len(self.mistake))
        if is_shorter and len(word) <= self._longest:
            self.mistake = found
