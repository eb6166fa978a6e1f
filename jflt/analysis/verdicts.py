"""Says in words what was found about one member."""

from jflt._base.parsing import Record
from jflt._base.text import percent, window
from jflt.data.spec import DataSpec

_FEW_SHARED = 0.5  # With more of validation in the training set, no verdict says "learned".


def verdict(found: Record, data: DataSpec) -> list[str]:
    return [
        of_proof(found["proof"]),
        *_learning(found, data),
        *_trivial_rule(found),
        _lengths(found),
        *_curve_not_finite(found),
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


def _curve_not_finite(found: Record) -> list[str]:
    first = next((point for point in found["length_curve"] if point.get("not_finite")), None)
    if not first:
        return []
    return [
        f"Its outputs are first not finite at lengths {window(first['lengths'])}, on "
        f"{percent(first['not_finite'])}% of the strings. Those count as wrong."
    ]


def of_outputs_not_finite(splits: list[Record], scores: Record) -> list[str]:
    """Gives a sentence for each split on which some of a member's outputs were not finite."""
    return [
        f"On {split['name']} (lengths {window(split['lengths'])}), {percent(share)}% of the "
        "strings have an output that is not finite."
        for split in splits
        if (share := scores.get(split["name"], {}).get("not_finite"))
    ]


def of_proof(proof: Record) -> str:
    """Says what `prove` found, in a sentence or two."""
    example, right_to = proof["counterexample"], proof["right_to"]
    if right_to is None:
        return "Proved: it is right on every string, of any length."
    so_far = f"it is right on every string of up to {right_to:,} symbols"
    if not example and (failed := proof.get("failed_bin")):
        return (
            f"Refuted by a test: it fails strings of the bin {window(failed)}. The search found "
            f"no counterexample of its own{f', and {so_far}' * (right_to > 0)}."
        )
    if proof["verdict"] == "proved":
        return f"Proved up to length {right_to:,}: {so_far}. Longer strings are not covered."
    if not example:
        return f"Unknown: no proof and no counterexample was found{f'; {so_far}' * (right_to > 0)}."
    if example["shortest"]:
        return f"Refuted: the shortest string that it gets wrong has length {example['length']:,}."
    return (
        f"Refuted: it gets a string of length {example['length']:,} wrong. A shorter one may "
        f"exist{f', but {so_far}' * (right_to > 0)}."
    )


def of_extraction(found: Record) -> str:
    states = f"{found['states']} state{'s' * (found['states'] != 1)}"
    how = "agrees with the network on every test"
    if not found["converged"]:
        how = "is where learning stopped; the network needs more, or is not regular"
    compared = {
        True: "It is equivalent to the language's.",
        False: "It differs from the language.",
        None: "No difference from the language was found, but the comparison did not end.",
    }
    return f"The extracted automaton has {states}, and {how}. {compared[found['equivalent']]}"


def of_loss(split: Record, scores: Record) -> str:
    """Sets a pretraining loss beside its floor."""
    loss, floor = scores[split["name"]]["loss"], split["floor"]
    beside = "no floor is known" if floor is None else f"the floor is {floor:.4f}"
    shown = "not finite" if loss is None else f"{loss:.4f}"
    return f"On {split['name']} (lengths {window(split['lengths'])}) the loss is {shown}; {beside}."
