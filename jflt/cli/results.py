"""What `train` prints: the scores, what to compare them with, and what to try next."""

import shlex
from collections.abc import Iterable

from jflt._base.parsing import Record
from jflt._base.text import percent, window
from jflt.analysis.published import Published, published_for
from jflt.cli import output
from jflt.data.splits import in_order_of_length
from jflt.runs.experiment import Experiment

_SCORES = ("selected", "final", "best")
_LEGEND = """\
Percent of strings with every position right, by their length. selected: the epoch that did best on
validation; final: the last epoch; best: each bin's best epoch (the paper's score, chosen on the
test bins). positions: percent of single positions right, at the selected epoch."""
_ANSWERS_LEGEND = """\
Percent of answers that match exactly, by the input's length. selected: the epoch that did best on
validation; final: the last epoch; best: each bin's best epoch, chosen on the test bins. tokens:
percent of the answers' tokens right, at the selected epoch. No true answer is fed back."""
_PAPER_LEGEND = """\
paper: Bhattamishra et al. (2020), as the mean `best` of the five best runs of their whole grid. One
run often falls short of that."""
_STATUS_NOTES = {
    "stopped": "stopped: the early stop, which looks at the test bins, ended this member.",
    "stalled": "stalled: this member's validation score made no new best within --patience.",
    "diverged": "diverged: this member's loss was no longer finite; try a lower --lr, or --clip.",
}
_FLOOR_LEGEND = (
    "floor: the least loss without a leak, up to sampling noise. It is known for --sampler=uniform."
)
_HOLDS = 0.9  # A model holds on a bin from this accuracy on.


def print_result(experiment: Experiment, result: Record, lang_flag: str | None) -> None:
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

    rows, unit, answers = [], experiment.ensemble.unit, experiment.task.answering
    for index, member in enumerate(members):
        about = [index, member["seed"], member["lr"], member[unit], member["status"]]
        scores = {name: member[name] for name in _SCORES}
        if selected := member["scores"].get("selected"):
            tokens = [selected[split["name"]]["token_accuracy"] for split in tests]
            scores["tokens" if answers else "positions"] = tokens
        lines = {name: shown(fractions) for name, fractions in scores.items()}
        if selected:
            for other in experiment.task.companions:
                name = str(other.language)
                lines[name] = shown([selected[own["name"]][f"accuracy:{name}"] for own in tests])
            if has_floor:
                lines["loss"] = [_loss(selected[tests[i]["name"]]["loss"]) for i in order]
        for name, cells in lines.items():
            rows.append([*about, name, *cells])
            about = [""] * len(about)
    headings = ("member", "seed", "lr", unit, "status", "score", *windows)
    output.print_table(headings, rows, left=6)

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
    notes = [_ANSWERS_LEGEND if answers else _LEGEND, *[_PAPER_LEGEND] * bool(published)]
    notes += [rules_note(tests[i] for i in order)] if has_rules else []
    notes += [_FLOOR_LEGEND] * has_floor
    if every := experiment.ensemble.eval_every:
        notes.append(f"An epoch here is the {every:,} steps from one evaluation to the next.")
    notes += [note for status, note in _STATUS_NOTES.items() if status in statuses]
    print("", *notes, *split_notes(result["splits"], experiment.data.is_fresh), sep="\n")
    print("", *_finding(experiment, published), *_next_steps(experiment, lang_flag), sep="\n")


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
    if model.spec.name != "lstm":
        lstm = [*own_lang, "--model=lstm", *["--model_args="] * bool(model.args)]
        steps.append(([f"--config={folder}", *lstm], "an LSTM on the same strings"))
    commands = [f"  {shlex.join(['jflt', *words])}  # {why}" for words, why in steps]
    return [f"Run folder: {folder}", "To try next:", *commands]


def rules_note(splits: Iterable[Record]) -> str:
    rules = "; ".join(f"{window(split['lengths'])}: {split['trivial_rule']}" for split in splits)
    return f"The trivial rules, each fitted to its bin: {rules}."


def split_notes(splits: Iterable[Record], is_fresh: bool) -> list[str]:
    notes = []
    where = "may be in a training batch" if is_fresh else "are in an earlier split too"
    for split in (split for split in splits if not split.get("fresh")):
        name, strings = split["name"], split["strings"]
        if split.get("distinct", strings) < strings:
            notes.append(
                f"Repeats: the {strings:,} {name} strings are draws of "
                f"{split['distinct']:,} distinct ones."
            )
        if split["shared"]:
            notes.append(
                f"Not disjoint: {split['shared']:,} of the {strings:,} strings in {name} {where}."
            )
        if split["topped_up"]:
            notes.append(
                f"The paper's sampler ran dry: {split['topped_up']:,} strings in {name} are "
                "uniform draws."
            )
    return notes
