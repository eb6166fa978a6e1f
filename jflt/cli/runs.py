"""The commands `train`, `eval` and `predict`."""

import sys
from typing import TYPE_CHECKING, Any

import jflt
from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.text import percent, shown_score, window
from jflt.cli import output
from jflt.cli.flags import (
    ALL_SCORES,
    JSON,
    OWN_CODE,
    Command,
    Flags,
    Option,
    all_settings,
    setting_options,
)
from jflt.cli.results import NOT_FINITE_LEGEND, print_result, rules_note, split_notes
from jflt.runs.config import SETTINGS, Config
from jflt.training.ensemble import work_left
from jflt.training.member import Member
from jflt.training.selection import Selection

if TYPE_CHECKING:
    from jflt.runs.run import Run


def _train(flags: Flags) -> None:
    config, as_json = Config(**repeated(flags) | flags.among(*SETTINGS)), flags.switch("json")
    all_scores = flags.switch("all_scores")
    from jflt.runs.api import prepare, train_observed

    experiment = prepare(config)
    with output.Progress(experiment.ensemble.unit) as progress:
        selection = experiment.recipe.selection
        run = train_observed(experiment, lambda ms: progress.update(*_progress_of(ms, selection)))
    if as_json:
        output.print_json(run.result)
        for note in split_notes(run.result["splits"], run.experiment.data.is_fresh):
            print(note, file=sys.stderr)
    else:
        print_result(run.experiment, run.result, flags.get("lang"), all_scores)


def repeated(flags: Flags) -> dict[str, Any]:
    """Gives the settings of the run that --config names."""
    if "config" not in flags.given:
        return {}
    from jflt.runs.repeating import settings_of

    return settings_of(flags.require("config", "runs/NAME"), flags.given)


def chosen_member(flags: Flags, run: "Run") -> dict[str, Any]:
    """Gives the keyword for the member that the flags choose, if they choose one."""
    if not (by_key := flags.among("seed", "lr")):
        return flags.among("member")
    if "member" in flags.given:
        raise UsageError("choose a member either by --member, or by --seed and --lr.")
    return {"member": run.member(**by_key)}


def run_and_member(flags: Flags) -> tuple[Any, dict[str, Any]]:
    """The folder may be a sweep's, so it is opened only to find a member by its seed and rate."""
    if flags.among(*MEMBER_KEY):
        return (run := restore(flags)), chosen_member(flags, run)
    return flags.require("run", "runs/NAME"), flags.among("member")


def _progress_of(members: list[Member], selection: Selection) -> tuple[int, int, str]:
    done, left = sum(member.done for member in members), work_left(members)
    latest = [
        member.history[-1] for member in members if member.history and member.halted != "diverged"
    ]
    if not latest:
        return done, done + left, ""
    leader = max(latest, key=lambda epoch: selection.merit(epoch["scores"]))
    _validation, *tests = leader["scores"].values()
    bins = " ".join(map(shown_score, tests))
    return done, done + left, f"loss {leader['train_loss']:.4f}  bins {bins}"


def restore(flags: Flags) -> "Run":
    return jflt.restore(flags.require("run", "runs/NAME"), **flags.among("engine", *OWN_CODE))


def _eval_and_store(flags: Flags, as_json: bool) -> None:
    from jflt.sweeps.evaluation import evaluate_observed

    if flags.get("weights", "selected") != "selected":
        raise UsageError("only the scores of the selected weights are stored; leave --weights out.")
    folder, drawn = flags.require("run", "sweeps/NAME"), flags.among(*_NEW_BINS)
    with output.Progress("points") as progress:
        found = evaluate_observed(
            folder,
            drawn.pop("bins", None),
            drawn,
            flags.among("engine", *OWN_CODE),
            lambda done, total: progress.update(done, total, ""),
        )
    if as_json:
        output.print_json(found)
        return
    rows = [
        (r["point"], r["seed"], r["lr"], window(r["lengths"]), r["strings"], shown_score(r))
        for r in found["scores"]
    ]
    output.print_table(("point", "seed", "lr", "lengths", "strings", "% strings"), rows, left=4)
    _explain_not_finite(found["scores"])
    for point, reason in found["skipped"].items():
        print(f"skipped {point}: {reason}")
    print("The scores are stored; `jflt table` and `jflt compare` show them.")


def _explain_not_finite(scores: list[Record]) -> None:
    if any(score.get("not_finite") for score in scores):
        print(NOT_FINITE_LEGEND)


def _eval(flags: Flags) -> None:
    from jflt.analysis.loading import is_run
    from jflt.runs.storage.evaluations import with_distinct_counts

    as_json = flags.switch("json")
    folder = parsing.path(flags.require("run", "runs/NAME"))
    if flags.switch("store") or (folder.is_dir() and not is_run(folder)):
        _eval_and_store(flags, as_json)
        return
    run = restore(flags)
    records = run.evaluate(**flags.among(*_NEW_BINS, "weights"))
    if as_json:
        output.print_json({"scores": records})
        return
    scores = {"accuracy": "% strings", "token_accuracy": "% positions"}
    if run.experiment.task.layout.answering:
        scores = {"accuracy": "% exact", "token_accuracy": "% tokens"}
    if has_rules := "trivial" in records[0]:
        scores = {"accuracy": "% strings", "trivial": "% by a trivial rule"}
    rows = [
        [
            *(r["member"], r["seed"], r["lr"], window(r["lengths"]), r["strings"]),
            *(shown_score(r) if key == "accuracy" else percent(r[key]) for key in scores),
        ]
        for r in records
    ]
    headings = "member", "seed", "lr", "lengths", "strings", *scores.values()
    output.print_table(headings, rows, left=4)
    bins = [r | {"name": r["split"]} for r in records if r["member"] == records[0]["member"]]
    if flags.among(*_NEW_BINS):
        bins = with_distinct_counts(run.folder, bins)
    else:
        bins = [split for split in run.result["splits"] if split["role"] == "test"]
    _explain_not_finite(records)
    if has_rules:
        print(rules_note(bins))
    for note in split_notes(bins, run.experiment.data.is_fresh):
        print(note)


CONFIG = {"config": Option("a run folder whose settings to take; other flags override them")}
MEMBER_KEY = {
    "seed": Option("in place of --member: the member with this seed"),
    "lr": Option("in place of --member: the member with this rate"),
}
_NEW_BINS = ("bins", "test_size", "sampler", "data_seed")
RESTORING = {
    "run": Option("the run folder"),
    "weights": Option("selected or final", "selected"),
    **setting_options("engine"),
    **OWN_CODE,
    **JSON,
}

TRAIN = Command(
    "train",
    "Train an ensemble on a language and score it by length. This is the default command.",
    all_settings() | CONFIG | ALL_SCORES | JSON,
    _train,
)

EVAL = Command(
    "eval",
    "Score a run on new bins, or a sweep, which stores them for `table` and `compare`.",
    RESTORING
    | {"store": Option("store the scores of a single run too", False)}
    | {name: Option(f"{SETTINGS[name].metadata['help']} (the run's)") for name in _NEW_BINS},
    _eval,
)
