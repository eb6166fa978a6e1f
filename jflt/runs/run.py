"""A trained ensemble as users meet it."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jflt._base import parsing, tables
from jflt._base.errors import UsageError, choose
from jflt._base.parsing import Record
from jflt._base.text import shown_score, window
from jflt.languages.language import Language
from jflt.runs.config import Config, parse_setting
from jflt.runs.storage.folder import RunFolder
from jflt.runs.trained import WEIGHTS, TrainedRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run:
    """A trained ensemble, made by `jflt.train` or `jflt.restore`.

    It holds all that it needs from its folder. In its methods, `member` counts from 0 in the order
    of `result["members"]`, and `weights` is "selected", the epoch that did best on the validation
    split, or "final".

    Attributes:
        config: What was trained, with every default filled in.
        language: The language, which for a file's own labels has only an alphabet.
        columns: The names of the model's outputs.
        result: The document that `result.json` holds; docs/run-folders.md lists its fields.
        folder: The path of the run folder.
    """

    def __init__(
        self,
        folder: RunFolder,
        engine: str = "auto",
        lang: Language | None = None,
        model: Any = None,
    ) -> None:
        self._trained = trained = TrainedRun(folder, engine, lang, model)
        self.folder = trained.path
        self.config: Config = trained.experiment.config
        self.language: Language = self.config.language
        self.columns: tuple[str, ...] = trained.experiment.task.columns
        self.result: Record = trained.result

    def __repr__(self) -> str:
        return f"jflt.restore({str(self.folder)!r})"

    def figure(self, member: int | None = None) -> "Figure":
        """Draws a member's loss and accuracy while it trained.

        Args:
            member: Which member, by default the best on validation.

        Returns:
            A matplotlib figure, for you to change or to save.

        Raises:
            UsageError: There is no such member.
        """
        from jflt._base import drawing
        from jflt.runs.learning_curves import learning_curves

        index = self._trained.best_member() if member is None else member
        epoch = self._trained.member(index).selected_epoch
        history = [record for record in self.history() if record["member"] == int(index)]
        with drawing.style():
            return learning_curves(history, self.result["splits"], epoch)

    def _repr_html_(self) -> str:
        from jflt._base import drawing

        model, about = self._trained.experiment.model, ("seed", "lr", "status")
        windows = [window(own["lengths"]) for own in self.result["splits"] if own["role"] == "test"]

        def test_scores(member: Record) -> list[Record]:
            return list(member["scores"].get("selected", {}).values())[1:]  # Validation is first.

        rows = [
            [index, *map(own.get, about), *map(shown_score, test_scores(own))]
            for index, own in enumerate(self.result["members"])
        ]
        text = f"{self.language.name}: {model.spec} ({model.summary}). Percent of strings right."
        shown = tables.html_paragraphs([text]) + tables.html(["member", *about, *windows], rows)
        return shown + (drawing.inline(self.figure()) if self.history() else "")

    def member(self, seed: int | None = None, lr: float | None = None) -> int:
        """Finds a member by its seed and its rate. Either may be left out if the other decides.

        Args:
            seed: The member's seed.
            lr: Its learning rate.

        Returns:
            Its number, which the other methods take as `member`.

        Raises:
            UsageError: No member matches, or several do.
        """
        wanted: dict[str, float] = {} if seed is None else {"seed": parsing.seed("seed", seed)}
        wanted |= {} if lr is None else {"lr": parsing.number("lr", lr)}
        members = self.result["members"]
        found = [index for index, own in enumerate(members) if wanted.items() <= own.items()]
        if len(found) != 1:
            asked = " and ".join(f"{name} {value}" for name, value in wanted.items()) or "any seed"
            listed = "; ".join(f"seed {m['seed']}, lr {m['lr']}" for m in members[:8])
            raise UsageError(
                f"{self.folder} has {len(found) or 'no'} members with {asked}; give the seed and "
                f"the rate of one. It holds: {listed}{'; ...' * (len(members) > 8)}."
            )
        return found[0]

    def scores(self) -> list[Record]:
        """Lists the stored scores.

        Returns:
            A flat record for each member, choice of weights and scored split. `shared` counts the
            split's strings that an earlier split, such as the training set, has too.
        """
        shared = self._shared()
        return [
            {**self._trained.labels(index), "weights": weights, "split": split, **score}
            | {"shared": shared[split]}
            for index, member in enumerate(self.result["members"])
            for weights, by_split in member["scores"].items()
            for split, score in by_split.items()
        ]

    def history(self) -> list[Record]:
        """Lists the scores after every epoch.

        Returns:
            A flat record for each member, epoch and scored split, with `shared` as in `scores`.
        """
        shared = self._shared()
        return [
            {**self._trained.labels(index), "epoch": number, "step": epoch["step"]}
            | {"train_loss": epoch["train_loss"], "split": split, **score, "shared": shared[split]}
            for index, member in enumerate(self._trained.members)
            for number, epoch in enumerate(member.history, start=1)
            for split, score in epoch["scores"].items()
        ]

    def params(self, member: int = 0, weights: str = "selected") -> dict[str, Any]:
        """Copies a member's parameters.

        Args:
            member: Which member.
            weights: "selected" or "final".

        Returns:
            The Flax parameters, as nested dictionaries of NumPy arrays.

        Raises:
            UsageError: There is no such member, or it has no weights.
        """
        return self._trained.layout.to_tree(self._trained.flat_params(member, weights).copy())

    def predict(
        self,
        strings: Iterable[Iterable[str]],
        member: int = 0,
        weights: str = "selected",
        *,
        head: str | None = None,
    ) -> list[np.ndarray]:
        """Runs a member on some strings.

        Args:
            strings: A list in which each is a `str` or a sequence of symbols.
            member: Which member.
            weights: "selected" or "final".
            head: One of the languages that `also` named, in place of the run's own.

        Returns:
            For each string, a [time, columns] array of probabilities with a row after each symbol.
            A classifier's answer is the last row, which it has for the empty string too.
            A transduction has a row for each position of the answer that the member gives.
            For `masked` and `permuted`, a row is what it says with that one symbol hidden.

        Raises:
            UsageError: A symbol is unknown, a string is longer than the model's positions, the
                member has no weights, or the model is code that was not named.
        """
        network = self._trained.network(member, weights, head)
        return network.predict(network.encode(strings))

    def generate(
        self, strings: Iterable[Iterable[str]], member: int = 0, weights: str = "selected"
    ) -> list[tuple[str, ...]]:
        """Has a member of a transduction answer some inputs, without seeing the true answers.

        It chooses the likeliest symbol at each position, until it chooses END or reaches the
        task's limit for an input of that length.

        Args:
            strings: A list in which each is a `str` or a sequence of symbols.
            member: Which member.
            weights: "selected" or "final".

        Returns:
            For each input, the symbols of the answer, without END.

        Raises:
            UsageError: As for `predict`, or the run is not a transduction.
        """
        network = self._trained.network(member, weights)
        answers = network.answers(network.encode(strings))
        return [tuple(self.columns[column] for column in answer) for answer in answers]

    def activations(
        self, string: Iterable[str], member: int = 0, weights: str = "selected"
    ) -> dict[str, np.ndarray]:
        """Looks inside a member while it reads one string.

        Args:
            string: A `str` or a sequence of symbols.
            member: Which member.
            weights: "selected" or "final".

        Returns:
            What each layer computes, under the names of docs/analysis.md.

        Raises:
            UsageError: As for `predict`, or the attention weights would not fit in memory.
        """
        network = self._trained.network(member, weights)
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
        """Scores each member that has weights on new strings, apart from those that it has seen.

        What is not given is as in the run. If nothing is, these are the run's own bins.
        A run on a file's own labels has no new strings, so there `bins` cut its test strings.

        Args:
            bins: Windows of lengths, such as "101-200,901-1000".
            test_size: How many strings each bin has at most.
            sampler: As for `Language.sample`.
            data_seed: Fixes the strings.
            weights: "selected" or "final".

        Returns:
            A flat record for each member and bin.

        Raises:
            UsageError: A bin has no member or is longer than the model's positions, or the run has
                no machine to label new strings.
        """
        weights = choose("weights", weights, WEIGHTS)
        given = {"bins": bins, "test_size": test_size, "sampler": sampler, "data_seed": data_seed}
        changes = {n: parse_setting(n, value) for n, value in given.items() if value is not None}
        if not changes:
            return self._trained.evaluate(None, weights)
        experiment = self._trained.experiment
        if bins is None and experiment.data.path:
            raise UsageError("this run's bins are its files'; give --bins to sample new ones.")
        seed = changes.pop("data_seed", experiment.data.seed)
        data = dataclasses.replace(experiment.data, seed=seed, **changes)
        experiment.task.check_windows(data.bins)
        return self._trained.evaluate(data, weights)

    def _shared(self) -> dict[str, int]:
        return {split["name"]: split["shared"] for split in self.result["splits"]}


def trained_of(run: Run) -> TrainedRun:
    return run._trained  # noqa: SLF001 (a method would be part of the public interface)
