"""What jflt asks of a model, whether it is built in or a user's. This needs no JAX."""

import abc
import dataclasses
from collections.abc import Mapping, Set
from typing import TYPE_CHECKING, Any, NamedTuple

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt.models.options import ModelArgs, Option
from jflt.tasks.rows import Answering, Visibility
from jflt.tasks.task import Task

if TYPE_CHECKING:
    from jflt.models.model import Model


class Lengths(NamedTuple):
    """The most tokens in any split of a run, and in its training split."""

    longest: int
    training: int


class Shape(NamedTuple):
    """What a task and its data decide about a model."""

    vocabulary: int
    columns: int
    lengths: Lengths
    answering: Answering | None = None  # Only a transduction has it.
    needs: Visibility = Visibility.CAUSAL
    bos: bool = False
    is_softmax: bool = False  # The columns compete in one softmax, in place of a sigmoid each.
    first_symbol_is_neutral: bool = False  # Inserting token 0 never changes a string's state.


class PairWork(NamedTuple):
    """What attention costs, for estimates."""

    keys: float = float("inf")  # A query is scored against at most this many.
    products: int = 2  # Each pair of positions takes this many dot products.


class ModelSpec(abc.ABC):
    """Knows a model's name, options and limits, and builds its Flax module."""

    name: str
    fingerprint: str  # It stands for the model in a run's identity.
    fixed: Mapping[str, Any]  # These settings have these values, whatever the flags say.
    offers: Set[Visibility] = frozenset(Visibility) - {Visibility.ORDER}
    shares_options = False  # The built-in models do, so a sweep offers each of them all of theirs.

    def __str__(self) -> str:
        return self.name

    @property
    @abc.abstractmethod
    def option_names(self) -> tuple[str, ...]:
        """Gives what `model_args` may set."""

    @abc.abstractmethod
    def checked_args(self, args: ModelArgs, pos: str, known: Mapping[str, Option]) -> ModelArgs:
        """Parses and sorts the options, and drops those at their defaults, so equal runs are equal.

        `known` has the options of every built-in model and scheme.
        """

    @abc.abstractmethod
    def build(self, shape: Shape, bound: "BoundModel") -> "Model":
        """Builds the module. Equal arguments give equal modules, which compile once."""

    @property
    def setting(self) -> Any:
        """Gives what `Config.model` holds."""
        return self.name

    @property
    def is_code(self) -> bool:
        """If so, a run folder names it, and only its user can supply it."""
        return False

    @property
    def stored(self) -> dict[str, Any] | None:
        """Gives what a run folder keeps beside the name."""
        return None

    def defaults_in(self, given: Any) -> tuple[dict[str, int], ModelArgs]:
        """Gives the sizes and the options that came with what was passed as `Config.model`."""
        return {}, ()

    def default_ffn_width(self, d_model: int) -> int | None:
        return 2 * d_model

    def check_sizes(self, pos: str, d_model: int, heads: int) -> None:  # noqa: B027 (optional)
        """Raises ImpossibleConfigError if these do not go together."""

    def check_task(self, bound: "BoundModel", task: Task) -> None:
        """Raises ImpossibleConfigError if this model cannot take the task."""
        if task.layout.visibility in self.offers:
            return
        why = "sees the whole string, and so the answer at each position"
        if Visibility.WHOLE_INPUT not in self.offers:
            why = "reads an input and then gives an answer"
        elif task.layout.visibility is Visibility.ORDER:
            why = "cannot read a string in a drawn order, as encoder can"
        elif task.layout.visibility is Visibility.BOTH_SIDES:
            why = "cannot see what follows a masked symbol, as encoder, tree and evolved can"
        possible = ", or ".join(needs.value for needs in Visibility if needs in self.offers)
        raise ImpossibleConfigError(f"{self} {why}; it is for {possible}.")

    def verify(self, shape: Shape, bound: "BoundModel", needs: Visibility) -> None:  # noqa: B027
        """Tries the module before it trains. The project's tests do that for the built-in ones."""

    def pair_work(self, bound: "BoundModel") -> PairWork | None:
        """Is None for a model without attention."""
        return None if "heads" in self.fixed else PairWork()

    def kept_floats(self, bound: "BoundModel", time: int, training: bool) -> int:
        """Estimates what a layer keeps for one position, beyond its features and any attention."""
        return 0

    def current(self) -> "ModelSpec":
        """Gives the spec of the code as it is now."""
        return self

    def reopened(self, given: "ModelSpec | None") -> "ModelSpec":
        """Gives the spec that runs a stored run of this model, for which `given` was named."""
        if given not in (None, self):
            raise UsageError(f"this run's model is {self}, not {given}.")
        return self

    def bind(self, args: ModelArgs, **sizes: Any) -> "BoundModel":
        """Fills in what is open and resets what has no effect."""
        sizes["d_ffn"] = sizes["d_ffn"] or self.default_ffn_width(sizes["d_model"])
        return BoundModel(self.current(), args=args, **sizes | dict(self.fixed))


@dataclasses.dataclass(frozen=True)
class BoundModel:
    """A model with its sizes and options. Only the shape of its task is still open."""

    spec: ModelSpec
    pos: str
    d_model: int
    heads: int
    layers: int
    d_ffn: int | None
    args: ModelArgs = ()

    @property
    def sizes(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in ("pos", "d_model", "layers", "heads", "d_ffn")}

    @property
    def effective_sizes(self) -> dict[str, Any]:
        """Gives the sizes that make a difference to this model."""
        return {name: size for name, size in self.sizes.items() if name not in self.spec.fixed}

    @property
    def summary(self) -> str:
        """Gives the main sizes and the options, in words."""
        shown = {name: size for name, size in self.effective_sizes.items() if name != "d_ffn"}
        return ", ".join(f"{name} {value}" for name, value in (shown | dict(self.args)).items())

    def build(self, shape: Shape) -> "Model":
        return self.spec.build(shape, self)
