"""Brings one run folder up to what a configuration asks for: starts, resumes or extends it."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable
from pathlib import Path

from jflt._base import interrupts
from jflt._base.errors import UsageError
from jflt.data.dataset import Dataset
from jflt.data.supply import dataset_of
from jflt.models.parameters import Layout, layout_of
from jflt.models.transfer import head_spans
from jflt.runs import curves, files
from jflt.runs.config import settings
from jflt.runs.experiment import Experiment
from jflt.runs.fine_tuning import starter
from jflt.runs.folder import RunFolder
from jflt.runs.header import Header
from jflt.runs.identity import differences, folder_name, identity
from jflt.training.costs import Costs
from jflt.training.loop import Workers, train_members
from jflt.training.member import Member, MemberKey, Plan, enrol
from jflt.training.reports import Observer, Reports
from jflt.training.trainer import Start, Trainer

SAVE_SECONDS = 20.0  # a save costs more than a small epoch, so it goes by the clock

_log = logging.getLogger("jflt")


@dataclasses.dataclass(frozen=True)
class Job:
    experiment: Experiment
    plan: Plan
    folder: RunFolder
    save_weights: bool = True

    @classmethod
    def of(cls, experiment: Experiment) -> "Job":
        path = experiment.execution.out or Path("runs") / folder_name(experiment)
        return cls(experiment, experiment.ensemble.plan(), RunFolder(path))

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
        if self.experiment.execution.tensorboard and not curves.are_current(self.folder.path):
            return False
        return self.folder.result_is_current(header, stored)

    def run(self, workers: Workers, observe: Observer, wait: bool = True) -> None:
        """Saves what has been done also when it is interrupted, or when `workers` are stopping."""
        if self.experiment.execution.tensorboard:
            curves.require_writer()
        files.require_writable(self.folder.path)
        costs = self.costs()
        costs.require_memory(len(self.plan))
        companions, start = self.experiment.companions(), self._start()
        if not self.folder.holds_run():  # A mistake in the data or the weights leaves no folder.
            self.experiment.dataset().label()
            start.parameters(next(iter(self.plan))[0])
        layout = layout_of(costs.engine.model)

        with self.folder.locked(wait), workers.devices_for(costs.engine, len(self.plan)) as devices:
            header, dataset = self._open(layout)
            stored = self.folder.members(layout)
            self.folder.tidy(header, stored)
            trainer = Trainer(
                costs.engine, [dataset, *companions], self.experiment.recipe, costs, start, devices
            )
            save = functools.partial(self.folder.save, header, layout=layout)
            members = self._train(stored, trainer, workers, observe, save)
            if self.experiment.execution.tensorboard:
                curves.write(self.folder.path, members)

    def _start(self) -> Start:
        e = self.experiment
        return Start(starter(e), head_spans(e.model, e.shape) if e.config.freeze else None)

    def _train(
        self,
        stored: list[Member],
        trainer: Trainer,
        workers: Workers,
        observe: Observer,
        save: Callable[[list[Member]], None],
    ) -> list[Member]:
        """An interrupt ends this between two stretches, and takes effect after the last save."""
        members, unsaved = self._enrolled(stored)
        if any(members[member.key].step < member.step for member in stored):
            _log.warning("%s kept no weights, so its members start again.", self.folder.path)
        waiting = self._waiting(members)
        reports = Reports(observe, lambda: [members[key] for key in self.plan])
        saved_at = time.monotonic()
        with interrupts.held() as interrupt:
            try:
                for moved in train_members(trainer, list(members.values()), waiting, workers):
                    members.update({m.key: self._as_kept(m) for m in moved if m.key in waiting})
                    unsaved |= bool(moved)
                    reports.count(len(moved))
                    if unsaved and time.monotonic() - saved_at > SAVE_SECONDS:
                        unsaved = False  # A save that fails or is cut short is not tried again.
                        save(list(members.values()))
                        saved_at = time.monotonic()
                    if interrupt.is_pending:
                        break
                reports.flush()
            finally:
                if unsaved:
                    save(list(members.values()))
        return list(members.values())

    def _enrolled(self, stored: list[Member]) -> tuple[dict[MemberKey, Member], bool]:
        """Applies the plan, and says whether that alone changed a stored member's status."""
        members = {member.key: member for member in self.enrol(stored)}
        return members, any(members[member.key].status != member.status for member in stored)

    def _waiting(self, members: dict[MemberKey, Member]) -> set[MemberKey]:
        return {key for key in self.plan if members[key].status == "unfinished"}

    def _as_kept(self, member: Member) -> Member:
        keep = self.save_weights or member.status == "unfinished"
        return member if keep else dataclasses.replace(member, weights=None)

    def _open(self, layout: Layout) -> tuple[Header, Dataset]:
        if self.folder.holds_run():
            header = self._matching_header()
            return header, dataset_of(self.experiment.task, self.folder.splits(header))
        dataset = self.experiment.dataset()
        header = Header.new(self.experiment, dataset, layout.shapes)
        self.folder.create(header, dataset.splits)
        return header, dataset

    def _matching_header(self) -> Header:
        header, asked = self.folder.header(), self.experiment
        found = differences(header.identity, identity(asked))
        in_data = differences(*(settings(e.config, "data") for e in (header.experiment, asked)))
        # Other settings may draw the same strings; the same settings keep the stored strings.
        if (in_data or asked.data.path) and not found:
            same_strings = asked.splits().digest == header.strings_digest
            if not same_strings or asked.model.build(header.experiment.shape) != asked.module():
                found = in_data or [f"the strings in {asked.data.path} differ"]
        if found:
            raise UsageError(
                f"{self.folder.path} holds a different run ({'; '.join(found)}). "
                "Choose another --out."
            )
        return header
