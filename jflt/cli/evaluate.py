"""The command `eval`.

On one run it prints scores, on the run's test bins or on new ones. On a sweep, or with `--store`,
it also stores them, so that `table` and `compare` show them.
"""

from typing import TYPE_CHECKING, Any

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.text import percent, shown_score, window
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.options import CUSTOM_CODE, RESTORING, restore
from jflt.cli.output import NOT_FINITE_LEGEND, rules_notes, split_notes
from jflt.sweeps.scores import BENCHMARK_SCORES, TALLIES, further_legends

if TYPE_CHECKING:
    from jflt.runs.run import Run

# With any of these flags, new test strings are drawn.
_NEW_BINS = ("bins", "test_size", "sampler", "data_seed")
_HEADINGS = ("seed", "lr", "lengths", "strings")


def _eval(flags: Flags) -> None:
    from jflt.analysis.loading import is_run

    as_json = flags.switch("json")
    folder = parsing.path(flags.require("run", "runs/NAME"))
    if flags.switch("store") or (folder.is_dir() and not is_run(folder)):
        _eval_and_store(flags, as_json)
        return
    run = restore(flags)
    records = run.evaluate(**flags.among(*_NEW_BINS, "weights"))
    if as_json:
        output.print_json({"scores": records})
    else:
        _print_scores(run, records, on_new_bins=bool(flags.among(*_NEW_BINS)))


def _print_scores(run: "Run", records: list[Record], on_new_bins: bool) -> None:
    """Prints a row for each record of `Run.evaluate`, and then the notes on its bins."""
    from jflt.runs.storage.evaluations import with_distinct_counts

    has_rules = "trivial" in records[0]
    if has_rules:
        second_score, score_headings = "trivial", ("strings right (%)", "by a trivial rule (%)")
    else:
        wording = run.experiment.task.layout.wording
        second_score = "token_accuracy"
        score_headings = (f"{wording.rows} right (%)", f"{wording.positions} right (%)")
    further = _further_scores(records)
    rows = [[record["member"], *_cells(record, second_score, *further)] for record in records]
    output.print_table(("member", *_HEADINGS, *score_headings, *further), rows, left=4)

    bins = [
        record | {"name": record["split"]}
        for record in records
        if record["member"] == records[0]["member"]
    ]
    if on_new_bins:
        bins = with_distinct_counts(run.folder, bins)
    else:
        bins = [split for split in run.result["splits"] if split["role"] == "test"]
    _explain(records)
    if has_rules:
        print(*rules_notes(bins), sep="\n")
    for note in split_notes(bins, run.experiment.data.is_fresh):
        print(note)


def _eval_and_store(flags: Flags, as_json: bool) -> None:
    """Scores each point of a folder on further bins, and stores and prints the scores."""
    from jflt.sweeps.evaluation import evaluate_observed

    if flags.get("weights", "selected") != "selected":
        raise UsageError("only the scores of the selected weights are stored; leave --weights out.")
    folder, sampling = flags.require("run", "sweeps/NAME"), flags.among(*_NEW_BINS)
    bins = sampling.pop("bins", None)
    with output.Progress("points") as progress:
        found = evaluate_observed(
            folder,
            bins,
            sampling,
            flags.among("engine", *CUSTOM_CODE),
            lambda done, total: progress.update(done, total, ""),
        )
    if as_json:
        output.print_json(found)
        return
    further = _further_scores(found["scores"])
    rows = [[record["point"], *_cells(record, *further)] for record in found["scores"]]
    output.print_table(("point", *_HEADINGS, "strings right (%)", *further), rows, left=4)
    _explain(found["scores"])
    for point, reason in found["skipped"].items():
        print(f"skipped {point}: {reason}")
    print("The scores are stored; `jflt table` and `jflt compare` show them.")


def _further_scores(records: list[Record]) -> list[str]:
    """Names the scores that only some runs have, as far as any of these records has them."""
    names = *BENCHMARK_SCORES, *TALLIES
    return [name for name in names if any(name in record for record in records)]


def _cells(record: Record, *further: str) -> list[Any]:
    """Returns the cells under `_HEADINGS`, followed by the accuracy and the further scores."""
    lengths = window(record["lengths"])
    scores = [shown_score(record), *(_shown(name, record.get(name)) for name in further)]
    return [record["seed"], record["lr"], lengths, record["strings"], *scores]


def _shown(name: str, value: float | None) -> str:
    return f"{value:.1f}" if name in TALLIES and value is not None else percent(value)


def _explain(scores: list[Record]) -> None:
    for legend in further_legends(_further_scores(scores)):
        print(legend)
    if any(score.get("not_finite") for score in scores):
        print(NOT_FINITE_LEGEND)


EVAL = Command(
    name="eval",
    summary="Score a trained run or sweep on new strings, such as longer ones.",
    description="Without flags for new strings, it uses the run's own test bins. The scores of a "
    "sweep are also stored, so that `table` and `compare` show them.",
    examples="jflt eval --run=runs/first --bins=101-200,901-1000 --test_size=500",
    options={
        **RESTORING,
        "run": Option("The folder of a run or a sweep."),
        "bins": Option("The ranges of lengths to test on, as in 101-200,901-1000."),
        "test_size": Option("The number of strings in each bin. By default it is the run's."),
        "sampler": Option("How the strings are drawn, such as uniform. By default as in the run."),
        "data_seed": Option("The seed that fixes the strings. By default it is the run's."),
        "store": Option("Store the scores of a single run, as is always done for a sweep.", False),
    },
    run=_eval,
)
