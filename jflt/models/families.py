"""The specs of built-in models, one class for each way of putting a module together.

A spec names its Flax class as `module:Class`, so that listing models does not import JAX.
"""

import dataclasses
import math
from collections.abc import Mapping, Set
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

NO_ATTENTION = {"pos": "none", "heads": 1, "d_ffn": None}
ANSWERS = frozenset({Visibility.GENERATION, Visibility.SLOTS})
ONE_WAY = ANSWERS | {Visibility.CAUSAL, Visibility.WHOLE_INPUT}  # A causal model can take these.


@dataclasses.dataclass(frozen=True, eq=False)
class BuiltIn(ModelSpec):
    name: str
    module: str
    options: tuple[Option, ...] = ()
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    offers: Set[Visibility] = ONE_WAY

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
        return "heads" not in self.fixed

    def pair_work(self, bound: BoundModel) -> PairWork | None:
        return PairWork() if self.has_scores else None

    def checked_args(self, args: ModelArgs, pos: str, known: Mapping[str, Option]) -> ModelArgs:
        """Another model's option is let pass at its default, so that a sweep can compare them."""
        scheme = self._scheme(pos)
        own = {option.name: option for option in (*self.options, *scheme.options)}
        known = {**known, **own}
        named = {choose("model option", name, known): value for name, value in args}
        parsed = {name: known[name].parse(name, value) for name, value in named.items()}
        changed = {name: value for name, value in parsed.items() if value != known[name].default}
        if foreign := changed.keys() - own.keys():
            name = min(foreign)
            others = [other.name for other in POSITIONS.values() if known[name] in other.options]
            hint = f"; it belongs to pos {', '.join(others)}" if others else ""
            with_pos = "" if "pos" in self.fixed or pos == "none" else f" with pos {pos}"
            raise ImpossibleConfigError(f"{self.name}{with_pos} has no option {name}{hint}.")
        scheme.check_options(changed)
        return tuple(sorted(changed.items()))

    def check_sizes(self, pos: str, d_model: int, heads: int) -> None:
        scheme = self._scheme(pos)
        if scheme.in_attention and not self.has_scores:
            raise ImpossibleConfigError(
                f"{self.name} has no attention scores for pos {pos} to change."
            )
        if "heads" in self.fixed:
            return
        if d_model % heads:
            raise ImpossibleConfigError(
                f"heads ({heads}) must divide d_model ({d_model}); change one of them."
            )
        if d_model // heads < scheme.narrowest_head:
            raise ImpossibleConfigError(
                f"pos {pos} needs {scheme.narrowest_head} features a head; use fewer heads."
            )

    def _scheme(self, pos: str) -> SchemeSpec:
        return POSITIONS[self.fixed.get("pos", pos)]

    def _options(self, bound: BoundModel) -> dict[str, Any]:
        options = *self.options, *self._scheme(bound.pos).options
        return {option.name: option.default for option in options} | dict(bound.args)

    def _values(self, shape: Shape, bound: BoundModel) -> dict[str, Any]:
        """Gathers everything that a module or one of its parts may have a field for."""
        return {"max_length": 0} | shape._asdict() | bound.sizes | self._options(bound)


def part(reference: str, values: Mapping[str, Any]) -> "Part":
    from jflt.models.model import Part

    return Part.of(resolve_name(reference), values)


@dataclasses.dataclass(frozen=True, eq=False)
class WholeSpec(BuiltIn):
    """`module` is a whole `Model`. `fixed` lists the sizes that it has no field for."""

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        return part(self.module, self._values(shape, bound))()


@dataclasses.dataclass(frozen=True, eq=False)
class RecurrentSpec(BuiltIn):
    """`module` is a `recurrent.Layer`, which is stacked over one-hot tokens."""

    fixed: Mapping[str, Any] = dataclasses.field(default_factory=lambda: NO_ATTENTION)
    body: str = "jflt.models.recurrent.base:Recurrent"

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        values = {"readout_bias": None} | self._values(shape, bound)
        return part(self.body, values)(layer=part(self.module, values))


@dataclasses.dataclass(frozen=True, eq=False)
class TransformerSpec(BuiltIn):
    """`module` is an `attention.Mixer`, which takes the place of attention in each layer."""

    preset: str | None = None  # None leaves it to the positional scheme.
    span: tuple[str, ...] = ()  # A query sees at most the sum of these options, if there are any.
    widening: int = 2  # The FFN is this many times as wide as the model, unless a flag sets it.
    body: str = "jflt.models.architectures.transformer:Transformer"
    block: str = "jflt.models.architectures.transformer:Block"
    two_sided: str | None = None  # It replaces `module` where a task lets outputs see ahead.

    def default_ffn_width(self, d_model: int) -> int:
        return self.widening * d_model

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        sees_ahead = shape.needs in (Visibility.WHOLE_INPUT, Visibility.BOTH_SIDES)
        mixer = (sees_ahead and self.two_sided) or self.module
        body = (
            "jflt.models.architectures.two_streams:TwoStreams"
            if shape.needs is Visibility.ORDER
            else self.body
        )
        return part(body, self._stack(shape, bound, mixer))()

    def _stack(self, shape: Shape, bound: BoundModel, mixer: str) -> dict[str, Any]:
        """Gives the fields of one stack of layers."""
        switches = dict.fromkeys(("pre_norm", "dropout", "glorot_init", "depth_scaled_init"), False)
        values, spec = switches | self._values(shape, bound), self._scheme(bound.pos)
        preset = resolve_name(self.preset or spec.preset)
        values["table_init"] = preset.position_table
        module = spec.module_for(values)
        scheme = part(module, values | resolve_name(module).derived_fields(values))
        return values | {
            "pre_norm": values["pre_norm"] or preset.always_pre_norm,
            "tied_tokens": shape.answering.tokens
            if shape.answering and preset.ties_readout
            else (),
            "mixer": part(mixer, values),
            "block": resolve_name(self.block),
            "scheme": scheme,
            "max_length": scheme(parent=None).max_length,
            "preset": preset.with_biases(values.get("readout_bias"), values.get("attention_bias")),
        }

    def pair_work(self, bound: BoundModel) -> PairWork | None:
        keys = sum(self._options(bound)[name] for name in self.span) or math.inf
        work = PairWork(keys, self._scheme(bound.pos).products)
        return super().pair_work(bound) and work


@dataclasses.dataclass(frozen=True, eq=False)
class EncoderDecoderSpec(TransformerSpec):
    """`module` is the decoder's self-attention."""

    offers: Set[Visibility] = ANSWERS

    def build(self, shape: Shape, bound: BoundModel) -> "Model":
        assert shape.answering
        longest, training = map(shape.answering.parts, shape.lengths)
        source, answer = (shape._replace(lengths=n) for n in map(Lengths, longest, training))
        encoding = self._stack(
            source, bound, "jflt.models.attention.multi_head:BidirectionalAttention"
        )
        decoding = self._stack(answer, bound, self.module)
        values = self._values(shape, bound) | {
            "encoding": part("jflt.models.architectures.encoder_decoder:Encoder", encoding),
            "decoding": part("jflt.models.architectures.encoder_decoder:Decoder", decoding),
            "max_length": shape.lengths.longest if encoding["max_length"] else 0,
        }
        return part("jflt.models.architectures.encoder_decoder:EncoderDecoder", values)()


@dataclasses.dataclass(frozen=True, eq=False)
class Seq2SeqSpec(WholeSpec):
    """A recurrent encoder and decoder, with or without attention between them."""

    fixed: Mapping[str, Any] = dataclasses.field(default_factory=lambda: NO_ATTENTION)
    offers: Set[Visibility] = ANSWERS

    def pair_work(self, bound: BoundModel) -> PairWork | None:
        return PairWork() if self._options(bound)["attention"] else None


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
        if task.outputs.objective != Softmax() and not isinstance(task.outputs.objective, Sigmoids):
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
        if options["loops_per_symbol"] and task.layout.visibility is Visibility.CAUSAL:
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
