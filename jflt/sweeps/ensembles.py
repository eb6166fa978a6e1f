"""Finds the points that can train as one vmapped ensemble, because they have one shape."""

import json
from collections.abc import Hashable, Sequence

import jax
import numpy as np

from jflt._base.containers import grouped_by
from jflt.runs.identity import identity
from jflt.runs.job import Job
from jflt.training.devices import Placement

_MOST_POINTS = 32  # Each holds its strings in memory, and a lock on its folder.
_TRACED = ("data_seed", "clip", "weight_decay")


def by_shape(jobs: Sequence[Job]) -> list[list[Job]]:
    """This looks only at the settings, and is quick. `compatible` has the last word."""
    if Placement(tuple(jax.local_devices()), vmapped=True).runs_groups_at_once:
        return [[job] for job in jobs]  # On one CPU a wider `vmap` is no faster.
    return [
        own[first : first + _MOST_POINTS]
        for own in grouped_by(jobs, _shape)
        for first in range(0, len(own), _MOST_POINTS)
    ]


def compatible(jobs: Sequence[Job]) -> list[list[Job]]:
    """Parts the points of one shape that would not get the results that they get alone."""
    if len(jobs) == 1 or not jobs[0].costs().engine.vmapped:
        return [[job] for job in jobs]
    by_strings = grouped_by(jobs, lambda job: job.experiment.settings["data_seed"])
    # What a model draws depends on how its batch is padded, and so would on the others' strings.
    # The same goes for state that a model gathers from its batches.
    stays_apart = len(by_strings) == 1 or jobs[0].costs().engine.model.state_shapes()
    return by_strings if stays_apart or _draws_at_random(jobs[0]) else [list(jobs)]


def _shape(job: Job) -> Hashable:
    experiment = job.experiment
    values = identity(experiment) | experiment.settings_in("data")
    kept = {name: value for name, value in values.items() if name not in _TRACED}
    return experiment.execution.engine, json.dumps(kept, sort_keys=True, default=str)


def _draws_at_random(job: Job) -> bool:
    engine, batch = job.costs().engine, job.experiment.dataset().training.batch
    row = jax.tree.map(lambda array: array[:1], batch)
    params = np.zeros(engine.parameters, np.float32)
    return "random_bits" in str(jax.make_jaxpr(engine.loss_and_gradient)(params, [row]))
