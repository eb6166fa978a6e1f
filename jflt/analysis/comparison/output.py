"""Writes a comparison's files, and is what `compare` and `bench` return."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from jflt._base import drawing, tables
from jflt._base.parsing import Record
from jflt.analysis.comparison import figure, sheets
from jflt.analysis.comparison.standings import Standings, name_of, sentences
from jflt.analysis.reports import pages
from jflt.runs.storage import files
from jflt.sweeps.aggregate import RULES
from jflt.sweeps.suite import title_of


class Comparison(dict[str, Any]):
    """The dictionary of docs/comparing.md. In a notebook it shows its table and its figure."""

    @property
    def standings(self) -> Standings:
        return Standings(self["rows"], self["score"], self["bin"])

    def figure(self) -> Figure:
        """Draws accuracy against length, for you to change or to save."""
        with drawing.style():
            return figure.length_curves(self.standings)

    def _repr_html_(self) -> str:
        text = sentences(self["summary"][0])
        table = tables.html(*self.standings.table(self.standings.models))
        legend = tables.html_paragraphs([self.standings.legend])
        return tables.html_paragraphs(text) + table + legend + drawing.inline(self.figure())


def write(
    standings: Standings,
    out: Path,
    suite: Mapping[str, Any] | None,
    published: Sequence[Record],
    missing: Mapping[str, str],
    all_scores: bool = False,
) -> Comparison:
    own = dict.fromkeys(name_of(entry) for entry in standings.entries if not entry["stored"])
    comparison = Comparison(
        rows=[standings.with_what_is_shown(entry) for entry in standings.entries],
        score=standings.score,
        bin=standings.bin_number,
        suite=suite and {name: suite[name] for name in ("name", "version", "size", "rule")},
        summary=[standings.summary(model) for model in own or standings.models],
        published=list({repr(record): record for record in published}.values()),
        missing=dict(missing),
    )
    with drawing.style():
        drawn = figure.length_curves(standings)
        png, pdf = (drawing.rendered(drawn, kind) for kind in ("png", "pdf"))
    contents = {
        "table.md": f"{sheets.markdown(standings)}\n".encode(),
        "table.csv": f"{sheets.csv(comparison['rows'])}\n".encode(),
        "table.tex": f"{sheets.latex(standings)}\n".encode(),
        "figure.pdf": pdf,
        "figure.png": png,
        "report.html": _page(
            comparison, png, round(110 * drawn.get_figwidth()), all_scores
        ).encode(),
    }
    for name, content in contents.items():
        files.write_bytes(out / name, content)
    files.write_document(out / "comparison.json", comparison)
    comparison["files"] = [str(out / name) for name in (*contents, "comparison.json")]
    return comparison


def _page(comparison: Comparison, png: bytes, width: int, all_scores: bool) -> str:
    suite = comparison["suite"]
    return pages.rendered(
        "comparison.html",
        **comparison,
        standings=comparison.standings,
        title=title_of(suite) if suite else "",
        rule=RULES[suite["rule"]].text if all_scores and suite and suite["rule"] else None,
        images={"lengths": {"data": base64.b64encode(png).decode(), "width": width}},
        sentences=sentences,
        name_of=name_of,
    )
