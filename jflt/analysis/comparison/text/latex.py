"""Writes a comparison as LaTeX tables that are set at the document's normal size.

The outcomes and the scores each get a table with one line for a task, so that a paper can have the
first in its text and the second in an appendix. The tables need no package. They fit the narrow
page of the class `article`, for which models and tasks are spread over several tables if need be.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from jflt._base import tables
from jflt.analysis.comparison.score_table import STORED, ScoreTable
from jflt.analysis.comparison.text import captions, cells
from jflt.analysis.comparison.text.cells import MARKS

# Widths are counted in characters, of which a line of `article` holds this many.
_LINE, _MODEL_WIDTH, _WIDEST_NAME = 69, 13, 32
_MODELS_PER_TABLE = 4
_LINES_PER_TABLE = 30  # This leaves room on a page for the headings and the caption.
_LONGEST_NAME = 60
_SYMBOLS = {
    MARKS["generalizes"]: r"$\bullet$",
    MARKS["fits_only"]: r"$\circ$",
    MARKS["does_not_fit"]: r"$\times$",
    STORED: r"$^\dagger$",
}
_THEORY = {"": "", "can": "$^{+}$", "cannot": "$^{-}$", "cannot!": "$^{-!}$"}
_OF_THEORY = (
    "In theory, this kind of model can ($^{+}$) or cannot ($^{-}$) do the task at every length. "
    "A ! marks a result that goes against theory."
)

# It gives a cell's LaTeX, for a language and a model.
_CellWriter = Callable[[str, str], str]


def tables_of(table: ScoreTable) -> str:
    """Returns the floats of the outcomes, those of the scores, and then any notes as paragraphs."""

    def outcome(lang: str, model: str) -> str:
        cell = cells.cell_of(table, lang, model, short=True)
        text = _bold(_text(cell.outcome), cell.has_most_successes) + _THEORY[cell.theory]
        return rf"{text}\\{{\footnotesize {cell.proof}}}" if cell.proof else text

    def scores(lang: str, model: str) -> str:
        cell = cells.cell_of(table, lang, model, short=True)
        return _bold(_text(cell.scores or cell.outcome), cell.has_best_score)

    is_split = len(table.models) > _MODELS_PER_TABLE
    best = (
        f"of all {len(table.models)} models, here or in another table," if is_split else "of a row"
    )
    ending = [f"The best {best} is in bold.", captions.of_marks(table)]
    of_outcomes = [_text(captions.of_outcomes(table)), *map(_text, ending)]
    if of_proofs := captions.of_proofs(table):
        of_outcomes.insert(1, _text(of_proofs))
    if captions.of_theory(table):
        of_outcomes.insert(1, _OF_THEORY)
    of_scores = map(_text, [captions.of_scores(table), *ending])
    return "\n\n".join(
        [
            *_floats(table, outcome, " ".join(of_outcomes), with_trivial=False),
            *_floats(table, scores, " ".join(of_scores), with_trivial=True),
            *(rf"{{\raggedright {_breakable(note)}\par}}" for note in captions.notes(table)),
        ]
    )


def _floats(
    table: ScoreTable, write: _CellWriter, caption: str, with_trivial: bool
) -> Iterator[str]:
    """Yields a float for each group of models and each page of tasks."""
    trivial = {lang: cells.trivial_of(table, lang, short=True) for lang in table.langs}
    names = {lang: _shortened(cells.row_name(table, lang)) for lang in table.langs}
    if with_trivial:
        names = {lang: f"{name}\n{trivial[lang]}".strip() for lang, name in names.items()}
    for models in cells.in_groups(table.models, lambda group: len(group) <= _MODELS_PER_TABLE):
        widths = [_MODEL_WIDTH] * len(models)
        name_width = min(_LINE - sum(widths), _WIDEST_NAME)
        columns = "".join(
            rf"p{{\dimexpr {0.995 * width / _LINE:.3f}\linewidth-2\tabcolsep\relax}}"
            for width in (name_width, *widths)
        )
        heading = _line("task", [_breakable(_shortened(model)) for model in models])
        for page in _pages(table, names, name_width):
            lines = []
            for kind, langs in page.items():
                title = _text(_shortened(kind))
                lines.append(
                    rf"\hline\multicolumn{{{len(models) + 1}}}{{l}}{{\textit{{{title}}}}} \\"
                )
                lines += [_line(names[lang], [write(lang, m) for m in models]) for lang in langs]
            sizes = [_text(cells.parameters_of(table, m)).replace(" to ", "--") for m in models]
            yield "\n".join(
                [
                    r"\begin{table}[tbp]\centering\setlength{\tabcolsep}{2pt}",
                    rf"\begin{{tabular}}{{{columns}}}\hline",
                    heading,
                    *lines,
                    r"\hline " + _line("parameters", sizes),
                    r"\hline\end{tabular}",
                    rf"\caption{{{caption.strip()}}}",
                    r"\end{table}",
                ]
            )


def _pages(table: ScoreTable, names: dict[str, str], width: int) -> list[dict[str, list[str]]]:
    """Spreads the languages over pages, and returns the languages of each class on each page."""
    pages: list[dict[str, list[str]]] = [{}]
    used = 0
    for kind, langs in table.classes.items():
        for lang in langs:
            lines = sum(math.ceil(len(line) / (width - 1)) for line in names[lang].splitlines())
            lines = max(lines, 1 + any(entry.get("proof") for entry in table.row(lang).values()))
            if used + lines + (kind not in pages[-1]) > _LINES_PER_TABLE:
                pages.append({})
                used = 0
            used += lines + (kind not in pages[-1])
            pages[-1].setdefault(kind, []).append(lang)
    return pages


def _line(name: str, of_models: Sequence[str]) -> str:
    """Writes one row. `name` is text, which may have several lines, and the others are LaTeX."""
    first = r"\newline\hspace*{1em}".join(map(_breakable, name.splitlines()))
    others = "".join(rf" & \centering {cell}" for cell in of_models)
    return rf"\raggedright {first}{others} \tabularnewline"


def _bold(text: str, is_best: bool) -> str:
    return rf"\textbf{{{text}}}" if is_best else text


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:30]}...{name[-27:]}"


def _text(text: str) -> str:
    """Escapes text for LaTeX, with the table's marks as symbols and quotation marks in pairs."""
    quoted = re.sub(r'"([^"]*)"', r"``\1''", text)
    parts = re.split(f"([{''.join(_SYMBOLS)}])", quoted)
    return "".join(_SYMBOLS.get(part) or tables.latex_text(part) for part in parts)


def _breakable(text: str) -> str:
    """Escapes text, and lets a word break after punctuation, or anywhere if it is too long."""
    words = []
    for word in text.split():
        parts = []
        for part in re.findall(r"[^-_:=]*[-_:=]|[^-_:=]+", word):
            is_short = len(part) + sum(map(str.isupper, part)) <= _MODEL_WIDTH - 1
            parts += [part] if is_short else re.findall(r".{1,5}", part)
        words.append(r"\allowbreak{}".join(map(_text, parts)))
    return " ".join(words)
