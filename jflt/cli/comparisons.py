"""The commands that set models side by side: `bench` and `compare`.

`bench` first trains one model on a suite, and `compare` takes runs that exist. Both then print the
same table, so they share the flags that choose what it shows.
"""

import contextlib
import sys
from typing import TYPE_CHECKING

from jflt._base.parsing import Record
from jflt._base.text import paragraphs
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.options import (
    ALL_SCORES,
    CUSTOM_CODE,
    JSON,
    setting_options,
)
from jflt.cli.sweeps import print_report
from jflt.sweeps.scores import SCORES
from jflt.sweeps.suite import MODEL_SETTINGS, NAMES

if TYPE_CHECKING:
    from jflt.analysis.comparison.output import Comparison

# These stand in for the table's marks on a terminal that cannot show them.
_PLAIN_MARKS = str.maketrans("●○\N{MULTIPLICATION SIGN}†─", "#ox+-")
_SEARCHED = "results searched for a mistake or a proof"
_BY = "model,pos,model_args,init_from"
_VIEW = {
    "score": Option(
        "The score to show. By default it is the suite's, or else accuracy, which is exact "
        f"match. One of: {', '.join(SCORES)}."
    ),
    "bin": Option(
        "The test bin that a cell shows as its second number, counted from 0. By default "
        "that number is the mean of the bins beyond the training lengths."
    ),
    "against": Option(
        "The default suite's stored baselines to show: main, all, none, or their names, as in "
        "'lstm,transformer (rotary)'. With a star, 'transformer*' means all its variants."
    ),
    "evidence": Option(
        "Look for a counterexample or a proof for each model on each task, and put it in "
        "the report.",
        True,
    ),
    **ALL_SCORES,
}


def _view(flags: Flags) -> Record:
    """Reads the flags that choose what a comparison shows."""
    named = {name: flags.get(name) for name in ("score", "bin", "against")}
    named["all_scores"] = flags.switch("all_scores")
    return named | {"evidence": flags.switch("evidence", default=True)}


def _bench(flags: Flags) -> int:
    """Runs `jflt bench`, and returns the exit status, which is 1 if any point failed."""
    as_json, dry_run = flags.switch("json"), flags.switch("dry_run")
    model = flags.require("model", "my_module:MyModel")
    from jflt.analysis.comparison.bench import Request, bench_observed
    from jflt.analysis.comparison.output import Comparison

    options = flags.among("suite", "size", "tasks", "seeds", "out", "shard", "threads") | _view(
        flags
    )
    settings = flags.among(*MODEL_SETTINGS)
    if "model_args" in settings:
        # Every occurrence counts, so each option may have a flag of its own.
        settings["model_args"] = ",".join(flags.given["model_args"])
    with contextlib.ExitStack() as bars:
        progress = bars.enter_context(output.Progress())

        def searching(done: int, total: int) -> None:
            """Replaces the bar of the training by that of the search, once that begins."""
            nonlocal progress
            if not done:
                bars.close()
                progress = bars.enter_context(output.Progress(_SEARCHED))
            progress.update(done, total, "")

        found = bench_observed(
            Request(model, settings, dry_run=dry_run, **options),
            lambda done, total, left: progress.update(done, total, f"runs left: {left}"),
            searching,
        )
    if as_json:
        output.print_json(found)
    else:
        report = found["sweep"]
        if not isinstance(found, Comparison) or report["failed"] or report["skipped"]:
            print_report(report, dry_run, "run")
            print()
        if isinstance(found, Comparison):
            _print_comparison(found)
        elif not dry_run:
            print("Once every shard has ended, the same command without --shard compares.")
    return 1 if found["sweep"]["failed"] else 0


def _compare(flags: Flags) -> None:
    as_json = flags.switch("json")
    from jflt.analysis.comparison.api import compare_observed

    with output.Progress(_SEARCHED) as progress:
        found = compare_observed(
            flags.operands,
            flags.get("out", "comparison"),
            _view(flags) | {"by": flags.get("by", _BY)},
            flags.among(*CUSTOM_CODE),
            lambda done, total: progress.update(done, total, ""),
        )
    if as_json:
        output.print_json(found)
    else:
        _print_comparison(found)


def _print_comparison(found: "Comparison") -> None:
    from jflt.analysis.comparison.text import terminal

    text = f"{terminal.text_of(found.score_table)}\n\n{paragraphs(found.verdict())}\n"
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_PLAIN_MARKS).encode(encoding, "replace").decode(encoding)
    print(text)
    for path in found["files"]:
        if path.endswith(".html"):
            print(f"Report: {path}")
            print("Its folder also has the figures, and the table in LaTeX, Markdown and CSV.")


_OF_THE_MODEL = setting_options(*MODEL_SETTINGS, "threads")

BENCH = Command(
    name="bench",
    summary="Train a model on a suite of tasks, and set it beside baselines.",
    description="For each task it says how many seeds generalize to strings three times as long as "
    "any in training, and what theory predicts. It also writes figures, tables and a "
    "report. The same command again trains only what is missing.",
    examples="""\
jflt bench --model=my_module:MyModel --dry_run
jflt bench --model=mamba2 --tasks=parity,dyck-2
jflt bench --model=hf:llama""",
    options={
        "model": Option(
            "Your own model as module:Class, a built-in one such as mamba2, or hf:TYPE for one "
            "of Hugging Face's."
        ),
        "suite": Option(
            "The list of tasks and their settings. Give a TOML file, or one of: "
            f"{', '.join(NAMES)}.",
            NAMES[0],
        ),
        "size": Option(
            "For a suite that has two sizes: small, the default, which suits a laptop, or full."
        ),
        "tasks": Option("Only these tasks, as in parity,dyck-2. A later call can add the rest."),
        "seeds": Option("At least three seeds to use in place of the suite's, as in 3-5."),
        "out": Option(
            "The folder to write, by default one under sweeps/. The figures and tables go into "
            "its report/."
        ),
        "dry_run": Option(
            "Train nothing, but list the tasks with the time and disk that they need.", False
        ),
        "shard": Option(
            "Train only one part of the suite. 3/16 means part 3 of 16, counted from 0."
        ),
        **_VIEW,
        # These show no defaults, because the suite decides them.
        **{name: Option(option.help) for name, option in _OF_THE_MODEL.items()},
        **JSON,
    },
    run=_bench,
    main_flags={
        "The model": ("model", "pos", "layers"),
        "The tasks": ("suite", "size", "tasks", "seeds"),
        "Running it": ("dry_run", "out", "against"),
    },
)

COMPARE = Command(
    name="compare",
    summary="Set the models of any runs and sweeps side by side.",
    description="It trains nothing. It prints the same table as `bench`, and writes the same "
    "figures and report.",
    examples="jflt compare runs/mine sweeps/first --out=comparison",
    options={
        "out": Option("The folder for the figures, the tables and the report.", "comparison"),
        "by": Option(
            "The settings that tell models apart. Any other setting that varies is chosen on "
            "validation.",
            _BY,
        ),
        **_VIEW,
        **CUSTOM_CODE,
        **JSON,
    },
    run=_compare,
    operands="DIR...",
)
