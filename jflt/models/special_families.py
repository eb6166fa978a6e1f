"""The specs of the models whose limits or costs are not those of their family."""

import dataclasses
from typing import TYPE_CHECKING, Any

from jflt._base.errors import ImpossibleConfigError
from jflt.models.families import EncoderDecoderSpec, RecurrentSpec, TransformerSpec
from jflt.models.spec import BoundModel, Shape
from jflt.tasks.objectives import Sigmoids, Softmax
from jflt.tasks.task import Needs, Task

if TYPE_CHECKING:
    from jflt.models.model import Model

TENSORIZED_LONGEST = 1_000


class TensorizedSpec(TransformerSpec):
    def _stack(self, shape: Shape, bound: BoundModel, mixer: str) -> dict[str, Any]:
        if (longest := shape.lengths.longest) > TENSORIZED_LONGEST:
            raise ImpossibleConfigError(
                f"tensorized keeps a row of weights in memory for each pair of positions, and "
                f"takes at most {TENSORIZED_LONGEST:,} tokens, not {longest:,}; use shorter bins."
            )
        return super()._stack(shape, bound, mixer) | {"max_length": longest}

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        return 4 * bound.d_model**2


class EvolvedSpec(EncoderDecoderSpec):
    """A transduction takes both cells, and any other task one of them."""

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        if shape.answering:
            return super().build(shape, bound)
        return TransformerSpec.build(self, shape, bound)

    def _values(self, shape: Shape, bound: BoundModel) -> dict[str, Any]:
        return super()._values(shape, bound) | {"pre_norm": True, "merged_attention": False}

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        return 40 * bound.d_model + 9 * (bound.d_ffn or 0)


class DialogueSpec(TransformerSpec):
    def check_task(self, bound: BoundModel, task: Task) -> None:
        super().check_task(bound, task)
        if task.objective != Softmax() and not isinstance(task.objective, Sigmoids):
            raise ImpossibleConfigError(
                "dialogue trains with its own similarity loss, so it takes no --task=lm, no "
                "auxiliary loss, no label smoothing and no further languages."
            )


class DeltaNetSpec(TransformerSpec):
    @property
    def has_scores(self) -> bool:
        return False

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        products = self._options(bound)["products"]
        return products * bound.d_model * (16 + training * 2 * bound.d_model // bound.heads)


class LoopedSpec(TransformerSpec):
    def check_task(self, bound: BoundModel, task: Task) -> None:
        super().check_task(bound, task)
        options = self._options(bound)
        if options["loops_per_symbol"] and options["halting"]:
            raise ImpossibleConfigError("looped takes either loops_per_symbol or halting.")
        if options["loops_per_symbol"] and task.needs is Needs.CAUSAL:
            raise ImpossibleConfigError(
                "loops_per_symbol would tell each position where the string ends; it is for "
                "--task=classify without auxiliary losses, and for transductions."
            )

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        options = self._options(bound)
        return training * (options["loops"] + options["loops_per_symbol"] * time) * bound.d_model


@dataclasses.dataclass(frozen=True, eq=False)
class MemorySpec(RecurrentSpec):
    """The gradient keeps what each action would leave of the memory, at every position."""

    actions: int = 3

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        options = self._options(bound)
        memory = self.actions * options.get("tape_size", time) * options["cell_size"]
        return memory if training else -(-memory // time)
