"""The scores that Bhattamishra et al. (2020) published, to show beside a run's results.

published.csv has one line for each cell of the paper's tables; third_party/README.md has the
source. A published score is shown only if the run set the same task at the same lengths.
"""

import csv
import functools
from pathlib import Path
from typing import Any, NamedTuple

from jflt.languages.catalogue import PAPER
from jflt.runs.config import Config
from jflt.runs.experiment import Experiment, resolve

FILE = Path(__file__).with_name("published.csv")


class Published(NamedTuple):
    """The paper's scores for one model on one language.

    Attributes:
        model: The model's name in jflt.
        pos: Its positional scheme. Schemes that the paper pools are joined by a plus, and an empty
            string stands for any.
        layers: Its number of layers. An empty string stands for any.
        accuracies: A fraction for each bin.
    """

    model: str
    pos: str
    layers: str
    accuracies: list[float]

    @property
    def label(self) -> str:
        parts = [self.model]
        if self.pos:
            parts.append(f"pos {self.pos.replace('+', ' or ')}")
        if self.layers:
            parts.append(f"layers {self.layers}")
        return ", ".join(parts)

    def covers(self, experiment: Experiment) -> bool:
        """Says whether the experiment's model is one that these scores are about."""
        model = experiment.model
        return (
            self.model == model.spec.name
            and (not self.pos or model.pos in self.pos.split("+"))
            and self.layers in ("", str(model.layers))
        )


@functools.cache
def cells() -> list[dict[str, Any]]:
    """Returns a record for each cell of the paper's tables, with its accuracy in percent."""
    with FILE.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [row | {"bin": int(row["bin"]), "accuracy": float(row["accuracy"])} for row in rows]


def published_for(experiment: Experiment) -> list[Published]:
    """Returns the paper's models on this language, if it set the same task at the same lengths."""
    name = experiment.task.language.fingerprint
    if name not in PAPER or _task_and_data(experiment) != _task_and_data(resolve(Config(name))):
        return []
    found: dict[tuple[str, str, str], list[float]] = {}
    for cell in (cell for cell in cells() if cell["language"] == name):
        key = cell["model"], cell["pos"], cell["layers"]
        found.setdefault(key, []).append(cell["accuracy"] / 100)
    return [Published(*key, accuracies) for key, accuracies in found.items()]


def _task_and_data(experiment: Experiment) -> tuple:
    """Returns what two experiments must share for their scores to be comparable."""
    task, data = experiment.task, experiment.data
    return task.name, task.outputs.names, data.windows, data.sampler, data.path
