"""`jflt.evaluate`: scores every run of a sweep on further bins of lengths, without training.

The scores are stored in each run's folder, where records.py finds them for `table` and `compare`.
"""

import os
from collections.abc import Callable
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.languages.language import Language
from jflt.runs.api import restore_if_code
from jflt.runs.config import parse_setting
from jflt.runs.storage import evaluations
from jflt.sweeps.records import read_results


def evaluate(
    folder: str | os.PathLike[str],
    bins: Any,
    *,
    test_size: int | None = None,
    sampler: str | None = None,
    data_seed: int | None = None,
    engine: str = "auto",
    lang: str | Language | None = None,
    model: Any = None,
) -> Record:
    """Scores each run's selected weights on further bins, which `table` and `compare` then show.

    Args:
        folder: A sweep's folder, any folder of runs, or one run.
        bins: As for `Run.evaluate`.
        test_size: As for `Run.evaluate`.
        sampler: As for `Run.evaluate`.
        data_seed: As for `Run.evaluate`.
        engine: As for `jflt.restore`.
        lang: As for `jflt.restore`, for the runs whose language is code.
        model: As for `jflt.restore`, for the runs whose model is custom.

    Returns:
        "scores": the records of `Run.evaluate`, each with its "point". "skipped": the reason for
        each point that cannot be scored so, such as one whose positions do not reach the bins.

    Raises:
        UsageError: A value is malformed, the folder holds no results, or no run can be scored.

    Example:
        jflt.evaluate("sweeps/first", "201-400")
        rows = jflt.table("sweeps/first")  # It has a row for the new bin.
    """
    sampling = {"test_size": test_size, "sampler": sampler, "data_seed": data_seed}
    restoring = {"engine": engine, "lang": lang, "model": model}
    return evaluate_observed(folder, bins, sampling, restoring, lambda *_: None)


def evaluate_observed(
    folder: Any, bins: Any, sampling: Record, restoring: Record, observe: Callable[[int, int], None]
) -> Record:
    """Does the work of `evaluate`, and reports its progress.

    Args:
        folder: As for `evaluate`.
        bins: As for `evaluate`.
        sampling: Its `test_size`, `sampler` and `data_seed`. Any of them may be None or absent.
        restoring: Its `engine`, `lang` and `model`.
        observe: Is called before each point with the points done and their total.
    """
    if bins is None:
        raise UsageError("give the further bins to store, as in --bins=201-400.")
    windows = parse_setting("bins", bins)
    sampling = {
        name: parse_setting(name, value) for name, value in sampling.items() if value is not None
    }
    folders = read_results(parsing.path(folder)).folders
    scores: list[Record] = []
    skipped: dict[str, str] = {}
    for number, (point, path) in enumerate(folders.items()):
        observe(number, len(folders))
        try:
            run = restore_if_code(path, **restoring)
            records = run.evaluate(windows, **sampling)
        except UsageError as error:
            skipped[point] = str(error)
            continue
        evaluations.write(path, sampling, records, run.result["members"])
        scores += [{"point": point} | record for record in records]
    if not scores:
        reason = next(iter(skipped.values()), "none has begun.")
        raise UsageError(f"no run could be scored: {reason}")
    return {"scores": scores, "skipped": skipped}
