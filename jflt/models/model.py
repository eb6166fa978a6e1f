"""What every model's Flax module has, and how one holds its interchangeable parts."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import flax.linen as nn
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, Int

from jflt.tasks.objectives import Objective
from jflt.tasks.task import Batch

FOR_LOSS = "for_loss"
STATE = "member_state"  # This collection holds a custom model's state, as the one vector `packed`.

_Module = TypeVar("_Module", bound=nn.Module, covariant=True)


class Stepper(NamedTuple):
    """Runs a model one position at a time, from a state that holds all that it has read."""

    first: Int[Array, " batch"]  # Each row's first step reads the token at this position.
    state: Any
    # It takes the state and each row's next token, and gives the state and [batch, columns] logits.
    step: Callable[[Any, Int[Array, " batch"]], tuple[Any, Array]]


class Model(nn.Module):
    """The definition of a model. A subclass gives `__call__`."""

    vocabulary: int
    columns: int
    max_length: int  # It takes at most this many tokens, or any number if this is 0.
    calls_pytorch: ClassVar[bool] = False

    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        raise NotImplementedError

    @property
    def attention_maps(self) -> int:
        """Counts the [time, time] arrays that `activations` gives for a string, if known."""
        return 0

    @nn.nowrap
    def padding_limit(self, tokens: int) -> int:
        """Says how far an input of this many tokens may be padded; 0 is no limit."""
        return self.max_length

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        """Begins to decode rows that end at their separator, and are padded to their full width.

        A model without a cache gives None, and is run on whole rows again and again.
        """
        return None

    @nn.nowrap
    def training_losses(
        self, objective: Objective, logits: Array, batch: Batch, sown: Any, key: Array
    ) -> Float[Array, "batch time"]:
        """Gives what training lowers. `sown` is what the model put in the collection `FOR_LOSS`."""
        return objective.training_losses(logits, batch.targets)

    @nn.nowrap
    def tie_initial(self, params: dict[str, Any]) -> dict[str, Any]:
        """Makes some initial weights copies of others."""
        return params

    @nn.nowrap
    def state_shapes(self) -> dict[str, tuple[int, ...]]:
        """Describes what a member keeps beside its parameters. Only custom models have any."""
        return {}

    @nn.nowrap
    def default_state(self) -> np.ndarray:
        """Gives the state that goes with weights which were stored without any."""
        return np.zeros(0, np.float32)

    @nn.nowrap
    def constant_state(self) -> dict[str, np.ndarray]:
        """Gives the entries of the state that are not random, and not known to change."""
        return {}

    @nn.nowrap
    def writes_buffers(self) -> bool:
        """Says whether this is a PyTorch module that changes what it holds when it runs."""
        return False

    @nn.nowrap
    def require_state_kept(self) -> None:
        """Raises a UsageError if training has changed something that no member stores."""

    @nn.nowrap
    def marked_no_decay(self, names: Sequence[str]) -> set[str]:
        """Picks the parameters that weight decay must skip, although they look like matrices.

        Among the built-in models these are stacks of vectors: Transformer-XL's two biases for
        each head, and the gains of the tensorized Transformer's cores.
        """
        return {name for name in names if name.rpartition("/")[2] in ("u", "v", "cores")}

    @nn.nowrap
    def activations(self, variables: Any, tokens: Array, lengths: Array) -> dict[str, Array]:
        """Gives what the layers sow: [features, batch, time], or [heads, batch, queries, keys]."""
        _, state = self.apply(variables, tokens, lengths, train=False, mutable="intermediates")
        sown = flatten_dict(state.get("intermediates", {}))
        return {f"{path[0]}/{path[-1]}": value for path, (value,) in sown.items()}


@dataclasses.dataclass(frozen=True)
class Part(Generic[_Module]):
    """A module's class with some of its fields. Unlike a `partial`, equal parts are equal."""

    module: type[_Module]
    fields: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, module: type[_Module], values: Mapping[str, Any]) -> "Part[_Module]":
        """Keeps the values that the module has fields for, so that no other makes it recompile."""
        names = (field.name for field in dataclasses.fields(module))
        return cls(module, tuple((name, values[name]) for name in names if name in values))

    def having(self, **more: Any) -> "Part[_Module]":
        return Part(self.module, (*self.fields, *more.items()))

    def __call__(self, **more: Any) -> _Module:
        return self.module(**dict(self.fields) | more)
