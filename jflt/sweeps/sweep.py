"""`sweep`: trains every point of a grid, each in a run folder of its own."""

import dataclasses
import os
import re
from typing import Any

import jax

from jflt._base import parsing
from jflt._base.containers import grouped_by
from jflt._base.errors import UsageError
from jflt.models.spec import BoundModel
from jflt.runs import tensorboard
from jflt.runs.config import parse_setting
from jflt.runs.job import Job
from jflt.runs.storage.earlier_fingerprints import folder_name_in
from jflt.runs.storage.folder import RunFolder
from jflt.runs.storage.header import stored_settings
from jflt.sweeps import ledger
from jflt.sweeps.estimate import estimate
from jflt.sweeps.grid import Grid, Point, Points, expand
from jflt.sweeps.schedule import SweepObserver, run_jobs


def sweep(
    *,
    out: str | os.PathLike[str],
    points: Points | None = None,
    shard: str = "0/1",
    threads: int | None = None,
    save_weights: bool = True,
    dry_run: bool = False,
    optional_args: bool = False,
    **axes: Any,
) -> dict[str, Any]:
    """Trains what a folder still lacks of a grid.

    Args:
        out: The sweep's folder, in which each point gets a run folder.
        points: A JSON Lines file, or dictionaries, with one configuration each. Each is crossed
            with the axes that it does not set.
        shard: "i/n" trains the i-th of n parts of the grid.
        threads: How many members train at once, by default one on each core.
        save_weights: Whether finished members keep their weights.
        dry_run: Whether only to estimate each point's time and disk.
        optional_args: Whether a point that lacks an option of `model_args` is trained without it,
            in place of being skipped.
        **axes: Fields of `Config`. A list or a range holds alternatives, as does text with commas.
            Anything else, such as a tuple of bins, is one value.

    Returns:
        What became of each point. One that fails does not raise, but counts in "failed".

    Raises:
        UsageError: A value is malformed, the grid is empty or too large, or `out` cannot be used.
    """
    grid = expand(axes, points, optional_args)
    return run_grid(grid, out, shard, threads, save_weights, dry_run, lambda *_: None)


def run_grid(
    grid: Grid,
    out: str | os.PathLike[str],
    shard: str,
    threads: int | str | None,
    save_weights: bool,
    dry_run: bool,
    observe: SweepObserver,
    place: tuple[int, int] | None = None,
) -> dict[str, Any]:
    folder, workers = (
        parsing.path(parse_setting("out", out)),
        parse_setting("threads", threads),
    )
    index, count = _parse_shard(shard)
    named = [dataclasses.replace(p, name=folder_name_in(folder, p.experiment)) for p in grid.points]
    grid = dataclasses.replace(grid, points=named)
    if any(point.experiment.execution.tensorboard for point in grid.points):
        tensorboard.require_writer()
    # Members never exchange anything, so hosts share out the points instead of moving in lockstep.
    host, hosts = place or (jax.process_index(), jax.process_count())
    own = _in_running_order(grid.points)[index::count][host::hosts]
    jobs = [
        Job(p.experiment, p.plan, RunFolder(folder / p.name), save_weights).with_stored_recipe()
        for p in own
    ]
    if dry_run:
        outcomes = [estimate(job) for job in jobs]
    else:
        ledger.record_grid(folder, grid)
        errors = run_jobs(jobs, folder, workers, observe)
        outcomes = [
            {"status": "failed", "error": errors[job.name]}
            if job.name in errors
            else {"status": "done"}
            for job in jobs
        ]
    return {
        "out": str(folder),
        "points": [
            {
                "name": job.name,
                "config": stored_settings(job.experiment.settings),
                "members": len(job.plan),
            }
            | outcome
            for job, outcome in zip(jobs, outcomes, strict=True)
        ],
        "failed": sum(outcome["status"] == "failed" for outcome in outcomes),
        "skipped": grid.skipped.total(),
        "skipped_because": dict(grid.skipped),
        "duplicates": grid.duplicates,
    }


def _parse_shard(shard: str) -> tuple[int, int]:
    """n/n is 0/n, so job arrays may count from 0 or from 1."""
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(shard).strip())
    if not match or not 0 <= int(match[1]) <= int(match[2]) or not int(match[2]):
        raise UsageError(f"shard must be i/n with i from 0 to n - 1, such as 0/4, not {shard!r}.")
    return int(match[1]) % int(match[2]), int(match[2])


def _in_running_order(points: list[Point]) -> list[Point]:
    """Points that share data are neighbours, the largest first, which also balances shards."""
    by_data = grouped_by(points, lambda p: tuple(p.experiment.settings_in("data").values()))
    return [
        point
        for group in by_data
        for point in sorted(
            group,
            key=lambda p: (p.experiment.task.vocabulary.bos, -_bulk(p.experiment.model), p.name),
        )
    ]


def _bulk(model: BoundModel) -> int:
    """Ranks models by size without building them. Shards are cut by it, so it never changes."""
    d = model.d_model
    if model.d_ffn is None:
        return (2 * model.layers - 1) * 4 * d * d + 24 * d
    return model.layers * (4 * d * d + 2 * d * model.d_ffn + 10 * d) + 8 * d
