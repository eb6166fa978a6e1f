"""Brings one run folder up to what a configuration asks for: starts, resumes or extends it."""

import dataclasses
import importlib.metadata
import json
import logging
import platform
import time
from collections.abc import Callable
from pathlib import Path

from jflt import assembly
from jflt.config import SETTINGS, Config, settings
from jflt.data import splits
from jflt.data.dataset import Dataset
from jflt.errors import UsageError
from jflt.member import Member, Plan, enrol, plan_of
from jflt.models.parameters import Layout, layout_of
from jflt.runs import curves, files
from jflt.runs.folder import Header, RunFolder
from jflt.runs.identity import folder_name, identity
from jflt.training.loop import Workers, train_members
from jflt.training.trainer import Trainer
from jflt.version import __version__

SAVE_SECONDS = 20.0  # a save costs more than a small epoch, so it goes by the clock

Observer = Callable[[list[Member]], None]  # sees the planned members whenever one moves

_log = logging.getLogger("jflt")


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config  # resolved
    plan: Plan
    folder: RunFolder
    save_weights: bool = True

    @classmethod
    def of(cls, config: Config) -> "Job":
        return cls(
            config, plan_of(config), RunFolder(config.out or Path("runs") / folder_name(config))
        )

    @property
    def name(self) -> str:
        return self.folder.path.name

    @property
    def shape(self) -> str:
        """Jobs of one shape run the same compiled programs."""
        return json.dumps(
            settings(self.config, "data", "model", "recipe") | {"data_seed": None}, default=str
        )

    def is_finished(self) -> bool:
        """Raises if the folder holds a run of another identity."""
        if not self.folder.holds_run():
            return False
        header, members = self._matching_header(), self.folder.members()
        planned = self._planned([*members, *enrol(members, self.plan)])
        if any(member.status == "unfinished" for member in planned):
            return False
        if self.config.tensorboard and not curves.are_current(self.folder.path):
            return False
        return self.folder.result_is_current(header, members)

    def run(self, workers: Workers, observe: Observer, wait: bool = True) -> None:
        """Saves what has been done also when it is interrupted, or when `workers` are stopping."""
        if self.config.tensorboard:
            curves.require_writer()
        files.require_writable(self.folder.path)
        engine = assembly.engine_of(self.config)
        assembly.require_memory(self.config, engine.name, len(self.plan))
        if not self.folder.holds_run():
            assembly.new_dataset(self.config)  # a mistake in the data leaves no folder behind
        layout = layout_of(engine.model)

        with self.folder.locked(wait):
            header, dataset = self._open(layout)
            stored = self.folder.members(layout)
            self.folder.tidy(header, stored)
            members = {member.key: member for member in enrol(stored, self.plan)}
            if any(members[member.key].step < member.step for member in stored):
                _log.warning("%s kept no weights, so its members start again.", self.folder.path)
            waiting = {key for key in self.plan if members[key].status == "unfinished"}

            def save() -> None:
                self.folder.save(header, list(members.values()), layout)

            trainer = Trainer(self.config, dataset, engine)
            saved_at = time.monotonic()
            unsaved = any(members[member.key].status != member.status for member in stored)
            observe([members[key] for key in self.plan])
            try:
                for moved in train_members(trainer, list(members.values()), waiting, workers):
                    members.update({m.key: self._as_kept(m) for m in moved if m.key in waiting})
                    unsaved = True
                    observe([members[key] for key in self.plan])
                    if time.monotonic() - saved_at > SAVE_SECONDS:
                        save()
                        saved_at, unsaved = time.monotonic(), False
            finally:
                if unsaved:
                    save()
            if self.config.tensorboard:
                curves.write(self.folder.path, list(members.values()))

    def _planned(self, members: list[Member]) -> list[Member]:
        return [member for member in members if member.key in self.plan]

    def _as_kept(self, member: Member) -> Member:
        keep = self.save_weights or member.status == "unfinished"
        return member if keep else dataclasses.replace(member, weights=None)

    def _open(self, layout: Layout) -> tuple[Header, Dataset]:
        if self.folder.holds_run():
            header = self._matching_header()
            return header, assembly.stored_dataset(self.folder, header, self.config)
        dataset = assembly.new_dataset(self.config)
        digest = splits.digest(dataset.splits)
        header = Header(
            config=self.config,
            identity=identity(self.config),
            strings_digest=digest,
            splits=dataset.records,
            parameters=layout.size,
            versions=_versions(),
            shapes=layout.shapes,
        )
        self.folder.create(header, splits.to_arrays(dataset.splits))
        return header, dataset

    def _matching_header(self) -> Header:
        header = self.folder.header()
        differences = _differences(header.identity, identity(self.config))
        data_differences = _differences(
            settings(header.config, "data"), settings(self.config, "data")
        )
        # Other settings may draw the same strings; the same settings keep the stored strings.
        if (data_differences or self.config.data) and not differences:
            drawn = assembly.new_dataset(self.config).splits
            stored = dataclasses.replace(header.config, model=self.config.model)
            same_model = assembly.model_of(self.config) == assembly.model_of(stored)
            if splits.digest(drawn) != header.strings_digest or not same_model:
                differences = data_differences or [f"the strings in {self.config.data} differ"]
        if differences:
            raise UsageError(
                f"{self.folder.path} holds a different run ({'; '.join(differences)}). "
                "Choose another --out."
            )
        return header


def _differences(stored: dict, asked: dict) -> list[str]:
    def shown(values: dict, name: str) -> object:
        return values.get(name, SETTINGS[name].default if name in SETTINGS else None)

    return [
        f"{name} is {shown(stored, name)} there and {shown(asked, name)} here"
        for name in stored | asked
        if stored.get(name) != asked.get(name)
    ]


def _versions() -> dict[str, str]:
    libraries = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
    versions = {name: importlib.metadata.version(name) for name in libraries}
    return {"jflt": __version__, "python": platform.python_version(), **versions}
