"""Words the cells of a comparison's table, for Markdown, LaTeX and the report.

A cell has up to four lines: the outcome, the scores, what theory says, and what a proof says.

    ● 2 of 3      two of three seeds generalize
    100/71        the percent at the training lengths, and on the longer bins
    can           theory says that this kind of model can do the task
    proved        a seed that generalizes is right at every length

`captions.py` has the sentences that explain them. `terminal.py` spreads them over columns.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jflt._base.parsing import Record
from jflt._base.text import counted, percent, window
from jflt.analysis.comparison.outcomes import OUTCOMES
from jflt.analysis.comparison.score_table import ScoreTable, contradicts_theory

MARKS = {"generalizes": "●", "fits_only": "○", "does_not_fit": "\N{MULTIPLICATION SIGN}", None: "?"}
WORDS = {
    "generalizes": "generalizes",
    "fits_only": "fits only",
    "does_not_fit": "does not fit",
    None: "undecided",
}
MODELS_PER_PAGE = 9  # The report and Markdown cut a wider table into several.
_LEAST_TRIVIAL = 0.01  # A trivial rule that scores less than this is not shown.


class Cell(NamedTuple):
    """The lines of one cell, of which any may be empty, and which of them are the row's best."""

    outcome: str
    scores: str = ""
    theory: str = ""
    proof: str = ""
    has_most_successes: bool = False
    has_best_score: bool = False

    @property
    def lines(self) -> list[str]:
        return [line for line in (self.outcome, self.scores, self.theory, self.proof) if line]


def cell_of(table: ScoreTable, lang: str, model: str, short: bool = False) -> Cell:
    """Words one cell. A `short` one has whole percentages, and is about eight characters wide."""
    entry = table.row(lang).get(model)
    if entry is None:
        return Cell("-")
    if entry["skipped"]:
        return Cell("n/a")
    means = (table.at_training_lengths(entry), table.on_longer_bins(entry))
    return Cell(
        outcome=f"{MARKS[entry['outcome']]} {count_of(entry, short)}",
        scores=_pair(table, [mean.mean if mean else None for mean in means], short),
        theory="cannot!" if contradicts_theory(entry) else entry.get("theory") or "",
        proof=_proof_of(entry, short),
        has_most_successes=table.has_most_successes(entry),
        has_best_score=table.has_best_score(entry, whole=short),
    )


def _proof_of(entry: Record, short: bool) -> str:
    """Words an entry's `proof`. Where there is room, a refutation has its length."""
    status = entry.get("proof") or ""
    if status == "refuted" and not short and (example := entry["evidence"]["counterexample"]):
        return f"refuted at {example['length']:,}"
    return "proof open" if status == "open" else status


def count_of(entry: Record, short: bool = False) -> str:
    """Says how many seeds generalize, or, if that is undecided, how many fit."""
    if entry["successes"] is not None:
        return f"{entry['successes']} of {entry['seed_count']}"
    if entry["fitted"] is None:
        return counted(entry["seed_count"], "seed")
    return f"{entry['fitted']} fit" if short else f"{entry['fitted']} of {entry['seed_count']} fit"


def _pair(table: ScoreTable, fractions: Sequence[float | None], short: bool) -> str:
    """Words the scores at the training lengths and on the longer bins, as in "100/71"."""
    if short:
        texts = ["-" if part is None else str(table.whole_percent(part)) for part in fractions]
    else:
        texts = list(map(percent, fractions))
    return "/".join(texts)


def row_name(table: ScoreTable, lang: str) -> str:
    """Returns a language's name, with the marks that send the reader to a note."""
    seen = " (seen)" if table.is_seen(lang) else ""
    star = "*" if any(map(table.remarks, table.row(lang).values())) else ""
    return table.short_name(lang) + seen + star


def trivial_of(table: ScoreTable, lang: str, short: bool = False) -> str:
    """Words what a trivial rule scores in a row, or returns "" if that is next to nothing."""
    trivial = table.trivial(lang)
    if not trivial or max(trivial.trained or 0.0, trivial.longer or 0.0) < _LEAST_TRIVIAL:
        return ""
    return f"trivial {_pair(table, [trivial.trained, trivial.longer], short)}"


def totals(table: ScoreTable) -> tuple[list[str], list[list[str]]]:
    """Returns the headings and rows of a table with each model's size and its count of outcomes."""
    kinds: list[str | None] = [*reversed(OUTCOMES)]
    if any(entry["undecided"] for entry in table.entries):
        kinds.append(None)
    rows = []
    for model in table.models:
        entries = [entry for entry in table.column(model) if not entry["skipped"]]
        outcomes = [entry["outcome"] for entry in entries]
        rows.append([model, parameters_of(table, model), *(str(outcomes.count(k)) for k in kinds)])
    return ["model", "parameters", *(f"{MARKS[kind]} {WORDS[kind]}" for kind in kinds)], rows


def seeds_of(table: ScoreTable, lang: str) -> tuple[list[str], list[list[object]]]:
    """Returns the headings and rows of a table with every seed's score on every bin of a task."""
    bins = table.every_bin(lang)
    rows: list[list[object]] = []
    for model, entry in table.row(lang).items():
        by_bin = [table.samples_on(entry, key) for key in bins]
        for number, seed in enumerate(entry["seeds"]):
            steps = entry["steps"][number] if entry["steps"] else None
            about = [model, seed, WORDS[entry["outcomes"][number]], entry["rates"][number], steps]
            rows.append([*about, *(percent(each[number] if each else None) for each in by_bin)])
    lengths = (window(key.lengths) for key in bins)
    return ["model", "seed", "outcome", "learning rate", "steps", *lengths], rows


def parameters_of(table: ScoreTable, model: str) -> str:
    """Words a model's size. It is a range if the size depends on the language."""
    counts = [entry["params"] for entry in table.column(model) if entry["params"]]
    if not counts:
        return "-"
    ends = (min(counts), max(counts))
    texts = (f"{count / 1000:,.1f}k" if count >= 1000 else str(count) for count in ends)
    return " to ".join(dict.fromkeys(texts))


def in_groups(
    models: Sequence[str],
    fits: Callable[[Sequence[str]], bool] = lambda group: len(group) <= MODELS_PER_PAGE,
) -> list[Sequence[str]]:
    """Cuts the models into the fewest groups of about equal size of which each fits a page."""
    for count in range(1, len(models)):
        size = math.ceil(len(models) / count)
        groups = [models[first : first + size] for first in range(0, len(models), size)]
        if all(map(fits, groups)):
            return groups
    return [[model] for model in models]
