"""jflt's own training and scoring, as work to be timed."""

from typing import Any

import jax
import numpy as np

from jflt.data.buckets import bucket_steps
from jflt.data.sources import Epochs
from jflt.models.parameters import initial_parameters
from jflt.runs.config import Config
from jflt.runs.experiment import resolve
from jflt.training import programs, scoring
from jflt.training.devices import Placement
from jflt.training.optimizers import Optimizer

TRANSFORMERS: list[dict[str, Any]] = [
    {"d_model": d, "heads": heads, "layers": layers}
    for d, heads, layers in ((4, 1, 1), (8, 1, 1), (8, 2, 2), (16, 2, 1), (32, 1, 1), (32, 4, 2))
]
LSTMS: list[dict[str, Any]] = [
    {"model": "lstm", "d_model": d, "layers": layers} for d, layers in ((8, 1), (32, 2))
]


def label(shape: dict[str, Any]) -> str:
    sizes = (f"{name[0]}={shape[name]}" for name in ("d_model", "heads", "layers") if name in shape)
    return " ".join([shape.get("model", "transformer"), *sizes])


class Subject:
    """The programs and arrays that `train` would use for this configuration."""

    def __init__(
        self, lang: str = "shuffle-2", members: int = 1, share: bool = True, **settings: Any
    ) -> None:
        experiment = resolve(Config(lang, lr=(0.001,), **settings))
        self.config, self.dataset = experiment.config, experiment.dataset()
        self.engine = experiment.engine()
        self.placement = Placement.for_engine(self.engine).on_one_device()
        self.params = initial_parameters(self.engine.model, 0)
        rows = self.dataset.training
        if not share:
            rows = rows._replace(carriers=np.arange(len(rows.carriers)))
        steps = Epochs(rows, self.config.batch_size).block(0)
        self.steps = len(steps.lengths)
        self._buckets = self.placement.share(bucket_steps(steps, self.engine.training_buckets))
        moments = Optimizer().initial_state(self.params)
        state = programs.TrainState(
            self.params, moments, np.float32(0.001), np.float32(0), np.uint32(0)
        )
        self._states = self.placement.stack([state], members)

    def train(self) -> Any:
        """Trains one epoch, always from the initial weights."""
        states = programs.train_steps(
            self.engine, Optimizer(), (), self._states, self._buckets, 0, 0, self.steps
        )
        return jax.block_until_ready(states)

    def score(self) -> Any:
        """Scores the validation split and every bin."""
        params = self._states.params
        return scoring.score(self.engine, self.placement, self.dataset, params, range(len(params)))

    def total_loss(self) -> float:
        """Sums the loss over every column and position of the scored splits."""
        (scores,), columns = self.score(), len(self.dataset.task.columns)
        return sum(
            scores[s.name]["loss"] * len(s.symbols) * columns for s in self.dataset.splits.scored
        )
