"""`score`: where any predictor breaks, by length, by state, and on its shortest string."""

from collections.abc import Callable, Set
from typing import Any

from jflt import parsing
from jflt.analysis import counterexamples, lengths
from jflt.analysis.judge import Judge, judge_function
from jflt.config import parse_setting
from jflt.errors import UsageError
from jflt.languages.definitions import language
from jflt.languages.language import Language
from jflt.languages.machine import Word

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
    """The length curve and a counterexample for any causal model, in any framework.

    `predict_fn` takes a list of strings and gives a [time, columns] array of probabilities for
    each, as `Run.predict` does. Unless `targets` names them, the columns are known by their number.
    Strings go up to `max_length`, by default ten times the training window.
    """
    lang = language(lang)
    window = parsing.window("train_lengths", train_lengths or lang._defaults.train_lengths)
    longest = parsing.integer(
        "max_length", max_length or reach(window), window[0], parsing.MAX_LENGTH
    )
    judge = judge_function(predict_fn, lang, parse_setting("targets", targets))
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
    curve = [lengths.curve_point(window, flags) for window, flags in wrong.items()]
    words = [word for window in samples for word in samples[window]]
    flags = [word_flags for window in samples for word_flags in wrong[window]]
    suspects = [w[: f.argmax() + 1] for w, f in zip(words, flags, strict=True) if f.any()]
    return {
        "lang": lang.name,
        "columns": list(judge.task.columns),
        "length_curve": curve,
        "falls_under_99": lengths.first_window_under(curve, 0.99),
        "falls_under_50": lengths.first_window_under(curve, 0.5),
        "errors_by_state": lengths.errors_by_state(lang._machine, words, flags),
        **counterexamples.search(judge, span[1], sorted(suspects, key=len)[:1], seed),
        "searched_to": span[1],
    }
