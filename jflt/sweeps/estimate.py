"""What a dry run says about a point: its engine, and the time and disk that it still needs."""

import math
from typing import Any

from jflt import assembly
from jflt.errors import UsageError
from jflt.job import Job
from jflt.member import enrol, epochs_left
from jflt.training import costs

_HISTORY_BYTES = 110  # for one split in one epoch
_FOLDER_BYTES = 80_000  # Orbax's and jflt's small files, in whole disk blocks


def estimate(job: Job) -> dict[str, Any]:
    """Time is for one CPU core, without compiling or an early stop; expect a factor of two."""
    config = job.config
    try:
        engine = assembly.engine_of(config).name
        stored = job.folder.members() if job.folder.holds_run() else []
        dataset = assembly.new_dataset(config)
    except UsageError as error:
        return {"status": "failed", "error": str(error)}
    epochs = epochs_left(member for member in enrol(stored, job.plan) if member.key in job.plan)
    seconds, splits = 0.0, dataset.splits
    for split, rows in zip(splits, dataset.computed_lengths(config.batch_size), strict=True):
        passes = 3 if split.role == "train" else 1
        seconds += passes * costs.forward_seconds(config, engine, rows)
    bits = sum(len(split.symbols) for split in splits) * math.log2(dataset.task.vocabulary + 1)
    disk = epochs * len(splits) * _HISTORY_BYTES + (0 if stored else bits / 8 + _FOLDER_BYTES)
    if job.save_weights:
        disk += 12 * costs.parameters(config) * len(job.plan.keys() - {m.key for m in stored})
    status = "planned" if epochs else "done"
    return {"status": status, "engine": engine, "seconds": epochs * seconds, "bytes": round(disk)}
