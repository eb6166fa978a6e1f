"""How each family of built-in models is put together. `catalogue.py` lists the models.

The six families differ in what the `module` of a catalogue entry is:

- `WholeSpec`: a whole `Model`.
- `RecurrentSpec`: a recurrent layer, which is stacked.
- `ModernRnnSpec`: a recurrent block, which is stacked along a residual stream.
- `TransformerSpec`: the attention in each layer of a Transformer.
- `EncoderDecoderSpec`: the same, for a Transformer with an encoder and a decoder.
- `TwoHalvesSpec`: a whole `Transducer`, such as a model that writes its answer in rounds.

Each `build` gathers one dictionary from the task's shape, the sizes and the options, and every
module takes from it the values that it has fields for. The classes at the end of the file are for
single models whose limits or costs differ from their family's.

The catalogue imports this file, so Flax modules are imported only inside the functions that build.
"""

import dataclasses
import math
from collections.abc import Mapping, Set
from fractions import Fraction
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from jflt._base.errors import ImpossibleConfigError, choose
from jflt.models.options import ModelArgs, Option
from jflt.models.positions.catalogue import POSITIONS, SchemeSpec
from jflt.models.spec import BoundModel, Lengths, ModelSpec, PairWork, Shape
from jflt.tasks.objectives import Sigmoids, Softmax
from jflt.tasks.rows import Visibility
from jflt.tasks.task import Task

if TYPE_CHECKING:
    from jflt.models.model import Model, Part

# A model without attention has this as its `fixed`.
NO_ATTENTION = {"pos": "none", "heads": 1, "d_ffn": None}

# These are the usual values of `offers`: for a model of transductions only, and for a causal one.
ANSWERS = frozenset({Visibility.GENERATION, Visibility.SLOTS})
ONE_WAY = ANSWERS | {Visibility.CAUSAL, Visibility.WHOLE_INPUT}


# A Transformer has fields for these options, which are off in a model that does not declare them.
_SWITCHED_OFF: dict[str, Any] = dict.fromkeys(
    ("pre_norm", "dropout", "glorot_init", "depth_scaled_init", "log_length"), False
)


@dataclasses.dataclass(frozen=True, eq=False)
class BuiltIn(ModelSpec):
    """What the specs of all built-in models share.

    Attributes:
        name: The value of `--model`. Stored runs refer to it, so it never changes.
        module: A Flax class, as `module:Class`. The family says what kind of class it is.
        options: What `--model_args` may set. Each fills the field of the same name.
        fixed: The settings that the model ignores, each with the value that it is pinned to.
        offers: The visibilities that the model can keep to. By default it is causal.
        usual_settings: Its values for settings that are not given, such as `{"pos": "rotary"}`.
    """

    name: str
    module: str
    options: tuple[Option, ...] = ()
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    offers: Set[Visibility] = ONE_WAY
    usual_settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    shares_options = True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BuiltIn) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def fingerprint(self) -> str:  # type: ignore[override]
        return self.name

    @property
    def option_names(self) -> tuple[str, ...]:
        return tuple(option.name for option in self.options)

    @property
    def has_scores(self) -> bool:
        """Whether the model has attention scores, which a positional scheme may change."""
        return "heads" not in self.fixed

    def pair_work(self, bound: BoundModel) -> PairWork | None:
        return PairWork() if self.has_scores else None

    def checked_args(self, args: ModelArgs, pos: str, known: Mapping[str, Option]) -> ModelArgs:
        """Also accepts another model's option at its default, so that a sweep can compare them."""
        scheme = self._scheme(pos)
        offered = {option.name: option for option in (*self.options, *scheme.options)}
        known = {**known, **offered}
        named = {choose("model option", name, known): value for name, value in args}
        parsed = {name: known[name].parse(name, value) for name, value in named.items()}
        changed = {name: value for name, value in parsed.items() if value != known[name].default}
        if foreign := changed.keys() - offered.keys():
            raise self._lacks(known[min(foreign)], pos)
        scheme.check_options(changed)
        return tuple(sorted(changed.items()))

    def _lacks(self, option: Option, pos: str) -> ImpossibleConfigError:
        with_pos = "" if "pos" in self.fixed or pos == "none" else f" with pos {pos}"
        schemes = [scheme.name for scheme in POSITIONS.values() if option in scheme.options]
        hint = f"; it belongs to pos {', '.join(schemes)}" if schemes else ""
        return ImpossibleConfigError(
            f"{self.name}{with_pos} has no option {option.name}{hint}. Remove it from "
            "--model_args. If it comes from --config, an empty --model_args= clears it."
        )

    def check_sizes(self, pos: str, d_model: int, heads: int) -> None:
        scheme = self._scheme(pos)
        if scheme.in_attention and not self.has_scores:
            raise ImpossibleConfigError(
                f"{self.name} has no attention scores for pos {pos} to change. Choose a --pos that "
                "changes the input, such as sin."
            )
        if "heads" in self.fixed:
            return
        if d_model % heads:
            raise ImpossibleConfigError(
                f"heads ({heads}) must divide d_model ({d_model}); change one of them."
            )
        if d_model // heads < scheme.narrowest_head:
            raise ImpossibleConfigError(
                f"pos {pos} needs at least {scheme.narrowest_head} features a head. Use fewer "
                "--heads, or a larger --d_model."
            )

    def _scheme(self, pos: str) -> SchemeSpec:
        return POSITIONS[self.fixed.get("pos", pos)]

    def _option_values(self, bound: BoundModel) -> dict[str, Any]:
        """Returns the value of every option of the model and of its scheme, defaults included."""
        options = *self.options, *self._scheme(bound.pos).options
        return {option.name: option.default for option in options} | dict(bound.args)

    def _field_values(self, shape: Shape, bound: BoundModel) -> dict[str, Any]:
        """Gathers everything that a module or one of its pieces may have a field for."""
        return {"max_length": 0} | shape._asdict() | bound.sizes | self._option_values(bound)


def _part(reference: str, values: Mapping[str, Any]) -> "Part":
    """Imports the class `module:Class`, and pairs it with the values that it has fields for."""
    from jflt.models.model import Part

    return Part.of(resolve_name(reference), values)


@dataclasses.dataclass(frozen=True, eq=False)
class WholeSpec(BuiltIn):
    """A model whose `module` is a whole `Model`.

    `fixed` must list the sizes that the class has no field for, and `pos`.
    """

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        return _part(self.module, self._field_values(shape, bound))()


@dataclasses.dataclass(frozen=True, eq=False)
class RecurrentSpec(BuiltIn):
    """A model whose `module` is a `Layer` of `recurrent/base.py`, stacked over one-hot tokens.

    Attributes:
        body: The model that stacks the layers, as `module:Class`.
        module_with: The class that replaces `module` if an option is set, by the option's name.
            The fused kernel goes by exact classes, so it leaves such a model alone.
        body_with: The same for `body`.
    """

    fixed: Mapping[str, Any] = dataclasses.field(default_factory=lambda: NO_ATTENTION)
    body: str = "jflt.models.recurrent.base:Recurrent"
    module_with: Mapping[str, str] = dataclasses.field(default_factory=dict)
    body_with: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        values = {"readout_bias": None} | self._field_values(shape, bound)

        def chosen(usual: str, by_option: Mapping[str, str]) -> "Part":
            replacements = (other for name, other in by_option.items() if values[name])
            return _part(next(replacements, usual), values)

        return chosen(self.body, self.body_with)(layer=chosen(self.module, self.module_with))


@dataclasses.dataclass(frozen=True, eq=False)
class ModernRnnSpec(RecurrentSpec):
    """A model whose `module` is a `Block` of `modern_rnns/base.py`, stacked over an embedding.

    `fixed` must list `pos`. It also lists `heads` and `d_ffn` if the block has no use for them.

    Attributes:
        widening: The feed-forward networks are this many times as wide as the model, rounded up,
            unless `--d_ffn` is given.
    """

    fixed: Mapping[str, Any] = dataclasses.field(default_factory=lambda: {"pos": "none"})
    body: str = "jflt.models.modern_rnns.base:ModernRnn"
    widening: int | Fraction = Fraction(8, 3)

    @property
    def has_scores(self) -> bool:
        return False

    def default_ffn_width(self, d_model: int) -> int:
        return math.ceil(self.widening * d_model)

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        options = self._option_values(bound)
        inner = options.get("expansion", 2) * bound.d_model
        # Without heads, each feature has a decay for every entry of its state.
        decays = inner * options.get("state_size", 1) if "heads" in self.fixed else 0
        # The chunked form of the recurrence has several matrices over a chunk of up to 64 steps.
        return 8 * inner + 3 * decays + 8 * bound.heads * min(time, 64)


@dataclasses.dataclass(frozen=True, eq=False)
class TransformerSpec(BuiltIn):
    """A Transformer whose `module` is a `Mixer` of `attention/base.py`, usually an `Attention`.

    A mixer without heads or attention scores has `fixed={"heads": 1}`.

    Attributes:
        preset: The wiring and the initial weights, as `module:NAME`. With None, the positional
            scheme decides.
        span: The options whose sum is the most keys that a query sees, for estimates of cost. If
            there are none, it sees all.
        widening: The FFN is this many times as wide as the model, unless `--d_ffn` or the option
            `widening` is given.
        body: The class of the whole model, as `module:Class`.
        block: The class of its layers, as `module:Class`.
        two_sided: The mixer that replaces `module` in a task whose outputs may see ahead, if any.
    """

    preset: str | None = None
    span: tuple[str, ...] = ()
    widening: int | Fraction = 2
    body: str = "jflt.models.architectures.transformer:Transformer"
    block: str = "jflt.models.architectures.transformer:Block"
    two_sided: str | None = None

    def default_ffn_width(self, d_model: int) -> int:
        return int(self.widening * d_model)

    def check_task(self, bound: BoundModel, task: Task) -> None:
        super().check_task(bound, task)
        if self._scheme(bound.pos).only_causal and self._attends_ahead(task.layout.visibility):
            raise ImpossibleConfigError(
                f"pos {bound.pos} is defined only for keys that come before their query, and in "
                f"this task {self} also attends to later ones. Choose another --pos, such as "
                "rotary, or a causal model, such as llama."
            )

    def _attends_ahead(self, needs: Visibility) -> bool:
        """Says whether some self-attention of the model is unmasked, in a task with these needs."""
        is_encoder = Visibility.CAUSAL not in self.offers
        return is_encoder or self._is_two_sided(needs)

    def _is_two_sided(self, needs: Visibility) -> bool:
        return bool(self.two_sided) and needs in (Visibility.WHOLE_INPUT, Visibility.BOTH_SIDES)

    def bind(self, args: ModelArgs, **sizes: Any) -> BoundModel:
        if widening := dict(args).get("widening"):
            sizes["d_ffn"] = sizes["d_ffn"] or widening * sizes["d_model"]
        return super().bind(args, **sizes)

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        from jflt.models.architectures.two_streams import TwoStreams
        from jflt.models.model import Part

        mixer = (
            self.two_sided if self.two_sided and self._is_two_sided(shape.needs) else self.module
        )
        body = TwoStreams if shape.needs is Visibility.ORDER else resolve_name(self.body)
        return Part.of(body, self._stack_fields(shape, bound, resolve_name(mixer)))()

    def _stack_fields(self, shape: Shape, bound: BoundModel, mixer: type) -> dict[str, Any]:
        """Returns the fields of one `Transformer`, whose layers have this class of mixer."""
        from jflt.models.model import Part

        values = _SWITCHED_OFF | self._field_values(shape, bound)
        scheme_spec = self._scheme(bound.pos)
        preset = resolve_name(self.preset or scheme_spec.preset)
        values["table_init"] = preset.position_table
        values["projection_init"] = preset.query_key_value.kernel
        scheme_class = resolve_name(scheme_spec.module_for(values))
        scheme = Part.of(scheme_class, values | scheme_class.derived_fields(values))
        tied_tokens = shape.answering.tokens if shape.answering and preset.ties_readout else ()
        return values | {
            "pre_norm": values["pre_norm"] or preset.always_pre_norm,
            "tied_tokens": tied_tokens,
            "mixer": Part.of(mixer, values),
            "block": resolve_name(self.block),
            "scheme": scheme,
            "max_length": scheme(parent=None).max_length,
            "preset": preset.with_biases(values.get("readout_bias"), values.get("attention_bias")),
        }

    def pair_work(self, bound: BoundModel) -> PairWork | None:
        if not self.has_scores:
            return None
        options = self._option_values(bound)
        keys = sum(options[name] for name in self.span) if self.span else math.inf
        return PairWork(keys, self._scheme(bound.pos).products)


@dataclasses.dataclass(frozen=True, eq=False)
class EncoderDecoderSpec(TransformerSpec):
    """A Transformer with an encoder and a decoder. `module` is the decoder's self-attention."""

    offers: Set[Visibility] = ANSWERS

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        from jflt.models.architectures.encoder_decoder import EncoderDecoder
        from jflt.models.model import Part

        return Part.of(EncoderDecoder, self._with_halves(shape, bound, resolve_name(self.module)))()

    def _with_halves(self, shape: Shape, bound: BoundModel, mixer: type) -> dict[str, Any]:
        """Returns the fields of the whole model, whose decoder has this class of mixer."""
        from jflt.models.architectures.encoder_decoder import Decoder, Encoder
        from jflt.models.attention.multi_head import BidirectionalAttention
        from jflt.models.model import Part

        # Each half needs positions only for its side of the row.
        assert shape.answering
        longest_source, longest_answer = shape.answering.parts(shape.lengths.longest)
        training_source, training_answer = shape.answering.parts(shape.lengths.training)
        source = shape._replace(lengths=Lengths(longest_source, training_source))
        answer = shape._replace(lengths=Lengths(longest_answer, training_answer))

        encoding = self._stack_fields(source, bound, BidirectionalAttention)
        decoding = self._stack_fields(answer, bound, mixer)
        return self._field_values(shape, bound) | {
            "encoding": Part.of(Encoder, encoding),
            "decoding": Part.of(Decoder, decoding),
            "max_length": shape.lengths.longest if encoding["max_length"] else 0,
        }


@dataclasses.dataclass(frozen=True, eq=False)
class TwoHalvesSpec(EncoderDecoderSpec):
    """A model whose `module` is a whole `Transducer`, which is given two Transformers' fields."""

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        from jflt.models.attention.multi_head import BidirectionalAttention

        return _part(self.module, self._with_halves(shape, bound, BidirectionalAttention))()

    def pair_work(self, bound: BoundModel) -> PairWork | None:
        return super().pair_work(bound) or PairWork()  # The decoder always attends to the source.


@dataclasses.dataclass(frozen=True, eq=False)
class EditingSpec(TwoHalvesSpec):
    """An encoder and an unmasked decoder, whose `module` is an `EditingModel`.

    Attributes:
        passes: How often a training step runs the decoder, for estimates of memory.
    """

    passes: int = 1

    answer_style = "rounds"

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        if not training:
            return time  # The answer is kept after each round, and a round may add only one symbol.
        one_pass = 16 * bound.d_model + 2 * (bound.d_ffn or 0) + 3 * bound.heads * time
        return (self.passes - 1) * one_pass


@dataclasses.dataclass(frozen=True, eq=False)
class Seq2SeqSpec(WholeSpec):
    """A recurrent encoder and decoder, with or without attention between them."""

    fixed: Mapping[str, Any] = dataclasses.field(default_factory=lambda: NO_ATTENTION)
    offers: Set[Visibility] = ANSWERS

    def pair_work(self, bound: BoundModel) -> PairWork | None:
        return PairWork() if self._option_values(bound)["attention"] else None


TENSORIZED_LONGEST = 1_000  # tokens


class TensorizedSpec(TransformerSpec):
    """The tensorized Transformer, whose number of weights is quadratic in the longest row."""

    def _stack_fields(self, shape: Shape, bound: BoundModel, mixer: type) -> dict[str, Any]:
        longest = shape.lengths.longest
        if longest > TENSORIZED_LONGEST:
            raise ImpossibleConfigError(
                f"tensorized keeps a row of weights in memory for each pair of positions, and "
                f"takes at most {TENSORIZED_LONGEST:,} tokens, not {longest:,}; use shorter bins."
            )
        return super()._stack_fields(shape, bound, mixer) | {"max_length": longest}

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        return 4 * bound.d_model**2


class EvolvedSpec(EncoderDecoderSpec):
    """The Evolved Transformer. A transduction takes both of its cells, and any other task one."""

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        if shape.answering:
            return super().build(shape, bound)
        return TransformerSpec.build(self, shape, bound)

    def _attends_ahead(self, needs: Visibility) -> bool:
        return needs is not Visibility.CAUSAL

    def _field_values(self, shape: Shape, bound: BoundModel) -> dict[str, Any]:
        return super()._field_values(shape, bound) | {"pre_norm": True, "merged_attention": False}

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        return 40 * bound.d_model + 9 * (bound.d_ffn or 0)


class DialogueSpec(TransformerSpec):
    """The Dialogue Transformer, which replaces the task's loss and so takes only plain ones."""

    def check_task(self, bound: BoundModel, task: Task) -> None:
        super().check_task(bound, task)
        objective = task.outputs.objective
        is_plain_softmax = isinstance(objective, Softmax) and not objective.smoothing
        if not is_plain_softmax and not isinstance(objective, Sigmoids):
            raise ImpossibleConfigError(
                "dialogue trains with its own similarity loss, so it takes no --task=lm, no "
                "auxiliary loss, no label smoothing and no further languages."
            )

    def why_no_hidden_vector(self, bound: BoundModel) -> str | None:
        return "it trains with its own loss on its outputs. Choose another model"


class DeltaNetSpec(TransformerSpec):
    """DeltaNet, which has heads but no attention scores."""

    @property
    def has_scores(self) -> bool:
        return False

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        products = self._option_values(bound)["products"]
        # The chunked form of the recurrence has several matrices over a chunk of up to 64 steps.
        return products * (20 * bound.d_model + 8 * bound.heads * min(products * time, 64))


class InsertionSpec(EditingSpec):
    """The Insertion Transformer, of whose orders only one has a temperature."""

    def check_task(self, bound: BoundModel, task: Task) -> None:
        super().check_task(bound, task)
        options = self._option_values(bound)
        if options["temperature"] and options["order"] != "tree":
            raise ImpossibleConfigError(
                f"temperature applies to order=tree, not to {options['order']}. Remove it from "
                "--model_args."
            )


class LoopedSpec(TransformerSpec):
    """The looped Transformer, whose ways of counting loops do not all go together."""

    def check_task(self, bound: BoundModel, task: Task) -> None:
        super().check_task(bound, task)
        options = self._option_values(bound)
        if options["loops_per_symbol"] and options["halting"]:
            raise ImpossibleConfigError(
                "looped takes either loops_per_symbol or halting, as each decides the number of "
                "loops. Remove one of them from --model_args."
            )
        if options["loops_per_symbol"] and task.layout.visibility is Visibility.CAUSAL:
            raise ImpossibleConfigError(
                "loops_per_symbol would tell each position where the string ends; it is for "
                "--task=classify without auxiliary losses, and for transductions."
            )

    def why_no_hidden_vector(self, bound: BoundModel) -> str | None:
        if self._option_values(bound)["halting"]:
            return "halting has a loss on the outputs of every loop. Remove it from --model_args"
        return None

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        if not training:
            return 0
        options = self._option_values(bound)
        return (options["loops"] + options["loops_per_symbol"] * time) * bound.d_model


@dataclasses.dataclass(frozen=True, eq=False)
class MemorySpec(RecurrentSpec):
    """An RNN with a stack or a tape.

    Attributes:
        actions: The number of actions on the memory. For the gradient, the model keeps what each of
            them would leave of the memory, at every position.
    """

    actions: int = 3

    def kept_floats(self, bound: BoundModel, time: int, training: bool) -> int:
        options = self._option_values(bound)
        cells = options.get("tape_size", time)
        if not training:
            cells = options.get("test_tape_size") or cells
        memory = self.actions * cells * options.get("tapes", 1) * options["cell_size"]
        return memory if training else math.ceil(memory / time)
