"""Writes standings as Markdown, CSV and LaTeX."""

import re
from collections.abc import Iterator, Sequence

from jflt._base import tables
from jflt._base.parsing import Record
from jflt._base.tables import comma_separated
from jflt._base.text import window
from jflt.analysis.comparison.entries import FIELDS
from jflt.analysis.comparison.standings import ENDINGS, Block, Standings

_NAME_SHARE, _CONSTANT_SHARE = 0.19, 0.09  # of the line's width
_LONGEST_NAME = 60


def markdown(standings: Standings) -> str:
    def line(row: list[str], width: int) -> str:
        cells = list(map(tables.markdown_text, row))
        cells = cells if len(row) > 1 else [f"**{cells[0]}**", *[""] * (width - 1)]
        return f"| {' | '.join(cells)} |"

    def table(block: Block) -> str:
        lines = (line(row, len(block.headings)) for row in block.rows)
        return "\n".join([tables.markdown(block.headings, []), *lines])

    return "\n\n".join([*map(table, standings.blocks()), tables.markdown_text(standings.legend)])


def csv(entries: Sequence[Record]) -> str:
    """Has a line for each bin of each entry, with both scores as fractions."""
    about = ("lang", "class", "model", "stored", "task", "params", "chosen", "skipped")
    parts = [(score, part) for score in FIELDS for part in ("mean", "low", "high")]
    further = ("constant", "trivial", "shared", "by_rule", "split", "in_table", "not_finite")
    training = ("least_steps", "most_steps", "unequal_steps", *ENDINGS, "recipe_version")

    def of_training(entry: Record) -> list[object]:
        steps, statuses = entry.get("steps", []), entry.get("statuses", [])
        ended = [statuses.count(status) if statuses else None for status in ENDINGS]
        least, most = min(steps, default=None), max(steps, default=None)
        return [least, most, entry["unequal_steps"], *ended, entry.get("recipe_version")]

    def rows() -> Iterator[list[object]]:
        for entry in entries:
            first = [*(entry[name] for name in about), len(entry["seeds"])]
            for own in entry["bins"]:
                scores = [*(own[score][part] for score, part in parts), *map(own.get, further)]
                yield [*first, window(own["lengths"]), *scores, *of_training(entry)]
            if not entry["bins"]:
                yield [*first, *[None] * (1 + len(parts) + len(further)), *of_training(entry)]

    headings = [*about, "seeds", "lengths", *map("_".join, parts), *further, *training]
    return comma_separated(headings, [["" if x is None else x for x in row] for row in rows()])


def latex(standings: Standings) -> str:
    """Needs no package. Columns share the line's width, and a long name breaks anywhere."""
    return "\n\n".join(_float(block, standings.legend) for block in standings.blocks())


def _float(block: Block, legend: str) -> str:
    count, fixed = len(block.headings), [_NAME_SHARE]
    fixed += [_CONSTANT_SHARE] * (block.headings[1] == "constant")
    shares = [
        *fixed,
        *[min(0.2, (0.99 - sum(fixed)) / (count - len(fixed)))] * (count - len(fixed)),
    ]
    columns = "".join(rf"p{{\dimexpr {share:.3f}\linewidth-2\tabcolsep\relax}}" for share in shares)

    def line(row: list[str]) -> str:
        row = [_shortened(row[0]), *row[1:]]  # Only names are cut, and never a score's remarks.
        if len(row) == 1:
            return (
                rf"\multicolumn{{{count}}}{{l}}{{\textit{{{_breakable(row[0])}}}}} \tabularnewline"
            )
        return " & ".join(rf"\raggedright {_breakable(cell)}" for cell in row) + r" \tabularnewline"

    return "\n".join(
        [
            r"\begin{table}[p]\centering\tiny\setlength{\tabcolsep}{1.5pt}",
            rf"\begin{{tabular}}{{{columns}}}\hline",
            line(list(map(_shortened, block.headings))) + r" \hline",
            *map(line, block.rows),
            r"\hline\end{tabular}",
            rf"\caption{{{tables.latex_text(legend)}}}",
            r"\end{table}",
        ]
    )


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:30]}...{name[-27:]}"


def _breakable(text: str) -> str:
    words = [re.findall(r".{1,6}?[-_:=]|.{1,6}", w) if len(w) > 11 else [w] for w in text.split()]
    return " ".join(r"\allowbreak{}".join(map(tables.latex_text, parts)) for parts in words)
