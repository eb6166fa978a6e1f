"""The command `predict`: what a run says about some strings, beside what is right."""

import sys
from collections.abc import Sequence

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.files import decode_lines, numbered
from jflt._base.parsing import Record
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.runs import MEMBER_KEY, RESTORING, chosen_member, restore
from jflt.tasks.rows import ScoredAt
from jflt.tasks.task import Prediction, Task
from jflt.tasks.transduce import Transduce

_VERDICTS = {True: "right", False: "wrong", None: ""}


def _predict(flags: Flags) -> None:
    run, strings, as_json = restore(flags), flags.operands, flags.switch("json")
    if not strings and not sys.stdin.isatty():
        strings = [
            line for _, line in numbered(decode_lines(sys.stdin.buffer.read(), "standard input"))
        ]
    if not strings:
        raise UsageError("give strings as arguments, or on standard input, one a line.")
    which, task = flags.among("weights") | chosen_member(flags, run), run.experiment.task
    network = run.network(which.pop("member", 0), **which)
    words = network.encode(strings)
    predictions = task.describe(words, network.calls(words))
    records = list(map(_record, strings, predictions))
    if as_json:
        output.print_json({"columns": run.columns, "predictions": records})
    elif isinstance(task, Transduce):
        _print_answers(records, task)
    else:
        for record, prediction in zip(records, predictions, strict=True):
            _print_prediction(record, prediction.positions, task)


def _record(string: str, prediction: Prediction) -> Record:
    """`expected` and `correct` are None where the run cannot know."""
    _, probabilities, predicted, expected = prediction
    return {
        "string": string,
        "probabilities": [[None if np.isnan(p) else p for p in r] for r in probabilities.tolist()],
        "predicted": predicted,
        "expected": expected,
        "correct": None if expected is None else predicted == expected,
    }


def _print_answers(records: list[Record], task: Transduce) -> None:
    def shown(symbols: tuple[str, ...] | None) -> str:
        space = " " * task.language.is_answer_spaced
        return "?" if symbols is None else space.join(symbols) or "(empty)"

    rows = [
        (r["string"], shown(r["expected"]), shown(r["predicted"]), _VERDICTS[r["correct"]])
        for r in records
    ]
    output.print_table(("input", "expected", "got", ""), rows, left=4)


def _print_prediction(record: Record, positions: Sequence[str], task: Task) -> None:
    print(": ".join([record["string"], *filter(None, [_VERDICTS[record["correct"]]])]))
    rows = []
    for t, symbol in enumerate(positions):
        predicted, expected = record["predicted"][t], (record["expected"] or {t: "?"})[t]
        mark = "wrong" * (record["expected"] is not None and predicted != expected)
        shown = ["nan" if p is None else f"{p:.3f}" for p in record["probabilities"][t]]
        rows.append([symbol, " ".join(predicted), " ".join(expected), mark, *shown])
    output.print_table(
        (
            "after" if task.layout.scored_at is not ScoredAt.HIDDEN_SYMBOLS else "hidden",
            "predicted",
            "expected",
            "",
            *task.outputs.names,
        ),
        rows,
        left=4,
    )
    print()


PREDICT = Command(
    "predict",
    "Show what a run predicts after each symbol of some strings, or how it answers them.",
    RESTORING | {"member": Option("which member, counted from 0", 0)} | MEMBER_KEY,
    _predict,
    operands="[--] STRING ...",
)
