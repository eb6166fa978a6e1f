"""Every model that `--model` may name, with its options. docs/models.md describes them."""

from typing import Any

from jflt._base.containers import Registry
from jflt._base.errors import UsageError, choose
from jflt._base.user_code.importing import imported, is_reference
from jflt.models import options
from jflt.models.custom.spec import CustomModel, is_instance
from jflt.models.families import (
    ONE_WAY,
    BuiltIn,
    DeltaNetSpec,
    DialogueSpec,
    EncoderDecoderSpec,
    EvolvedSpec,
    LoopedSpec,
    MemorySpec,
    RecurrentSpec,
    Seq2SeqSpec,
    TensorizedSpec,
    TransformerSpec,
)
from jflt.models.options import Option
from jflt.models.positions.catalogue import POSITIONS
from jflt.models.spec import ModelSpec
from jflt.tasks.rows import Visibility

_READOUT = Option("readout_bias", None)  # None leaves a bias to the model.
_PRE_NORM = Option("pre_norm", False)
_DROPOUT = options.rate("dropout")
_DEPTH_SCALED = Option("depth_scaled_init", False)
_STACK = (_READOUT, _DROPOUT, Option("glorot_init", False), _DEPTH_SCALED)
_ATTENTION = (Option("attention_bias", None), Option("log_length", False))
_TRANSFORMER = (*_STACK, *_ATTENTION, _PRE_NORM)
_NEGATIVE = Option("negative_eigenvalues", False)
_CELL_SIZE = options.count("cell_size", 8)

MODELS: Registry[BuiltIn] = Registry(
    TransformerSpec(
        "transformer", "jflt.models.attention.multi_head:CausalAttention", _TRANSFORMER
    ),
    TransformerSpec(
        "bare",
        "jflt.models.attention.multi_head:CausalAttention",
        (*_STACK, *_ATTENTION),
        preset="jflt.models.layers.presets:BARE",
    ),
    TransformerSpec(
        "xl",
        "jflt.models.attention.multi_head:SegmentAttention",
        (*_TRANSFORMER, options.length("segment", 16), options.length("memory", 16, least=0)),
        fixed={"pos": "relative"},
        span=("segment", "memory"),
    ),
    TransformerSpec(
        "aan",
        "jflt.models.attention.average:AverageAttention",
        (*_STACK, _PRE_NORM),
        fixed={"heads": 1},
    ),
    TransformerSpec("tp", "jflt.models.attention.multi_head:TensorProductAttention", _TRANSFORMER),
    TransformerSpec(
        "encoder",
        "jflt.models.attention.multi_head:BidirectionalAttention",
        _TRANSFORMER,
        offers={Visibility.WHOLE_INPUT, Visibility.SLOTS, Visibility.BOTH_SIDES, Visibility.ORDER},
    ),
    TransformerSpec(
        "gpt2",
        "jflt.models.attention.multi_head:CausalAttention",
        (*_STACK, *_ATTENTION),
        preset="jflt.models.layers.presets:GPT2",
        widening=4,
    ),
    EncoderDecoderSpec(
        "encoder-decoder",
        "jflt.models.attention.multi_head:CausalAttention",
        (
            _READOUT,
            _DROPOUT,
            _DEPTH_SCALED,
            *_ATTENTION,
            _PRE_NORM,
            Option("merged_attention", False),
        ),
        preset="jflt.models.layers.presets:VASWANI",
        widening=4,
    ),
    TransformerSpec(
        "compressed",
        "jflt.models.attention.compressed:CompressedAttention",
        (*_TRANSFORMER, options.length("block_size", 256), options.count("compression", 3, 0)),
    ),
    TransformerSpec(
        "tree",
        "jflt.models.architectures.tree:CausalConstituents",
        _TRANSFORMER,
        offers=ONE_WAY | {Visibility.BOTH_SIDES},
        body="jflt.models.architectures.tree:TreeTransformer",
        two_sided="jflt.models.architectures.tree:Constituents",
    ),
    TensorizedSpec(
        "tensorized",
        "jflt.models.attention.tensorized:MultilinearAttention",
        (*_STACK, _PRE_NORM, options.count("cores", 2)),
        fixed={"heads": 1},
    ),
    EvolvedSpec(
        "evolved",
        "jflt.models.attention.multi_head:CausalAttention",
        (_READOUT, _DROPOUT, _DEPTH_SCALED, *_ATTENTION),
        offers=ONE_WAY | {Visibility.BOTH_SIDES},
        preset="jflt.models.layers.presets:VASWANI",
        widening=4,
        block="jflt.models.architectures.evolved:Cell",
        two_sided="jflt.models.attention.multi_head:BidirectionalAttention",
    ),
    DialogueSpec(
        "dialogue",
        "jflt.models.architectures.dialogue:TurnAttention",
        (
            _DROPOUT,
            *_ATTENTION,
            _PRE_NORM,
            options.count("turn", 2),
            options.count("negatives", 20, 0),
            Option("scale_loss", True),
        ),
        fixed={"pos": "none"},
        preset="jflt.models.layers.presets:VASWANI",
        body="jflt.models.architectures.dialogue:Dialogue",
    ),
    LoopedSpec(
        "looped",
        "jflt.models.attention.multi_head:CausalAttention",
        (
            *_TRANSFORMER,
            options.count("loops", 4),
            options.count("loops_per_symbol", 0, 0),
            Option("halting", False),
        ),
        body="jflt.models.architectures.looped:Looped",
    ),
    DeltaNetSpec(
        "deltanet",
        "jflt.models.recurrent.deltanet:DeltaRule",
        (
            _READOUT,
            _DROPOUT,
            _NEGATIVE,
            options.count("products", 1, most=16),
            Option("gated", False),
        ),
        preset="jflt.models.layers.presets:DELTANET",
    ),
    RecurrentSpec(
        "cnn",
        "jflt.models.architectures.cnn:TemporalBlock",
        (_READOUT, options.count("kernel_size", 3, most=64)),
        body="jflt.models.architectures.cnn:TemporalNetwork",
    ),
    RecurrentSpec("lstm", "jflt.models.recurrent.rnn:LstmLayer", (_READOUT,)),
    RecurrentSpec("gru", "jflt.models.recurrent.rnn:GruLayer", (_READOUT,)),
    RecurrentSpec("rnn", "jflt.models.recurrent.rnn:ElmanLayer", (_READOUT,)),
    RecurrentSpec(
        "ssm",
        "jflt.models.recurrent.ssm:DiagonalLayer",
        (_READOUT, _NEGATIVE),
    ),
    MemorySpec(
        "stack-rnn",
        "jflt.models.recurrent.memories:StackLayer",
        (_READOUT, _CELL_SIZE),
        body="jflt.models.recurrent.memories:MemoryRnn",
    ),
    MemorySpec(
        "tape-rnn",
        "jflt.models.recurrent.memories:TapeLayer",
        (_READOUT, _CELL_SIZE, options.length("tape_size", 256)),
        body="jflt.models.recurrent.memories:TapeRnn",
        actions=5,
    ),
    Seq2SeqSpec(
        "seq2seq",
        "jflt.models.architectures.seq2seq:Seq2Seq",
        (_READOUT, Option("attention", False)),
    ),
)


def find_model(given: Any) -> ModelSpec:
    """Takes a built-in model's name, `module:Class`, the class itself, or an instance of it."""
    if isinstance(given, ModelSpec):
        return given
    if not isinstance(given, str):
        return CustomModel.of(type(given) if is_instance(given) else given)
    if is_reference(reference := given.strip()):
        return CustomModel.of(imported("model", reference), reference)
    try:
        return MODELS.get(given) or MODELS[choose("model", given, MODELS)]
    except UsageError as error:
        raise UsageError(f"{error} Your own is written module:Class.") from None


def all_options() -> dict[str, Option]:
    """Gathers the options of every built-in model and scheme, by name."""
    owned = [spec.options for spec in MODELS.values()] + [s.options for s in POSITIONS.values()]
    return {option.name: option for own in owned for option in own}


def has_setting(model: str, name: str) -> bool:
    """Answers for a model that a result names. A user's own has every setting but positions."""
    return name not in (MODELS[model].fixed if model in MODELS else ("pos",))
