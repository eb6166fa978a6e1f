"""The recipe: the hyperparameters that all the members of a run share.

The optimisers and the schedules are named here, so that the command line can list them without
importing JAX. `optimizers.py` computes them.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jflt._base.containers import Registry
from jflt.data.dataset import Dataset
from jflt.data.fresh import Draws, Fresh, Resampled
from jflt.data.sources import Epochs, InTurn, Source
from jflt.training.selection import Selection

DECAYING = ("cosine", "linear")  # These schedules fall to 0, and so depend on the run's length.
SCHEDULES = ("constant", *DECAYING, "inverse_sqrt")
DEFAULT_WARMUP = {"inverse_sqrt": 4_000}  # These are the warm-up steps of Vaswani et al. (2017).


@dataclasses.dataclass(frozen=True)
class UpdateRule:
    """An optimiser that `--optimizer` can name.

    Attributes:
        name: The name of the function in Optax.
        arguments: What that function is given besides the learning rate.
        weight_decay: The default weight decay, or None if the rule takes none.
    """

    name: str
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    weight_decay: float | None = None


OPTIMIZERS = Registry(
    # This is PyTorch's RMSprop. With its default arguments, Optax's is a different optimiser.
    UpdateRule("rmsprop", {"decay": 0.99, "eps": 1e-8, "eps_in_sqrt": False}),
    UpdateRule("adam"),
    UpdateRule("adamw", weight_decay=0.01),
    UpdateRule("sgd"),
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a model is trained, apart from its learning rate and its seed.

    Attributes:
        batch_size: The strings in one step.
        optimizer: A name in `OPTIMIZERS`.
        weight_decay: The weight decay, or None if the optimiser takes none.
        clip: The largest global norm that a gradient may have, or None for no clipping.
        schedule: A name in `SCHEDULES`.
        warmup: The steps over which the learning rate first rises.
        span: The length of the run in epochs or steps, if the learning rate or the strings'
            lengths depend on it. Otherwise it is None.
        selection: How the best evaluation is chosen, and when a member stops.
        shuffle_seed: Shuffles the strings anew for each epoch. With None, their order is fixed.
        draws: How each step's batch is drawn, or None for passes over fixed strings.
        eval_every: The steps between evaluations, where there are no such passes.
        decays_every_weight: Whether weight decay also reaches biases, norms and decay rates. Runs
            that were begun with version 1 of the recipe did this, and resume in the same way.
    """

    batch_size: int
    optimizer: str
    weight_decay: float | None
    clip: float | None
    schedule: str
    warmup: int
    span: int | None
    selection: Selection
    shuffle_seed: int | None = None
    draws: Draws | None = None
    eval_every: int = 0
    decays_every_weight: bool = False

    def source(self, dataset: Dataset, *companions: Dataset) -> Source:
        """Gives the source of the training batches.

        Args:
            dataset: The run's dataset.
            companions: The datasets of the model's other heads, which take steps in turn with it.
        """
        if companions:
            sources = [self.source(each) for each in (dataset, *companions)]
            tasks = [each.task for each in (dataset, *companions)]
            return InTurn(sources, tasks, self.eval_every)
        if self.draws is None:
            return Epochs(dataset.training, self.batch_size, self.shuffle_seed)
        kind = Fresh if dataset.splits.train.is_fresh else Resampled
        return kind(dataset, self.draws, self.eval_every)

    def decay_steps(self, source: Source) -> int | None:
        """Gives the step at which the learning rate reaches 0, or None if it never does."""
        if self.span is None or self.schedule not in DECAYING:
            return None
        return self.span if self.draws else self.span * source.steps_per_evaluation
