"""`analyze`: measures a run or summarises a sweep, and writes the report.

The numbers come from `member_analysis.py` for a run, and from `sweep_summary.py` for a sweep. This
file chooses the figures, and writes them with analysis.json and one self-contained page.
"""

import os
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from jflt._base import drawing, parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.extraction.figure import beside_the_language
from jflt.analysis.loading import is_run, open_run
from jflt.analysis.member_analysis import analyze_member
from jflt.analysis.probes.api import word_for_figures
from jflt.analysis.reports import pages, run_figures
from jflt.analysis.reports.sweep_summary import effects_figure, summarize_sweep
from jflt.analysis.sentences import when_selected
from jflt.analysis.specification import specification_of
from jflt.languages.language import Language
from jflt.runs.config import parse_setting
from jflt.runs.display import learning_curves
from jflt.runs.run import Run
from jflt.runs.storage import files
from jflt.sweeps.heat_map import heat_map
from jflt.sweeps.records import read_results
from jflt.tasks.transduce import Transduce

# Figures by the names of their files. One that does not apply to this run is None.
_Figures = dict[str, Figure | None]


def analyze(
    run: Run | str | os.PathLike[str],
    *,
    member: int | None = None,
    out: str | os.PathLike[str] | None = None,
    engine: str = "auto",
    lang: str | Language | None = None,
    model: Any = None,
    all_scores: bool = False,
) -> Record:
    """Finds where a run breaks and what it learned, or summarises a folder of runs.

    It writes report.html, analysis.json and the figures.

    Args:
        run: A run, its folder, or a sweep's folder.
        member: Which member of a run, by default the best on validation.
        out: Where the files go, by default `analysis/` in the folder.
        engine: As for `jflt.restore`.
        lang: As for `jflt.restore`.
        model: As for `jflt.restore`.
        all_scores: Whether a sweep's report also shows the paper's score, which is chosen on the
            test bins. The returned rows always have it.

    Returns:
        What was found, which docs/reference/analysis.md defines, with the report's path.

    Raises:
        UsageError: The folder holds nothing finished, the run's language is unknown, or `out`
            cannot be written.

    Example:
        found = jflt.analyze(jflt.train(jflt.Config("dyck-1")))
        print(found["verdict"], found["counterexample"], found["report"])
    """
    source = run.folder if isinstance(run, Run) else parsing.path(run)
    index = None if member is None else parsing.integer("member", member, least=0)
    folder = parsing.path(parse_setting("out", out) or source / "analysis")
    with drawing.style():
        if is_run(run):
            return _report_run(open_run(run, engine=engine, lang=lang, model=model), index, folder)
        if index is not None:
            raise UsageError(f"member applies to one run, and {source} is not a run folder.")
        return _report_sweep(source, folder, all_scores)


def _report_run(run: Run, member: int | None, folder: Path) -> Record:
    files.require_writable(folder)
    experiment = run.experiment
    found, extraction = analyze_member(run, member, folder)
    figures = _run_figures(run, found)
    if extraction and (spec := specification_of(experiment.task)):
        figures["automata"] = beside_the_language(extraction.machine, spec)
    about = {"model": experiment.model, "task": experiment.task, "when": when_selected(found)}
    return _write(folder, "run.html", found, figures, **about)


def _report_sweep(source: Path, folder: Path, all_scores: bool) -> Record:
    found = summarize_sweep(read_results(source))
    if not found["rows"]:
        raise UsageError(f"no member in {source} has finished yet.")
    figures = {"heat_map": heat_map(found["rows"]), "effects": effects_figure(found["effects"])}
    name = source.resolve().name
    return _write(folder, "sweep.html", found, figures, name=name, all_scores=all_scores)


def _run_figures(run: Run, found: Record) -> _Figures:
    """Draws the figures that apply to the member which `found` describes."""
    network, word = run.network(found["member"]), word_for_figures(run)
    task, (row,), (activations,) = network.task, network.rows([word]), network.activations([word])
    symbols = [task.vocabulary.tokens[token] for token in task.vocabulary.pad([row])[0][0]]
    written = None
    if isinstance(task, Transduce):
        symbols, written = task.style.labels(task, word, network.calls([word]))
    activations = _cut_to(len(symbols), activations)
    history = [record for record in run.history() if record["member"] == found["member"]]
    figures: _Figures = {
        "learning_curves": learning_curves(history, run.result["splits"], found["selected_epoch"]),
        "attention": run_figures.attention_maps(activations, symbols),
        "counters": run_figures.counter_tracks(network, word, found["probes"]["correlations"]),
    }
    if curve := found["length_curve"]:
        figures["length_curve"] = run_figures.length_curve(curve, run.splits.train.window)
    if any(record["error_rate"] for record in found["errors_by_state"]):
        figures["errors_by_state"] = run_figures.errors_by_state(found["errors_by_state"])
    if "errors_by_edits" in found:
        figures["errors_by_edits"] = run_figures.errors_by_edits(found["errors_by_edits"])
    if written is not None:
        figures["cross_attention"] = run_figures.cross_attention_maps(activations, symbols, written)
    return figures


def _cut_to(positions: int, activations: dict[str, Any]) -> dict[str, Any]:
    """Keeps the attention weights among a row's first positions."""
    maps = {name: array for name, array in activations.items() if array.ndim == 3}
    return {name: array[:, :positions, :positions] for name, array in maps.items()}


def _write(
    folder: Path, template: str, found: Record, figures: _Figures, **page_values: Any
) -> Record:
    """Writes the figures, report.html and analysis.json, and returns what `analyze` returns."""
    images = {}
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        if figure is not None:
            png = drawing.rendered(figure, "png")
            files.write_bytes(folder / f"{name}.png", png)
            files.write_bytes(folder / f"{name}.pdf", drawing.rendered(figure, "pdf"))
            images[name] = pages.embedded_image(figure, png)
    page = pages.rendered(template, **found | page_values, images=images)
    files.write_bytes(folder / "report.html", page.encode())
    files.write_document(folder / "analysis.json", found)
    return {"format": files.FORMAT} | found | {"report": str(folder / "report.html")}
