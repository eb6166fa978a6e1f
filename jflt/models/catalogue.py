"""Every model that `--model` may name, with its options. docs/reference/models.md describes them.

To add a model, write its class and add one entry to `MODELS`, with a name, the class as
`module:Class`, and the options that fill its fields:

    RecurrentSpec("leaky", "jflt.models.recurrent.leaky:LeakyLayer")
    TransformerSpec(
        "sliding",
        "jflt.models.attention.sliding:SlidingAttention",
        (*_TRANSFORMER_OPTIONS, options.length("window", 8)),
    )

`families.py` explains the kinds of entry and their further arguments.
"""

from fractions import Fraction
from pathlib import Path
from typing import Any

from jflt._base.containers import Registry
from jflt._base.errors import UsageError, choose
from jflt._base.user_code.importing import imported, is_reference
from jflt.models import options
from jflt.models.custom.hugging_face import PREFIX, HuggingFaceModel
from jflt.models.custom.spec import CustomModel, is_instance
from jflt.models.families import (
    NO_ATTENTION,
    ONE_WAY,
    BuiltIn,
    DeltaNetSpec,
    DialogueSpec,
    EditingSpec,
    EncoderDecoderSpec,
    EvolvedSpec,
    InsertionSpec,
    LoopedSpec,
    MemorySpec,
    ModernRnnSpec,
    RecurrentSpec,
    Seq2SeqSpec,
    TensorizedSpec,
    TransformerSpec,
    TwoHalvesSpec,
    WholeSpec,
)
from jflt.models.options import Option
from jflt.models.positions.catalogue import POSITIONS, SchemeSpec
from jflt.models.spec import ModelSpec
from jflt.tasks.rows import Visibility

# Several models share these options. A bias of None is left as the model's paper has it.
_READOUT_BIAS = Option("readout_bias", None)
_PRE_NORM = Option("pre_norm", False)
_DROPOUT = options.rate("dropout")
_DEPTH_SCALED = Option("depth_scaled_init", False)
_STACK_OPTIONS = (_READOUT_BIAS, _DROPOUT, Option("glorot_init", False), _DEPTH_SCALED)
_ATTENTION_OPTIONS = (Option("attention_bias", None), Option("log_length", False))
_WIDENING = options.count("widening", None, most=64)
_TRANSFORMER_OPTIONS = (*_STACK_OPTIONS, *_ATTENTION_OPTIONS, _PRE_NORM, _WIDENING)
_NEGATIVE_EIGENVALUES = Option("negative_eigenvalues", False)
_KERNEL_SIZE = options.count("kernel_size", 3, most=64)
_CELL_SIZE = options.count("cell_size", 8)
_CONVOLUTION = Option("convolution", True)
_EXPANSION = options.count("expansion", 2, most=16)
_STATE_SIZE = options.count("state_size", 16)
_GATE_RANK = options.count("gate_rank", None)  # With None, it follows from the width.
_MAMBA_OPTIONS = (_READOUT_BIAS, _EXPANSION, _STATE_SIZE, _CONVOLUTION, _NEGATIVE_EIGENVALUES)
_NO_FFN = {"pos": "none", "d_ffn": None}
_SEES_ALL = frozenset({Visibility.WHOLE_INPUT, Visibility.SLOTS, Visibility.BOTH_SIDES})
_EDITING_OPTIONS = (
    _DROPOUT,
    _DEPTH_SCALED,
    *_ATTENTION_OPTIONS,
    _PRE_NORM,
    options.length("max_rounds", None),
    options.amount("stop_penalty"),
)
# An unmasked encoder cannot tell order without positions, and two post-norm stacks train badly at
# the usual rate. docs/results/generation-order.md has the measurements.
_TWO_STACKS = {"pos": "learned", "d_model": 32, "heads": 4, "layers": 2}
_TWO_STACKS |= {"optimizer": "adam", "lr": 0.001}

MODELS: Registry[BuiltIn] = Registry(
    TransformerSpec(
        "transformer", "jflt.models.attention.multi_head:CausalAttention", _TRANSFORMER_OPTIONS
    ),
    TransformerSpec(
        "bare",
        "jflt.models.attention.multi_head:CausalAttention",
        (*_STACK_OPTIONS, *_ATTENTION_OPTIONS),
        preset="jflt.models.layers.presets:BARE",
    ),
    TransformerSpec(
        "xl",
        "jflt.models.attention.multi_head:SegmentAttention",
        (
            *_TRANSFORMER_OPTIONS,
            options.length("segment", 16),
            options.length("memory", 16, least=0),
        ),
        fixed={"pos": "relative"},
        span=("segment", "memory"),
    ),
    TransformerSpec(
        "aan",
        "jflt.models.attention.average:AverageAttention",
        (*_STACK_OPTIONS, _PRE_NORM),
        fixed={"heads": 1},
    ),
    TransformerSpec(
        "tp", "jflt.models.attention.multi_head:TensorProductAttention", _TRANSFORMER_OPTIONS
    ),
    TransformerSpec(
        "encoder",
        "jflt.models.attention.multi_head:BidirectionalAttention",
        _TRANSFORMER_OPTIONS,
        offers=_SEES_ALL | {Visibility.ORDER},
    ),
    TransformerSpec(
        "albert",
        "jflt.models.attention.multi_head:BidirectionalAttention",
        _TRANSFORMER_OPTIONS,
        offers=_SEES_ALL,
        body="jflt.models.architectures.albert:SharedLayers",
    ),
    TransformerSpec(
        "gpt2",
        "jflt.models.attention.multi_head:CausalAttention",
        (*_STACK_OPTIONS, *_ATTENTION_OPTIONS),
        preset="jflt.models.layers.presets:GPT2",
        widening=4,
    ),
    TransformerSpec(
        "llama",
        "jflt.models.attention.multi_head:CausalAttention",
        (*_STACK_OPTIONS, *_ATTENTION_OPTIONS),
        preset="jflt.models.layers.presets:LLAMA",
        widening=Fraction(8, 3),
        usual_settings={"pos": "rotary"},
    ),
    EncoderDecoderSpec(
        "encoder-decoder",
        "jflt.models.attention.multi_head:CausalAttention",
        (
            _READOUT_BIAS,
            _DROPOUT,
            _DEPTH_SCALED,
            *_ATTENTION_OPTIONS,
            _PRE_NORM,
            Option("merged_attention", False),
        ),
        preset="jflt.models.layers.presets:VASWANI",
        widening=4,
        usual_settings=_TWO_STACKS,
    ),
    InsertionSpec(
        "insertion",
        "jflt.models.architectures.insertion:Insertion",
        (
            *_EDITING_OPTIONS,
            options.choice("order", "tree", "uniform", "left-to-right"),
            options.amount("temperature"),
            Option("parallel", True),
        ),
        preset="jflt.models.layers.presets:VASWANI",
        widening=4,
        usual_settings=_TWO_STACKS,
    ),
    EditingSpec(
        "levenshtein",
        "jflt.models.architectures.levenshtein:Levenshtein",
        (*_EDITING_OPTIONS, options.count("max_placeholders", None, most=255)),
        preset="jflt.models.layers.presets:VASWANI",
        widening=4,
        usual_settings=_TWO_STACKS,
        passes=3,
    ),
    TransformerSpec(
        "compressed",
        "jflt.models.attention.compressed:CompressedAttention",
        (
            *_TRANSFORMER_OPTIONS,
            options.length("block_size", 256),
            options.count("compression", 3, 0),
        ),
    ),
    TransformerSpec(
        "tree",
        "jflt.models.architectures.tree:CausalConstituents",
        _TRANSFORMER_OPTIONS,
        offers=ONE_WAY | {Visibility.BOTH_SIDES},
        body="jflt.models.architectures.tree:TreeTransformer",
        two_sided="jflt.models.architectures.tree:Constituents",
    ),
    TensorizedSpec(
        "tensorized",
        "jflt.models.attention.tensorized:MultilinearAttention",
        (*_STACK_OPTIONS, _PRE_NORM, options.count("cores", 2)),
        fixed={"heads": 1},
    ),
    EvolvedSpec(
        "evolved",
        "jflt.models.attention.multi_head:CausalAttention",
        (_READOUT_BIAS, _DROPOUT, _DEPTH_SCALED, *_ATTENTION_OPTIONS),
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
            *_ATTENTION_OPTIONS,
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
            *_TRANSFORMER_OPTIONS,
            options.count("loops", 4),
            options.count("loops_per_symbol", 0, 0),
            Option("halting", False),
        ),
        body="jflt.models.architectures.looped:Looped",
    ),
    DeltaNetSpec(
        "deltanet",
        "jflt.models.modern_rnns.deltanet:DeltaRule",
        (
            _READOUT_BIAS,
            _DROPOUT,
            _NEGATIVE_EIGENVALUES,
            options.count("products", 1, most=16),
            Option("gated", False),
            _CONVOLUTION,
        ),
        preset="jflt.models.layers.presets:DELTANET",
        block="jflt.models.modern_rnns.deltanet:Layer",
    ),
    ModernRnnSpec(
        "mamba",
        "jflt.models.modern_rnns.mamba:MambaBlock",
        (*_MAMBA_OPTIONS, _GATE_RANK),
        fixed=NO_ATTENTION,
    ),
    ModernRnnSpec(
        "mamba2", "jflt.models.modern_rnns.mamba2:Mamba2Block", _MAMBA_OPTIONS, fixed=_NO_FFN
    ),
    ModernRnnSpec(
        "mamba3",
        "jflt.models.modern_rnns.mamba3:Mamba3Block",
        # A smaller state would have no pair of features that rotates.
        (_READOUT_BIAS, _EXPANSION, options.count("state_size", _STATE_SIZE.default, least=4)),
    ),
    ModernRnnSpec("gla", "jflt.models.modern_rnns.gla:GlaBlock", (_READOUT_BIAS, _GATE_RANK)),
    ModernRnnSpec(
        "gated-deltanet",
        "jflt.models.modern_rnns.gated_deltanet:GatedDeltaNetBlock",
        (_READOUT_BIAS, _CONVOLUTION, _NEGATIVE_EIGENVALUES),
    ),
    ModernRnnSpec(
        "rwkv7",
        "jflt.models.modern_rnns.rwkv7:Rwkv7Block",
        (_READOUT_BIAS, _GATE_RANK, _NEGATIVE_EIGENVALUES),
        body="jflt.models.modern_rnns.rwkv7:Rwkv7",
        widening=4,
    ),
    ModernRnnSpec(
        "mlstm",
        "jflt.models.modern_rnns.mlstm:MlstmBlock",
        (_READOUT_BIAS, _EXPANSION, _CONVOLUTION),
        fixed=_NO_FFN,
    ),
    ModernRnnSpec(
        "slstm",
        "jflt.models.modern_rnns.slstm:SlstmBlock",
        (_READOUT_BIAS, _CONVOLUTION),
        widening=Fraction(13, 10),
    ),
    ModernRnnSpec(
        "mingru",
        "jflt.models.modern_rnns.mingru:MinGruBlock",
        (_READOUT_BIAS, _EXPANSION, _CONVOLUTION),
        fixed={"pos": "none", "heads": 1},
        widening=2,
    ),
    RecurrentSpec(
        "cnn",
        "jflt.models.architectures.cnn:TemporalBlock",
        (_READOUT_BIAS, _KERNEL_SIZE),
        body="jflt.models.architectures.cnn:TemporalNetwork",
    ),
    WholeSpec(
        "wavenet",
        "jflt.models.architectures.wavenet:WaveNet",
        (_READOUT_BIAS, _KERNEL_SIZE),
        fixed=NO_ATTENTION,
    ),
    TwoHalvesSpec(
        "convs2s",
        "jflt.models.architectures.convs2s:ConvS2S",
        (_READOUT_BIAS, _KERNEL_SIZE),
        fixed={"heads": 1, "d_ffn": None},
        preset="jflt.models.layers.presets:VASWANI",
        usual_settings=_TWO_STACKS,
    ),
    RecurrentSpec(
        "lstm",
        "jflt.models.recurrent.rnn:LstmLayer",
        (_READOUT_BIAS, options.amount("forget_bias"), Option("readout_relu", False)),
        module_with={"forget_bias": "jflt.models.recurrent.rnn:ForgetBiasLstmLayer"},
        body_with={"readout_relu": "jflt.models.recurrent.base:RecurrentWithRelu"},
    ),
    WholeSpec(
        "bilstm",
        "jflt.models.recurrent.bidirectional:BidirectionalLstm",
        (_READOUT_BIAS,),
        fixed=NO_ATTENTION,
        offers=_SEES_ALL,
    ),
    RecurrentSpec("gru", "jflt.models.recurrent.rnn:GruLayer", (_READOUT_BIAS,)),
    RecurrentSpec(
        "rnn",
        "jflt.models.recurrent.rnn:ElmanLayer",
        (_READOUT_BIAS, Option("relu", False)),
        module_with={"relu": "jflt.models.recurrent.rnn:ReluLayer"},
        body_with={"relu": "jflt.models.recurrent.base:RecurrentWithLengths"},
    ),
    RecurrentSpec(
        "ssm",
        "jflt.models.recurrent.ssm:DiagonalLayer",
        (_READOUT_BIAS, _NEGATIVE_EIGENVALUES),
    ),
    MemorySpec(
        "stack-rnn",
        "jflt.models.recurrent.memories:StackLayer",
        (_READOUT_BIAS, _CELL_SIZE),
        body="jflt.models.recurrent.base:RecurrentWithLengths",
    ),
    MemorySpec(
        "tape-rnn",
        "jflt.models.recurrent.memories:TapeLayer",
        (
            _READOUT_BIAS,
            _CELL_SIZE,
            options.length("tape_size", 256),
            options.length("test_tape_size", 0, least=0),
            options.count("tapes", 1, most=64),
        ),
        body="jflt.models.recurrent.memories:TapeRnn",
        actions=5,
    ),
    Seq2SeqSpec(
        "seq2seq",
        "jflt.models.architectures.seq2seq:Seq2Seq",
        (_READOUT_BIAS, Option("attention", False)),
    ),
)


def find_model(given: Any) -> ModelSpec:
    """Returns the spec of a built-in or a custom model.

    Args:
        given: A built-in model's name, a custom class, its name as `module:Class`, an instance of
            it, a Hugging Face architecture as `hf:llama` or `hf:PATH/config.json`, or a spec.

    Raises:
        UsageError: There is no such model, or the class is not a model.
    """
    if isinstance(given, ModelSpec):
        return given
    if not isinstance(given, str):
        return CustomModel.of(type(given) if is_instance(given) else given)
    reference = given.strip()
    # A model type is in lower case, so `hf:Mine` can still be a class in a file `hf.py`.
    is_a_class = is_reference(reference) and not reference.islower() and Path("hf.py").exists()
    if reference.startswith(PREFIX) and not is_a_class:
        return HuggingFaceModel.named(reference)
    if is_reference(reference):
        return CustomModel.of(imported("model", reference), reference)
    try:
        return MODELS.get(given) or MODELS[choose("model", given, MODELS)]
    except UsageError as error:
        raise UsageError(f"{error} To name a custom model, write module:Class.") from None


def all_options() -> dict[str, Option]:
    """Gathers the options of every built-in model and scheme, by name."""
    specs: list[BuiltIn | SchemeSpec] = [*MODELS.values(), *POSITIONS.values()]
    return {option.name: option for spec in specs for option in spec.options}


def usual_pos(model: str) -> str:
    """Returns the positional scheme that the model of this name has if `--pos` is not given."""
    return MODELS[model].usual_pos if model in MODELS else "none"


def has_setting(model: str, name: str) -> bool:
    """Says whether a setting, such as `heads`, makes a difference to the model of this name.

    Only the name of a custom model is known here, so it is taken to have every setting but `pos`.
    """
    if model in MODELS:
        return name not in MODELS[model].fixed
    return name != "pos"
