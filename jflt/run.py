"""A trained ensemble, opened from its folder."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jflt import assembly, parsing, reopening
from jflt.architectures.naming import fingerprint_of
from jflt.architectures.own import OwnModel
from jflt.config import Config, resolve
from jflt.data import splits
from jflt.data.dataset import Dataset
from jflt.errors import UsageError, choose
from jflt.languages.language import Language
from jflt.member import Member
from jflt.network import Network
from jflt.parsing import Record
from jflt.runs.folder import RunFolder
from jflt.training import scoring

_WEIGHTS = ("selected", "final")


class Run:
    """Made by `jflt.train` and `jflt.restore`. It holds all that it needs from the folder.

    `member` counts from 0, in the order of `result["members"]`. `weights` is "selected", the epoch
    that did best on the validation split, or "final".
    """

    def __init__(
        self,
        folder: RunFolder,
        engine: str = "auto",
        lang: Language | None = None,
        model: Any = None,
    ) -> None:
        header = folder.header()
        if lang is not None and lang != header.config.language:
            raise UsageError(f"{folder.path} was trained on another language than this {lang}.")
        trained = header.config.model
        self._layout = reopening.layout_in(header)
        self._members = folder.members(self._layout)
        self._splits = assembly.stored_splits(folder, header)
        self.folder = folder.path
        self.config: Config = dataclasses.replace(
            header.config_of(self._members),
            lang=lang or header.config.lang,
            model=reopening.model_for(trained, model),
            engine=engine,
            out=str(folder.path),
        )
        self._task = assembly.task_of(self.config)
        self.language: Language = self._task.language
        self.columns: tuple[str, ...] = self._task.columns
        self.result: Record = header.summarize(self._members)
        self._trusted_code = fingerprint_of(trained)
        self._follow_code()

    def __repr__(self) -> str:
        return f"jflt.restore({str(self.folder)!r})"

    def scores(self) -> list[Record]:
        """A record for each member, choice of weights and scored split."""
        return [
            {**self._labels(index), "weights": weights, "split": split, **score}
            for index, member in enumerate(self.result["members"])
            for weights, by_split in member["scores"].items()
            for split, score in by_split.items()
        ]

    def history(self) -> list[Record]:
        """A record for each member, epoch and scored split."""
        return [
            {**self._labels(index), "epoch": number, "step": epoch["step"]}
            | {"train_loss": epoch["train_loss"], "split": split, **score}
            for index, member in enumerate(self._members)
            for number, epoch in enumerate(member.history, start=1)
            for split, score in epoch["scores"].items()
        ]

    def params(self, member: int = 0, weights: str = "selected") -> dict[str, Any]:
        """The Flax parameters, as nested dictionaries of NumPy arrays."""
        return self._layout.to_tree(self._flat(member, weights).copy())

    def predict(
        self, strings: Iterable[Iterable[str]], member: int = 0, weights: str = "selected"
    ) -> list[np.ndarray]:
        """For each string, [time, columns] probabilities that each column is legal next."""
        network = self._network(member, weights)
        return network.predict(network.encode(strings))

    def activations(
        self, string: Iterable[str], member: int = 0, weights: str = "selected"
    ) -> dict[str, np.ndarray]:
        """What each layer computes on one string, by name; see docs/analysis.md."""
        network = self._network(member, weights)
        return network.activations(network.encode([string]))[0]

    def evaluate(
        self,
        bins: Any = None,
        *,
        test_size: int | None = None,
        sampler: str | None = None,
        data_seed: int | None = None,
        weights: str = "selected",
    ) -> list[Record]:
        """Scores each member that has weights on new bins, apart from what it has seen.

        What is not given is as in the run; if nothing is, these are the run's own bins.
        """
        weights = choose("weights", weights, _WEIGHTS)
        given = {"bins": bins, "test_size": test_size, "sampler": sampler, "data_seed": data_seed}
        changes: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None
        }
        if changes and bins is None and self.config.data:
            raise UsageError("this run's bins are its files'; give --bins to sample new ones.")
        config = resolve(dataclasses.replace(self.config, **changes))
        kept = [index for index, member in enumerate(self._members) if member.weights] or [0]
        network = self._network(kept[0], weights)
        network.require_length(assembly.longest_length(config))
        engine = network.engine(config.loss)
        seen, own = self._splits[:2], self._splits[2:]
        tests = splits.draw_bins(config, seen) if changes else own
        dataset, records = Dataset(self._task, tests), splits.describe([*seen, *tests])[2:]
        found = []
        for index in kept:
            scores = scoring.score_one(engine, dataset, self._flat(index, weights))
            for record in records:
                about = {key: record[key] for key in ("lengths", "strings", "shared", "topped_up")}
                labels = {**self._labels(index), "weights": weights, "split": record["name"]}
                found.append(labels | about | scores[record["name"]])
        return found

    def _labels(self, index: int) -> Record:
        return {"member": index, "seed": self._members[index].seed, "lr": self._members[index].lr}

    def _member(self, index: int) -> Member:
        if not self._members:
            raise UsageError(f"nothing has been trained in {self.folder} yet; run train again.")
        return self._members[parsing.integer("member", index, 0, len(self._members) - 1)]

    def _network(self, index: int, weights: str) -> Network:
        params = self._flat(index, weights)
        self._follow_code()
        return Network(self._task, assembly.model_of(self.config), params, self.config.engine)

    def _follow_code(self) -> None:
        """A user's code may differ from what trained the run, and change again while it is open."""
        if isinstance(self.config.model, OwnModel):
            now = self.config.model.as_it_is_now()
            if now.fingerprint != self._trusted_code:
                config = dataclasses.replace(self.config, model=now)
                reopening.require_same_behaviour(config, self._layout, self._members, self._splits)
                self.config, self._trusted_code = config, now.fingerprint

    def _flat(self, index: int, weights: str) -> np.ndarray:
        stored = self._member(index).weights
        if stored is None:
            raise UsageError(
                f"{self.folder} has no weights for member {index}: it has not started, or they "
                "were dropped by --nosave_weights. Train it into another --out."
            )
        selected = choose("weights", weights, _WEIGHTS) == "selected"
        return stored.selected if selected else stored.latest
