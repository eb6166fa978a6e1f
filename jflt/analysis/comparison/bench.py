"""`bench`: trains a model on a suite, and sets it beside the stored baselines.

A *suite* is a fixed list of tasks with their settings; see `sweeps/`. This file runs it as a sweep,
and then hands the results to the pipeline of `compare`.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import choose
from jflt._base.parsing import Record
from jflt.analysis.comparison.api import BY, View, compare_results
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
    """The arguments of `bench`, which explains them. `settings` holds its further keywords."""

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
        model: As for `Config`: a built-in model's name, or a custom module.
        suite: "default", "paper", "chomsky", "huang", "flare", "mqar", "mad",
            "state-tracking", or a file.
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
        **settings: The model's `pos`, `model_args`, `layers`, `heads`, `d_ffn`, `bos`,
            `computation_tokens` or `engine`.

    Returns:
        What `compare` returns, with what `sweep` returns under "sweep". A dry run and a shard have
        only that, with "rows" and "files" empty.

    Raises:
        UsageError: The suite is malformed, the model can take none of its tasks, or the folder
            holds another suite or version. An earlier version of a built-in suite is continued.

    Example:
        print(jflt.bench("gru", dry_run=True)["sweep"])  # How long would it take?
        comparison = jflt.bench("gru", against="lstm")
    """
    request = Request(
        model=model,
        settings=settings,
        suite=suite,
        size=size,
        out=out,
        against=against,
        score=score,
        bin=bin,
        evidence=evidence,
        shard=shard,
        threads=threads,
        dry_run=dry_run,
        all_scores=all_scores,
    )
    return bench_observed(request, lambda *_: None, lambda *_: None)


def bench_observed(
    request: Request,
    observe_training: SweepObserver,
    observe_evidence: Callable[[int, int], None],
) -> Record:
    """Does what `bench` does, and reports the progress of its two phases, for the command line."""
    suite, spec = suites.read_suite(request.suite, request.size), find_model(request.model)
    settings = {}
    for name, value in request.settings.items():
        name = choose("setting of the model", name, suites.MODEL_SETTINGS)
        settings[name] = parse_setting(name, value)
    model_args = as_flag(dict(read_pairs("model_args", settings.get("model_args", ()))))
    label = label_of(
        {"pos": "none"} | settings | {"model": spec.name, "model_args": model_args}, BY
    )
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", f"bench-{suite.name}-{suite.size or ''}-{label}")
    out = parsing.path(request.out) if request.out else Path("sweeps") / slug.strip("-")[:100]
    if request.suite in suites.NAMES:
        suite = suites.as_begun_in(out, suite)
    view = View.of(
        suite.about,
        by=BY,
        score=request.score,
        bin=request.bin,
        against=request.against,
        evidence=request.evidence,
        all_scores=request.all_scores,
    )
    grid, reasons_to_skip = suite.grid(settings | {"model": request.model})

    if not request.dry_run:
        suites.mark(out, suite)
    report = run_grid(
        grid, out, request.shard, request.threads, True, request.dry_run, observe_training
    )
    is_one_shard = len(report["points"]) < len(grid.points)
    if request.dry_run or is_one_shard:
        return {"rows": [], "files": [], "sweep": report}

    results = read_results(out).only({point["name"] for point in report["points"]})
    if results.members:  # The suite may have given the model options, which its name then has.
        label = label_of(results.members[0], BY)
    skipped = [
        skipped_entry(name, suite.classes.get(name) or class_of(lang), label, reasons_to_skip[name])
        for (lang, _), name in suite.names.items()
        if name in reasons_to_skip
    ]
    comparison = compare_results(
        results, suite.about, view, out / "report", {"model": spec}, observe_evidence, skipped
    )
    comparison["sweep"] = report
    return comparison
