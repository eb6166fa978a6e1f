"""`evaluate`: scores every run of a sweep on further bins, and stores the scores."""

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
        model: As for `jflt.restore`, for the runs whose model is your own.

    Returns:
        "scores": the records of `Run.evaluate`, each with its "point". "skipped": the reason for
        each point that cannot be scored so, such as one whose positions do not reach the bins.

    Raises:
        UsageError: A value is malformed, the folder holds no results, or no run can be scored.
    """
    drawn = {"test_size": test_size, "sampler": sampler, "data_seed": data_seed}
    restoring = {"engine": engine, "lang": lang, "model": model}
    return evaluate_observed(folder, bins, drawn, restoring, lambda *_: None)


def evaluate_observed(
    folder: Any, bins: Any, drawn: Record, restoring: Record, observe: Callable[[int, int], None]
) -> Record:
    if bins is None:
        raise UsageError("give the further bins to store, as in --bins=201-400.")
    windows = parse_setting("bins", bins)
    drawn = {name: parse_setting(name, own) for name, own in drawn.items() if own is not None}
    folders, scores, skipped = read_results(parsing.path(folder)).folders, [], {}
    for number, (point, path) in enumerate(folders.items()):
        observe(number, len(folders))
        try:
            run = restore_if_code(path, **restoring)
            own = run.evaluate(windows, **drawn)
        except UsageError as error:
            skipped[point] = str(error)
            continue
        evaluations.write(path, drawn, own, run.result["members"])
        scores += [{"point": point} | record for record in own]
    if not scores:
        raise UsageError(
            f"no run could be scored: {next(iter(skipped.values()), 'none has begun.')}"
        )
    return {"scores": scores, "skipped": skipped}
