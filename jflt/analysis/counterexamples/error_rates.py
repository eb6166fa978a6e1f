"""Measures how often a model is wrong: by length, by the machine's state, and by edits.

`find_failures` gives most of the fields that `analyze` and `score` return, which
docs/reference/analysis.md defines. It measures the *length curve*, the accuracy on random strings
in each window of lengths, and then runs the search of `search.py`.
"""

import collections
import itertools
import logging
import math
from collections.abc import Sequence, Set
from random import Random
from typing import Any

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Record, Window
from jflt._base.progress import reported
from jflt.analysis.counterexamples.examiners import Examiner
from jflt.analysis.counterexamples.search import find_counterexample
from jflt.languages.language import Language
from jflt.languages.machine import Dfa, Word
from jflt.languages.sampling.census import TooManyStatesError
from jflt.languages.sampling.samplers import EmptyWindowError

_WINDOWS = 20
_STRINGS_PER_WINDOW = 100
_FEWEST_STRINGS_PER_WINDOW = 5
_Z_95 = 1.96  # standard deviations for a 95% interval
_EDITED_MEMBERS = 400
_MAX_EDITS = 8


def find_failures(
    examiner: Examiner, lengths: Window, seed: int, seen: Set[Word] = frozenset()
) -> Record:
    """Measures the length curve and the errors by state, and searches for a counterexample.

    Args:
        examiner: The model and its task.
        lengths: The lengths that the curve covers. The search goes as far.
        seed: Fixes the strings.
        seen: The strings that the model met in training. The curve avoids them where it can.

    Returns:
        The fields `lang`, `columns`, `length_curve`, `falls_under_99`, `falls_under_50`,
        `searched_to`, `errors_by_state`, `counterexample` and `exhaustive_to`.

    Raises:
        UsageError: The language has no member with such a length.
    """
    lang = examiner.task.language
    samples = _sample_windows(examiner, lengths, seed, seen)
    if not samples:
        raise UsageError(f"{lang} has no member with a length in {lengths[0]}-{lengths[1]}.")
    curve, all_words, all_wrong = [], [], []
    for window, words in samples.items():
        wrong = examiner.wrong_positions(words)
        point = _curve_point(window, wrong) | {"seen": sum(word in seen for word in words)}
        curve.append(point | not_finite_field(examiner, words, wrong))
        all_words += words
        all_wrong += wrong

    by_state = []
    if examiner.checks_prefixes:
        by_state = _errors_by_state(lang, all_words, all_wrong)
    candidates = sorted(examiner.mistakes_in(all_words, all_wrong), key=len)[:1]
    return {
        "lang": lang.name,
        "columns": list(examiner.task.outputs.names),
        "length_curve": curve,
        "falls_under_99": _first_window_under(curve, 0.99),
        "falls_under_50": _first_window_under(curve, 0.5),
        "searched_to": lengths[1],
        "errors_by_state": by_state,
        **find_counterexample(examiner, lengths, seed, candidates),
    }


def not_finite_field(
    examiner: Examiner, words: Sequence[Word], wrong: Sequence[np.ndarray]
) -> Record:
    """Returns the field `not_finite` of a score on these words, or no field if it would be 0.

    Args:
        examiner: The model and its task.
        words: The scored words.
        wrong: The flags of each word's wrong positions. A probability that is not a number is
            never right, so only the words with a flag are run again.

    Returns:
        For example, `{"not_finite": 0.25}` if a quarter of the words have such an output.
    """
    failed = [word for word, flags in zip(words, wrong, strict=True) if flags.any()]
    count = examiner.count_not_finite(failed)
    return {"not_finite": count / len(words)} if count else {}


def _sample_windows(
    examiner: Examiner, lengths: Window, seed: int, seen: Set[Word]
) -> dict[Window, list[Word]]:
    """Draws strings in up to 20 equal windows that cover `lengths`, leaving out the empty ones.

    Under a limit on queries, they take at most half of those that are left.
    """
    windows, count = _WINDOWS, _STRINGS_PER_WINDOW
    if examiner.queries:
        share = examiner.queries.spare // 2
        windows = max(1, min(windows, share // _FEWEST_STRINGS_PER_WINDOW))
        count = min(count, share // windows)
    width = math.ceil(lengths[1] / windows)
    samples = {}
    for first in range(1, lengths[1] + 1, width):
        window = max(first, lengths[0]), min(first + width - 1, lengths[1])
        rng = Random(f"{seed} {window}")
        try:
            samples[window] = examiner.random_questions(window, count, rng, seen)
        except EmptyWindowError:
            continue
        except TooManyStatesError:
            logging.getLogger("jflt").warning("The length curve ends at the sampler's limit.")
            break
    return samples


def _curve_point(window: Window, wrong: Sequence[np.ndarray]) -> Record:
    """Returns one window's accuracy, with Wilson's 95% interval as `low` and `high`."""
    count = len(wrong)
    accuracy = sum(not flags.any() for flags in wrong) / count
    spread = _Z_95**2 / count
    middle = (accuracy + spread / 2) / (1 + spread)
    half_width = math.sqrt(spread * (accuracy * (1 - accuracy) + spread / 4)) / (1 + spread)
    return {
        "lengths": list(window),
        "strings": count,
        "accuracy": accuracy,
        "low": min(accuracy, max(0.0, middle - half_width)),
        "high": max(accuracy, min(1.0, middle + half_width)),
        "token_accuracy": 1 - float(np.concatenate(wrong).mean()),
    }


def _first_window_under(curve: list[Record], accuracy: float) -> list[int] | None:
    return next((point["lengths"] for point in curve if point["accuracy"] < accuracy), None)


def _errors_by_state(
    lang: Language, words: Sequence[Word], wrong: Sequence[np.ndarray]
) -> list[Record]:
    """Returns the share of wrong positions in each state of a finite automaton.

    The states of other machines are too many and too large to keep. Their positions are grouped by
    *depth*, the sum of the sizes of the machine's counters. A machine without counters, such as a
    grammar's, gets no records.
    """
    machine, names = lang.machine, {}
    is_automaton = isinstance(machine, Dfa)
    if isinstance(machine, Dfa) and all(isinstance(state, int) for state in machine.states):
        # A reader would mistake these numbers for those of the minimal automaton, which `describe`
        # shows. So the positions are grouped by that automaton's states instead.
        machine = lang.minimal
        names = {state: f"q{number}" for number, state in enumerate(machine.states)}
    if not is_automaton and not machine.counters(machine.start):
        return []
    positions: collections.Counter[Any] = collections.Counter()
    errors: collections.Counter[Any] = collections.Counter()
    for word, flags in zip(
        reported(words, "Grouping the mistakes of test strings"), wrong, strict=True
    ):
        groups = machine.trace(word)
        if not is_automaton:
            groups = [sum(map(abs, machine.counters(state))) for state in groups]
        positions.update(groups)
        errors.update(itertools.compress(groups, flags.tolist()))
    field = "state" if is_automaton else "depth"
    return [
        {field: names.get(group, group), "positions": count, "error_rate": errors[group] / count}
        for group, count in sorted(positions.items())
    ]


def errors_by_edits(examiner: Examiner, lengths: Window, seed: int) -> list[Record]:
    """Returns a classifier's error rate on members, and on non-members that are close to them.

    An edit inserts, deletes or replaces one symbol. The nearest member may be fewer edits away than
    the one from which a string was made.

    Args:
        examiner: A classifier and its task.
        lengths: The members are drawn at these lengths.
        seed: Fixes the members and the edits.

    Returns:
        A record of `edits`, `strings` and `error_rate` for each number of edits from 0 to 8. With
        0 edits the strings are members, and otherwise only the non-members are kept.
    """
    lang, rng = examiner.task.language, Random(seed)
    members = lang.sampler(lengths, examiner.sampler).independent(_EDITED_MEMBERS, rng)
    records = []
    for edits in range(_MAX_EDITS + 1):
        edited = {_edit(word, edits, len(lang.alphabet), rng) for word in members}
        wants_members = edits == 0
        words = sorted(
            word
            for word in edited
            if len(word) <= examiner.max_length and lang.machine.is_member(word) == wants_members
        )
        if words:
            errors = len(examiner.mistakes_in(words, examiner.wrong_positions(words)))
            records.append(
                {"edits": edits, "strings": len(words), "error_rate": errors / len(words)}
            )
    return records


def _edit(word: Word, edits: int, alphabet_size: int, rng: Random) -> Word:
    """Applies this many random insertions, deletions and replacements."""
    insertion, deletion, replacement = (0, 1), (1, 0), (1, 1)  # symbols removed, symbols added
    for _ in range(edits):
        place = rng.randrange(len(word) + 1)
        is_at_end = place == len(word)
        removed, added = insertion if is_at_end else rng.choice((insertion, deletion, replacement))
        old = word[place : place + removed]
        others = [symbol for symbol in range(alphabet_size) if (symbol,) != old]
        new = rng.sample(others, min(added, len(others)))
        word = *word[:place], *new, *word[place + removed :]
    return word
