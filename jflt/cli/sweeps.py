"""The commands `sweep`, which trains a grid, and `table`, which aggregates its results."""

import contextlib
import math
import shlex
from typing import Any

from jflt._base import tables
from jflt._base.errors import choose
from jflt._base.text import counted
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.options import (
    ALL_SCORES,
    CONFIG,
    JSON,
    all_settings,
    with_config,
)
from jflt.sweeps.aggregate import DEFAULT_BY, overlap_note, tabulate
from jflt.sweeps.grid import AXES, expand
from jflt.sweeps.scores import DEFAULT_SCORE, SCORES
from jflt.sweeps.table import as_cells, legend_of, readable, readable_members

_HOSTS = ("hosts", "host_index")
_EARLY_ENDS = ("after_fit", "patience", "early_stop")
_FORMATS = ("text", "markdown", "csv", "latex", "json")


def _sweep(flags: Flags) -> int:
    """Runs `jflt sweep`, and returns the exit status, which is 1 if any point failed."""
    dry_run, as_json = flags.switch("dry_run"), flags.switch("json")
    out = flags.get("out", "sweep") if dry_run else flags.require("out", "sweeps/NAME")
    stored, flags = with_config(flags)
    # Every occurrence of a flag counts, since a repeated flag makes an axis.
    axes = {name: [value] for name, value in stored.items()}
    axes |= {name: flags.given[name] for name in AXES if name in flags.given}
    from jflt.sweeps.sweep import run_grid
    from jflt.training.hosts import place_in_job

    several_hosts = flags.switch("distributed") or flags.among(*_HOSTS)
    hosts = place_in_job(**flags.among(*_HOSTS)) if several_hosts else contextlib.nullcontext()
    unit = "steps" if any(axes.get("steps", ())) else "epochs"
    with hosts as place, output.Progress(unit) as progress:
        report = run_grid(
            expand(axes, flags.get("points"), flags.switch("optional_args")),
            out,
            flags.get("shard", "0/1"),
            flags.get("threads"),
            flags.switch("save_weights", default=True),
            dry_run,
            lambda done, total, left: progress.update(done, total, f"points left: {left}"),
            place,
        )
    if as_json:
        output.print_json(report)
    else:
        print_report(report, dry_run)
    return 1 if report["failed"] else 0


def print_report(report: dict[str, Any], dry_run: bool, noun: str = "point") -> None:
    """Prints what `jflt.sweep` returns. The command `bench` does too, and calls a point a run."""
    points = report["points"]
    working = [point for point in points if point["status"] != "failed"]
    if dry_run:
        rows = [
            (
                point["name"],
                point["status"],
                point["engine"],
                point["members"],
                _duration(point["seconds"]),
                _size(point["bytes"]),
            )
            for point in working
        ]
        output.print_table((noun, "status", "engine", "members", "time", "disk"), rows, left=3)
        print("", *_totals(working), sep="\n")
    print(f"{counted(len(working), noun)} {'listed' if dry_run else 'finished'}.")
    if report["duplicates"]:
        same = counted(report["duplicates"], f"further {noun}")
        print(f"{same} left out, since each is the same run as one of those.")
    for reason, count in report["skipped_because"].items():
        print(f"{counted(count, noun)} skipped as impossible: {reason}")
    for point in points:
        if point["status"] == "failed":
            print(f"The {noun} {point['name']} failed: {point['error']}")
    if not dry_run:
        print(f"To see the results: {shlex.join(['jflt', 'table', '--run=' + report['out']])}")


def _totals(points: list[dict[str, Any]]) -> list[str]:
    """Words what the points of a dry run still need in all."""
    seconds, most, size = (
        sum(point[key] for point in points) for key in ("seconds", "most_seconds", "bytes")
    )
    on_cpu = all(point["device"] == "cpu" for point in points)
    where = "one CPU core" if on_cpu else "the accelerator"
    lines = [f"Still to do: about {_duration(seconds)} on {where}, and {_size(size)} of disk."]
    if seconds < 0.99 * most:
        lines.append(
            "This assumes that training stops as early as it did for the stored baselines. At "
            f"most, it takes {_duration(most)}."
        )
    elif any(point["config"].get(name) for point in points for name in _EARLY_ENDS):
        lines.append("This assumes that no seed stops early, but some may.")
    return [*lines, "Starting, compiling and saving add some time."]


def _duration(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{max(seconds, 0.1):.1f} s"
    if seconds < 120:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _size(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"


def _table(flags: Flags) -> None:
    """Runs `jflt table`, which prints the results of a folder in the chosen format."""
    form = "json"
    if not flags.switch("json"):
        form = choose("format", flags.get("format", "text"), _FORMATS)
    by_member, all_scores = flags.switch("members"), flags.switch("all_scores")
    folder = flags.require("run", "sweeps/NAME")
    score = choose("score", flags.get("score", DEFAULT_SCORE), SCORES)
    records, results = tabulate(folder, flags.get("by", DEFAULT_BY), by_member, score)
    # JSON and CSV are for programs, so they hold every field, and fractions.
    if form == "json":
        output.print_json({"rows": records, "missing": results.missing})
        return
    if form == "csv":
        print(tables.comma_separated(*as_cells(records)))
        return

    notes = []
    overlap = "" if by_member else overlap_note(records)
    if overlap:
        notes.append(overlap)
    if results.missing:
        notes.append(f"Points missing or unfinished: {len(results.missing)}.")
    if not by_member and any(row["not_finite"] for row in records):
        notes.append(output.NOT_FINITE_LEGEND)
    if not by_member and score != DEFAULT_SCORE:
        notes.append(
            f"{score} is the percent {SCORES[score].title}. A dash marks a run whose task has no "
            "such score, or that was stored without it."
        )
    worded = readable_members(records, all_scores) if by_member else readable(records, all_scores)
    headings, rows = as_cells(worded)
    if form == "latex":
        comments = [f"% {' '.join(note.split())}" for note in notes]
        print(tables.latex(headings, rows), *comments, sep="\n")
    elif form == "markdown":
        print(tables.markdown(headings, rows), *map(tables.markdown_text, notes), sep="\n\n")
    else:
        output.print_table(headings, rows, left=len(headings))
        output.print_notes([*([] if by_member else legend_of(headings)), *notes])


SWEEP = Command(
    name="sweep",
    summary="Train every combination of several settings.",
    description="It takes the flags of `train`. Give a flag several values, with commas or by "
    "repeating it. Each combination is called a point, and gets a run folder of its "
    "own. The same command again trains only what is missing. In --bins and in a regex, "
    "commas belong to the value, so repeat those flags.",
    examples="""\
jflt sweep --lang=parity,dyck-1 --model=transformer,lstm --out=sweeps/first
jflt sweep --lang=dyck-2 --pos=none,sin --d_model=8,16 --seeds=0-4 --dry_run""",
    options={
        **all_settings(),
        "out": Option("The sweep's folder. It is required, except with --dry_run."),
        **CONFIG,
        "points": Option(
            "A JSON Lines file with the settings of one point on each line. Each line is "
            "combined with the values of the flags."
        ),
        "dry_run": Option(
            "Train nothing, but list the points with the time and disk that they need.", False
        ),
        "optional_args": Option(
            "If a point's model lacks one of the --model_args, train it without that option.", False
        ),
        "save_weights": Option("Keep the weights of the models that have finished.", True),
        "shard": Option(
            "Train only one part of the points. 3/16 means part 3 of 16, counted from 0."
        ),
        "distributed": Option(
            "Share the points among the hosts of a Slurm, MPI or TPU job.", False
        ),
        "hosts": Option("In place of --distributed, the number of hosts that share the points."),
        "host_index": Option("With --hosts, the number of this host, counted from 0."),
        **JSON,
    },
    run=_sweep,
    main_flags={
        "What to vary": ("lang", "model", "pos", "d_model", "layers", "lr", "seeds", "epochs"),
        "Running it": ("out", "dry_run", "shard", "distributed"),
    },
)

TABLE = Command(
    name="table",
    summary="Summarise a sweep's results in a table.",
    description="It sorts the runs into groups. In each group it chooses the settings that did "
    "best on validation, and shows their test scores as means over the seeds.",
    examples="""\
jflt table --run=sweeps/first --by=lang,model
jflt table --run=sweeps/first --members --format=csv > members.csv""",
    options={
        "run": Option("A sweep's folder, or any folder that holds runs."),
        "by": Option("The settings that tell the groups apart.", DEFAULT_BY),
        "score": Option(f"The score to show. One of: {', '.join(SCORES)}.", DEFAULT_SCORE),
        "members": Option("Give a row for each trained model, and form no groups.", False),
        "format": Option(f"The format of the table. One of: {', '.join(_FORMATS)}.", "text"),
        **ALL_SCORES,
        **JSON,
    },
    run=_table,
)
