"""The command `analyze`."""

from typing import Any

import jflt
from jflt._base.text import not_finite_remark, percent, window, with_remarks
from jflt.cli import output
from jflt.cli.flags import ALL_SCORES, JSON, OWN_CODE, Command, Flags, Option, setting_options
from jflt.cli.proofs import print_counterexample
from jflt.cli.runs import MEMBER_KEY, run_and_member


def _analyze(flags: Flags) -> None:
    as_json, (run, member) = flags.switch("json"), run_and_member(flags)
    options = flags.among("out", "engine", *OWN_CODE)
    found = jflt.analyze(run, **member, **options, all_scores=flags.switch("all_scores"))
    if as_json:
        output.print_json(found)
        return
    print(*found["verdict"], sep="\n")
    if "probes" in found:
        _print_member(found)
    print(f"\nReport: {found['report']}")


def _print_member(found: dict[str, Any]) -> None:
    print(
        f"\nMember {found['member']} (seed {found['seed']}, lr {found['lr']}) at epoch "
        f"{found['selected_epoch']}."
    )
    if found["counterexample"]:
        print_counterexample(found["counterexample"])
    if "tree" in found:
        print(f"Induced tree: {found['tree']['tree']}")
    rows = [
        (
            window(p["lengths"]),
            p["strings"],
            p["seen"],
            with_remarks(percent(p["accuracy"]), not_finite_remark(p.get("not_finite"))),
            f"{percent(p['low'])} to {percent(p['high'])}",
        )
        for p in found["length_curve"]
    ]
    if rows:
        print()
        output.print_table(("lengths", "strings", "seen before", "% right", "95% interval"), rows)
    if by_edits := found.get("errors_by_edits"):
        print()
        output.print_table(
            ("edits from a member", "strings", "% wrong"),
            ((r["edits"], r["strings"], percent(r["error_rate"])) for r in by_edits),
        )
    for kind, records in found["probes"].items():
        if records:
            headings = [key for key in records[0] if key != "by_coordinate"]
            print(f"\nProbes: {kind}")
            output.print_table(
                headings, ([_cell(r[key]) for key in headings] for r in records), left=2
            )


def _cell(value: Any) -> str:
    return f"{value:.3f}" if isinstance(value, float) else "-" if value is None else str(value)


ANALYZE = Command(
    "analyze",
    "Find where a run breaks and what it learned, or summarise a sweep; writes report.html.",
    {
        "run": Option("a run folder, or a sweep's"),
        "member": Option("which member (the best on validation)"),
        **MEMBER_KEY,
        "out": Option("where the report and figures go (analysis/ in that folder)"),
        **setting_options("engine"),
        **OWN_CODE,
        **ALL_SCORES,
        **JSON,
    },
    _analyze,
)
