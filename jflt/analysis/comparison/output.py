"""Writes a comparison's files: the table as Markdown, CSV and LaTeX, the figures and the report.

`score_table.py` and `text/` have decided what the table says, and this file only formats it.
`Comparison` is what `compare` and `bench` return.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from jflt._base import drawing, tables
from jflt._base.parsing import Record
from jflt._base.text import window
from jflt.analysis.comparison import figure, overview
from jflt.analysis.comparison.score_table import ENDINGS, ScoreTable, name_of
from jflt.analysis.comparison.text import captions, cells, latex
from jflt.analysis.reports import pages
from jflt.runs.storage import files
from jflt.sweeps.aggregate import RULES
from jflt.sweeps.scores import SCORES
from jflt.sweeps.suite import title_of

# The columns of table.csv, in groups.
_ENTRY_COLUMNS = ("lang", "class", "model", "stored", "task", "params", "chosen", "skipped")
_BIN_COLUMNS = ("constant", "trivial", "shared", "by_rule", "split", "in_table", "not_finite")
_TRAINING_COLUMNS = ("least_steps", "most_steps", "unequal_steps", *ENDINGS, "recipe_version")
_OUTCOME_COLUMNS = ("outcome", "successes", "fitted", "theory", "proof")


class Comparison(dict[str, Any]):
    """The dictionary of docs/reference/comparing.md. A notebook shows its table and figures."""

    @property
    def score_table(self) -> ScoreTable:
        """The rows, arranged as languages by models."""
        return ScoreTable(self["rows"], self["score"], self["bin"], bool(self["suite"]))

    def figure(self) -> Figure:
        """Draws accuracy against length, for you to change or to save."""
        with drawing.style():
            return figure.length_curves(self.score_table)

    def overview(self) -> Figure:
        """Draws the grid of models against tasks by outcome, for you to change or to save."""
        with drawing.style():
            return overview.outcome_grid(self.score_table)

    def verdict(self) -> list[str]:
        """Returns the sentences that say how the models did, apart from stored baselines."""
        table, (summary, *others) = self.score_table, self["summary"]
        if others:
            return [line for each in self["summary"] for line in captions.findings(table, each)]
        return [*captions.findings(table, summary), *captions.brief_standing(table, summary)]

    def _repr_html_(self) -> str:
        table = self.score_table
        rows = [
            [
                " ".join([cells.row_name(table, lang), cells.trivial_of(table, lang)]),
                *(", ".join(cells.cell_of(table, lang, model).lines) for model in table.models),
            ]
            for lang in table.langs
        ]
        return (
            tables.html_paragraphs(self.verdict())
            + drawing.inline(self.overview())
            + tables.html(["task", *table.models], rows)
            + tables.html_paragraphs([*captions.legend(table), *captions.notes(table)])
            + drawing.inline(self.figure())
        )


def write(
    table: ScoreTable,
    out: Path,
    suite: Mapping[str, Any] | None,
    published: Sequence[Record],
    missing: Mapping[str, str],
    all_scores: bool = False,
    suggestions: Mapping[str, str | None] | None = None,
) -> Comparison:
    """Writes all the files of a comparison.

    Args:
        table: The entries, and the score to show.
        out: The folder, which must exist.
        suite: Describes the runs' suite, if there is one.
        published: Scores from papers, which the report lists apart from the table.
        missing: The points of a sweep that have no result, each with the reason.
        all_scores: Whether the report also shows the score that a paper chose on its test bins.
        suggestions: What the results of each custom model suggest, by the model's name.

    Returns:
        The content of comparison.json, with the paths of the files under `files`.
    """
    trained = dict.fromkeys(name_of(entry) for entry in table.entries if not entry["stored"])
    about_suite = None
    if suite:
        about_suite = {name: suite[name] for name in ("name", "version", "size", "rule")}
    comparison = Comparison(
        rows=[table.with_what_is_shown(entry) for entry in table.entries],
        score=table.score,
        bin=table.bin_number,
        suite=about_suite,
        summary=[
            table.summary(model) | {"suggestion": (suggestions or {}).get(model)}
            for model in trained or table.models
        ],
        published=list({repr(record): record for record in published}.values()),  # each once
        missing=dict(missing),
    )
    contents = {
        "table.md": f"{markdown(table)}\n".encode(),
        "table.csv": f"{_csv(comparison['rows'])}\n".encode(),
        "table.tex": f"{latex.tables_of(table)}\n".encode(),
    }
    images = {}
    with drawing.style():
        for name, draw in (("figure", figure.length_curves), ("overview", overview.outcome_grid)):
            drawn = draw(table)
            contents[f"{name}.pdf"] = drawing.rendered(drawn, "pdf")
            drawn.set_layout_engine("none")  # It is laid out now, which takes half of the time.
            contents[f"{name}.png"] = drawing.rendered(drawn, "png")
            images[name] = pages.embedded_image(drawn, contents[f"{name}.png"])
    abilities = suite.get("abilities", {}) if suite else {}
    contents["report.html"] = _report(comparison, images, abilities, all_scores).encode()
    for name, content in contents.items():
        files.write_bytes(out / name, content)
    files.write_document(out / "comparison.json", comparison)
    comparison["files"] = [str(out / name) for name in (*contents, "comparison.json")]
    return comparison


def _report(comparison: Comparison, images: Record, abilities: Record, all_scores: bool) -> str:
    suite = comparison["suite"]
    return pages.rendered(
        "comparison.html",
        **comparison,
        score_table=comparison.score_table,
        title=title_of(suite) if suite else "",
        rule=RULES[suite["rule"]].text if all_scores and suite and suite["rule"] else None,
        images=images,
        verdict=comparison.verdict(),
        abilities=abilities,
        score_title=SCORES[comparison["score"]].title,
        captions=captions,
        cells=cells,
        name_of=name_of,
    )


def markdown(table: ScoreTable) -> str:
    """Returns the models' totals, the table, its legend and its notes in Markdown."""
    blocks = (_markdown_block(table, models) for models in cells.in_groups(table.models))
    texts = map(tables.markdown_text, [*captions.legend(table), *captions.notes(table)])
    return "\n\n".join([tables.markdown(*cells.totals(table)), *blocks, *texts])


def _markdown_block(table: ScoreTable, models: Sequence[str]) -> str:
    """Returns the columns of these models, with the best of each row in bold."""

    def joined(*lines: tuple[str, bool]) -> str:
        escaped = ((tables.markdown_text(text), is_best) for text, is_best in lines if text)
        return "<br>".join(f"**{text}**" if is_best else text for text, is_best in escaped)

    def of_model(lang: str, model: str) -> str:
        cell = cells.cell_of(table, lang, model)
        outcome, scores = (
            (cell.outcome, cell.has_most_successes),
            (cell.scores, cell.has_best_score),
        )
        return joined(outcome, scores, (cell.theory, False), (cell.proof, False))

    rows = []
    for kind, langs in table.classes.items():
        rows.append([f"*{tables.markdown_text(kind)}*", *[""] * len(models)])
        for lang in langs:
            name = joined(
                (cells.row_name(table, lang), False), (cells.trivial_of(table, lang), False)
            )
            rows.append([name, *(of_model(lang, model) for model in models)])
    lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([tables.markdown(["task", *models], []), *lines])


def _csv(entries: Sequence[Record]) -> str:
    """Returns a line for each bin of each entry, with every score as fractions."""
    bin_headings = ["lengths", *(f"{score}_mean" for score in SCORES), *_BIN_COLUMNS]
    rows = []
    for entry in entries:
        first = [*(entry[name] for name in _ENTRY_COLUMNS), len(entry["seeds"])]
        last = [*_training_cells(entry), *map(entry.get, _OUTCOME_COLUMNS)]
        for record in entry["bins"]:
            scores = [record.get(score, {}).get("mean") for score in SCORES]
            others = map(record.get, _BIN_COLUMNS)
            rows.append([*first, window(record["lengths"]), *scores, *others, *last])
        if not entry["bins"]:  # A skipped task still gets a line, with its reason.
            rows.append([*first, *[None] * len(bin_headings), *last])
    headings = [*_ENTRY_COLUMNS, "seeds", *bin_headings, *_TRAINING_COLUMNS, *_OUTCOME_COLUMNS]
    filled = [["" if value is None else value for value in row] for row in rows]
    return tables.comma_separated(headings, filled)


def _training_cells(entry: Record) -> list[object]:
    steps, statuses = entry.get("steps", []), entry.get("statuses", [])
    ended = [statuses.count(status) if statuses else None for status in ENDINGS]
    least, most = min(steps, default=None), max(steps, default=None)
    return [least, most, entry["unequal_steps"], *ended, entry.get("recipe_version")]
