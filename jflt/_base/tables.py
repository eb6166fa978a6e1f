"""Writes tables as Markdown, LaTeX, HTML and CSV.

Each writer takes the headings and the rows, and returns text. Cells hold the names and symbols of
languages, such as `$`, `|` or `<`, so each is escaped and can never be read as markup.
"""

import csv
import io
import re
from collections.abc import Sequence
from html import escape
from typing import Any

Rows = Sequence[Sequence[Any]]

_LATEX = {symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, LaTeX would read this and the next as options.
    "*": "{*}",
    "\n": " ",
}


def markdown_text(text: Any) -> str:
    """Escapes text for Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", str(text)).replace("\n", " ")


def markdown(headings: Sequence[str], rows: Rows) -> str:
    def line(cells: Sequence[Any]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |"

    return "\n".join([line(headings), "|" + " --- |" * len(headings), *map(line, rows)])


def latex_text(text: Any) -> str:
    """Escapes text for LaTeX. A character for which LaTeX has no glyph is written as U+XXXX."""
    escaped = str(text).translate(str.maketrans(_LATEX))
    return re.sub(r"[^ -~\xd7†]", lambda found: f"U+{ord(found[0]):04X}", escaped)


def html(headings: Sequence[str], rows: Rows) -> str:
    def line(cells: Sequence[Any], tag: str = "td") -> str:
        return f"<tr>{''.join(f'<{tag}>{_html_text(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{line(headings, 'th')}{''.join(map(line, rows))}</table>"


def html_paragraphs(texts: Sequence[str]) -> str:
    return "".join(f"<p>{_html_text(text)}</p>" for text in texts)


def _html_text(text: Any) -> str:
    """Escapes text for HTML, and keeps a notebook from reading `$...$` as mathematics."""
    return escape(str(text)).replace("$", "<span>$</span>")


def latex(headings: Sequence[str], rows: Rows) -> str:
    def line(cells: Sequence[Any]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    opening = r"\begin{tabular}{" + "l" * len(headings) + "}"
    rule = r"\hline"
    return "\n".join(
        [opening, rule, line(headings), rule, *map(line, rows), rule, r"\end{tabular}"]
    )


def comma_separated(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Writes CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        looks_like_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
        return f"'{cell}" if looks_like_formula else cell

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([headings, *(map(as_text, row) for row in rows)])
    return text.getvalue().removesuffix("\n")
