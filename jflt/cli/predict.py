"""The command `predict`: what a run says about some strings, beside what is right.

The strings are the command's operands, or else the lines of standard input.
"""

import logging
import sys

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.files import decode_lines, numbered
from jflt._base.parsing import Record
from jflt._base.text import counted
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.options import (
    MEMBER_KEY,
    RESTORING,
    chosen_member,
    restore,
)
from jflt.languages.language import END
from jflt.tasks.rows import ScoredAt
from jflt.tasks.task import Prediction, Task

_MOST_COLUMNS_SHOWN = 256  # With more, a table has only the probability of the likeliest.
_NONE = "(none)"
_VERDICTS = {True: "right", False: "wrong", None: ""}


def _predict(flags: Flags) -> None:
    run, strings, as_json = restore(flags), flags.operands, flags.switch("json")
    if not strings and not sys.stdin.isatty():
        lines = decode_lines(sys.stdin.buffer.read(), "standard input")
        strings = [line for _, line in numbered(lines)]
    if not strings:
        raise UsageError("give strings as arguments, or on standard input, one a line.")
    task = run.experiment.task
    chosen = chosen_member(flags, run)
    network = run.network(chosen.get("member", 0), **flags.among("weights"))
    if not chosen and len(run.result["members"]) > 1:
        # `analyze` and `prove` take the best member, so their counterexample may be another's.
        logging.getLogger("jflt").warning("This is the run's member 0; --member chooses another.")
    words = network.encode(strings)
    predictions = task.describe(words, network.calls(words))
    records = list(map(_record, strings, predictions))
    if as_json:
        output.print_json({"columns": run.columns, "predictions": records})
    elif predictions[0].positions is None:
        _print_answers(records, predictions[0].separator)
    else:
        for record, prediction in zip(records, predictions, strict=True):
            _print_prediction(record, prediction, task)


def _record(string: str, prediction: Prediction) -> Record:
    """Returns a prediction as JSON. `expected` and `correct` are None if the run cannot know."""
    predicted, expected = prediction.predicted, prediction.expected
    record: Record = {
        "string": string,
        "probabilities": [_without_nans(row) for row in prediction.probabilities.tolist()],
        "predicted": predicted,
        "expected": expected,
        "correct": prediction.is_right,
    }
    if prediction.live is not None:
        record["live"] = prediction.live
    if prediction.scratchpad is not None:
        record["scratchpad"] = prediction.scratchpad
        record["expected_scratchpad"] = prediction.expected_scratchpad
    if prediction.rounds is not None:
        record["rounds"] = prediction.rounds
    return record


def _without_nans(values: list[float]) -> list[float | None]:
    """JSON has no NaN, so it becomes null."""
    return [None if np.isnan(value) else value for value in values]


def _print_answers(records: list[Record], separator: str) -> None:
    """Prints whole answers as one table, with a row for each input."""

    def shown(symbols: tuple[str, ...] | None, missing: str = "?") -> str:
        if symbols is None:
            return missing
        return separator.join(symbols) or "(empty)"

    headings, rows = ["input", "expected", "got", ""], []
    if "scratchpad" in records[0]:
        headings += ["expected scratchpad", "its scratchpad"]
    for record in records:
        got, verdict = shown(record["predicted"], "(unfinished)"), _VERDICTS[record["correct"]]
        rows.append([record["string"], shown(record["expected"]), got, verdict])
        if "scratchpad" in record:
            rows[-1] += [shown(record["expected_scratchpad"]), shown(record["scratchpad"])]
    output.print_table(headings, rows, left=len(headings))
    if "rounds" in records[0]:
        steps = [
            [record["string"] if number == 1 else "", number, shown(answer)]
            for record in records
            for number, answer in enumerate(record["rounds"], start=1)
        ]
        print()
        output.print_table(["input", "round", "answer so far"], steps, left=3)


def _print_prediction(record: Record, prediction: Prediction, task: Task) -> None:
    """Prints a table for one string, with a row for each scored position."""
    verdict = _VERDICTS[record["correct"]]
    if verdict and prediction.live is not None:
        verdict += f" on its first {counted(prediction.live, 'symbol')}"
    string = record["string"] or "(empty)"
    print(f"{string}: {verdict}" if verdict else string)
    is_known = record["expected"] is not None
    has_many_columns = len(task.outputs.names) > _MOST_COLUMNS_SHOWN
    headings = ("probability",) if has_many_columns else task.outputs.names
    join, rows = prediction.separator.join, []
    is_classifier = task.outputs.names == ("member",)
    none = task.layout.wording.no_output if is_classifier else _NONE
    for index, symbol in enumerate(prediction.positions or ()):
        predicted = record["predicted"][index]
        expected = record["expected"][index] if is_known else ["?"]
        mark = "wrong" if is_known and predicted != expected else ""
        if prediction.live is not None and index >= prediction.live:
            mark = "not judged"
        row = prediction.probabilities[index]
        shown = [f"{p:.3f}" for p in ([row.max()] if has_many_columns else row)]
        rows.append([symbol, join(predicted) or none, join(expected) or none, mark, *shown])
    first = "hidden" if task.layout.scored_at is ScoredAt.HIDDEN_SYMBOLS else "after"
    output.print_table((first, "predicted", "expected", "", *headings), rows, left=4)
    if prediction.live is not None:
        print(
            f"The string leaves the language at symbol {prediction.live + 1}. No training string "
            "does that, so the model is judged only before it."
        )
    if is_classifier:
        print("The number is the model's probability that the string is a member of the language.")
    if task.outputs.names == (END,):
        print(
            f"This model says only whether the string may end here. {_NONE} means that it may not."
        )
    print()


PREDICT = Command(
    name="predict",
    summary="Show what a trained model says about strings that you give.",
    description="The right answers stand beside the model's. Give the strings as arguments, or on "
    "standard input with one on each line. Put -- before a string that starts with a "
    "dash.",
    examples="jflt predict --run=runs/first '(()' '()()'",
    options=RESTORING
    | {"member": Option("Which of the run's models, counted from 0.", 0)}
    | MEMBER_KEY,
    run=_predict,
    operands="[--] STRING ...",
)
