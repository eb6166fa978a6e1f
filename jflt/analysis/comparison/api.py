"""`compare`: sets the models of any runs and sweeps side by side."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError, choose
from jflt._base.parsing import Record
from jflt.analysis.comparison import baselines, output
from jflt.analysis.comparison.entries import entries_of
from jflt.analysis.comparison.evidence import add_evidence
from jflt.analysis.comparison.output import Comparison
from jflt.analysis.comparison.standings import Standings
from jflt.languages.language import Language
from jflt.runs.run import Run
from jflt.runs.storage import files
from jflt.sweeps import aggregate
from jflt.sweeps.records import Results, read_results
from jflt.sweeps.suite import SCORES, require_unmixed, suite_in

BY = ("model", "pos", "model_args", "init_from")

Folder = Run | str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class View:
    """What a comparison shows. It is checked before anything is trained or searched."""

    by: Sequence[str]
    score: str | None
    bin_number: int | None
    stored: list[Record]
    evidence: bool
    all_scores: bool

    @classmethod
    def of(
        cls,
        suite: Record | None,
        by: Any,
        score: Any,
        bin: Any,
        against: Any,
        evidence: bool,
        all_scores: bool,
    ) -> "View":
        names = (
            choose("setting", n, [*aggregate.CONFIGURATION, *BY]) for n in parsing.items("by", by)
        )
        return cls(
            list(dict.fromkeys(["model", *names])),
            choose("score", score, SCORES) if score else (suite or {}).get("score"),
            None if bin is None else parsing.integer("bin", bin, least=0),
            baselines.stored_entries(suite, against),
            evidence,
            all_scores,
        )


def compare(
    folders: Folder | Iterable[Folder],
    *,
    out: str | os.PathLike[str] = "comparison",
    by: str | Sequence[str] = BY,
    score: str | None = None,
    bin: int | None = None,
    against: str | Sequence[str] | None = None,
    evidence: bool = True,
    lang: str | Language | None = None,
    model: Any = None,
    all_scores: bool = False,
) -> Comparison:
    """Writes a table of languages by models, a figure of accuracy against length, and a report.

    Args:
        folders: Runs, their folders, or the folders of sweeps. The first model leads the report.
        out: Where the files go.
        by: The settings that tell models apart. Any other is chosen on validation.
        score: "accuracy" for exact match, or "token_accuracy".
        bin: The bin that the table shows, by default the mean of all but the shortest.
        against: For folders of the default suite, the stored baselines: "main" (the default),
            "all", "none", or names of models.
        evidence: Whether to look for each entry's counterexample or proof.
        lang: As for `jflt.restore`. Only the evidence needs it.
        model: Likewise.
        all_scores: Whether the report of a paper's suite also shows that paper's own score, which
            is chosen on the test bins. The returned rows always have it.

    Returns:
        A dictionary, which docs/comparing.md defines. Its method `figure` gives the figure.

    Raises:
        UsageError: A folder holds nothing finished, two are of different suites or versions, or
            `out` cannot be written.
    """
    view = {"by": by, "score": score, "bin": bin, "against": against, "evidence": evidence}
    view["all_scores"] = all_scores
    return compare_observed(folders, out, view, {"lang": lang, "model": model}, lambda *_: None)


def compare_observed(
    folders: Any, out: Any, view: Record, code: Record, observe: Callable[[int, int], None]
) -> Comparison:
    given = [folders] if isinstance(folders, Run | str | os.PathLike) else folders
    paths = [own.folder if isinstance(own, Run) else parsing.path(own) for own in given]
    if not paths:
        raise UsageError("give at least one folder of runs to compare.")
    suites = {path: suite for path in paths if (suite := suite_in(path))}
    first = next(iter(suites.values()), None)
    for path, suite in suites.items():
        require_unmixed(first or suite, suite, path)
    # A run outside the suite may have other settings, so the baselines cannot stand beside it.
    first = first if len(suites) == len(set(paths)) else None
    shown = View.of(first, **view)
    return compared(read_results(*paths), first, shown, parsing.path(out), code, observe)


def compared(
    results: Results,
    suite: Record | None,
    view: View,
    out: Path,
    code: Record,
    observe: Callable[[int, int], None],
    skipped: Sequence[Record] = (),
) -> Comparison:
    aggregate.warn_of_missing(results)
    order = list(results.folders.values())
    found = sorted(entries_of(results, view.by, suite), key=lambda own: order.index(own.folder))
    if not found:
        raise UsageError("no member has finished yet, so there is nothing to compare.")
    entries = [*(own.entry for own in found), *skipped, *view.stored]
    if suite:
        langs = {lang: number for number, lang in enumerate(suite["langs"])}
        entries.sort(key=lambda entry: langs.get(entry["lang"], len(langs)))
    trained = [own.entry for own in found]
    entries = [baselines.apart_from_other_tasks(e, trained) if e["stored"] else e for e in entries]
    if view.bin_number is not None and all(len(e["bins"]) <= view.bin_number for e in entries):
        raise UsageError(f"no run has a bin {view.bin_number}; they count from 0.")
    files.require_writable(out)
    with files.writing(out):
        out.mkdir(parents=True, exist_ok=True)
    if view.evidence:
        add_evidence(found, out, code, observe)
    published = [*(suite or {}).get("published", ()), *(p for own in found for p in own.published)]
    standings = Standings(entries, view.score or SCORES[0], view.bin_number)
    return output.write(standings, out, suite, published, results.missing, view.all_scores)
