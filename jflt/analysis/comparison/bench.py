"""`bench`: trains a model on a suite, as a sweep, and sets it beside the stored baselines."""

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import choose
from jflt._base.parsing import Record
from jflt.analysis.comparison.api import BY, View, compared
from jflt.analysis.comparison.entries import class_of, label_of, skipped_entry
from jflt.models.catalogue import find_model
from jflt.models.options import read_pairs
from jflt.runs.config import parse_setting
from jflt.sweeps import suite as suites
from jflt.sweeps.records import as_flag, read_results
from jflt.sweeps.schedule import SweepObserver
from jflt.sweeps.sweep import run_grid


@dataclasses.dataclass(frozen=True)
class Request:
    model: Any
    settings: Record
    suite: str | os.PathLike[str] = "default"
    size: str | None = None
    out: str | os.PathLike[str] | None = None
    against: str | Sequence[str] | None = None
    score: str | None = None
    bin: int | None = None
    evidence: bool = True
    shard: str = "0/1"
    threads: int | None = None
    dry_run: bool = False
    all_scores: bool = False


def bench(
    model: Any,
    *,
    suite: str | os.PathLike[str] = "default",
    size: str | None = None,
    out: str | os.PathLike[str] | None = None,
    against: str | Sequence[str] | None = None,
    score: str | None = None,
    bin: int | None = None,
    evidence: bool = True,
    shard: str = "0/1",
    threads: int | None = None,
    dry_run: bool = False,
    all_scores: bool = False,
    **settings: Any,
) -> Record:
    """Trains what a folder still lacks of a suite, and writes what `compare` writes.

    Args:
        model: As for `Config`: a built-in model's name, or your own module.
        suite: "default", "paper", "chomsky", "huang", "flare", or a file.
        size: "small" (the default) or "full", for a suite that has both.
        out: The sweep's folder, by default one under `sweeps/`. The files go to its `report/`.
        against: As for `compare`.
        score: As for `compare`, by default the suite's.
        bin: As for `compare`.
        evidence: As for `compare`.
        shard: As for `sweep`. A shard only trains; the call without one then compares.
        threads: As for `sweep`.
        dry_run: Whether only to estimate the time and the disk.
        all_scores: As for `compare`.
        **settings: The model's `pos`, `model_args`, `layers`, `heads`, `d_ffn`, `bos` or `engine`.

    Returns:
        What `compare` returns, with what `sweep` returns under "sweep". A dry run and a shard have
        only that, with "rows" and "files" empty.

    Raises:
        UsageError: The suite is malformed, the model can take none of its tasks, or the folder
            holds another suite or version.
    """
    options = suite, size, out, against, score, bin, evidence, shard, threads, dry_run, all_scores
    return bench_observed(Request(model, settings, *options), lambda *_: None, lambda *_: None)


def bench_observed(
    asked: Request, training: SweepObserver, searching: Callable[[int, int], None]
) -> Record:
    suite, spec = suites.read_suite(asked.suite, asked.size), find_model(asked.model)
    given = {
        choose("setting of the model", n, suites.MODEL_SETTINGS): v
        for n, v in asked.settings.items()
    }
    settings = {name: parse_setting(name, value) for name, value in given.items()}
    view = View.of(
        suite.about, BY, asked.score, asked.bin, asked.against, asked.evidence, asked.all_scores
    )
    grid, marks = suite.grid(settings | {"model": asked.model})
    args = as_flag(dict(read_pairs("model_args", settings.get("model_args", ()))))
    label = label_of({"pos": "none"} | settings | {"model": spec.name, "model_args": args}, BY)
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", f"bench-{suite.name}-{suite.size or ''}-{label}")
    out = parsing.path(asked.out) if asked.out else Path("sweeps") / slug.strip("-")[:100]
    if not asked.dry_run:
        suites.mark(out, suite)
    report = run_grid(grid, out, asked.shard, asked.threads, True, asked.dry_run, training)
    if asked.dry_run or len(report["points"]) < len(grid.points):
        return {"rows": [], "files": [], "sweep": report}

    results = read_results(out).only({point["name"] for point in report["points"]})
    if results.members:  # The suite may have given it options, which its name then has.
        label = label_of(results.members[0], BY)
    skipped = [
        skipped_entry(name, suite.classes.get(name) or class_of(lang), label, marks[lang])
        for lang, name in suite.names.items()
        if lang in marks
    ]
    code = {"model": spec}
    comparison = compared(results, suite.about, view, out / "report", code, searching, skipped)
    comparison["sweep"] = report
    return comparison
