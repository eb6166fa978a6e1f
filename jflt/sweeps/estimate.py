"""What a dry run says about a point: its engine, and the time and disk that it still needs."""

import math
from typing import Any

from jflt._base.errors import UsageError
from jflt.runs.job import Job
from jflt.training.ensemble import work_left

_HISTORY_BYTES = 110  # for one split in one epoch
_FOLDER_BYTES = 80_000  # Orbax's and jflt's small files, in whole disk blocks


def estimate(job: Job) -> dict[str, Any]:
    """Time is for one CPU core, without compiling or an early stop; expect a factor of two."""
    try:
        costs = job.costs()
        stored = job.folder.members() if job.folder.holds_run() else []
        dataset = job.experiment.dataset()
    except UsageError as error:
        return {"status": "failed", "error": str(error)}
    work = work_left(member for member in job.enrol(stored) if member.key in job.plan)
    epochs = job.experiment.ensemble.epochs_in(work)
    source, splits = job.experiment.recipe.source(dataset), list(dataset.splits)
    seconds = source.steps_per_evaluation * costs.step_seconds(dataset, source)
    seconds += costs.scoring_seconds(dataset)
    bits = sum(len(split.symbols) for split in splits) * math.log2(dataset.task.vocabulary.size + 1)
    disk = epochs * len(splits) * _HISTORY_BYTES + (0 if stored else bits / 8 + _FOLDER_BYTES)
    if job.save_weights:
        disk += 12 * costs.engine.parameters * len(job.plan.keys() - {m.key for m in stored})
    return {
        "status": "planned" if epochs else "done",
        "engine": costs.engine.name,
        "seconds": epochs * seconds,
        "bytes": round(disk),
    }
