"""`Model`, the Flax module that every model is, and `Part`, which holds its swappable pieces.

The engines, the training loop and the analyses know a model only through `Model`. A new model needs
nothing but `__call__`, which maps tokens to logits. The other methods have defaults, and serve
decoding, special losses, and the state of custom models.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import flax.linen as nn
import numpy as np
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, Int

from jflt.models.activations import name_of
from jflt.tasks.objectives import Objective
from jflt.tasks.task import Batch

# These name two Flax collections. A model sows into the first what its `training_losses` needs
# beside the logits. The second holds a custom model's state, as the one vector `packed`.
FOR_LOSS = "for_loss"
STATE = "member_state"
READOUT = "readout_parts"  # This third collection receives a `Readout`; see `Model.offer_readout`.

_Module = TypeVar("_Module", bound=nn.Module, covariant=True)


class Stepper(NamedTuple):
    """Runs a model one position at a time, to generate an answer.

    Attributes:
        first: The position of the token that each row's first step must be given.
        state: The state before the first step. It comes to hold all that the model has read.
        step: Takes the state and each row's next token, and returns the next state and the logits,
            as [batch, columns].
    """

    first: Int[Array, " batch"]
    state: Any
    step: Callable[[Any, Int[Array, " batch"]], tuple[Any, Array]]


class Readout(NamedTuple):
    """A model's last layer and its input, from which an engine can compute some of the logits."""

    features: Float[Array, "features batch time"]
    kernel: Float[Array, "features columns"]
    bias: Float[Array, " columns"]


class Model(nn.Module):
    """A sequence model, which gives logits at every position. A subclass defines `__call__`.

    A subclass's further fields are filled in by name from the model's options and from the sizes
    `d_model`, `heads`, `layers` and `d_ffn`. Fields must be hashable, because compiled programs are
    cached by them.

    Attributes:
        vocabulary: The number of different tokens that it reads.
        columns: The number of logits at each position.
        max_length: The most tokens that it can read, or 0 if there is no limit.
        is_custom: Whether it runs a class that is not part of jflt.
        calls_pytorch: Whether it is the adapter of a PyTorch module.
        own_engine: If its loss and scores do not follow from its logits, the name of the engine
            that computes them; see `engines/choice.py`.
    """

    vocabulary: int
    columns: int
    max_length: int
    is_custom: ClassVar[bool] = False
    calls_pytorch: ClassVar[bool] = False
    own_engine: ClassVar[str | None] = None

    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        """Computes the logits of a batch.

        Args:
            tokens: The rows, each padded at its end. Token 0 is also a real symbol, so only
                `lengths` tells what is padding.
            lengths: The number of real tokens in each row.
            train: Whether this is a training step, in which dropout and other draws are on.

        Returns:
            The logits, with the columns last. Those in the padding are ignored, but must be finite.
        """
        raise NotImplementedError

    @property
    def attention_maps(self) -> int:
        """The number of [time, time] arrays that `activations` gives for a string, if known."""
        return 0

    @property
    def offers_readout(self) -> bool:
        """Whether its logits are those of the `Readout` that it offers, and its loss the task's."""
        return False

    @property
    def has_fixed_state(self) -> bool:
        """Whether its `stepper` does the same in rows of any width, with a state of one size.

        Such a model can be proved right at every length. Attention's cache grows with the row.
        """
        return False

    @nn.nowrap
    def offer_readout(self, features: Array, kernel: Array | None = None) -> None:
        """Sows a `Readout`, if an engine has asked for one. Call it after the layer `readout`.

        An engine that uses it ignores the logits, and XLA then leaves out their computation.

        Args:
            features: The input of that layer.
            kernel: Its kernel, if that is not among its parameters.
        """
        if self.is_mutable_collection(READOUT) and not self.is_initializing():
            params = self.variables["params"].get("readout", {})
            kernel = params["kernel"] if kernel is None else kernel
            bias = params.get("bias", np.zeros(self.columns, np.float32))
            self.sow(READOUT, "parts", Readout(features, kernel, bias))

    @nn.nowrap
    def pytorch_device(self) -> str | None:
        """Returns `cpu` or `cuda` for the adapter of a PyTorch module, which computes there."""
        return None

    @nn.nowrap
    def padding_limit(self, tokens: int) -> int:
        """Returns the width up to which a row of this many tokens may be padded, or 0 for any."""
        return self.max_length

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> Stepper | None:
        """Prepares to decode a batch one position at a time.

        Args:
            variables: The model's Flax variables.
            tokens: Rows that end at their separator, padded to their full width: [batch, time].

        Returns:
            None if the model has no cache. It is then run on whole rows again for each token.
        """
        return None

    @nn.nowrap
    def own_decoding(self, apply: Callable[..., Any], tokens: Array, stops: Array) -> Array | None:
        """Answers a batch of a transduction in the model's own way, if it has one.

        Args:
            apply: The model's `apply`, which already has the variables and any patch.
            tokens: The rows, each with its input and separator: [batch, time].
            stops: For each row, the position before which its answer must stop.

        Returns:
            The column that was chosen at each position of an answer, and -1 at all others, as
            [batch, time]. By default it is None, and the model is decoded from left to right.
        """
        return None

    @nn.nowrap
    def training_losses(
        self, objective: Objective, logits: Array, batch: Batch, sown: Any, key: Array
    ) -> Float[Array, "batch time"]:
        """Returns the loss at each position, which is by default that of the task.

        Args:
            objective: The task's loss.
            logits: The model's output for the batch.
            batch: The batch, with its targets.
            sown: What the model has put into the collection `FOR_LOSS` in this pass.
            key: A random key, for a loss that draws.
        """
        return objective.training_losses(logits, batch.targets)

    @nn.nowrap
    def tie_initial(self, params: dict[str, Any]) -> dict[str, Any]:
        """Returns the initial parameters, after making any of them copies of others."""
        return params

    @nn.nowrap
    def state_shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns the shapes of what a member keeps beside its parameters, by name.

        Only custom models have such state, and only they override this method and the next four.
        """
        return {}

    @nn.nowrap
    def default_state(self) -> np.ndarray:
        """Returns the state that goes with weights which were stored without any."""
        return np.zeros(0, np.float32)

    @nn.nowrap
    def constant_state(self) -> dict[str, np.ndarray]:
        """Returns the entries of the state that are not random, and not known to change."""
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
        """Runs a batch, and returns what the layers sow, under names such as `layer0/output`.

        Each array is [features, batch, time], or [heads, batch, queries, keys] for attention
        weights. A layer that runs several times shows its last.
        """
        _, state = self.apply(variables, tokens, lengths, train=False, mutable="intermediates")
        sown = flatten_dict(state.get("intermediates", {}))
        return {name_of(path): values[-1] for path, values in sown.items()}


@dataclasses.dataclass(frozen=True)
class Part(Generic[_Module]):
    """A module's class with some of its fields, to be built later.

    This is how a model holds a swappable piece, such as its kind of attention: the spec fills in
    the options, and the model adds the rest when it builds the piece for each layer. It is like
    `functools.partial`, but equal parts compare equal, so that equal models are compiled once.

        layer = Part.of(DiagonalLayer, {"negative_eigenvalues": True, "heads": 2})
        layer(width=8, train=False, name="layer0")  # `heads` is no field, and was dropped.

    Attributes:
        module: The class.
        fields: The fields that are known so far, as pairs of a name and a value.
    """

    module: type[_Module]
    fields: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, module: type[_Module], values: Mapping[str, Any]) -> "Part[_Module]":
        """Keeps the values that the class has fields for, so that no other makes it recompile."""
        names = (field.name for field in dataclasses.fields(module))
        return cls(module, tuple((name, values[name]) for name in names if name in values))

    def having(self, **more: Any) -> "Part[_Module]":
        """Returns a copy with further fields."""
        return Part(self.module, (*self.fields, *more.items()))

    def __call__(self, **more: Any) -> _Module:
        """Builds the module. A field that is given here replaces one of the same name."""
        return self.module(**dict(self.fields) | more)
