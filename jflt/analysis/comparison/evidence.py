"""Finds, for an entry's best member, a string that it gets wrong or a proof that there is none."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.comparison.entries import Found
from jflt.analysis.proofs.api import QUICK_EFFORT, failed_test_string, prover_for, store_verdict
from jflt.runs.api import restore_if_code
from jflt.runs.storage import files, verdicts
from jflt.sweeps.records import failed_bin

_KEPT = ("verdict", "right_to", "counterexample", "certificate", "failed_bin")


def add_evidence(
    found: Sequence[Found], out: Path, code: Record, observe: Callable[[int, int], None]
) -> None:
    """What it finds is kept under `out`, so a second comparison only reads it."""
    for number, own in enumerate(found):
        observe(number, len(found))
        state = own.folder.resolve(), sorted(own.member.items(), key=lambda item: item[0])
        folder = out / "evidence" / hashlib.sha256(repr(state).encode()).hexdigest()[:12]
        if (path := folder / "evidence.json").exists():
            record = files.read_document(path)
        else:
            try:
                record = _outranked_by_tests(_evidence(own, folder, code), own.member)
            except UsageError as error:
                own.entry["evidence"] = dict.fromkeys(_KEPT) | {"why": str(error)}
                continue
            with files.writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
            files.write_document(path, record)
        own.entry["evidence"] = {key: record.get(key) for key in _KEPT} | {"why": None}
    observe(len(found), len(found))


def _evidence(found: Found, folder: Path, code: Record) -> Record:
    if not (found.folder / files.CONFIG).exists():  # `score` wrote it.
        example = files.read_document(found.folder / files.RESULT).get("counterexample")
        return {"verdict": "refuted" if example else "unknown", "counterexample": example}
    run, index = restore_if_code(found.folder, **code), found.member["member"]
    proof = verdicts.read(run.folder, run.result["members"][index])
    if proof and verdicts.is_final(proof):
        return proof
    if example := failed_test_string(run, index):
        return {"verdict": "refuted", "counterexample": example}
    if proof and verdicts.proves(proof, run.experiment.data.longest):
        return proof
    return store_verdict(run, index, prover_for(run, index, QUICK_EFFORT).decide(), folder)


def _outranked_by_tests(evidence: Record, member: Record) -> Record:
    """A bin that `eval` added keeps no strings, but a failure there still refutes the member."""
    failed = failed_bin(member)
    holds_always = evidence["verdict"] == "proved" and evidence["right_to"] is None
    verdict = "refuted" if failed and not holds_always else evidence["verdict"]
    return evidence | {"verdict": verdict, "failed_bin": failed}
