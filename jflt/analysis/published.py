"""The scores that Bhattamishra et al. (2020) published; third_party/README.md has the source."""

import csv
import functools
from pathlib import Path
from typing import Any, NamedTuple

from jflt.languages.catalogue import PAPER
from jflt.runs.config import Config
from jflt.runs.experiment import Experiment, resolve

FILE = Path(__file__).with_name("published.csv")


class Published(NamedTuple):
    """One model's scores on one language. An empty `pos` or `layers` stands for any."""

    model: str
    pos: str  # Schemes that the paper pools are joined by a plus.
    layers: str
    accuracies: list[float]  # They are fractions, one for each bin.

    @property
    def label(self) -> str:
        pos = self.pos and f"pos {self.pos.replace('+', ' or ')}"
        return ", ".join(filter(None, (self.model, pos, self.layers and f"layers {self.layers}")))

    def covers(self, experiment: Experiment) -> bool:
        model = experiment.model
        return (
            self.model == model.spec.name
            and (not self.pos or model.pos in self.pos.split("+"))
            and self.layers in ("", str(model.layers))
        )


@functools.cache
def cells() -> list[dict[str, Any]]:
    """Gives a record for each cell of the paper's tables, with its accuracy in percent."""
    with FILE.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [row | {"bin": int(row["bin"]), "accuracy": float(row["accuracy"])} for row in rows]


def published_for(experiment: Experiment) -> list[Published]:
    """Gives the paper's models on this language, if it set the same task at the same lengths."""
    name = experiment.task.language.fingerprint
    if name not in PAPER or _question(experiment) != _question(resolve(Config(name))):
        return []
    found: dict[tuple[str, str, str], list[float]] = {}
    for cell in (cell for cell in cells() if cell["language"] == name):
        key = cell["model"], cell["pos"], cell["layers"]
        found.setdefault(key, []).append(cell["accuracy"] / 100)
    return [Published(*key, accuracies) for key, accuracies in found.items()]


def _question(experiment: Experiment) -> tuple:
    task, data = experiment.task, experiment.data
    return task.name, task.outputs.names, data.windows, data.sampler, data.path
