"""The commands that look inside a trained network: `analyze`, `prove` and `extract`.

Each command calls its Python function, such as `jflt.prove`, and prints what that returns.
"""

import math
from typing import Any

import jflt
from jflt._base.parsing import Record
from jflt._base.text import not_finite_remark, paragraphs, percent, window, with_remarks
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.options import (
    ALL_SCORES,
    CUSTOM_CODE,
    JSON,
    MEMBER_KEY,
    run_and_member,
    setting_options,
)
from jflt.languages.language import END
from jflt.sweeps.table import short_verdict

_SHOWN_LENGTHS = 10  # `prove` shows its exact accuracy at this many lengths at most.
_SHOWN_END = 100  # Of a very long counterexample, this many characters are shown at each end.
_EXACT_LEGEND = (
    "strings right (%): this is exact, as it counts every string of that length in the language. "
    "A mistake early in a string may show only at a greater length, where that string ends.",
    "range: an output may be so close to the threshold that rounding could change the prediction. "
    "The percent lies in this range however such outputs are rounded.",
)
_SEEN_LEGEND = (
    "possibly trained on: the strings that are not known to be new to the model. With --steps, "
    "that is all of them at the training lengths, since they are drawn after training."
)
_PROBE_LEGENDS = {
    "correlations": "Does one coordinate of an activation follow a counter of the language?\n"
    "The table has the coordinate that follows it best, and Pearson's r between the two.",
    "linear": "Can a linear map read the target from an activation?\nThe table has its score with "
    "the trained weights, and with the untrained ones to compare with.",
    "uniformity": "Is attention uniform?\nThe distance is 0 if a head attends equally to all that "
    "it sees, and near 1 if it attends to one\nposition of many. The last column is the distance "
    "before training.",
}


def _analyze(flags: Flags) -> None:
    as_json = flags.switch("json")
    run, member = run_and_member(flags)
    options = flags.among("out", "engine", *CUSTOM_CODE)
    found = jflt.analyze(run, **member, **options, all_scores=flags.switch("all_scores"))
    if as_json:
        output.print_json(found)
        return
    print(*found["verdict"], sep="\n")
    if "probes" in found:
        _print_findings(found)
    print(f"\nReport: {found['report']}")


def _print_findings(found: dict[str, Any]) -> None:
    """Prints what `analyze` found about one member, after its verdict."""
    from jflt.analysis.sentences import when_selected

    member = f"Member {found['member']} (seed {found['seed']}, lr {found['lr']})"
    print(f"\n{member} {when_selected(found)}.")
    if found["counterexample"]:
        _print_counterexample(found["counterexample"])
    if "tree" in found:
        print(f"Induced tree: {found['tree']['tree']}")
    seen = ["possibly trained on"] if any(point["seen"] for point in found["length_curve"]) else []
    rows = [
        (
            window(point["lengths"]),
            point["strings"],
            *([point["seen"]] if seen else []),
            with_remarks(percent(point["accuracy"]), not_finite_remark(point.get("not_finite"))),
            f"{percent(point['low'])} to {percent(point['high'])}",
        )
        for point in found["length_curve"]
    ]
    if rows:
        print()
        output.print_table(("lengths", "strings", *seen, "strings right (%)", "95% interval"), rows)
    if seen:
        output.print_notes([_SEEN_LEGEND])
    by_edits = found.get("errors_by_edits")
    if by_edits:
        print()
        output.print_table(
            ("edits from a member", "strings", "% wrong"),
            (
                (record["edits"], record["strings"], percent(record["error_rate"]))
                for record in by_edits
            ),
        )
    for kind, records in found["probes"].items():
        if records:
            headings = [key for key in records[0] if key != "by_coordinate"]
            if "counter" in headings and not any(record["counter"] for record in records):
                headings.remove("counter")  # Its number says nothing if there is at most one.
            print(f"\n{_PROBE_LEGENDS[kind]}")
            cells = [[_cell(record[key]) for key in headings] for record in records]
            shown = ["which counter" if key == "counter" else key for key in headings]
            output.print_table(shown, cells, left=2)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _prove(flags: Flags) -> None:
    as_json = flags.switch("json")
    run, member = run_and_member(flags)
    names = "max_length", "effort", "certificate", "out", "engine", *CUSTOM_CODE
    found = jflt.prove(run, **member, **flags.among(*names))
    if as_json:
        output.print_json(found)
    elif "members" in found:
        _print_members(found["members"])
    else:
        _print_verdict(found)
        if flags.get("certificate"):
            print("The certificate was checked, and is valid.")


def _print_verdict(found: Record) -> None:
    """Prints what `prove` found about one member."""
    from jflt.analysis.sentences import of_proof

    print(of_proof(found))
    print(f"\nMember {found['member']} (seed {found['seed']}, lr {found['lr']}).")
    if found["counterexample"]:
        _print_counterexample(found["counterexample"])
    points = found["exact_accuracy"]
    if points:
        stride = math.ceil(len(points) / _SHOWN_LENGTHS)
        shown = points[(len(points) - 1) % stride :: stride]  # These end with the longest.
        rows = (
            (p["length"], _exact(p["accuracy"]), f"{_exact(p['low'])} to {_exact(p['high'])}")
            for p in shown
        )
        print()
        output.print_table(("length", "strings right (%)", "range"), rows, left=0)
        output.print_notes(_EXACT_LEGEND)
    if found["certificate"]:
        print(f"Certificate: {found['certificate']}")


def _exact(share: float) -> str:
    """Words a share that is known exactly, which may differ from 100% only in a late digit."""
    return ">99.9" if 0.999 < share < 1 else percent(share)


def _print_members(members: list[Record]) -> None:
    """Prints what `prove` found about a sweep, with a row for each member."""

    def row(proof: Record) -> tuple[Any, ...]:
        right_to = "every length" if proof["right_to"] is None else proof["right_to"]
        wrong_at = proof["counterexample"]["length"] if proof["counterexample"] else ""
        return proof["point"], proof["seed"], proof["lr"], short_verdict(proof), right_to, wrong_at

    headings = "point", "seed", "lr", "verdict", "checked up to length", "mistake found at length"
    output.print_table(headings, map(row, members), left=4)


def _print_counterexample(example: Record) -> None:
    """Prints a whole string or a prefix, with the outputs that should be on and those that are."""
    kind = "string" if "string" in example else "after"
    text = example["prefix"] or "(empty)"
    if len(text) > 4 * _SHOWN_END:
        text = f"{text[:_SHOWN_END]} ... {text[-_SHOWN_END:]}  (--json prints all of it)"
    print(f"\n{kind:<10} {text}")
    sides = example["expected"], example["predicted"]
    no_output = "nothing"
    if ["member"] in sides:
        no_output = "non-member"
    elif [END] in sides and kind == "after":  # The dispute is only whether the string may end.
        no_output = f"not {END}"
    for key in ("expected", "predicted"):
        symbols = ["(unfinished)"] if example[key] is None else example[key]
        print(f"{key:<10} {' '.join(symbols) or no_output}")
    if "scratchpad" in example:
        written, right = (" ".join(example[key]) for key in ("scratchpad", "expected_scratchpad"))
        print(f"scratchpad {written or no_output} (expected: {right or no_output})")


def _extract(flags: Flags) -> None:
    as_json = flags.switch("json")
    run, member = run_and_member(flags)
    names = "max_states", "max_length", "out", "engine", *CUSTOM_CODE
    found = jflt.extract(run, **member, **flags.among(*names))
    if as_json:
        output.print_json(found)
        return
    from jflt.analysis.sentences import of_extraction

    print(paragraphs([of_extraction(found)]))
    if found["differences"]:
        columns = "expected", "extracted", "predicted"
        rows = []
        for difference in found["differences"]:
            outputs = [" ".join(difference[name]) or "(nothing)" for name in columns]
            rows.append([difference["prefix"] or "(empty)", *outputs])
        print("\nThis is what each of them predicts where they differ.")
        output.print_table(("after", "the language", "the automaton", "the network"), rows, left=4)
    in_table = [difference["prefix"] for difference in found["differences"]]
    if found["counterexample"] and found["counterexample"]["prefix"] not in in_table:
        print("\nWhile it built the automaton, jflt also found this mistake of the network.")
        _print_counterexample(found["counterexample"])
    print("\nFiles:", *found["files"], sep="\n  ")


_ONE_MEMBER = {
    "member": Option("Which of the run's models, from 0. By default, the best on validation."),
    **MEMBER_KEY,
}
_OPENING = {**setting_options("engine"), **CUSTOM_CODE, **JSON}

ANALYZE = Command(
    name="analyze",
    summary="Find where a trained model fails, and what it has learned.",
    description="It measures the accuracy out to ten times the training length, looks for a short "
    "string that the model gets wrong, and probes the activations. It writes all this "
    "to report.html. On a sweep, the report summarises the results instead.",
    examples="jflt analyze --run=runs/first",
    options={
        "run": Option("The folder of a run or a sweep."),
        **_ONE_MEMBER,
        "out": Option("The folder for the report. By default it is analysis/ in that of --run."),
        **ALL_SCORES,
        **_OPENING,
    },
    run=_analyze,
)

PROVE = Command(
    name="prove",
    summary="Prove a model right on every string, or find one that it fails.",
    description="The verdict is proved, refuted or unknown. docs/reference/proofs.md says which "
    "models can be proved right. Any model can be refuted.",
    examples="""\
jflt prove --run=runs/first
jflt prove --run=sweeps/first --effort=3""",
    options={
        "run": Option("The folder of a run, or that of a sweep to take all of its models."),
        **_ONE_MEMBER,
        "max_length": Option(
            "The longest string to try. A proof that holds only up to some length must reach "
            "this far."
        ),
        "effort": Option("Multiplies the work that is done before giving up.", 1),
        "certificate": Option("Verify the proof in this file, and search for nothing."),
        "out": Option(
            "The folder for the verdict and the certificate. By default it is proofs/ in the "
            "run's folder."
        ),
        **_OPENING,
    },
    run=_prove,
)

EXTRACT = Command(
    name="extract",
    summary="Learn the automaton that a trained model behaves as.",
    description="It compares that automaton with the language's own, and shows the shortest "
    "strings on which they differ.",
    examples="jflt extract --run=runs/first --max_states=20",
    options={
        "run": Option("The run's folder."),
        **_ONE_MEMBER,
        "max_states": Option("Stop once the automaton has about this many states.", 50),
        "max_length": Option(
            "The longest string to test. By default it is ten times the training length."
        ),
        "out": Option("The folder to write. By default it is extraction/ in the run's folder."),
        **_OPENING,
    },
    run=_extract,
)
