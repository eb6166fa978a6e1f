"""`Prover` chooses the method that suits a network, and turns what that finds into a verdict.

    a recurrent model on a regular language   `invariants.py` can prove it right at every length
    a one-layer Transformer                   `counting.py` can prove it right up to a length
    any other model                           the search of `counterexamples/` can only refute it

The first two fall back on the search when they decide nothing. docs/reference/proofs.md lists the
fields of the verdict.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from jflt._base.errors import UsageError
from jflt._base.parsing import Record, Window
from jflt.analysis.counterexamples.examiners import Examiner, examiner_of
from jflt.analysis.counterexamples.narrow_margins import evolve_mistake
from jflt.analysis.counterexamples.search import counterexample_record, find_counterexample
from jflt.analysis.extraction.teacher import extract_automaton
from jflt.analysis.proofs import counting, invariants
from jflt.analysis.proofs.certificates import Certificate
from jflt.analysis.proofs.one_layer import OneLayer
from jflt.analysis.proofs.recurrence import Recurrence, jaxprs_of
from jflt.analysis.proofs.tracing import TYPES
from jflt.analysis.specification import Automaton, Specification, specification_of
from jflt.languages.machine import Word
from jflt.models.recurrent.base import Recurrent
from jflt.models.stepping import disagreement
from jflt.tasks.rows import ScoredAt
from jflt.training.network import Network

COUNTED_TO = 1_000  # By default, counting goes at least this far.

_LONGEST_SHRUNK = 2_000  # A longer mistake is reported as it was found.

# The work that is allowed at an effort of 1.
_COUNTED_EDGES = 100_000_000
_MARGIN_ROUNDS = 20
_EXTRACTED_STATES = 40


class Decision(NamedTuple):
    """A verdict with the fields of docs/reference/proofs.md, and any certificate of it."""

    record: Record
    certificate: Certificate | None = None


@dataclasses.dataclass(frozen=True)
class Prover:
    """A network, and how hard to try to prove or refute it.

    Work is counted and not timed, so the same arguments always give the same verdict.

    Attributes:
        network: The model, its weights and its task.
        sampler: How the search draws random strings, as one of the choices of `--sampler`.
        lengths: The lengths that the search tries.
        tested_to: A proof up to a length must reach this far to get the verdict "proved".
        max_length: If given, it overrides the end of `lengths`, `tested_to`, and the default limit
            of each method.
        effort: Multiplies the work that each method may do.
        seed: Fixes the random choices of the search.
        earlier_search: What `find_counterexample` returned, if the caller has already run it.
        max_seconds: After this much CPU time, the search for an invariant starts nothing new. If
            that happens, the verdict may not repeat.
    """

    network: Network
    sampler: str
    lengths: Window
    tested_to: int
    max_length: int | None = None
    effort: float = 1.0
    seed: int = 0
    earlier_search: Record | None = None
    max_seconds: float = math.inf

    def decide(self) -> Decision:
        """Runs the method that suits the network."""
        try:
            recurrent = as_recurrence(self.network)
        except UsageError as error:  # There can be no proof, but there may still be a mistake.
            return Decision(_with_obstacle(self._by_search(), str(error).removesuffix(".")))
        if recurrent:
            return self._by_invariant(*recurrent)
        layer = OneLayer.of(self.network)
        if layer and (spec := specification_of(self.network.task)):
            return Decision(self._by_counting(layer, spec))
        return Decision(_with_obstacle(self._by_search(), _why_no_method(self.network)))

    @functools.cached_property
    def _examiner(self) -> Examiner:
        return examiner_of(self.network, self.sampler)

    def _by_invariant(self, recurrence: Recurrence, automaton: Automaton) -> Decision:
        max_length = self.max_length or self.network.longest
        limits = invariants.Limits(max_length, self.effort, self.max_seconds)
        found = invariants.find(recurrence, automaton, limits, self._confirm)
        mistake = found.mistake
        if found.certificate:
            record = proved_by(found.certificate, self.network)
            if record["about"] == "both" or (mistake := self._mistake_on_whole_rows()) is None:
                return Decision(record, found.certificate)
        if mistake and len(mistake) > _LONGEST_SHRUNK:
            record = self._with_long_mistake(mistake)
        else:
            record = _with_obstacle(self._by_search(mistake), found.obstacle)
        return Decision(record | {"method": "invariant"})

    def _mistake_on_whole_rows(self) -> Word | None:
        """Tries pumped strings on `__call__`, which a proof about `step` does not cover."""
        words = self._examiner.stress_questions(
            self.max_length or self.lengths[1], Random(self.seed)
        )
        mistake = self._examiner.shortest_mistake(words)
        return None if mistake is None else self._confirm([mistake])

    def _with_long_mistake(self, mistake: Word) -> Record:
        """Looks for a mistake of ordinary length, and keeps the given one if there is none.

        Such a mistake comes from a slow drift, so deleting parts of it would not shorten it.
        """
        longest = min(self.lengths[1], len(mistake) - 1)
        found = self.earlier_search or self._search(longest, None)
        if example := found["counterexample"]:
            shorter = self._confirm([self.network.task.language.encode(example["prefix"])])
            mistake = mistake if shorter is None else shorter
        right_to = min(found["exhaustive_to"], len(mistake) - 1)
        return _record("search", right_to, counterexample_record(self._examiner, mistake, right_to))

    def _by_counting(self, layer: OneLayer, spec: Specification) -> Record:
        max_length = self.max_length or max(COUNTED_TO, self.tested_to)
        counted = counting.count(layer, spec, max_length, self.effort * _COUNTED_EDGES)
        right_to, mistake = counted.right_to, self._confirm(counted.candidates)
        needed = self.max_length or self.tested_to
        if mistake is not None and len(mistake) == right_to + 1:
            example = counterexample_record(self._examiner, mistake, right_to)
            record = _record("counting", right_to, example)
        elif mistake is None and right_to == counted.reached and right_to >= needed:
            record = _record("counting", right_to) | {"verdict": "proved"}
        else:
            record = self._by_search(mistake, right_to) | {"method": "counting"}
        return record | {"exact_accuracy": counted.accuracy}

    def _by_search(self, known_mistake: Word | None = None, right_to: int = -1) -> Record:
        """Runs the search, and then two slower ways to propose a mistake to it.

        Args:
            known_mistake: One that another method found. The search looks for a shorter one.
            right_to: The length up to which another method has shown the network to be right.
        """
        lengths = self.lengths[0], self.max_length or self.lengths[1]
        if known_mistake is None and self.earlier_search:
            found = self.earlier_search
        else:
            found = self._search(lengths[1], known_mistake)
        if self._examiner.reads_targets_off_words:  # All that follows makes up words or edits them.
            return _record("search", found["exhaustive_to"], found["counterexample"])
        for propose in (self._mistake_by_margins, self._mistake_by_extraction):
            is_undecided = not found["counterexample"] and found["exhaustive_to"] < lengths[1]
            if is_undecided and (mistake := propose(lengths)) is not None:
                found = self._search(lengths[1], mistake)

        right_to, example = max(right_to, found["exhaustive_to"]), found["counterexample"]
        if example:
            mistake = self._confirm([self.network.task.language.encode(example["prefix"])])
            if mistake is not None:
                right_to = min(right_to, len(mistake) - 1)
                example = counterexample_record(self._examiner, mistake, right_to)
                return _record("search", right_to, example)
        return _record("search", right_to)

    def _search(self, max_length: int, known_mistake: Word | None) -> Record:
        candidates = [] if known_mistake is None else [known_mistake]
        min_length = 0 if self.network.task.layout.scored_at is ScoredAt.END else 1
        lengths = min_length, max([max_length, *map(len, candidates)])
        return find_counterexample(self._examiner, lengths, self.seed, candidates)

    def _mistake_by_margins(self, lengths: Window) -> Word | None:
        rounds = max(1, round(self.effort * _MARGIN_ROUNDS))
        return evolve_mistake(self._examiner, lengths, rounds, Random(self.seed))

    def _mistake_by_extraction(self, lengths: Window) -> Word | None:
        spec = specification_of(self.network.task)
        if not spec:
            return None
        max_states = max(2, round(min(self.effort, 5) * _EXTRACTED_STATES))
        return extract_automaton(self._examiner, spec, lengths[1], max_states, self.seed).mistake

    def _confirm(self, candidates: Sequence[Word]) -> Word | None:
        """Returns the first candidate that the real network gets wrong, or None.

        Each is run alone, as `predict` would run it, because a batch may be rounded differently.
        """
        for word in candidates:
            if (mistake := self._examiner.shortest_mistake([word])) is not None:
                return mistake
        return None


def require_faithful_step(network: Network) -> None:
    """Raises a UsageError if a proof would rest on a `step` that is not the trained model."""
    if not network.model.is_custom or not (automaton := _automaton_for(network)):
        return
    # A classifier is asked only at the end of a string, and may have no output before that.
    if fault := disagreement(network.model, network.params, only_last=automaton.asks_empty):
        raise UsageError(
            f"the model's `step` and `__call__` disagree: {fault}. A proof about one would say "
            "nothing about the other, so correct `step` or remove it."
        )


def _automaton_for(network: Network) -> Automaton | None:
    spec = specification_of(network.task) if network.model.has_fixed_state else None
    return spec.automaton() if spec else None


def as_recurrence(network: Network) -> tuple[Recurrence, Automaton] | None:
    """Returns what a proof by invariant is about: the network's step and its task's automaton.

    The result is None unless a model with a state of fixed size has a task on a regular language.

    Raises:
        UsageError: The model's `step` fails, disagrees with its `__call__`, or has a state that
            cannot be put in boxes.
    """
    if not (automaton := _automaton_for(network)):
        return None
    require_faithful_step(network)
    parts = jaxprs_of(network.model, len(network.params)).start.out_avals
    if not parts or {str(part.dtype) for part in parts} - set(TYPES):
        raise UsageError(
            f"its state has {', '.join(part.str_short() for part in parts) or 'no array'}, and "
            f"proofs cover only arrays of {', '.join(TYPES)}."
        )
    return Recurrence(network), automaton


def _why_no_method(network: Network) -> str:
    """Says why neither an invariant nor counting applies, as the end of a sentence."""
    spec = specification_of(network.task)
    if not spec:
        return "proofs cover only the tasks next, state and classify"
    if network.model.has_fixed_state:
        return "the language is not known to be regular, or its automaton is too large"
    if network.model.is_custom:
        return (
            "proofs cover your own model only if it is recurrent, is written in Flax, and has the "
            "methods initial_state and step"
        )
    return "proofs cover only recurrent models, and one-layer Transformers with --pos=none or cos"


def _with_obstacle(record: Record, obstacle: str | None) -> Record:
    return record if record["counterexample"] else record | {"obstacle": obstacle}


def proved_by(certificate: Certificate, network: Network) -> Record:
    """Returns the verdict for a certificate that the checker has passed."""
    # These models run whole rows as a loop over the very step that the proof is about.
    about = "both" if isinstance(network.model, Recurrent) else "step"
    found = {"verdict": "proved", "boxes": len(certificate.boxes), "about": about}
    return _record("invariant", None) | found


def _record(method: str, right_to: int | None, counterexample: Record | None = None) -> Record:
    return {
        "verdict": "refuted" if counterexample else "unknown",
        "right_to": None if right_to is None else max(right_to, 0),
        "counterexample": counterexample,
        "method": method,
        "about": "call",
        "obstacle": None,
        "boxes": None,
        "exact_accuracy": [],
    }
