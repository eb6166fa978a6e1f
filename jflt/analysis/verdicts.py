"""Says in words what was found about one member."""

from jflt._base.parsing import Record
from jflt._base.text import percent, window
from jflt.data.spec import DataSpec
from jflt.tasks.task import Task

_FEW_SHARED = 0.5  # With more of validation in the training set, no verdict says "learned".


def verdict(found: Record, task: Task, data: DataSpec) -> list[str]:
    return [
        *_learning(found, data),
        *_trivial_rule(found),
        _lengths(found),
        _mistake(found, task),
    ]


def _learning(found: Record, data: DataSpec) -> list[str]:
    """A model that is right on its own training strings may only have memorised them."""
    validation, shared = found["validation"], found["validation_shared"]
    lengths, are = data.validation_window, "may be" if data.is_fresh else "are"
    if validation < 0.99:
        outcome = "did not learn"
    else:
        outcome = "fits its training strings of" if shared > _FEW_SHARED else "learned"
    lines = [
        f"It {outcome} {found['lang']} at lengths {window(lengths)}: {percent(validation)}% of "
        "the validation strings are right."
    ]
    if shared:
        how_many = "All" if shared == 1 else f"{percent(shared)}%"
        lines.append(f"{how_many} of those {are} training strings too, so they test nothing new.")
    return lines


def _trivial_rule(found: Record) -> list[str]:
    if "trivial" not in found:
        return []
    return [f"A trivial rule gets {percent(found['trivial'])}% there: {found['trivial_rule']}."]


def _lengths(found: Record) -> str:
    under_99, under_50 = found["falls_under_99"], found["falls_under_50"]
    scored = found["length_curve"][-1]["lengths"][1]
    if not under_99:
        return f"Accuracy stays at 99% or more up to length {scored}."
    later = f"under 50% at {window(under_50)}" if under_50 else f"never under 50% up to {scored}"
    return f"Accuracy is first under 99% at lengths {window(under_99)}, and {later}."


def _mistake(found: Record, task: Task) -> str:
    noun = "prefix" if task.labels_each_symbol else "input" if task.answering else "string"
    every = "live prefix" if task.labels_each_symbol else noun
    proved = f" Every {every} of up to {found['exhaustive_to']} symbols is right."
    proved *= found["exhaustive_to"] > 0
    if not (example := found["counterexample"]):
        return f"No counterexample was found up to length {found['searched_to']}.{proved}"
    size, a = example["length"], "an" if noun == "input" else "a"
    if example["shortest"]:
        return f"The shortest {noun} that it gets wrong has length {size}."
    return f"It gets {a} {noun} of length {size} wrong; a shorter one may exist.{proved}"
