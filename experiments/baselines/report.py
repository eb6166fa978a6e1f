"""Writes the page of the baselines and its figures, from what the package stores."""

from pathlib import Path

from experiments import pages, records
from experiments.baselines.cells import designed_models
from jflt._base import drawing
from jflt._base.parsing import Record
from jflt._base.tables import markdown, markdown_text
from jflt.analysis.comparison import baselines, figure, output, overview
from jflt.analysis.comparison.score_table import ScoreTable
from jflt.sweeps.suite import Suite

_ORIGIN_HEADINGS = "baseline", "command", "tasks", "hardware", "commit"


def _entries(suite: Suite, labels: list[str]) -> list[Record]:
    tasks = baselines.read_tasks(suite.about).values()
    return [entry for task in tasks for label in labels if (entry := task.entry(label))]


def repeatability(suite: Suite) -> str:
    """Says how many outcomes stay the same, among the cells that were repeated with fresh seeds."""
    pairs = []
    for task in baselines.read_tasks(suite.about).values():
        for label in task.cells:
            first, again = task.entry(label), task.entry(label, fresh=True)
            if first and again and not first["skipped"]:
                pairs.append((first, again))
    if not pairs:
        return "No baseline has been repeated with fresh seeds."
    changes = [
        f"- {markdown_text(first['model'])} on {markdown_text(first['lang'])}: "
        f"{_outcome(first)} with the suite's seeds, but {_outcome(again)} with the fresh ones."
        for first, again in pairs
        if first["outcome"] != again["outcome"]
    ]
    same = len(pairs) - len(changes)
    seeds = ", ".join(map(str, sorted({seed for _, again in pairs for seed in again["seeds"]})))
    models = ", ".join(dict.fromkeys(f"`{first['model']}`" for first, _ in pairs))
    text = (
        f"Some baselines were trained again with the fresh seeds {seeds}: {models}. Of the "
        f"{len(pairs)} repeated cells, {same} keep their outcome ({same / len(pairs):.0%})."
    )
    return "\n".join([f"{text} These change:\n", *changes]) if changes else text


def _outcome(entry: Record) -> str:
    words = entry["outcome"].replace("_", " ")
    if not entry["successes"]:
        return words
    return f"{words} ({entry['successes']} of {entry['seed_count']})"


def _separation(suite: Suite, entries: list[Record]) -> str:
    """Counts, for each task, the baselines with each outcome."""
    rows = []
    for name in suite.names.values():
        outcomes = [entry["outcome"] for entry in entries if entry["lang"] == name]
        rows.append((name, *map(outcomes.count, ("generalizes", "fits_only", "does_not_fit"))))
    return markdown(("task", "generalize", "fit only", "do not fit"), rows)


def _origins(suite: Suite, labels: list[str]) -> list[tuple[str, ...]]:
    """Lists how each baseline was made, in the columns of `_ORIGIN_HEADINGS`."""
    tasks = baselines.read_tasks(suite.about).values()
    rows: list[tuple[str, ...]] = []
    for label in labels:
        cells = [task.cells[label] for task in tasks if label in task.cells]
        trials = [trial for cell in cells for trial in cell["trials"]]
        hardware, commits = (
            ", ".join(sorted({trial[name] for trial in trials if trial[name]}))
            for name in ("hardware", "commit")
        )
        covered = f"{len(cells)} of {len(suite.names)}"
        rows.append((label, cells[0]["command"], covered, hardware, commits))
    return rows


def _stored_labels(suite: Suite) -> list[str]:
    """Lists the baselines that are stored for any task, in the order of the design."""
    tasks = baselines.read_tasks(suite.about).values()
    return [label for label in designed_models() if any(label in task.cells for task in tasks)]


def page(suite: Suite) -> str:
    labels = _stored_labels(suite)
    entries, main = _entries(suite, labels), _entries(suite, list(baselines.MAIN))
    table = output.markdown(ScoreTable(main, "accuracy", None, in_suite=True)) if main else ""
    machines = {hardware for *_, hardware, _ in _origins(suite, labels)}
    template = (Path(__file__).parent / "page.md").read_text()
    return template.format(
        count=len(labels),
        version=suite.version,
        table=table,
        separation=_separation(suite, entries),
        repeatability=repeatability(suite),
        hardware=" and ".join(sorted(machines)),
    )


def texts(suite: Suite) -> dict[str, str]:
    """Gives the page and its data file, by their paths under docs/results/."""
    origins = pages.csv_text(_ORIGIN_HEADINGS, _origins(suite, _stored_labels(suite)))
    return {"baselines.md": page(suite), "data/baselines-origins.csv": origins}


def write(suite: Suite) -> None:
    pages.write(records.RESULTS, texts(suite), {})
    figures = (
        ("baselines.png", overview.outcome_grid, _stored_labels(suite)),
        ("baseline-curves.png", figure.length_curves, list(baselines.MAIN)),
    )
    for name, draw, labels in figures:
        # Every model here is stored, so none needs the mark that says so.
        if entries := [entry | {"stored": False} for entry in _entries(suite, labels)]:
            with drawing.style():
                drawn = draw(ScoreTable(entries, "accuracy", None, in_suite=True))
                (records.DOCS / "figures" / name).write_bytes(drawing.rendered(drawn, "png", 110))
