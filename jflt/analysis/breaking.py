"""`score`: where any predictor breaks, by length, by state, and on its shortest string."""

from collections.abc import Callable, Set
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt.analysis import counterexamples, lengths
from jflt.analysis.judge import Judge, judge_function
from jflt.languages.definitions import language
from jflt.languages.language import Language, spec_of
from jflt.languages.machine import Word
from jflt.runs.config import parse_setting

REACH = 10  # times the longest training length


def score(
    predict_fn: Callable[[list[str]], Any],
    lang: str | Language,
    *,
    targets: str | None = None,
    train_lengths: Any = None,
    max_length: int | None = None,
    sampler: str = "paper",
    seed: int = 0,
) -> dict[str, Any]:
    """Finds the length curve and a counterexample of any causal model, in any framework.

    Args:
        predict_fn: Takes a list of strings and gives a [time, columns] array of probabilities for
            each, as `Run.predict` does.
        lang: The language, or anything that `jflt.language` takes.
        targets: "next", "symbols" or "end". By default the columns are known by their number.
        train_lengths: The window that the model was trained on, by default the language's.
        max_length: The longest string to try, by default ten times that window's end.
        sampler: As for `Language.sample`. It draws the length curve's strings.
        seed: Fixes the strings.

    Returns:
        The length curve, the errors by state and a counterexample; see docs/analysis.md.

    Raises:
        UsageError: `predict_fn` gives another shape or values outside [0, 1], or no member has
            such a length.
    """
    spec = spec_of(language(lang))
    spec.machine.is_member(())  # A transduction refuses this, before the user's model runs.
    window = parsing.window("train_lengths", train_lengths or spec.defaults.train_lengths)
    longest = parsing.integer(
        "max_length", max_length or reach(window), window[0], parsing.MAX_LENGTH
    )
    judge = judge_function(predict_fn, spec, parse_setting("targets", targets))
    span = window[0], longest
    return find_breaks(judge, span, parse_setting("sampler", sampler), parsing.seed("seed", seed))


def reach(train_lengths: parsing.Window) -> int:
    return min(REACH * train_lengths[1], parsing.MAX_LENGTH)


def find_breaks(
    judge: Judge, span: parsing.Window, sampler: str, seed: int, seen: Set[Word] = frozenset()
) -> dict[str, Any]:
    lang = judge.task.language
    samples = lengths.sample_windows(lang, span, sampler, seed, seen)
    if not samples:
        raise UsageError(f"{lang.name} has no member with a length in {span[0]}-{span[1]}.")
    wrong = {window: judge.wrong_positions(words) for window, words in samples.items()}
    curve = [
        lengths.curve_point(window, flags) | {"seen": sum(word in seen for word in samples[window])}
        for window, flags in wrong.items()
    ]
    words = [word for window in samples for word in samples[window]]
    flags = [word_flags for window in samples for word_flags in wrong[window]]
    suspects = [w[: f.argmax() + 1] for w, f in zip(words, flags, strict=True) if f.any()]
    return {
        "lang": lang.name,
        "columns": list(judge.task.columns),
        "length_curve": curve,
        "falls_under_99": lengths.first_window_under(curve, 0.99),
        "falls_under_50": lengths.first_window_under(curve, 0.5),
        "errors_by_state": lengths.errors_by_state(lang.machine, words, flags),
        **counterexamples.search(judge, span[1], sorted(suspects, key=len)[:1], seed),
        "searched_to": span[1],
    }
