"""`score`: where any predictor breaks, by length, by state, and on its shortest string."""

from collections.abc import Callable, Set
from random import Random

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.counterexamples import length_curves, prefix_search, string_search
from jflt.analysis.counterexamples.examiners import Examiner
from jflt.analysis.counterexamples.judge import Judge
from jflt.languages.machine import Word

REACH = 10  # times the longest training length


def reach(train_lengths: parsing.Window) -> int:
    return min(REACH * train_lengths[1], parsing.MAX_LENGTH)


def find_breaks(
    judge: Judge, span: parsing.Window, sampler: str, seed: int, seen: Set[Word] = frozenset()
) -> Record:
    """Serves a task with a target after each symbol."""
    lang = judge.task.language

    def draw(window: parsing.Window, count: int, rng: Random, avoid: Set[Word]) -> list[Word]:
        return judge.task.sampler(window, sampler).distinct(count, rng, avoid).words

    found, words, flags = _by_length(judge, draw, judge.wrong_positions, span, seed, seen)
    suspects = [w[: f.argmax() + 1] for w, f in zip(words, flags, strict=True) if f.any()]
    found["errors_by_state"] = length_curves.errors_by_state(lang.machine, words, flags)
    return found | prefix_search.search(judge, span[1], sorted(suspects, key=len)[:1], seed)


def find_wrong_strings(
    examiner: Examiner, span: parsing.Window, seed: int, seen: Set[Word]
) -> Record:
    """Serves a task that judges a string as a whole."""
    judge, judged = examiner.judge, examiner.wrong_positions
    found, words, flags = _by_length(judge, examiner.draw, judged, span, seed, seen)
    suspects = sorted((w for w, f in zip(words, flags, strict=True) if f.any()), key=len)[:1]
    return found | {"errors_by_state": []} | string_search.search(examiner, span, suspects, seed)


def _by_length(
    judge: Judge,
    draw: length_curves.Draw,
    wrong_positions: Callable[[list[Word]], list[np.ndarray]],
    span: parsing.Window,
    seed: int,
    seen: Set[Word],
) -> tuple[Record, list[Word], list[np.ndarray]]:
    """Gives the length curve, and all its words with the flags of their wrong positions."""
    task = judge.task
    samples = length_curves.sample_windows(draw, span, seed, seen)
    if not samples:
        raise UsageError(f"{task.language} has no member with a length in {span[0]}-{span[1]}.")
    wrong = {window: wrong_positions(words) for window, words in samples.items()}
    curve = [
        length_curves.curve_point(window, flags)
        | {"seen": sum(word in seen for word in samples[window])}
        | judge.not_finite(samples[window], flags)
        for window, flags in wrong.items()
    ]
    found = {
        "lang": task.language.name,
        "columns": list(task.columns),
        "length_curve": curve,
        "falls_under_99": length_curves.first_window_under(curve, 0.99),
        "falls_under_50": length_curves.first_window_under(curve, 0.5),
        "searched_to": span[1],
    }
    words = [word for window in samples for word in samples[window]]
    return found, words, [flags for window in samples for flags in wrong[window]]
