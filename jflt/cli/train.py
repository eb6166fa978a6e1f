"""The command `train`.

It turns the flags into a `Config`, trains, and prints four things: the scores, baselines to compare
them with, notes that explain both, and commands to try next.
"""

import shlex
import sys

from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.text import percent, shown_score, window
from jflt.analysis.published import Published, published_for
from jflt.cli import output
from jflt.cli.flags import Command, Flags
from jflt.cli.options import (
    ALL_SCORES,
    CONFIG,
    JSON,
    all_settings,
    with_config,
)
from jflt.cli.output import NOT_FINITE_LEGEND, rules_notes, split_notes
from jflt.data.splits import in_order_of_length
from jflt.runs.config import SETTINGS, Config
from jflt.runs.experiment import Experiment, resolve_stored
from jflt.sweeps.scores import BENCHMARK_SCORES, TALLIES, further_legends
from jflt.tasks.rows import ScoredAt
from jflt.training.ensemble import work_left
from jflt.training.member import Member
from jflt.training.selection import Selection

_MEMBER_LEGEND = "member: one trained model. A run has one for each seed and learning rate (lr)."
_SELECTED_LEGEND = "The scores are from the epoch that did best on separate validation strings."
_ALL_SCORES_LEGEND = (
    "final: the first score again, but after the last epoch.",
    "best: the first score again, but at each bin's own best epoch. That is the paper's score. It "
    "flatters the model, because it is chosen on the test bins.",
)
_CONSTANT_LEGEND = (
    "the best output that never changes: the score of saying the same thing everywhere."
)
_PAPER_LEGEND = (
    "paper: the percent of strings right in Bhattamishra et al. (2020). They tried many widths, "
    "depths and learning rates, and report the best runs. So your model may well score lower."
)
_STATUS_NOTES = {
    "stopped": "stopped: --early_stop, which looks at the test bins, ended this member.",
    "fitted": "fitted: --after_fit ended this member, which had long been right on validation.",
    "stalled": "stalled: this member's validation score did not improve within --patience.",
    "diverged": "diverged: this member's loss was no longer finite; try a lower --lr, or --clip.",
}
_FLOOR_LEGEND = (
    "the floor of the loss: no model can do better, apart from sampling noise, unless it sees its "
    "targets. It is known only for --sampler=uniform."
)
_HOLDS = 0.9  # A model holds on a bin from this accuracy on.


def _train(flags: Flags) -> None:
    stored, flags = with_config(flags)
    settings = stored | flags.among(*SETTINGS)
    config = Config(**settings)
    as_json, all_scores = flags.switch("json"), flags.switch("all_scores")
    from jflt.runs.api import prepare, train_observed
    from jflt.runs.job import as_begun

    experiment = as_begun(prepare(config))
    with output.Progress(experiment.ensemble.unit) as progress:
        selection = experiment.recipe.selection
        run = train_observed(
            experiment, lambda members: progress.update(*_progress_of(members, selection))
        )
    if as_json:
        output.print_json(run.result)
        for note in split_notes(run.result["splits"], run.experiment.data.is_fresh):
            print(note, file=sys.stderr)
    else:
        _print_result(run.experiment, run.result, flags.get("lang"), all_scores)


def _progress_of(members: list[Member], selection: Selection) -> tuple[int, int, str]:
    """Returns the work done, the total, and the latest scores of the member that leads."""
    done, left = sum(member.done for member in members), work_left(members)
    latest = [
        member.history[-1] for member in members if member.history and member.halted != "diverged"
    ]
    if not latest:
        return done, done + left, ""
    leader = max(latest, key=lambda epoch: selection.merit(epoch["scores"]))
    _validation, *tests = leader["scores"].values()
    bins, whose = " ".join(map(shown_score, tests)), " of the best member" if members[1:] else ""
    detail = f"latest{whose}: loss {leader['train_loss']:.4f}, % right by bin: {bins}"
    return done, done + left, detail


def _print_result(
    experiment: Experiment, result: Record, lang_flag: str | None, all_scores: bool
) -> None:
    """Prints a run's scores. Those not chosen on validation are there only with `all_scores`."""
    members, model, published = result["members"], experiment.model, published_for(experiment)
    sizes = f" ({model.summary})" if model.summary else ""
    print(
        f"{experiment.task.language}: {model.spec}{sizes}, {members[0]['params']:,} parameters, "
        f"{result['engine']} engine"
    )
    print(*_introduction(experiment, result), "", sep="\n")
    bins = _test_bins(result)
    bin_headings = [window(split["lengths"]) for split in bins]
    if experiment.data.path:  # The splits of a dataset on disk have names.
        bin_headings = [f"{split['name']} {window(split['lengths'])}" for split in bins]

    rows, unit = [], experiment.ensemble.unit
    for index, member in enumerate(members):
        about = [index, member["seed"], member["lr"], member[unit], member["status"]]
        for name, cells in _scores_of(member, bins, experiment, all_scores).items():
            rows.append([*about, name, *cells])
            about = [""] * len(about)  # Only a member's first row says which it is.
    headings = ("member", "seed", "lr", unit, "status", "score", *bin_headings)
    output.print_table(headings, rows, left=6)
    print()
    output.print_table(("to compare with", *bin_headings), _baselines(bins, experiment, published))

    notes = [_MEMBER_LEGEND, *experiment.task.layout.wording.legend]
    shown = {row[headings.index("score")] for row in rows}
    notes += [*further_legends(shown), _SELECTED_LEGEND]
    if all_scores:
        notes += _ALL_SCORES_LEGEND
    if any("not finite" in str(cell) for row in rows for cell in row):
        notes.append(NOT_FINITE_LEGEND)
    notes.append(_CONSTANT_LEGEND)
    if published:
        notes.append(_PAPER_LEGEND)
    if any(entry.model == "bare" for entry in published):
        notes.append("bare: the paper's Transformer without residual connections or norms.")
    if "trivial" in bins[0]:
        notes += rules_notes(bins)
    if "floor" in bins[0]:
        notes.append(_FLOOR_LEGEND)
    every = experiment.ensemble.eval_every
    if every and any(member["steps"] > every for member in members):
        notes.append(f"An epoch here is the {every:,} steps from one evaluation to the next.")
    statuses = {member["status"] for member in members}
    notes += [note for status, note in _STATUS_NOTES.items() if status in statuses]
    output.print_notes([*notes, *split_notes(result["splits"], experiment.data.is_fresh)])
    print("", *_finding(experiment, published), *_next_steps(experiment, lang_flag), sep="\n")


def _introduction(experiment: Experiment, result: Record) -> list[str]:
    """Returns the lines above the table, which say what was trained on and what the columns are."""
    training = next(split for split in result["splits"] if split["role"] == "train")
    strings = f"{training['strings']:,} strings"
    if training.get("fresh"):
        strings = "newly drawn strings"
    return [
        f"Trained with --task={experiment.task.name} on {strings} of lengths "
        f"{window(training['lengths'])}.",
        "Each column of scores is a test set, or bin, with strings of the lengths in its heading.",
    ]


def _test_bins(result: Record) -> list[Record]:
    """Returns the test splits, shortest first, each with the `number` that it has in the run."""
    tests = [split for split in result["splits"] if split["role"] == "test"]
    order = in_order_of_length([split["lengths"] for split in tests])
    return [tests[number] | {"number": number} for number in order]


def _scores_of(
    member: Record, bins: list[Record], experiment: Experiment, all_scores: bool
) -> dict[str, list[str]]:
    """Returns one member's rows of the table by their names. A row has a cell for each bin."""
    wording = experiment.task.layout.wording
    if not member["scores"].get("selected"):
        return {f"{wording.rows} right (%)": []}
    selected = [member["scores"]["selected"][split["name"]] for split in bins]
    rows = {f"{wording.rows} right (%)": [shown_score(score) for score in selected]}
    if all_scores:
        rows["final"] = [shown_score(member["scores"]["final"][split["name"]]) for split in bins]
        rows["best"] = [percent(member["best"][split["number"]]) for split in bins]
    if experiment.task.layout.scored_at is not ScoredAt.END:  # Otherwise it is the same score.
        per_token = f"{wording.positions} right (%)"
        rows[per_token] = [percent(score["token_accuracy"]) for score in selected]
    for name in BENCHMARK_SCORES:
        if name in selected[0]:
            rows[name] = [percent(score[name]) for score in selected]
    for name in TALLIES:
        if name in selected[0]:
            rows[name] = [f"{score[name]:.1f}" for score in selected]
    for companion in experiment.companions:
        name = str(companion.language)
        rows[name] = [shown_score(_of_head(score, name)) for score in selected]
    if "floor" in bins[0]:
        rows["loss"] = [_loss(score["loss"]) for score in selected]
    return rows


def _baselines(
    bins: list[Record], experiment: Experiment, published: list[Published]
) -> list[list[str]]:
    """Returns the rows to compare with: what needs no learning, and what the paper reports."""
    rows = [["the best output that never changes", *(percent(split["constant"]) for split in bins)]]
    if "trivial" in bins[0]:
        rows.append(["the best trivial rule", *(percent(split["trivial"]) for split in bins)])
    if "floor" in bins[0]:
        rows.append(["the floor of the loss", *(_loss(split["floor"]) for split in bins)])
    for entry in published:
        mark = " (like yours)" if entry.covers(experiment) else ""
        cells = [percent(entry.accuracies[split["number"]]) for split in bins]
        rows.append([f"paper: {entry.label}{mark}", *cells])
    return rows


def _of_head(score: Record, language: str) -> Record:
    """Picks out the scores of one of the further languages that `--also` named."""
    return {key: score.get(f"{key}:{language}") for key in ("accuracy", "not_finite")}


def _loss(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _transformers_fail(published: list[Published]) -> bool:
    """Says whether the paper's LSTM holds on the longest bin, and none of its Transformers."""
    holding = {entry.model for entry in published if entry.accuracies[-1] >= _HOLDS}
    return holding == {"lstm"}


def _finding(experiment: Experiment, published: list[Published]) -> list[str]:
    """Returns the paper's finding on this language, if it contrasts Transformers with LSTMs."""
    if experiment.model.spec.name == "lstm" or not _transformers_fail(published):
        return []
    return [
        f"The paper found that LSTMs generalize on {experiment.task.language}, and that "
        "Transformers do not."
    ]


def _next_steps(experiment: Experiment, lang_flag: str | None) -> list[str]:
    """Returns lines that name the run's folder, and suggest commands that can be pasted."""
    folder, task, model = str(experiment.execution.out), experiment.task, experiment.model
    # Opening a folder never imports code, so the commands name any custom code again.
    custom_lang = [f"--lang={lang_flag}"] if task.language.is_code else []
    custom_model = [f"--model={model.spec}"] if model.spec.is_code else []
    run = [f"--run={folder}", *custom_lang, *custom_model]
    if task.language.is_known:
        steps = [(["analyze", *run], "find where it fails")]
    else:
        steps = [(["eval", *run], "show more scores")]
    if model.spec.name != "lstm" and _suits_an_lstm(experiment):
        lstm = [f"--config={folder}", *custom_lang, "--model=lstm"]
        if model.args:
            lstm.append("--model_args=")  # An LSTM would refuse this model's options.
        how = "from fresh weights" if experiment.origin else "on the same strings"
        steps.append((lstm, f"train an LSTM {how}"))
    commands = [f"  {shlex.join(['jflt', *words])}  # {why}" for words, why in steps]
    return [f"Run folder: {folder}", "To try next:", *commands]


def _suits_an_lstm(experiment: Experiment) -> bool:
    """Says whether an LSTM could take this run's place. Some tasks need a model that sees ahead."""
    fresh: Record = dict.fromkeys(("init_from", "init_member", "init_weights")) | {"freeze": False}
    try:
        resolve_stored({**experiment.settings, **fresh, "model": "lstm", "model_args": ()})
    except UsageError:
        return False
    return True


TRAIN = Command(
    name="train",
    summary="Train models on short strings, and score them on longer ones.",
    description="It trains one model for each seed and learning rate, and these are called the "
    "run's members. If it is interrupted, the same command goes on from where it "
    "stopped. The word `train` may be left out.",
    examples="""\
jflt --lang=dyck-1 --model=lstm --epochs=10 --out=runs/first
jflt --lang='regex:(ab|ba)*' --pos=rotary --layers=2 --seeds=0-3
jflt --data=strings.csv --model=my_module:MyModel""",
    options=all_settings() | CONFIG | ALL_SCORES | JSON,
    run=_train,
    main_flags={
        "What to learn": ("lang", "data", "task", "train_lengths", "bins"),
        "The model": ("model", "pos", "d_model", "layers"),
        "Training": ("epochs", "steps", "lr", "seeds", "out"),
    },
)
