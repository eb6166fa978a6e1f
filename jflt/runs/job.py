"""Brings one run folder up to what a configuration asks for: starts, resumes or extends it."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from jflt._base.errors import UsageError
from jflt.data.dataset import Dataset
from jflt.data.leaks import inherited_by
from jflt.models.parameters import Layout, layout_of
from jflt.models.transfer import head_spans
from jflt.runs import tensorboard
from jflt.runs.experiment import Experiment, resolve_stored
from jflt.runs.fine_tuning import inherited_strings, starter
from jflt.runs.identity import differences
from jflt.runs.storage import files, migrations
from jflt.runs.storage.earlier_fingerprints import folder_name_in, identity_for
from jflt.runs.storage.folder import RunFolder
from jflt.runs.storage.header import Header
from jflt.runs.storage.stored_state import resumable
from jflt.training.costs import Costs
from jflt.training.devices import Workers
from jflt.training.ensemble import Observer, OpenRun, Plan, Reports, Setup, Start, enrol
from jflt.training.loop import Trainer, train
from jflt.training.member import Member, MemberKey

_RUNS = Path("runs")
SAVE_SECONDS = 20.0  # a save costs more than a small epoch, so it goes by the clock
_SAVES_AT_THAT_PACE = 8  # More runs than these that train together are saved less often.

_log = logging.getLogger("jflt")


@dataclasses.dataclass(frozen=True)
class Job:
    experiment: Experiment
    plan: Plan
    folder: RunFolder
    save_weights: bool = True

    @classmethod
    def of(cls, experiment: Experiment) -> "Job":
        path = experiment.execution.out or _RUNS / folder_name_in(_RUNS, experiment)
        return cls(experiment, experiment.ensemble.plan(), RunFolder(path)).with_stored_recipe()

    def with_stored_recipe(self) -> "Job":
        """Gives the job that goes on with its folder's run, if that has an earlier recipe."""
        asked = self.experiment
        corrections = migrations.corrections_to(asked.settings)
        if not corrections or not asked.takes_stored_recipe:
            return self
        try:
            stored = self.folder.header().identity
        except UsageError:  # There is no run yet, or opening the folder will say what is wrong.
            return self
        if stored.get("recipe_version") != 1:
            return self
        earlier = resolve_stored({**asked.settings, "recipe_version": 1})
        if not differences(stored, identity_for(self.folder, stored, earlier)):
            _log.warning(
                "%s was begun with version 1 of the recipe, and keeps it: %s. For today's "
                "recipe, train into another folder.",
                *(self.folder.path, "; ".join(corrections)),
            )
        return dataclasses.replace(self, experiment=dataclasses.replace(earlier, data=asked.data))

    @property
    def name(self) -> str:
        return self.folder.path.name

    @property
    def work(self) -> int:
        """Sums the epochs, or the steps, that are asked of its members."""
        return sum(self.plan.values())

    def enrol(self, stored: list[Member]) -> list[Member]:
        return enrol(stored, self.plan, self.experiment.ensemble.unit)

    def costs(self) -> Costs:
        """Chooses the engine, and so raises if the model cannot be trained."""
        e = self.experiment
        rows = (
            e.recipe.batch_size if e.recipe.draws else min(e.recipe.batch_size, e.data.train_size)
        )
        return Costs(e.engine(), e.model, e.task, e.data, rows)

    def is_finished(self) -> bool:
        """Raises if the folder holds a run of another identity."""
        if not self.folder.holds_run():
            return False
        header, stored = self._matching_header(), self.folder.members()
        members, has_changed = self._enrolled(stored)
        if has_changed or self._waiting(members):
            return False
        if self.experiment.execution.tensorboard and not tensorboard.are_current(self.folder.path):
            return False
        return self.folder.result_is_current(header, stored)

    @contextlib.contextmanager
    def opened(self, costs: Costs, observe: Observer, wait: bool) -> Iterator[OpenRun]:
        """Holds the folder's lock."""
        if self.experiment.execution.tensorboard:
            tensorboard.require_writer()
        files.require_writable(self.folder.path)
        start = self._start()
        if not self.folder.holds_run():  # A mistake in the data or the weights leaves no folder.
            for dataset in self._new_datasets():
                dataset.label()
            start.parameters(next(iter(self.plan))[0])
        layout = layout_of(costs.engine.model)

        with self.folder.locked(wait):
            header, datasets = self._open(layout)
            stored = self.folder.members(layout)
            stored, layout = resumable(costs.engine.model, stored, self.folder.state_layout())
            start = start._replace(has_state=layout.state is not None)
            self.folder.tidy(header, stored)
            members, has_changed = self._enrolled(stored)
            if any(members[member.key].step < member.step for member in stored):
                _log.warning("%s kept no weights, so its members start again.", self.folder.path)
            yield OpenRun(
                Setup(datasets, self.experiment.recipe, start),
                members,
                self._waiting(members),
                Reports(observe, lambda: [members[key] for key in self.plan]),
                functools.partial(self.folder.save, header, layout=layout),
                self.save_weights,
                has_changed,
            )
            if self.experiment.execution.tensorboard:
                tensorboard.write(self.folder.path, list(members.values()))

    def _start(self) -> Start:
        e = self.experiment
        return Start(
            starter(e), head_spans(e.model, e.shape) if e.origin and e.origin.freeze else None
        )

    def _enrolled(self, stored: list[Member]) -> tuple[dict[MemberKey, Member], bool]:
        """Applies the plan, and says whether that alone changed a stored member's status."""
        members = {member.key: member for member in self.enrol(stored)}
        return members, any(members[member.key].status != member.status for member in stored)

    def _waiting(self, members: dict[MemberKey, Member]) -> set[MemberKey]:
        return {key for key in self.plan if members[key].status == "unfinished"}

    def _new_datasets(self) -> list[Dataset]:
        return self.experiment.datasets(self.experiment.splits(inherited_strings(self.experiment)))

    def _open(self, layout: Layout) -> tuple[Header, list[Dataset]]:
        if self.folder.holds_run():
            header = self._matching_header()
            return header, self.experiment.datasets(self.folder.splits(header))
        datasets = self._new_datasets()
        header = Header.new(self.experiment, datasets, layout.shapes)
        self.folder.create(header, datasets[0].splits)
        return header, datasets

    def _matching_header(self) -> Header:
        header, asked = self.folder.header(), self.experiment
        found = differences(header.identity, identity_for(self.folder, header.identity, asked))
        in_data = differences(header.experiment.settings_in("data"), asked.settings_in("data"))
        # Other settings may draw the same strings; the same settings keep the stored strings.
        if (in_data or asked.data.path) and not found:
            inherited = inherited_by(self.folder.splits(header))
            same_strings = asked.splits(inherited).digest == header.strings_digest
            if not same_strings or asked.model.build(header.experiment.shape) != asked.module():
                found = in_data or [f"the strings in {asked.data.path} differ"]
        if found:
            raise UsageError(
                f"{self.folder.path} holds a different run ({'; '.join(found)}). "
                "Choose another --out."
            )
        return header


def run_together(
    jobs: Sequence[Job], workers: Workers, observers: Sequence[Observer], wait: bool
) -> None:
    """Trains runs of one shape as one ensemble.

    What has been done is saved also when it is interrupted, or when `workers` are stopping.
    """
    costs, members = jobs[0].costs(), sum(len(job.plan) for job in jobs)
    costs.require_memory(members)
    with contextlib.ExitStack() as held:
        runs = []
        for job, observe in zip(jobs, observers, strict=True):
            if workers.stopping.is_set():
                return
            runs.append(held.enter_context(job.opened(costs, observe, wait)))
        devices = held.enter_context(workers.devices_for(costs.engine, members))
        trainer = Trainer(costs, [run.setup for run in runs], devices)
        train(runs, trainer, workers, SAVE_SECONDS * math.ceil(len(runs) / _SAVES_AT_THAT_PACE))
