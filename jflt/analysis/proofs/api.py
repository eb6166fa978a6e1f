"""`prove`: decides a member of a run, every member of a sweep, or a construction."""

import os
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt._base.progress import reported
from jflt.analysis.constructions import Construction, network_of
from jflt.analysis.counterexamples.examiners import examiner_of
from jflt.analysis.counterexamples.failures import reach
from jflt.analysis.proofs import certificates, checker
from jflt.analysis.proofs.deciding import COUNTED_TO, Case, Decision, as_recurrence, proved_by
from jflt.analysis.subjects import finite_network, is_run, opened
from jflt.data.splits import in_order_of_length
from jflt.languages.language import Language
from jflt.runs.run import Run
from jflt.runs.storage import files, verdicts
from jflt.runs.storage.results import read_result
from jflt.sweeps.records import failed_bin, members_of_run, read_results
from jflt.training.network import Network

_Path = str | os.PathLike[str]


def prove(
    run: Run | Construction | _Path,
    *,
    member: int | None = None,
    max_length: int | None = None,
    effort: float = 1.0,
    certificate: _Path | None = None,
    out: _Path | None = None,
    engine: str = "auto",
    lang: str | Language | None = None,
    model: Any = None,
) -> Record:
    """Proves a network right on every string, or finds one that it gets wrong.

    It takes the selected weights. The verdict and any certificate are stored, for `jflt.table`.
    If an earlier call found more about the same weights, its verdict is kept and returned.

    Args:
        run: A run or its folder; a construction; or a sweep's folder, for all its members.
        member: Which member of a run, by default the best on validation.
        max_length: The longest string to try, and how far a bounded proof must reach.
        effort: Multiplies the work that each method may do. At 1, that takes up to a minute or so.
        certificate: A file that an earlier call wrote. It is verified, and nothing is searched for.
        out: Where the files go, by default `proofs/` in the run's folder.
        engine: As for `jflt.restore`.
        lang: As for `jflt.restore`.
        model: As for `jflt.restore`.

    Returns:
        The `verdict` ("proved", "refuted" or "unknown"), `right_to` (a length, or None for every
        length), the `counterexample`, and what else docs/proofs.md defines. A sweep has a list of
        these under `members`.

    Raises:
        UsageError: The folder holds nothing finished, the run's language is unknown, `out` cannot
            be written, or the certificate does not prove this network right.
    """
    limits: dict[str, Any] = {"effort": parsing.number("effort", effort), "max_length": None}
    if max_length is not None:
        limits["max_length"] = parsing.integer("max_length", max_length, 1, parsing.MAX_LENGTH)
    if not isinstance(run, Run) and (isinstance(run, Construction) or not is_run(run)):
        for name, value in {"member": member, "certificate": certificate, "out": out}.items():
            if value is not None:
                raise UsageError(f"{name} applies to one run, and {run} is not one.")
        if isinstance(run, Construction):
            return _of_construction(run, limits)
        return _of_sweep(parsing.path(run), limits, engine=engine, lang=lang, model=model)
    trained = opened(run, engine=engine, lang=lang, model=model)
    index = trained.best_member() if member is None else parsing.integer("member", member, least=0)
    if certificate is not None:
        record = _verified(finite_network(trained, index), parsing.path(certificate))
        return _labelled(trained, index, record) | {"certificate": os.fspath(certificate)}
    folder = trained.folder / verdicts.FOLDER if out is None else parsing.path(out)
    files.require_writable(folder)
    record = stored(trained, index, case_of(trained, index, **limits).decide(), folder)
    return record | {
        "failed_bin": failed_bin(members_of_run(trained.folder, trained.result)[index])
    }


def case_of(run: Run, index: int, effort: float, max_length: int | None = None) -> Case:
    network, data = finite_network(run, index), run.experiment.data
    if not network.task.language.is_known:
        raise UsageError(
            f"nothing says what is right beyond this run's files; {run.folder} has no language."
        )
    network.require_length(max_length or 0)
    longest = min(reach(data.train_lengths), network.longest)
    span = min(data.train_lengths[0], max_length or longest), longest
    return Case(
        examiner_of(network, data.sampler), span, data.longest, max_length, effort, data.seed
    )


def stored(run: Run, index: int, decision: Decision, folder: Path) -> Record:
    """Stores and returns the strongest of this decision and earlier ones on the same weights."""
    record, member = _labelled(run, index, decision.record), run.result["members"][index]
    path = verdicts.path_in(folder, record)
    beside = path.with_suffix(".npz")
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    if decision.certificate:
        certificates.write(beside, decision.certificate)
        record["certificate"] = str(beside)
    for place in dict.fromkeys([folder, run.folder / verdicts.FOLDER]):
        if earlier := verdicts.read(run.folder, member, place):
            record = verdicts.strongest(record, earlier)
    if record["certificate"] not in (None, str(beside)):  # The run's own proof was the stronger.
        with files.reading(source := Path(record["certificate"])):
            files.write_bytes(beside, source.read_bytes())
        record["certificate"] = str(beside)
    verdicts.write(path, record, member)
    return record


def failed_test_string(run: Run, index: int) -> Record | None:
    """Gives the shortest mistake in the member's shortest failed test bin, as a counterexample."""
    examiner = examiner_of(finite_network(run, index), run.experiment.data.sampler)
    tests, scores = run.splits.tests, run.result["members"][index]["selected"]
    for number in in_order_of_length([split.window for split in tests]):
        if scores[number] < 1 and (mistakes := examiner.mistakes(tests[number].words)):
            return examiner.described(mistakes[0], -1)
    return None


def _labelled(run: Run, index: int, record: Record) -> Record:
    about = {"lang": run.experiment.task.language.name, **run.labels(index), "certificate": None}
    return record | about | {"selected_epoch": run.result["members"][index]["selected_epoch"]}


def _verified(network: Network, path: Path) -> Record:
    if not (recurrent := as_recurrence(network)):
        raise UsageError("only rnn, gru, lstm and ssm on a regular language have certificates.")
    certificate = certificates.read(path)
    if flaw := checker.flaw(certificate, *recurrent):
        raise UsageError(f"{path} does not prove this network right: {flaw}.")
    return proved_by(certificate)


def _of_construction(construction: Construction, limits: dict[str, Any]) -> Record:
    network = network_of(construction)
    parsing.integer("max_length", limits["max_length"] or 1, 1, construction.holds_to)
    lang = network.task.language
    window = lang.defaults.train_lengths
    case = Case(examiner_of(network, "uniform"), (1, reach(window)), window[1], **limits)
    return case.decide().record | {"lang": lang.name}


def _of_sweep(folder: Path, limits: dict[str, Any], **restoring: Any) -> Record:
    """A member keeps a verdict that already settles it, so the command goes on where it ended."""
    results = read_results(folder)
    members = list(filter(_has_weights_to_prove, results.members))
    if not members:
        raise UsageError(f"no member in {folder} has finished yet.")
    found = []
    for member in reported(members, "Proving members"):
        path = results.folders[member["point"]]
        result = read_result(path / files.RESULT)
        record = verdicts.read(path, result["members"][member["member"]])
        longest = max(split["lengths"][1] for split in result["splits"])
        if not record or not verdicts.settles(
            record, limits["max_length"] or max(COUNTED_TO, longest)
        ):
            record = prove(path, member=member["member"], **limits, **restoring)
        found.append({"point": member["point"]} | record | {"failed_bin": failed_bin(member)})
    return {"members": found}


def _has_weights_to_prove(member: Record) -> bool:
    """A member that diverged still has the weights that it had selected before, if it had any."""
    if member["status"] == "diverged":
        return member["selected_epoch"] < member["epochs"]
    return member["status"] != "unfinished"
