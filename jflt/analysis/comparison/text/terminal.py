"""Lays a comparison out as plain text that is at most 100 characters wide.

A terminal has no room for a column for each model. So each task gets a small table with a row for
each model, in which every number stands under a heading of its own. The totals come last, where
they are still on the screen when the command ends.
"""

import itertools
import textwrap
from collections.abc import Sequence

from jflt._base.parsing import Record
from jflt._base.text import TERMINAL_WIDTH, paragraphs, percent, window
from jflt.analysis.comparison.score_table import ScoreTable
from jflt.analysis.comparison.text import captions, cells
from jflt.sweeps.scores import SCORES

_GAP = "  "

Row = Sequence[str]  # A row with only one cell spans all the columns.


def text_of(table: ScoreTable) -> str:
    """Returns a table for each task, their legend and notes, and the models' totals."""
    by_task = [_rows_of(table, lang) for lang in table.langs]
    widths = _widths([row for rows in by_task for row in rows])
    parts = [_laid_out(rows, widths, left=2) for rows in by_task]
    parts += [paragraphs(_legend(table)), paragraphs(captions.notes(table))]
    headings, totals = cells.totals(table)
    rows: list[Row] = [["The number of tasks with each outcome"], headings, *totals]
    parts.append(_laid_out(rows, _widths(rows), left=1))
    return "\n\n".join(filter(None, parts))


def _headings_of(table: ScoreTable, lang: str) -> list[Row]:
    """Returns the two rows above a task's models, of which the first also names the task."""
    kind = next(kind for kind, langs in table.classes.items() if lang in langs)
    title = f"Task: {cells.row_name(table, lang)}" + ("" if kind == "other" else f" ({kind})")
    lengths = table.train_lengths(lang)
    trained = f"at {window(lengths)}" if lengths else "trained"
    theory = "theory" if any(entry.get("theory") for entry in table.row(lang).values()) else ""
    return [
        [title, "outcome of", "seeds that", "mean %", "mean %"],
        ["model", "the best seed", "generalize", trained, _second_score(table), theory],
    ]


def _rows_of(table: ScoreTable, lang: str) -> list[Row]:
    """Returns the headings of a task's table, its models, and any trivial rule."""
    rows = _headings_of(table, lang)
    for model, entry in table.row(lang).items():
        if entry["skipped"]:
            rows.append([model, "n/a"])
            continue
        outcome = f"{cells.MARKS[entry['outcome']]} {cells.WORDS[entry['outcome']]}"
        means = (table.at_training_lengths(entry), table.on_longer_bins(entry))
        scores = (percent(mean.mean if mean else None) for mean in means)
        theory = cells.cell_of(table, lang, model).theory
        rows.append([model, outcome, cells.count_of(entry), *scores, theory])
        if entry.get("proof"):
            rows.append([f"  {_of_proof(entry)}"])
    if cells.trivial_of(table, lang) and (trivial := table.trivial(lang)):
        rule = "the best trivial rule" if trivial.rule else "the best output that never changes"
        rows.append([rule, "", "", percent(trivial.trained), percent(trivial.longer)])
    return rows


def _second_score(table: ScoreTable) -> str:
    return "longer" if table.bin_number is None else f"bin {table.bin_number}"


def _of_proof(entry: Record) -> str:
    """Says what became of the attempt to prove an entry's best seed right at every length."""
    if entry["proof"] == "proved":
        return "The best seed is proved right on every string, of any length."
    if entry["proof"] == "open":
        if obstacle := entry["evidence"]["obstacle"]:
            return f"No mistake of the best seed was found. There is no proof, because {obstacle}."
        return "jflt found neither a mistake of the best seed nor a proof for every length."
    if example := entry["evidence"]["counterexample"]:
        length = f"{example['length']:,}"
        return f"The best seed is not always right: it makes a mistake at length {length}."
    return "The best seed is not always right: it gets some test strings wrong."


def _legend(table: ScoreTable) -> list[str]:
    """Explains the columns of the tasks' tables."""
    score = "percent of strings right" if table.score == "accuracy" else SCORES[table.score].title
    second = "on the test bins with longer strings"
    if table.bin_number is not None:
        second = f"on test bin {table.bin_number}, counted from 0"
    texts = [
        *captions.outcomes_defined(table),
        f'The two columns "mean %" have the {score}, first at the training lengths and then '
        f"{second}. They are means over all seeds, so the best seed may do better.",
    ]
    if table.score != "accuracy":
        texts.append(
            "The outcomes do not use that score, but the percent of strings right. Both are "
            "defined in docs/reference/scores.md."
        )
    if any(entry.get("theory") for entry in table.entries):
        texts.append(
            'The column "theory" says whether this kind of model can do the task at every length, '
            "where that is known. The HTML report gives the reasons, which may depend on settings."
        )
    return [*texts, *filter(None, [captions.of_marks(table, has_empty_cells=False)])]


def _widths(rows: Sequence[Row]) -> list[int]:
    """Returns the width of each column. The first gets at most the room that the others leave."""
    columns = itertools.zip_longest(*(row for row in rows if len(row) > 1), fillvalue="")
    first, *others = (max(map(len, column)) for column in columns)
    return [min(first, TERMINAL_WIDTH - sum(width + len(_GAP) for width in others)), *others]


def _laid_out(rows: Sequence[Row], widths: Sequence[int], left: int) -> str:
    """Joins rows, of which the first two are headings. The first `left` columns align left."""
    lines = []
    for number, (name, *others) in enumerate(rows):
        if number == 2:
            lines.append("─" * (sum(widths) + len(_GAP) * (len(widths) - 1)))
        if number == 0 and others and len(name) > widths[0]:  # A long title gets its own line.
            lines += textwrap.wrap(name, TERMINAL_WIDTH)
            name = ""
        room = widths[0] if others else TERMINAL_WIDTH
        first, *rest = textwrap.wrap(name, room, subsequent_indent="  ") or [""]
        padded = (
            text.ljust(width) if column < left else text.rjust(width)
            for column, (text, width) in enumerate(zip([first, *others], widths, strict=False))
        )
        lines += [_GAP.join(padded).rstrip(), *rest]
    return "\n".join(lines)
