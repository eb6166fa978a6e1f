"""What jflt knows about a model before it builds the Flax module. This needs no JAX.

A model is completed in two steps. A `ModelSpec` is an architecture, such as `gru`. Its `bind` adds
the sizes and options from the flags, and gives a `BoundModel`. That one's `build` adds a `Shape`,
which comes from the task, and gives the module.

`families.py` has the subclasses of `ModelSpec` for built-in models, and `custom/spec.py` the one
for custom models. The rest of jflt treats the two alike.
"""

import abc
import dataclasses
import types
from collections.abc import Collection, Mapping, Set
from typing import TYPE_CHECKING, Any, NamedTuple

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt.models.options import ModelArgs, Option
from jflt.tasks.rows import Answering, Visibility
from jflt.tasks.task import Task

if TYPE_CHECKING:
    from jflt.models.model import Model


class Lengths(NamedTuple):
    """How long the rows of a run are.

    Attributes:
        longest: The most tokens in a row of any split, test bins included.
        training: The most tokens in a row of the training split.
    """

    longest: int
    training: int


class Shape(NamedTuple):
    """What a task and its data decide about a model.

    A built-in module that has a field with one of these names is given that value.

    Attributes:
        vocabulary: The number of different tokens that the model reads.
        columns: The number of logits that it gives at each position.
        lengths: How long the rows are.
        answering: Where a transduction's row has its input and its answer. Other tasks have None.
        needs: What the scored positions may see of their row.
        bos: Whether each row begins with a start symbol.
        is_softmax: Whether the columns compete in one softmax, in place of a sigmoid each.
        first_symbol_is_neutral: Whether inserting token 0 never changes a string's state, as in
            parity. A custom model that passes over that token is then not refused.
        is_compression: Whether the model only gives a hidden vector, and a decoder the logits.
        cuts_table: Whether a custom model's `max_length` is that of the longest row, even if its
            default or its options give more. `--params` builds such a model only to count it.
    """

    vocabulary: int
    columns: int
    lengths: Lengths
    answering: Answering | None = None
    needs: Visibility = Visibility.CAUSAL
    bos: bool = False
    is_softmax: bool = False
    first_symbol_is_neutral: bool = False
    is_compression: bool = False
    cuts_table: bool = False

    @property
    def opening_tokens(self) -> list[int]:
        """The special tokens that come before the string in every row."""
        return [self.vocabulary - 1] if self.bos else []

    @property
    def closing_tokens(self) -> list[int]:
        """The special tokens that come after the string in every row, and never inside it."""
        return [self.answering.separator] if self.answering else []


class PairWork(NamedTuple):
    """What attention does for each pair of positions, for estimates of time and memory.

    Attributes:
        keys: The most keys against which a query is scored.
        products: The number of dot products for each pair.
    """

    keys: float = float("inf")
    products: int = 2


class ModelSpec(abc.ABC):
    """An architecture: its name, its options, the tasks that it can take, and how to build it.

    Attributes:
        name: The value of `--model`.
        fingerprint: What stands for the model in a run's identity.
        fixed: The settings that make no difference to this model, such as an LSTM's `heads`. They
            are given these values whatever the flags say, so that equal runs have one identity.
        offers: The visibilities that it can keep to. It takes the tasks that need one of them.
        usual_settings: Its values for settings that are not given, where they are not those
            of most models. They may be `pos`, the sizes, `optimizer` and `lr`. A run stores a value
            for each of those, so it opens as it was trained even if a default changes.
        answer_style: The style in which it answers a transduction whatever `--answer` says, if it
            has one. It is a key of `STYLES` in `tasks/answer_styles.py`.
        shares_options: Whether its options are among the common ones of the built-in models. A
            sweep offers all of those to every such model.
    """

    name: str
    fingerprint: str
    fixed: Mapping[str, Any]
    offers: Set[Visibility] = frozenset(Visibility) - {Visibility.ORDER}
    usual_settings: Mapping[str, Any] = types.MappingProxyType({})
    answer_style: str | None = None
    shares_options = False

    def __str__(self) -> str:
        return self.name

    @property
    @abc.abstractmethod
    def option_names(self) -> tuple[str, ...]:
        """The names that `model_args` may set."""

    @abc.abstractmethod
    def checked_args(self, args: ModelArgs, pos: str, known: Mapping[str, Option]) -> ModelArgs:
        """Parses and sorts the options, and drops those at their defaults, so equal runs are equal.

        Args:
            args: The options as they were given.
            pos: The positional scheme, whose options count too.
            known: The options of every built-in model and scheme, by name.

        Raises:
            UsageError: An option is unknown, has a bad value, or does not apply to this model.
        """

    @abc.abstractmethod
    def build(self, shape: Shape, bound: "BoundModel") -> "Model":
        """Builds the module. Equal arguments give equal modules, which compile once."""

    @property
    def usual_pos(self) -> str:
        """Its positional scheme if `--pos` is not given."""
        return self.usual_settings.get("pos", "none")

    @property
    def setting(self) -> Any:
        """The value that `Config.model` holds for this model."""
        return self.name

    @property
    def is_code(self) -> bool:
        """Whether this is a custom model. A run folder names such a model, but cannot load it."""
        return False

    @property
    def stored(self) -> dict[str, Any] | None:
        """What a run folder keeps about the model beside its name, if anything."""
        return None

    def for_options(self, names: Collection[str]) -> "ModelSpec":
        """Returns the spec for a run with these `model_args`, which may replace some flags."""
        return self

    def defaults_in(self, given: Any) -> dict[str, int]:
        """Returns the sizes that a custom class or instance brings with it.

        Args:
            given: What was passed as `Config.model`.
        """
        return {}

    def default_ffn_width(self, d_model: int) -> int | None:
        """Returns the hidden width of the feed-forward networks if `--d_ffn` is not given."""
        return 2 * d_model

    def check_sizes(self, pos: str, d_model: int, heads: int) -> None:  # noqa: B027 (optional)
        """Raises ImpossibleConfigError if these do not go together."""

    def check_task(self, bound: "BoundModel", task: Task) -> None:
        """Raises ImpossibleConfigError if this model cannot take the task."""
        if task.layout.is_compression and (why := self.why_no_hidden_vector(bound)):
            raise ImpossibleConfigError(
                f"{task.language} decodes a model's hidden vector, and {self} offers none: {why}."
            )
        needed = task.layout.visibility
        if needed in self.offers:
            return
        if Visibility.WHOLE_INPUT not in self.offers:
            why = "reads an input and then gives an answer"
        elif needed is Visibility.ORDER:
            why = "cannot read a string in a drawn order, as encoder can"
        elif needed is Visibility.BOTH_SIDES:
            why = "cannot see what follows a masked symbol, as encoder and bilstm can"
        else:
            why = "sees the whole string, and so the answer at each position"
        possible = ", or ".join(needs.value for needs in Visibility if needs in self.offers)
        raise ImpossibleConfigError(f"{self} {why}; it is for {possible}.")

    def why_no_hidden_vector(self, bound: "BoundModel") -> str | None:
        """Gives None if its logits, with `d_model` columns, can stand for its hidden vector."""
        return None

    def verify(self, shape: Shape, bound: "BoundModel", needs: Visibility) -> None:  # noqa: B027
        """Tries a custom model before it trains, and raises a UsageError if it is unsound.

        For a built-in model this does nothing, as the project's tests have tried it.
        """

    def pair_work(self, bound: "BoundModel") -> PairWork | None:
        """Describes the cost of the model's attention, or returns None if it has none."""
        return None if "heads" in self.fixed else PairWork()

    def kept_floats(self, bound: "BoundModel", time: int, training: bool) -> int:
        """Estimates the floats that a layer keeps for one position, beyond features and attention.

        Args:
            bound: The model's sizes and options.
            time: The number of positions in a row.
            training: Whether values are kept for a gradient.
        """
        return 0

    def current(self) -> "ModelSpec":
        """Returns the spec of the model's code as it is now, which a notebook may have changed."""
        return self

    def reopened(self, given: "ModelSpec | None") -> "ModelSpec":
        """Returns the spec with which to run a stored run of this model.

        Args:
            given: The model that was named when the run was opened, if any.

        Raises:
            UsageError: That is another model.
        """
        if given not in (None, self):
            raise UsageError(f"this run's model is {self}, not {given}.")
        return self

    def bind(self, args: ModelArgs, **sizes: Any) -> "BoundModel":
        """Joins the model with its options and sizes, and resets the sizes that it ignores.

        Args:
            args: The options, as `checked_args` returns them.
            **sizes: `pos`, `d_model`, `heads`, `layers` and `d_ffn`. The last may be None.
        """
        sizes["d_ffn"] = sizes["d_ffn"] or self.default_ffn_width(sizes["d_model"])
        return BoundModel(self.current(), args=args, **sizes | dict(self.fixed))


@dataclasses.dataclass(frozen=True)
class BoundModel:
    """A model with its sizes and options. Only what its task decides is still open.

    Attributes:
        spec: The architecture.
        pos: The name of the positional scheme.
        d_model: The model's width.
        heads: The number of attention heads.
        layers: The number of layers.
        d_ffn: The hidden width of the feed-forward networks, or None if it has none.
        args: The options that are not at their defaults, sorted by name.
    """

    spec: ModelSpec
    pos: str
    d_model: int
    heads: int
    layers: int
    d_ffn: int | None
    args: ModelArgs = ()

    @property
    def sizes(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("pos", "d_model", "layers", "heads", "d_ffn")
        }

    @property
    def effective_sizes(self) -> dict[str, Any]:
        """The sizes that make a difference to this model, by name."""
        return {name: size for name, size in self.sizes.items() if name not in self.spec.fixed}

    @property
    def summary(self) -> str:
        """The main sizes and the options as text, such as `d_model 8, layers 1`."""
        shown = {name: size for name, size in self.effective_sizes.items() if name != "d_ffn"}
        return ", ".join(f"{name} {value}" for name, value in (shown | dict(self.args)).items())

    def build(self, shape: Shape) -> "Model":
        """Builds the Flax module for a task of this shape."""
        if not shape.is_compression:
            return self.spec.build(shape, self)
        from jflt.models.architectures.autoencoder import Autoencoder  # It needs JAX.

        encoder = self.spec.build(shape._replace(columns=self.d_model), self)
        return Autoencoder.around(encoder, shape.columns)
