"""Chooses the method that suits a network, and turns what it finds into a verdict."""

import dataclasses
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from jflt._base.parsing import Record, Window
from jflt.analysis.counterexamples import narrow_margins, prefix_search, string_search
from jflt.analysis.counterexamples.examiners import Examiner
from jflt.analysis.extraction.comparison import extracted_from
from jflt.analysis.proofs import counting, invariants
from jflt.analysis.proofs.cells import Recurrence
from jflt.analysis.proofs.certificates import Certificate
from jflt.analysis.proofs.one_layer import OneLayer
from jflt.analysis.specification import Automaton, specification_of
from jflt.languages.machine import Word
from jflt.training.network import Network

PUMPED_TO = 20_000  # A recurrent network's counterexample may be this long.
COUNTED_TO = 1_000
_EDGES = 100_000_000  # at an effort of 1, as are the next two
_ROUNDS = 20
_STATES = 40


class Decision(NamedTuple):
    record: Record  # docs/proofs.md lists its fields.
    certificate: Certificate | None = None


@dataclasses.dataclass(frozen=True)
class Case:
    """A network, and how hard to try it. Work is counted, not timed, so a verdict repeats."""

    examiner: Examiner
    span: Window  # A search tries these lengths.
    tested_to: int  # A bounded proof must reach this far to be called one.
    max_length: int | None = None  # It overrides the two above, and each method's own limit.
    effort: float = 1.0
    seed: int = 0
    searched: Record | None = None  # It is what the first search found, if that has been made.

    def decide(self) -> Decision:
        network = self.examiner.network
        if recurrent := as_recurrence(network):
            return self._by_invariant(*recurrent)
        if (layer := OneLayer.of(network)) and (spec := specification_of(network.task)):
            longest = self.max_length or max(COUNTED_TO, self.tested_to)
            counted = counting.count(layer, spec, longest, self.effort * _EDGES)
            return Decision(self._by_counting(counted) | {"exact_accuracy": counted.accuracy})
        return Decision(self._by_search())

    def _by_invariant(self, network: Recurrence, automaton: Automaton) -> Decision:
        longest = self.max_length or PUMPED_TO
        found = invariants.find(network, automaton, longest, self.effort, self._confirmed)
        if isinstance(found, Certificate):
            return Decision(proved_by(found), found)
        return Decision(self._by_search([] if found is None else [found]) | {"method": "invariant"})

    def _by_counting(self, counted: counting.Counted) -> Record:
        right_to, word = counted.right_to, self._confirmed(counted.suspects)
        if word is not None and len(word) == right_to + 1:
            return _record("counting", right_to, self.examiner.described(word, right_to))
        if word is None and right_to == counted.reached >= (self.max_length or self.tested_to):
            return _record("counting", right_to) | {"verdict": "proved"}
        return self._by_search([] if word is None else [word], right_to) | {"method": "counting"}

    def _by_search(self, suspects: Sequence[Word] = (), right_to: int = -1) -> Record:
        """Tries each of its ways in turn. Whatever they find is run on the network and shrunk."""
        span, task = (self.span[0], self.max_length or self.span[1]), self.examiner.network.task

        def searched(suspects: Sequence[Word]) -> Record:
            window = 0 if task.takes_empty_string else 1, max([span[1], *map(len, suspects)])
            if task.labels_each_symbol:
                return prefix_search.search(self.examiner.judge, window[1], suspects, self.seed)
            return string_search.search(self.examiner, window, suspects, self.seed)

        found = searched(suspects) if suspects or not self.searched else self.searched
        ways: tuple[Callable[[Window], Word | None], ...] = self._by_margins, self._by_extraction
        for way in ways:
            is_open = not found["counterexample"] and found["exhaustive_to"] < span[1]
            if is_open and (word := way(span)) is not None:
                found = searched([word])
        right_to, example = max(right_to, found["exhaustive_to"]), found["counterexample"]
        word = example and task.language.encode(example["prefix"])
        if example and (word := self._confirmed([word])) is not None:
            right_to = min(right_to, len(word) - 1)
            return _record("search", right_to, self.examiner.described(word, right_to))
        return _record("search", right_to)

    def _by_margins(self, span: Window) -> Word | None:
        rounds = max(1, round(self.effort * _ROUNDS))
        return narrow_margins.bred_mistake(self.examiner, span, rounds, Random(self.seed))

    def _by_extraction(self, span: Window) -> Word | None:
        if not (spec := specification_of(self.examiner.network.task)):
            return None
        states = max(2, round(min(self.effort, 5) * _STATES))
        return extracted_from(self.examiner.judge, spec, span[1], states, self.seed).mistake

    def _confirmed(self, suspects: Sequence[Word]) -> Word | None:
        """Each runs alone, as under `predict`: in a batch it might be rounded in another way."""
        found = (self.examiner.mistakes([word]) for word in suspects)
        return next((own[0] for own in found if own), None)


def as_recurrence(network: Network) -> tuple[Recurrence, Automaton] | None:
    """Gives None unless a built-in recurrent model has a regular language's task."""
    recurrence = Recurrence.of(network)
    automaton = recurrence and (spec := specification_of(network.task)) and spec.automaton()
    return (recurrence, automaton) if recurrence and automaton else None


def proved_by(certificate: Certificate) -> Record:
    return _record("invariant", None) | {"verdict": "proved", "boxes": len(certificate.boxes)}


def _record(method: str, right_to: int | None, counterexample: Record | None = None) -> Record:
    return {
        "verdict": "refuted" if counterexample else "unknown",
        "right_to": right_to and max(right_to, 0),
        "counterexample": counterexample,
        "method": method,
        "boxes": None,
        "exact_accuracy": [],
    }
