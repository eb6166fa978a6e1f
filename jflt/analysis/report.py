"""`analyze`: writes the findings, the figures and one self-contained page."""

import base64
import os
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from jflt import parsing
from jflt.analysis import drawing, findings, run_figures, sweep_figures
from jflt.analysis.effects import summarize_sweep
from jflt.api import restore
from jflt.config import parse_setting, sizes_of
from jflt.errors import UsageError
from jflt.languages.language import Language
from jflt.parsing import Record
from jflt.run import Run
from jflt.runs import files
from jflt.sweeps.aggregate import labels_of
from jflt.sweeps.records import read_results
from jflt.text import percent, window

_Figures = dict[str, Figure | None]


def analyze(
    run: Run | str | os.PathLike[str],
    *,
    member: int | None = None,
    out: str | os.PathLike[str] | None = None,
    engine: str = "auto",
    lang: str | Language | None = None,
    model: Any = None,
) -> Record:
    """Examines a run's best member by validation, or `member`; or summarises a folder of runs.

    Writes report.html, analysis.json and the figures to `out`, by default `analysis/` in the
    folder, and returns the findings.
    """
    source = run.folder if isinstance(run, Run) else parsing.path(run)
    is_run = isinstance(run, Run) or any(
        (source / name).exists() for name in (files.CONFIG, files.HISTORY)
    )
    index = None if member is None else parsing.integer("member", member, least=0)
    folder = parsing.path(parse_setting("out", out) or source / "analysis")
    with drawing.style():
        if is_run:
            if not isinstance(run, Run):
                run = restore(source, engine=engine, lang=lang, model=model)
            files.require_writable(folder)
            found = findings.examine(run, index)
            return _write(
                folder,
                "run.html",
                found,
                _run_figures(run, found),
                config=run.config,
            )
        if index is not None:
            raise UsageError(f"member applies to one run, and {source} is not a run folder.")
        found = summarize_sweep(read_results(source))
        if not found["rows"]:
            raise UsageError(f"no member in {source} has finished yet.")
        figures = {
            "heat_map": sweep_figures.heat_map(found["rows"]),
            "effects": sweep_figures.effects(found["effects"]),
        }
        return _write(folder, "sweep.html", found, figures, name=source.resolve().name)


def _run_figures(run: Run, found: Record) -> _Figures:
    network = run._network(found["member"], "selected")
    word = findings.shown_word(run)
    symbols = ["^"] * network.task.bos + [run.language.alphabet[symbol] for symbol in word]
    history = [record for record in run.history() if record["member"] == found["member"]]
    return {
        "learning_curves": run_figures.learning_curves(
            history, run.result["splits"], found["selected_epoch"]
        ),
        "length_curve": run_figures.length_curve(
            found["length_curve"], run.result["splits"][0]["lengths"]
        ),
        "errors_by_state": run_figures.errors_by_state(found["errors_by_state"]),
        "attention": run_figures.attention_maps(network.activations([word])[0], symbols),
        "counters": run_figures.counter_tracks(network, word, found["probes"]["correlations"]),
    }


def _write(folder: Path, template: str, found: Record, figures: _Figures, **more: Any) -> Record:
    images = {}
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        if figure is not None:
            png = drawing.rendered(figure, "png")
            files.write_bytes(folder / f"{name}.png", png)
            files.write_bytes(folder / f"{name}.pdf", drawing.rendered(figure, "pdf"))
            images[name] = {
                "data": base64.b64encode(png).decode(),
                "width": round(110 * figure.get_figwidth()),
            }
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jflt.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(percent=percent, window=window, labels=labels_of, sizes=sizes_of)
    page = pages.get_template(template).render(found | more, images=images)
    files.write_bytes(folder / "report.html", page.encode())
    files.write_document(folder / "analysis.json", found)
    return {"format": files.FORMAT} | found | {"report": str(folder / "report.html")}
