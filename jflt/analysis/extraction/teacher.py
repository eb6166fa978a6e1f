"""Runs one extraction: answers the learner's queries from a model, and compares the result.

Three things give a word a label here, and they may all differ: the language (the *expected* label),
the model (*predicted*), and the automaton that was learned from the model (*extracted*).
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from random import Random

import numpy as np

from jflt.analysis.counterexamples.examiners import Examiner
from jflt.analysis.counterexamples.stress import log_uniform, pumped_prefixes
from jflt.analysis.extraction.learning import Label, Moore, learn
from jflt.analysis.specification import UNASKED, Specification
from jflt.languages.machine import Word
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.rows import ScoredAt

_SHORT_TESTS = 2_000  # The shortest words are tests in every round,
_RANDOM_TESTS = 300  # and each round draws this many more from its hypothesis.
_TESTS_PER_BATCH = 256
_MAX_STATE_PAIRS = 20_000  # The comparison of two machines gives up at this many.
_MAX_DIFFERENCES = 5


@dataclasses.dataclass(frozen=True)
class Difference:
    """A word that the automaton and the language label differently, with the model's label."""

    word: Word
    expected: Label
    extracted: Label
    predicted: Label


@dataclasses.dataclass(frozen=True)
class Extraction:
    """An extracted automaton, and what is known about it.

    Attributes:
        machine: The automaton.
        converged: Whether it agreed with the model on every test, before the states ran out.
        equivalent: Whether it gives the language's labels. None means that no difference was
            found, but that the comparison could not be finished.
        differences: Up to five differences from the language, the shortest first.
        mistake: The shortest word on which the model itself was seen to be wrong, or None.
        queries: The number of words that were labelled.
    """

    machine: Moore
    converged: bool
    equivalent: bool | None
    differences: list[Difference]
    mistake: Word | None
    queries: int


def extract_automaton(
    examiner: Examiner,
    spec: Specification,
    max_length: int,
    max_states: int,
    seed: int,
    known_mistakes: Sequence[Word] = (),
) -> Extraction:
    """Learns an automaton from a model's answers, and compares it with the language.

    Args:
        examiner: The model and its task.
        spec: The task's right answers, as a machine.
        max_length: The longest word on which a hypothesis is tested.
        max_states: Learning stops at this many states, as a model need not be regular.
        seed: Fixes the random tests.
        known_mistakes: Words that the model gets wrong. They join the tests, so that the automaton
            has these mistakes too.
    """
    teacher = _Teacher(examiner, spec, max_length, Random(seed), known_mistakes)
    alphabet_size = len(spec.task.language.alphabet)
    machine = learn(alphabet_size, teacher.label, teacher.disagreement, max_states)
    converged = teacher.has_agreed or teacher.disagreement(machine) is None

    wrong_words, is_complete = _compare_with_language(machine, spec, max_length)
    differences = [
        Difference(word, expected, machine.label(word), teacher.label(word))
        for word, expected in wrong_words
    ]
    equivalent = not differences if differences or is_complete else None
    queries = len(teacher.labels)
    return Extraction(machine, converged, equivalent, differences, teacher.mistake, queries)


def _compare_with_language(
    machine: Moore, spec: Specification, max_length: int
) -> tuple[list[tuple[Word, Label]], bool]:
    """Walks through both machines together, breadth first, and compares their labels.

    Returns:
        The first words that `machine` labels wrongly, each with its right label; and whether the
        walk stayed within its limits on the length and on the number of pairs of states.
    """
    queue: list[tuple[Word, int, int]] = [((), 0, 0)]
    seen, wrong_words, is_complete = {(0, 0)}, [], True
    for word, extracted_state, true_state in queue:
        expected = spec.target(true_state)
        if machine.labels[extracted_state] != expected:
            wrong_words.append((word, expected))
            if len(wrong_words) == _MAX_DIFFERENCES:
                break
        elif len(word) == max_length or len(queue) > _MAX_STATE_PAIRS:
            is_complete = False
        else:
            pairs = zip(machine.arcs[extracted_state], spec.successors(true_state), strict=True)
            for symbol, pair in enumerate(pairs):
                if pair[1] != UNASKED and pair not in seen:
                    seen.add(pair)
                    queue.append(((*word, symbol), *pair))
    return wrong_words, is_complete


class _Teacher:
    """Answers the learner by running the model. Each answer is kept, so that it never changes.

    The learner asks about every string, but a model with a target after each symbol was trained on
    live prefixes only, and its outputs on other strings mean nothing. So a word gets the label with
    every column off once it has a symbol that the model had ruled out. If the model's outputs do
    not rule symbols out, as with `--targets=end`, the language says which words are dead.

    Attributes:
        labels: The label of each word that has been asked.
        mistake: The shortest word on which the model has been seen to be wrong, or None.
        has_agreed: Whether a hypothesis has passed every test.
    """

    def __init__(
        self,
        examiner: Examiner,
        spec: Specification,
        max_length: int,
        rng: Random,
        known_mistakes: Sequence[Word],
    ) -> None:
        """Fixes the words on which every hypothesis is tested.

        They are the shortest words, pumped prefixes both whole and cut short, and `known_mistakes`.
        """
        self._examiner, self._spec, self._max_length, self._rng = examiner, spec, max_length, rng
        task = self._task = spec.task
        self._symbols = range(len(task.language.alphabet))
        self._rules_out_symbols = isinstance(task, NextSymbols) and task.targets != "end"
        self.labels: dict[Word, Label] = {}
        if task.layout.scored_at is not ScoredAt.END:
            # The model has no output for the empty string, so that gets the language's label.
            self.labels[()] = spec.target(0)
        self.mistake: Word | None = None
        self.has_agreed = False

        by_length = (
            itertools.product(self._symbols, repeat=length)
            for length in range(1, min(max_length, 60))
        )
        short = itertools.islice(itertools.chain.from_iterable(by_length), _SHORT_TESTS)
        pumped = pumped_prefixes(task.language.machine, max_length, rng)
        truncated = [word[: log_uniform(len(word), rng)] for word in pumped]
        self._fixed_tests = _shortest_first({*short, *pumped, *truncated, *known_mistakes})

    def label(self, word: Word) -> Label:
        """Answers a membership query."""
        self._ask([word])
        return self.labels[word]

    def disagreement(self, hypothesis: Moore) -> Word | None:
        """Answers an equivalence query with a word that the model labels differently, or None.

        The words on which the hypothesis differs from the language are tried first, since the
        model is probably right on them.
        """
        wrong_words, _ = _compare_with_language(hypothesis, self._spec, self._max_length)
        likely = [word for word, _ in wrong_words]
        for tests in (likely, self._fixed_tests, self._random_tests(hypothesis)):
            for first in range(0, len(tests), _TESTS_PER_BATCH):
                batch = tests[first : first + _TESTS_PER_BATCH]
                self._ask(batch)
                for word in batch:
                    if hypothesis.label(word) != self.labels[word]:
                        return word
        self.has_agreed = True
        return None

    def _random_tests(self, hypothesis: Moore) -> list[Word]:
        """Returns words that take a random arc, and walk on at random among the live states."""
        live, rng, words = set(hypothesis.live), self._rng, set()
        arcs = list(itertools.product(range(len(hypothesis.arcs)), self._symbols))
        for source, symbol in rng.choices(arcs, k=_RANDOM_TESTS):
            word, state = [*hypothesis.access[source], symbol], hypothesis.arcs[source][symbol]
            for _ in range(log_uniform(self._max_length, rng) - 1):
                next_states = hypothesis.arcs[state]
                staying_live = [symbol for symbol in self._symbols if next_states[symbol] in live]
                word.append(rng.choice(staying_live or self._symbols))
                state = next_states[word[-1]]
            words.add(tuple(word[: self._max_length]))
        return _shortest_first(words)

    def _ask(self, words: Iterable[Word]) -> None:
        """Runs the model on those words that have no label yet, and stores their labels."""
        task, all_off = self._task, (False,) * len(self._task.outputs.names)
        asked = []
        for word in words:
            if word in self.labels:
                continue
            # No output comes before the first symbol, so only the language can rule that one out.
            must_be_live = word[:1] if self._rules_out_symbols else word
            if self._examiner.checks_prefixes and task.language.machine.run(must_be_live) is None:
                self.labels[word] = all_off
            else:
                asked.append(word)

        inputs = [word[: self._examiner.max_length] for word in asked]
        for word, read, outputs in zip(asked, inputs, self._examiner.outputs(inputs), strict=True):
            is_on = task.outputs.objective.decide(outputs)  # [time, columns]
            # The output at each position must have allowed the symbol that came next.
            is_dead = (
                self._rules_out_symbols
                and not is_on[np.arange(len(read) - 1), list(read[1:])].all()
            )
            self.labels[word] = all_off if is_dead else tuple(is_on[-1].tolist())
            self._note_mistake(read, is_on)

    def _note_mistake(self, word: Word, is_on: np.ndarray) -> None:
        """Updates `mistake` if the model's [time, columns] answers show a shorter one."""
        if self._examiner.checks_prefixes:
            if self.mistake is not None:
                word = word[: len(self.mistake) - 1]
            word = self._task.language.machine.live_prefix(word)
            expected = self._task.targets_of([word]) if word else is_on[:0]
            wrong = np.flatnonzero((is_on[: len(word)] != expected).any(axis=1))
            found = word[: wrong[0] + 1] if len(wrong) else None
        else:
            found = word if (is_on[-1] != self._task.targets_of([word])[0]).any() else None
        is_shorter = found is not None and (self.mistake is None or len(found) < len(self.mistake))
        if is_shorter and len(word) <= self._max_length:
            self.mistake = found


def _shortest_first(words: Iterable[Word]) -> list[Word]:
    return sorted(words, key=lambda word: (len(word), word))
