"""The commands `prove` and `extract`."""

from typing import Any

import jflt
from jflt._base.parsing import Record
from jflt._base.text import percent
from jflt.cli import output
from jflt.cli.flags import JSON, OWN_CODE, Command, Flags, Option, setting_options
from jflt.cli.runs import MEMBER_KEY, run_and_member
from jflt.sweeps.table import short_verdict

_SHOWN_LENGTHS = 10


def _prove(flags: Flags) -> None:
    as_json, (run, member) = flags.switch("json"), run_and_member(flags)
    names = "max_length", "effort", "certificate", "out", "engine", *OWN_CODE
    found = jflt.prove(run, **member, **flags.among(*names))
    if as_json:
        output.print_json(found)
    elif "members" in found:
        _print_members(found["members"])
    else:
        _print_verdict(found)


def _print_verdict(found: Record) -> None:
    from jflt.analysis.sentences import of_proof

    print(of_proof(found))
    print(f"\nMember {found['member']} (seed {found['seed']}, lr {found['lr']}).")
    if found["counterexample"]:
        print_counterexample(found["counterexample"])
    if points := found["exact_accuracy"]:
        shown = points[:: -max(1, -(-len(points) // _SHOWN_LENGTHS))][::-1]
        rows = (
            (p["length"], percent(p["accuracy"]), f"{percent(p['low'])} to {percent(p['high'])}")
            for p in shown
        )
        print()
        output.print_table(("length", "% of all members right", "however it rounds"), rows, left=0)
    if found["certificate"]:
        print(f"Certificate: {found['certificate']}")


def _print_members(members: list[Record]) -> None:
    def row(own: Record) -> tuple[Any, ...]:
        right_to = "every length" if own["right_to"] is None else own["right_to"]
        wrong_at = own["counterexample"]["length"] if own["counterexample"] else ""
        return own["point"], own["seed"], own["lr"], short_verdict(own), right_to, wrong_at

    headings = "point", "seed", "lr", "verdict", "right to", "wrong at"
    output.print_table(headings, map(row, members), left=4)


def print_counterexample(example: Record) -> None:
    print(f"\n{'string' if 'string' in example else 'after':<10} {example['prefix'] or '(empty)'}")
    is_label = ["member"] in (example["expected"], example["predicted"])
    for key in ("expected", "predicted"):
        print(f"{key:<10} {' '.join(example[key]) or ('non-member' if is_label else 'nothing')}")


def _extract(flags: Flags) -> None:
    as_json, (run, member) = flags.switch("json"), run_and_member(flags)
    names = "max_states", "max_length", "out", "engine", *OWN_CODE
    found = jflt.extract(run, **member, **flags.among(*names))
    if as_json:
        output.print_json(found)
        return
    from jflt.analysis.sentences import of_extraction

    print(of_extraction(found))
    if found["differences"]:
        columns = "expected", "extracted", "predicted"
        rows = (
            (own["prefix"] or "(empty)", *(" ".join(own[name]) or "-" for name in columns))
            for own in found["differences"]
        )
        print()
        output.print_table(("after", "the language", "the automaton", "the network"), rows, left=4)
    if found["counterexample"]:
        print_counterexample(found["counterexample"])
    print("\nFiles:", *found["files"])


_ONE_MEMBER = {"member": Option("which member (the best on validation)"), **MEMBER_KEY}
_RESTORING = {**setting_options("engine"), **OWN_CODE, **JSON}

PROVE = Command(
    "prove",
    "Prove a network right on every string, or find one that it gets wrong.",
    {
        "run": Option("a run folder; or a sweep's, for all its members"),
        **_ONE_MEMBER,
        "max_length": Option("the longest string to try, and how far a bounded proof must reach"),
        "effort": Option("multiplies the work that each method may do", 1),
        "certificate": Option("verify this file, and search for nothing"),
        "out": Option("where the verdict and the certificate go (proofs/ in the run folder)"),
        **_RESTORING,
    },
    _prove,
)

EXTRACT = Command(
    "extract",
    "Learn the automaton that a network behaves as, and compare it with the language's.",
    {
        "run": Option("the run folder"),
        **_ONE_MEMBER,
        "max_states": Option("stop at so many states", 50),
        "max_length": Option("the longest string to test (ten times the training length)"),
        "out": Option("where the files go (extraction/ in the run folder)"),
        **_RESTORING,
    },
    _extract,
)
