"""The dry run: estimates the time and the disk that each point of a sweep still needs.

Formulas give every point a time for a step and for an evaluation (`training/costs.py`). They rank
points well, but may be far off in scale. So points are sorted into *kinds*, which share a model, an
engine and a task. The costliest point of each kind is timed for real (`training/timing.py`), and
the formulas of the others are scaled by what that shows. Drawing batches is timed for every point.
"""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from jflt._base.containers import grouped_by
from jflt._base.errors import UsageError
from jflt.runs.job import Job
from jflt.training.costs import Costs
from jflt.training.devices import Placement
from jflt.training.member import Member
from jflt.training.timing import Timing, time_drawing, time_training

# Gives, for each of some earlier runs that are like a job, the steps that its members took.
UsualSteps = Callable[[Job], list[list[int]]]

_HISTORY_BYTES = 110  # The scores of one split in one epoch take about this much.
_FOLDER_BYTES = 80_000  # Orbax's and jflt's small files take this, in whole disk blocks.
_BYTES_PER_PARAMETER = 12  # A checkpoint holds about three 4-byte numbers for each.
_TIMING_SECONDS = 30.0  # After this much CPU time, no further kind is timed.
_LEAST_TIMED_SECONDS = 1.0  # A built-in model with less work is over sooner than its timing.
_MOST_TIMED_SECONDS = 5.0  # A slower step and evaluation are matrix products, as the formulas say.
_CURRICULUM_SHARE = 0.6  # During a curriculum, strings are on average about this much as long.


@dataclasses.dataclass(frozen=True)
class _Work:
    """What is left to do of one point.

    Attributes:
        job: The point.
        costs: Its engine and its formulas.
        waiting: The members that are unfinished.
        steps_per_evaluation: The steps of one epoch, or those between two evaluations.
        formula: The times that the formulas give.
        disk: The bytes that it will add.
    """

    job: Job
    costs: Costs
    waiting: list[Member]
    steps_per_evaluation: int
    formula: Timing
    disk: float

    @property
    def kind(self) -> tuple[str, str, str]:
        experiment = self.job.experiment
        return experiment.model.spec.name, self.costs.engine.name, experiment.task.name

    @property
    def last_steps(self) -> list[float]:
        """The step at which each waiting member ends, if it does not stop early."""
        unit = 1 if self.job.experiment.ensemble.unit == "steps" else self.steps_per_evaluation
        return [member.wanted * unit for member in self.waiting]

    def seconds(self, timing: Timing, drawing: float, last_steps: Sequence[float]) -> float:
        """Gives the time in which the waiting members reach these steps."""
        if not self.waiting:
            return 0.0
        draws = self.job.experiment.recipe.draws
        curriculum = (draws.curriculum_steps or 0) if draws else 0
        steps, full_steps = 0.0, []
        for member, last in zip(self.waiting, last_steps, strict=True):
            left = max(0.0, last - member.step)
            short = max(0.0, min(last, curriculum) - member.step)
            steps += left
            full_steps.append(left - (1 - _CURRICULUM_SHARE) * short)
        training = sum(full_steps) * timing.step + max(full_steps) * drawing
        return timing.compiling + training + steps / self.steps_per_evaluation * timing.scoring

    @property
    def formula_seconds(self) -> float:
        return self.seconds(self.formula, 0.0, self.last_steps)


def estimate(jobs: Sequence[Job], usual_steps: UsualSteps | None = None) -> list[dict[str, Any]]:
    """Returns what a dry run says about each point.

    That is its `status` and `engine`, the `bytes` that it will add, and two times for one core of
    its `device`, or for the whole accelerator. `most_seconds` is the time if no member stops early.
    `seconds` is the expected time, which is less only if `usual_steps` knows when members stop.
    """
    outcomes: dict[str, dict[str, Any]] = {}
    works = []
    for job in jobs:
        try:
            works.append(_work_of(job))
        except UsageError as error:
            outcomes[job.name] = {"status": "failed", "error": str(error)}

    timed = _time_each_kind([work for work in works if work.waiting], outcomes)
    drawing: dict[Hashable, float] = {}
    for work in (work for work in works if work.job.name not in outcomes):
        timing, draws = _scaled(work, timed), 0.0
        if timing and work.waiting:
            draws = _drawing_seconds(work.job, drawing)
        timing = timing or work.formula
        most = work.seconds(timing, draws, work.last_steps)
        earlier = usual_steps(work.job) if usual_steps and work.waiting else []
        expected = [work.seconds(timing, draws, _stopping_like(work, steps)) for steps in earlier]
        outcomes[work.job.name] = {
            "status": "planned" if work.waiting else "done",
            "engine": work.costs.engine.name,
            "device": Placement.for_engine(work.costs.engine).devices[0].platform,
            "seconds": statistics.fmean(expected) if expected else most,
            "most_seconds": most,
            "bytes": round(work.disk),
        }
    return [outcomes[job.name] for job in jobs]


def _work_of(job: Job) -> _Work:
    costs, experiment = job.costs(), job.experiment
    stored = job.folder.members() if job.folder.holds_run() else []
    members = (member for member in job.enrol(stored) if member.key in job.plan)
    waiting = [member for member in members if member.status == "unfinished"]
    dataset = experiment.dataset()
    source, splits = experiment.recipe.source(dataset), list(dataset.splits)
    formula = Timing(costs.step_seconds(dataset, source), costs.scoring_seconds(dataset))

    epochs = experiment.ensemble.epochs_in(sum(member.wanted - member.done for member in waiting))
    disk: float = epochs * len(splits) * _HISTORY_BYTES
    if not stored:  # A new folder also gets its strings, compressed.
        symbols = sum(len(split.symbols) for split in splits)
        disk += symbols * math.log2(dataset.task.vocabulary.size + 1) / 8 + _FOLDER_BYTES
    if job.save_weights:
        new_members = job.plan.keys() - {member.key for member in stored}
        disk += _BYTES_PER_PARAMETER * costs.engine.parameters * len(new_members)
    return _Work(job, costs, waiting, source.steps_per_evaluation, formula, disk)


def _time_each_kind(
    works: Sequence[_Work], outcomes: dict[str, dict[str, Any]]
) -> list[tuple[_Work, Timing]]:
    """Times one point of each kind, the costliest kinds first. A failure is put in `outcomes`."""

    def total(same: Sequence[_Work]) -> float:
        return sum(work.formula_seconds for work in same)

    timed, began = [], time.process_time()
    for same in sorted(grouped_by(works, lambda work: work.kind), key=total, reverse=True):
        work = max(same, key=lambda each: each.formula_seconds)
        is_brief = total(same) < _LEAST_TIMED_SECONDS and not work.job.experiment.model.spec.is_code
        if is_brief or work.formula.step + work.formula.scoring > _MOST_TIMED_SECONDS:
            continue
        try:
            work.costs.require_memory(len(work.job.plan))
            timed.append((work, time_training(work.costs, work.job.setup(), work.job.enrol([]))))
        except UsageError as error:
            outcomes[work.job.name] = {"status": "failed", "error": str(error)}
        if time.process_time() - began > _TIMING_SECONDS:
            break
    return timed


def _scaled(work: _Work, timed: Sequence[tuple[_Work, Timing]]) -> Timing | None:
    """Scales a point's formulas as the timed points of its kind, or else of its model, need it."""
    alike = [pair for pair in timed if pair[0].kind == work.kind]
    alike = alike or [pair for pair in timed if pair[0].kind[:2] == work.kind[:2]]
    if not alike:
        return None
    step = statistics.fmean(real.step / other.formula.step for other, real in alike)
    scoring = statistics.fmean(real.scoring / other.formula.scoring for other, real in alike)
    if work.costs.engine.scoring_time_varies:  # The untrained weights that were timed mislead.
        scoring = step
    compiling = statistics.fmean(real.compiling for _, real in alike)
    return Timing(step * work.formula.step, scoring * work.formula.scoring, compiling)


def _drawing_seconds(job: Job, known: dict[Hashable, float]) -> float:
    """Times the drawing of a step's batch, once for all the points that have the same batches."""
    experiment = job.experiment
    key = repr(experiment.settings_in("data")), experiment.recipe.draws
    if experiment.recipe.draws and key not in known:
        setup = job.setup()
        known[key] = time_drawing(setup, setup.recipe.source(*setup.datasets))
    return known.get(key, 0.0)


def _stopping_like(work: _Work, steps: Sequence[int]) -> list[float]:
    """Gives the steps that a point's members cost, if they stop as those of an earlier run did.

    The members of a group go through the compiled steps together, until its last one has stopped.
    """
    count, placement = len(work.waiting), Placement.for_engine(work.costs.engine)
    size = placement.group_size(count, work.costs.peak_bytes())
    stops = [min(steps[index % len(steps)], last) for index, last in enumerate(work.last_steps)]
    return [max(stops[index - index % size :][:size]) for index in range(count)]
