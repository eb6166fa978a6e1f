"""Says in words what `analyze`, `prove` and `extract` found about one member.

Each function takes records with the fields of docs/reference/analysis.md or
docs/reference/proofs.md, and returns sentences for the terminal and for the report.
"""

from jflt._base.parsing import Record
from jflt._base.text import counted, percent, window
from jflt.analysis.comparison.outcomes import FIT_ACCURACY
from jflt.data.spec import DataSpec

# If more than this share of the validation strings are training strings, the verdict says so.
_MAX_SHARED = 0.5


def verdict(found: Record, data: DataSpec) -> list[str]:
    """Returns the sentences that open a member's analysis: its proof, its fit and its lengths.

    Args:
        found: The analysis so far.
        data: How the run's strings were drawn.
    """
    lines = [of_proof(found["proof"]), *_of_validation(found, data)]
    if "trivial" in found:
        score = percent(found["trivial"])
        lines.append(f"A trivial rule gets {score}% there: {found['trivial_rule']}.")
    lines.append(_of_length_curve(found))
    first = next((point for point in found["length_curve"] if point.get("not_finite")), None)
    if first:
        lines.append(
            f"Its outputs are first not finite at lengths {window(first['lengths'])}, on "
            f"{percent(first['not_finite'])}% of the strings. Those count as wrong."
        )
    return lines


def when_selected(found: Record) -> str:
    """Says when in training the analysed weights were kept, in the unit that the user gave."""
    if found["selected_step"] is None:
        return f"at epoch {found['selected_epoch']}"
    return f"after {counted(found['selected_step'], 'step')}"


def _of_validation(found: Record, data: DataSpec) -> list[str]:
    """Says whether it learned. Being right on its training strings may only be memorisation."""
    accuracy, shared = found["validation"], found["validation_shared"]
    if accuracy < FIT_ACCURACY:
        outcome = "does not fit"
    elif shared > _MAX_SHARED:
        outcome = "fits its training strings of"
    else:
        outcome = "fits"
    lines = [
        f"It {outcome} {found['lang']} at lengths {window(data.validation_window)}: "
        f"{percent(accuracy)}% of the validation strings are right."
    ]
    if shared:
        how_many = "All" if shared == 1 else f"{percent(shared)}%"
        are = "may be" if data.is_fresh else "are"
        lines.append(f"{how_many} of the validation strings {are} in the training data too.")
    return lines


def _of_length_curve(found: Record) -> str:
    under_99, under_50 = found["falls_under_99"], found["falls_under_50"]
    longest = found["length_curve"][-1]["lengths"][1]
    if not under_99:
        return f"Accuracy stays at 99% or more up to length {longest}."
    is_first = under_99 == found["length_curve"][0]["lengths"]
    level = "50%" if under_99 == under_50 else "99%"
    drop = f"is under {level} even" if is_first else f"falls under {level}"
    text = f"Accuracy {drop} at lengths {window(under_99)}"
    if not under_50:
        return f"{text}. Up to length {longest}, it is never under 50%."
    return f"{text}." if under_99 == under_50 else f"{text}, and under 50% at {window(under_50)}."


def of_outputs_not_finite(splits: list[Record], scores: Record) -> list[str]:
    """Returns a sentence for each split on which some of a member's outputs were not finite."""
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
        text = "Proved: the model is right on every string, of any length."
        if proof.get("about") == "step":
            text += (
                " The proof is about the model's method step, which reads one token at a time. Its "
                "method __call__ may round differently, and has only been tested."
            )
        return text
    right_so_far = f"the model is right on every string of up to {right_to:,} symbols"

    def ending(joint: str) -> str:
        return f"{joint} {right_so_far}." if right_to > 0 else "."

    if not example and proof.get("failed_bin"):
        return (
            f"Refuted by a test: it fails strings of the bin {window(proof['failed_bin'])}. The "
            f"search found no counterexample of its own{ending(', and')}"
        )
    if proof["verdict"] == "proved":
        return f"Proved up to length {right_to:,}: {right_so_far}. Longer strings are not covered."
    if not example:
        why = f" There is no proof because {proof['obstacle']}." if proof.get("obstacle") else ""
        return f"Unknown: no proof and no counterexample was found{ending(';')}{why}"
    length = example["length"]
    if "string" not in example:  # The mistake is at the end of a prefix.
        after = "after 1 symbol" if length == 1 else f"after {length:,} symbols"
        if example["shortest"]:
            return f"Refuted: the model is not always right. Its earliest mistake comes {after}."
        return (
            f"Refuted: the model makes a mistake {after}. An earlier one may exist{ending(', but')}"
        )
    if example["shortest"]:
        return f"Refuted: the shortest string that the model gets wrong has length {length:,}."
    return (
        f"Refuted: the model gets a string of length {length:,} wrong. A shorter one may "
        f"exist{ending(', but')}"
    )


def of_extraction(found: Record) -> str:
    """Says what `extract` found, in a few sentences."""
    states = counted(found["states"], "state")
    equivalence = {
        True: "The automaton gives the same answers as the language.",
        False: "The automaton differs from the language.",
        None: "No difference from the language was found, but the comparison did not end.",
    }[found["equivalent"]]
    if found["converged"]:
        fit = "It matches the network on every test."
        return f"The extracted automaton has {states}. {fit} {equivalence}"
    if found["equivalent"]:
        equivalence = "So far the automaton has none of the network's mistakes."
    return (
        f"Extraction stopped at {states}, before the automaton matched the network. {equivalence} "
        "To go further, run the command extract with a higher --max_states."
    )


def of_loss(split: Record, scores: Record) -> str:
    """Sets a pretraining loss beside its *floor*, the least loss that any model could reach."""
    loss, floor = scores[split["name"]]["loss"], split["floor"]
    beside = "no floor is known" if floor is None else f"the floor is {floor:.4f}"
    shown = "not finite" if loss is None else f"{loss:.4f}"
    return f"On {split['name']} (lengths {window(split['lengths'])}) the loss is {shown}; {beside}."
