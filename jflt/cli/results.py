"""What `train` prints: the scores, what to compare them with, and what to try next."""

import shlex
from collections.abc import Iterable

from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.text import percent, shown_score, window
from jflt.analysis.published import Published, published_for
from jflt.cli import output
from jflt.data.splits import in_order_of_length
from jflt.runs.config import Config
from jflt.runs.experiment import Experiment, resolve

_LEGEND = """\
selected: the percent of strings with every position right, by their length, at the epoch that was
chosen on validation. positions: the percent of single positions that are right at that epoch."""
_ANSWERS_LEGEND = """\
selected: the percent of answers that match exactly, by the input's length, at the epoch that was
chosen on validation. tokens: the percent of the answers' tokens that are right at that epoch. No
true answer is fed back."""
_ALL_SCORES_LEGEND = """\
final: the last epoch. best: each bin's best epoch. That is the paper's score, and it flatters the
model, because it is chosen on the test bins."""
_PAPER_LEGEND = """\
paper: as published by Bhattamishra et al. (2020). They average the five best runs of a whole grid,
each at its best epoch on the test bin, so one run's selected score often falls short of it."""
NOT_FINITE_LEGEND = (
    "not finite: the percent of the strings on which an output was NaN or infinite. "
    "This is a numerical failure of the model."
)
_STATUS_NOTES = {
    "stopped": "stopped: the early stop, which looks at the test bins, ended this member.",
    "stalled": "stalled: this member's validation score made no new best within --patience.",
    "diverged": "diverged: this member's loss was no longer finite; try a lower --lr, or --clip.",
}
_FLOOR_LEGEND = (
    "floor: the least loss without a leak, up to sampling noise. It is known for --sampler=uniform."
)
_HOLDS = 0.9  # A model holds on a bin from this accuracy on.


def print_result(
    experiment: Experiment, result: Record, lang_flag: str | None, all_scores: bool
) -> None:
    """Prints a run's scores. Those not chosen on validation are there only with `all_scores`."""
    members, model, published = result["members"], experiment.model, published_for(experiment)
    sizes = f" ({model.summary})" if model.summary else ""
    print(
        f"{experiment.task.language}: {model.spec}{sizes}, {members[0]['params']:,} parameters, "
        f"{result['engine']} engine\n"
    )
    tests = [split for split in result["splits"] if split["role"] == "test"]
    order = in_order_of_length([split["lengths"] for split in tests])
    named, has_floor = bool(experiment.data.path), "floor" in tests[0]
    windows = [f"{tests[i]['name']} " * named + window(tests[i]["lengths"]) for i in order]

    def shown(fractions: list[float]) -> list[str]:
        return [percent(fractions[i]) for i in order] if fractions else []

    rows, unit, answers = [], experiment.ensemble.unit, experiment.task.layout.answering
    for index, member in enumerate(members):
        about = [index, member["seed"], member["lr"], member[unit], member["status"]]
        lines: dict[str, list[str]] = {"selected": []}
        if selected := member["scores"].get("selected"):
            for name in ("selected", "final") if all_scores else ("selected",):
                lines[name] = [shown_score(member["scores"][name][tests[i]["name"]]) for i in order]
            if all_scores:
                lines["best"] = shown(member["best"])
            tokens = [selected[split["name"]]["token_accuracy"] for split in tests]
            lines["tokens" if answers else "positions"] = shown(tokens)
            for other in experiment.companions:
                name = str(other.language)
                lines[name] = [
                    shown_score(_of_head(selected[tests[i]["name"]], name)) for i in order
                ]
            if has_floor:
                lines["loss"] = [_loss(selected[tests[i]["name"]]["loss"]) for i in order]
        for name, cells in lines.items():
            rows.append([*about, name, *cells])
            about = [""] * len(about)
    headings = ("member", "seed", "lr", unit, "status", "score", *windows)
    output.print_table(headings, rows, left=6)
    has_not_finite = any("not finite" in str(cell) for row in rows for cell in row)

    rows = [["the best output that never changes", *shown([split["constant"] for split in tests])]]
    if has_rules := "trivial" in tests[0]:
        rows.append(["the best trivial rule", *shown([split["trivial"] for split in tests])])
    if has_floor:
        rows.append(["the floor of the loss", *(_loss(tests[i]["floor"]) for i in order)])
    for own in published:
        mark = " (this model)" * own.covers(experiment)
        rows.append([f"paper: {own.label}{mark}", *shown(own.accuracies)])
    print()
    output.print_table(("to compare with", *windows), rows)

    statuses = {member["status"] for member in members}
    notes = [_ANSWERS_LEGEND if answers else _LEGEND]
    notes += [_ALL_SCORES_LEGEND] if all_scores else []
    notes += [NOT_FINITE_LEGEND] if has_not_finite else []
    notes += [_PAPER_LEGEND] if published else []
    notes += [rules_note(tests[i] for i in order)] if has_rules else []
    notes += [_FLOOR_LEGEND] * has_floor
    if every := experiment.ensemble.eval_every:
        notes.append(f"An epoch here is the {every:,} steps from one evaluation to the next.")
    notes += [note for status, note in _STATUS_NOTES.items() if status in statuses]
    print("", *notes, *split_notes(result["splits"], experiment.data.is_fresh), sep="\n")
    print("", *_finding(experiment, published), *_next_steps(experiment, lang_flag), sep="\n")


def _of_head(score: Record, language: str) -> Record:
    """Picks out the scores of one of the further languages that `--also` named."""
    return {key: score.get(f"{key}:{language}") for key in ("accuracy", "not_finite")}


def _loss(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _transformers_fail(published: list[Published]) -> bool:
    """Says whether the paper's LSTM holds on the longest bin, and none of its Transformers."""
    holding = {own.model for own in published if own.accuracies[-1] >= _HOLDS}
    return holding == {"lstm"}


def _finding(experiment: Experiment, published: list[Published]) -> list[str]:
    if experiment.model.spec.name == "lstm" or not _transformers_fail(published):
        return []
    return [
        f"The paper's finding on {experiment.task.language}: an LSTM holds on the longest strings, "
        "and its Transformers do not."
    ]


def _next_steps(experiment: Experiment, lang_flag: str | None) -> list[str]:
    """A folder never imports code, so the commands name the user's own again."""
    folder, task, model = str(experiment.execution.out), experiment.task, experiment.model
    own_lang = [f"--lang={lang_flag}"] if task.language.is_code else []
    run = [f"--run={folder}", *own_lang, *[f"--model={model.spec}"] * model.spec.is_code]
    if task.language.is_known:
        steps = [(["analyze", *run], "where it breaks")]
    else:
        steps = [(["eval", *run], "more scores")]
    if model.spec.name != "lstm" and _suits_an_lstm(experiment):
        lstm = [*own_lang, "--model=lstm", *["--model_args="] * bool(model.args)]
        how = "from fresh weights" if experiment.origin else "on the same strings"
        steps.append(([f"--config={folder}", *lstm], f"an LSTM {how}"))
    commands = [f"  {shlex.join(['jflt', *words])}  # {why}" for words, why in steps]
    return [f"Run folder: {folder}", "To try next:", *commands]


def _suits_an_lstm(experiment: Experiment) -> bool:
    """Some tasks need a model that sees ahead, and a command that is refused is no advice."""
    fresh: Record = dict.fromkeys(("init_from", "init_member", "init_weights")) | {"freeze": False}
    try:
        resolve(Config(**{**experiment.settings, **fresh, "model": "lstm", "model_args": ()}))
    except UsageError:
        return False
    return True


def rules_note(splits: Iterable[Record]) -> str:
    rules = "; ".join(f"{window(split['lengths'])}: {split['trivial_rule']}" for split in splits)
    return f"The trivial rules, each fitted to its bin: {rules}."


def split_notes(splits: Iterable[Record], is_fresh: bool) -> list[str]:
    notes = []
    where = "may be in a training batch" if is_fresh else "are in an earlier split too"
    for split in (split for split in splits if not split.get("fresh")):
        name, strings = split["name"], split["strings"]
        distinct = split.get("distinct", strings)
        if distinct < strings:
            notes.append(
                f"Repeats: the {strings:,} {name} strings are draws of {distinct:,} distinct ones."
            )
        if split["shared"]:
            counted = "distinct strings" if distinct < strings else "strings"
            notes.append(
                f"Not disjoint: {split['shared']:,} of the {distinct:,} {counted} in {name} "
                f"{where}."
            )
        if split["topped_up"]:
            notes.append(
                f"The paper's sampler ran dry: {split['topped_up']:,} strings in {name} are "
                "uniform draws."
            )
    return notes
