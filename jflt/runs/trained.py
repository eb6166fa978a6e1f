"""All that a run folder holds, read once. `Run` is its public face."""

import dataclasses
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError, choose
from jflt._base.parsing import Record
from jflt.data.cutting import cut_into_bins
from jflt.data.dataset import Dataset
from jflt.data.drawing import draw_bins
from jflt.data.spec import DataSpec
from jflt.data.splits import Splits
from jflt.languages.definitions import without_code
from jflt.languages.language import Language
from jflt.models.catalogue import find_model
from jflt.models.parameters import Layout, layout_of
from jflt.runs import reopening
from jflt.runs.experiment import Experiment, resolve_stored
from jflt.runs.storage import results
from jflt.runs.storage.folder import RunFolder
from jflt.training import scoring
from jflt.training.member import Member
from jflt.training.network import Network

WEIGHTS = ("selected", "final")


class TrainedRun:
    def __init__(self, folder: RunFolder, engine: str, lang: Language | None, model: Any) -> None:
        header = folder.header()
        stored = header.experiment
        if lang is not None and without_code(lang) != without_code(stored.task.language):
            raise UsageError(f"{folder.path} was trained on another language than this {lang}.")
        self.path = folder.path
        self.layout = Layout.of(header.shapes) if header.shapes else layout_of(stored.module())
        self.members = folder.members(self.layout)
        self.layout = dataclasses.replace(self.layout, state=folder.state_layout())
        self.splits = folder.splits(header)
        self.result = results.summarize(header, self.members)
        config = dataclasses.replace(
            header.config_of(self.members),
            lang=lang or stored.config.lang,
            model=stored.model.spec.reopened(None if model is None else find_model(model)),
            engine=engine,
            out=str(folder.path),
        )
        self.experiment = resolve_stored(config)
        self._stored, self._trusted_code = stored, _code_of(stored)
        # A custom model that was not named is looked at only when it is first used.
        if model is not None or not stored.model.spec.is_code:
            self._check_code()

    def member(self, index: int) -> Member:
        if not self.members:
            raise UsageError(f"nothing has been trained in {self.path} yet; run train again.")
        return self.members[parsing.integer("member", index, 0, len(self.members) - 1)]

    def best_member(self) -> int:
        """Chooses on validation alone."""
        members, merit = self.result["members"], self.experiment.recipe.selection.merit
        scored = {i: own["scores"]["selected"] for i, own in enumerate(members) if own["scores"]}
        return max(scored, key=lambda index: merit(scored[index]), default=0)

    def labels(self, index: int) -> Record:
        return {"member": index, "seed": self.members[index].seed, "lr": self.members[index].lr}

    def flat_params(self, index: int, weights: str) -> np.ndarray:
        stored = self.member(index).weights
        if stored is None:
            raise UsageError(
                f"{self.path} has no weights for member {index}: it has not started, or they "
                "were dropped by --nosave_weights. Train it into another --out."
            )
        selected = choose("weights", weights, WEIGHTS) == "selected"
        return stored.selected if selected else stored.latest

    def network(self, index: int, weights: str = "selected", head: str | None = None) -> Network:
        params = self.flat_params(index, weights)
        # A notebook may redefine a user's code at any time, so it is looked at for each use.
        e = self.experiment
        model = dataclasses.replace(e.model, spec=e.model.spec.current())
        self.experiment = dataclasses.replace(e, model=model)
        self._check_code()
        tasks = {task.language.name: task for task in (e.task, *e.task.companions)}
        task = e.task if head is None else tasks[choose("head", head, tasks)]
        return Network(task, self.experiment.module(), params, e.execution.engine)

    def evaluate(self, data: DataSpec | None, weights: str) -> list[Record]:
        """Scores each member that has weights on the bins of `data`, or else on the run's own."""
        task, seen = self.experiment.task, self.splits.seen
        kept = [index for index, member in enumerate(self.members) if member.weights] or [0]
        network = self.network(kept[0], weights)
        network.require_length((data or self.experiment.data).longest)
        engine = network.engine()
        if data is None:
            tests = self.splits.tests
        elif data.path and not task.language.is_known:  # Nothing could label new strings.
            tests = cut_into_bins(self.splits.tests, task.file_labels, data.bins, data.test_size)
        else:
            tests = draw_bins(task, data, seen)
        dataset = Dataset(task, Splits(tests))
        described = Splits([*seen, *tests]).describe(self.splits.kept_out)
        records = [record for record in described if record["role"] == "test"]
        found = []
        for index in kept:
            scores = scoring.score_one(engine, dataset, self.flat_params(index, weights))
            for record in records:
                about = {key: record[key] for key in ("lengths", "strings", "shared", "topped_up")}
                name = record["name"]
                labels = self.labels(index) | {"weights": weights, "split": name}
                found.append(labels | about | scores[name] | dataset.baselines[name])
        return found

    def _check_code(self) -> None:
        if (code := _code_of(self.experiment)) != self._trusted_code:
            reopening.require_same_behaviour(
                self._stored, self.experiment, self.layout, self.members, self.splits
            )
            self._trusted_code = code


def _code_of(experiment: Experiment) -> tuple[str, str]:
    return experiment.model.spec.fingerprint, experiment.task.language.fingerprint
