"""The scores that `table`, `compare` and suites can show.

`training/evaluate.py` computes them, and a run stores them by name for each split. To offer a new
one, compute it there and list it in `SCORES`. A run that was stored without a score has None for
it, which tables leave blank. docs/reference/scores.md defines each of them.
"""

from collections.abc import Container
from typing import NamedTuple


class Score(NamedTuple):
    """How one score is held and shown. It is at most 1.

    Attributes:
        field: Its name in a member's flat record, before the suffix `_binN`.
        title: What captions and figures call it.
        least: The lowest value that it can have, at which a confidence interval is cut.
        sign: 1 if higher is better, and -1 if lower is.
    """

    field: str
    title: str
    least: float = 0.0
    sign: int = 1


# Only some benchmarks have these, which `TokenSource.scores` computes.
BENCHMARK_SCORES = {
    "macro_accuracy": Score("macro", "accuracy averaged over the vocabulary"),
    "total_variation": Score("variation", "total variation distance (lower is better)", sign=-1),
}
# A key is what `--score` calls the score, and its name in a run's results.
SCORES = {
    "accuracy": Score("selected", "exact match"),
    "token_accuracy": Score("tokens", "token accuracy"),
    "per_length_accuracy": Score("per_length", "token accuracy averaged over lengths"),
    "last_accuracy": Score("last", "accuracy at the last position"),
    "scaled_accuracy": Score("scaled", "scaled accuracy", least=-1.0),
    "scaled_last_accuracy": Score("scaled_last", "scaled accuracy at the last position", -1.0),
    **BENCHMARK_SCORES,
}
DEFAULT_SCORE = "accuracy"
# Some engines also count these for each string; see `Engine.tallies`. They rank no models.
TALLIES = {"rounds": "the mean number of rounds of edits in which an answer was written"}


def further_legends(shown: Container[object]) -> list[str]:
    """Gives a sentence on each of `BENCHMARK_SCORES` and `TALLIES` whose name is shown."""
    meanings = {name: f"the percent {score.title}" for name, score in BENCHMARK_SCORES.items()}
    return [
        f"{name}: {meaning}." for name, meaning in (meanings | TALLIES).items() if name in shown
    ]
