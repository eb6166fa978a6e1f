"""`Config`: what a user asks for, as one flat dataclass with a field for each flag.

A field says all there is to know about its setting: the default, how a value is parsed, the line
in `--help`, and its group. So a new setting is one new field here, and one line in `experiment.py`
that hands it to the layer that needs it. The groups decide what a setting is part of:

    data       which strings are drawn or read, and their targets
    model      the architecture and its sizes
    recipe     how each member is trained
    origin     the folder that a fine-tuned run takes its first weights from
    ensemble   which members there are, and how long they train
    execution  by what means the run is computed, and where it is written
    language   `alphabet`, which ends up inside the language
    budget     `params`, which ends up as a width

The first three make up a run's identity (see `identity.py`), and a run folder stores the first
five. A `Config` checks its values when it is made, and works out the model's sizes to do so (see
`model_settings`). It keeps only what was asked for, and `experiment.resolve` fills in the rest.
This module needs no JAX.
"""

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

from jflt._base import parsing
from jflt._base.errors import ImpossibleConfigError, UsageError, choose
from jflt._base.parsing import Window
from jflt.data.files import reading
from jflt.data.files.loading import LABELS
from jflt.engines.choice import ENGINES
from jflt.languages.definitions import find_language, language, takes_alphabet
from jflt.languages.language import SAMPLERS, Language
from jflt.models.catalogue import MODELS, all_options, find_model
from jflt.models.custom.spec import args_in, is_instance
from jflt.models.options import ModelArgs, names_of_pairs, read_pairs
from jflt.models.positions.catalogue import POSITIONS
from jflt.runs.recipe_versions import CURRENT_RECIPE
from jflt.tasks.catalogue import TASKS
from jflt.tasks.next_symbols import TARGETS
from jflt.tasks.objectives import LOSSES
from jflt.tasks.transduce import ANSWERS
from jflt.training.recipe import OPTIMIZERS, SCHEDULES
from jflt.training.selection import METRICS

# Takes a setting's name, for messages, and a Python value or a flag's text. It returns the value in
# a form that it would return unchanged, since `dataclasses.replace` parses every field again.
_Parser = Callable[[str, Any], Any]


def _setting(default: Any, group: str, parse: _Parser, help: str, usual: Any = None) -> Any:
    """Makes a field of `Config`.

    Args:
        default: The field's default. A run that was stored before the setting existed is read as
            having it, so it never changes.
        group: One of the groups at the top of this module.
        parse: Checks a value and converts it.
        help: The flag's line in `--help`.
        usual: For a setting that must tell "not given" from any value, and so has the default None:
            the value that it gets if nothing else decides it.
    """
    usual = default if usual is None else usual
    metadata = {"group": group, "parse": parse, "help": help, "usual": usual}
    return dataclasses.field(default=default, metadata=metadata)


def _choice(
    default: Any, group: str, choices: Collection[str], help: str, usual: Any = None
) -> Any:
    """Makes a field whose value is one of some names, which its help lists."""

    def parse(name: str, value: Any) -> str:
        return choose(name, value, choices)

    return _setting(default, group, parse, f"{help}. One of: {', '.join(choices)}.", usual)


def _as_given(_name: str, value: Any) -> Any:
    return value


def _text(_name: str, value: Any) -> str:
    return str(value)


def _model(_name: str, value: Any) -> Any:
    """Gives a built-in model's name or a custom model's spec.

    An instance of a Flax module stays as it is, because its fields are sizes and options.
    """
    spec = find_model(value)
    return value if is_instance(value) else spec.setting


def _window(name: str, value: Any) -> Window:
    return parsing.window(name, value, shortest=0)


def _depth(name: str, value: Any) -> int:
    return parsing.integer(name, value, most=256)


def _index(name: str, value: Any) -> int:
    return parsing.integer(name, value, least=0)


def _multiple(name: str, value: Any) -> int | None:
    """Turns zero into None, since both ask for the same run."""
    return parsing.integer(name, value, least=0, most=16) or None


def _recipe_version(name: str, value: Any) -> int:
    return parsing.integer(name, value, most=CURRENT_RECIPE)


def _non_negative(name: str, value: Any) -> float:
    return parsing.number(name, value, allow_zero=True)


def _weight(name: str, value: Any) -> float | None:
    """Turns a weight of zero into None, since both ask for the same run."""
    return _non_negative(name, value) or None


def _fraction(name: str, value: Any) -> float | None:
    fraction = _weight(name, value)
    if fraction is not None and fraction >= 1:
        raise UsageError(f"{name} must be below 1, not {value!r}.")
    return fraction


def _further_languages(name: str, value: Any) -> str:
    """Reads `parity+dyck-1`, or a list of names.

    Only built-in languages will do, since a run folder must open without any other file or code.
    """
    names = value.split("+") if isinstance(value, str) else parsing.items(name, value)
    languages = [language(each) for each in names]
    if any(each.definition for each in languages):
        raise UsageError(f"{name} takes built-in languages; give your own as --lang.")
    return "+".join(each.name for each in languages)


def _distinct_pairs(name: str, value: Any) -> ModelArgs:
    names = names_of_pairs(value) if isinstance(value, str) else []
    for repeated in names:
        if names.count(repeated) > 1:
            raise UsageError(
                f"{name} gives {repeated} more than once. Give one value, or compare several with "
                "`jflt sweep`."
            )
    return read_pairs(name, value)


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value):
        raise UsageError(f"{name} must be the path of a file or folder, not {value!r}.")
    return os.fspath(value)


@dataclasses.dataclass(frozen=True)
class Config:
    """Everything that `jflt.train` needs.

    Each field is also a flag, and takes a Python value or that flag's text; `jflt --helpfull` and
    docs/reference/flags.md explain them. None means that a setting was not given. Training then
    fills it in from the language, from the model's defaults, from the run that `init_from` names,
    or with the default that the help shows. `Run.config` has the outcome.

    Example:
        >>> config = jflt.Config("parity", model="lstm", seeds="0-3", bins="2-50,51-100")
        >>> config.seeds, config.d_model
        ((0, 1, 2, 3), None)
        >>> wider = dataclasses.replace(config, d_model=64)

    Raises:
        UsageError: A value is malformed or unknown, or two do not go together.
    """

    lang: str | Language | None = _setting(
        None,
        "data",
        _as_given,
        "The language or task. Give a name that `jflt languages` lists, regex:PATTERN, an "
        "automaton's file (.att, .dot, .jff), a grammar's file (.cfg, .lark, .bnf, .gr), or "
        "module:name for one that is written in Python.",
    )
    _: dataclasses.KW_ONLY
    alphabet: Any = _setting(
        None,
        "language",
        _as_given,
        "The symbols of a regex or a file, or new names for those of a built-in language. Write "
        "abc, or put spaces between longer symbols.",
    )
    lang_args: ModelArgs = _setting(
        (),
        "data",
        _distinct_pairs,
        "The parameters of a built-in task, as in vocabulary=64,pairs=4. `jflt languages` lists "
        "them.",
    )
    data: str | None = _setting(
        None,
        "data",
        _path,
        "A file or folder that holds a dataset. Its strings are used in place of drawn ones.",
    )
    read_as: str | None = _choice(
        None, "data", reading.FORMATS, "The format of the dataset's files, if jflt cannot tell it"
    )
    columns: str | None = _setting(
        None,
        "data",
        reading.checked_columns,
        "What the dataset's columns hold, in order (label,string) or by their headings "
        "(string=word,label=ok).",
    )
    pattern: str | None = _setting(
        None,
        "data",
        reading.checked_pattern,
        "How each line of the dataset is laid out, as in {input}={answer}.",
    )
    tokens: str | None = _choice(
        None, "data", reading.TOKENS, "How the dataset's strings are split into symbols"
    )
    validation_split: str | None = _setting(
        None, "data", _text, "The name of the dataset's split that is used for validation."
    )
    labels: str | None = _choice(
        None,
        "data",
        LABELS,
        "Whose labels count where the dataset and the machine of --lang disagree",
    )
    task: str | None = _choice(
        None,
        "data",
        TASKS,
        "What the model is asked about each string. The default depends on the language",
    )
    also: str | None = _setting(
        None,
        "data",
        _further_languages,
        "More built-in languages to train on at the same time, as in parity+dyck-1. They share "
        "the network, and have an output layer each.",
    )
    pair: bool = _setting(
        False,
        "data",
        parsing.boolean,
        "With --task=masked, add BERT's loss on whether two parts of a string belong together.",
    )
    spans: bool = _setting(
        False,
        "data",
        parsing.boolean,
        "With --task=masked, hide runs of neighbouring symbols, as SpanBERT does.",
    )
    answer: str | None = _choice(
        None,
        "data",
        ANSWERS,
        "Whether a transduction's answer is generated symbol by symbol, or written into blank "
        "slots all at once",
    )
    targets: str | None = _choice(
        None,
        "data",
        TARGETS,
        "Which outputs --task=next has: one for each symbol, one for the end of the string, or "
        "both (next)",
    )
    sampler: str = _choice(
        "paper",
        "data",
        SAMPLERS,
        "How strings are drawn. `paper` follows the paper that the language comes from",
    )
    data_seed: int = _setting(
        0, "data", parsing.seed, "The seed that fixes the strings and their order."
    )
    train_size: int | None = _setting(
        None,
        "data",
        parsing.integer,
        "The number of training strings. The default depends on the language.",
    )
    repeats: bool = _setting(
        False, "data", parsing.boolean, "Let a string occur more than once in the training set."
    )
    test_size: int | None = _setting(
        None, "data", parsing.integer, "The number of strings in each test bin."
    )
    train_lengths: Window | None = _setting(
        None,
        "data",
        _window,
        "The lengths of the training strings, as in 2-50. The default depends on the language.",
    )
    validation_lengths: Window | None = _setting(
        None,
        "data",
        _window,
        "The lengths of the validation strings. By default they are those of training.",
    )
    bins: tuple[Window, ...] | None = _setting(
        None,
        "data",
        parsing.windows,
        "The test bins, which are test sets with a range of lengths each, as in 2-50,51-100. With "
        "--data, the test strings are sorted into these.",
    )

    model: Any = _setting(
        None,
        "model",
        _model,
        "The architecture. Give module:Class for your own, hf:TYPE for one of Hugging Face's, or "
        f"one of: {', '.join(MODELS)}. A few models have their own defaults for flags such as "
        "--pos and --lr, which docs/reference/model-list.md gives.",
        usual="transformer",
    )
    pos: str | None = _choice(
        None,
        "model",
        POSITIONS,
        "How a Transformer is told the positions. Some models have their own default",
        usual="none",
    )
    d_model: int | None = _setting(
        None, "model", parsing.integer, "The width of the model.", usual=16
    )
    params: int | None = _setting(
        None,
        "budget",
        parsing.integer,
        "In place of --d_model, take the width that gives about this many parameters.",
    )
    heads: int | None = _setting(
        None,
        "model",
        parsing.integer,
        "The number of attention heads, which must divide the width.",
        usual=2,
    )
    layers: int | None = _setting(None, "model", _depth, "The number of layers.", usual=1)
    d_ffn: int | None = _setting(
        None,
        "model",
        parsing.integer,
        "The width of the feed-forward networks. The default depends on the model, and is twice "
        "--d_model for transformer.",
    )
    bos: bool = _setting(False, "model", parsing.boolean, "Put a start symbol before each string.")
    computation_tokens: int | None = _setting(
        None,
        "model",
        _multiple,
        "How many blank tokens to put before a transduction's answer for each symbol of the "
        "input. They give the model more steps to compute in.",
    )
    model_args: ModelArgs = _setting(
        (),
        "model",
        read_pairs,
        "The model's options, as in dropout=0.1,pre_norm=true. A custom model takes its own "
        f"fields. The built-in models each take some of: {', '.join(all_options())}.",
    )

    init_from: str | None = _setting(
        None,
        "origin",
        _path,
        "The folder of a run to fine-tune. The model starts from its weights, with a new output "
        "layer.",
    )
    init_member: int | None = _setting(
        None,
        "origin",
        _index,
        "Which member of that run to start from. By default it is the best on validation.",
    )
    init_weights: str | None = _setting(
        None,
        "recipe",
        _text,
        "A digest that the starting weights must have. jflt fills it in, so that a repeated run "
        "notices if they have changed.",
    )
    freeze: bool = _setting(
        False, "recipe", parsing.boolean, "With --init_from, train only the new output layer."
    )

    batch_size: int = _setting(
        32, "recipe", parsing.integer, "The number of strings in each training step."
    )
    optimizer: str | None = _choice(None, "recipe", OPTIMIZERS, "The optimiser", usual="rmsprop")
    weight_decay: float | None = _setting(
        None, "recipe", _non_negative, "The weight decay of adamw, which is 0.01 by default."
    )
    schedule: str = _choice(
        "constant", "recipe", SCHEDULES, "How the learning rate changes after the warm-up"
    )
    warmup: int | None = _setting(
        None,
        "recipe",
        parsing.integer,
        "The number of steps over which the learning rate rises at first. By default there are "
        "none, or 4,000 with inverse_sqrt.",
    )
    clip: float | None = _setting(
        None, "recipe", parsing.number, "Scale each gradient down to at most this norm."
    )
    loss: str | None = _choice(
        None,
        "recipe",
        LOSSES,
        "The loss. By default it is mse for sigmoid outputs, and cross_entropy for a softmax",
    )
    label_smoothing: float | None = _setting(
        None,
        "recipe",
        _fraction,
        "In a transduction, spread this share of each target over all outputs, as in 0.1.",
    )
    lm_weight: float | None = _setting(
        None,
        "recipe",
        _weight,
        "With --task=classify, the weight of a further loss on predicting the symbol that comes "
        "next.",
    )
    next_weight: float | None = _setting(
        None,
        "recipe",
        _weight,
        "With --task=classify, the weight of a further loss on predicting all the symbols that "
        "may come next.",
    )
    reshuffle: bool = _setting(
        False, "recipe", parsing.boolean, "Shuffle the training strings again in every epoch."
    )
    eval_every: int | None = _setting(
        None,
        "recipe",
        parsing.integer,
        "With --steps, the number of steps between evaluations. It is 1,000 by default.",
    )
    curriculum: bool = _setting(
        False,
        "recipe",
        parsing.boolean,
        "Start with short strings, and let them grow over the first half of --steps.",
    )
    select_by: str = _choice(
        "accuracy", "recipe", METRICS, "The score on validation by which the best epoch is chosen"
    )
    patience: int | None = _setting(
        None,
        "recipe",
        parsing.integer,
        "Stop a member after this many evaluations without a new best on validation.",
    )
    plateau: int | None = _setting(
        None,
        "recipe",
        parsing.integer,
        "Halve the learning rate after this many evaluations without a new best on validation.",
    )
    after_fit: int | None = _setting(
        None,
        "recipe",
        parsing.integer,
        "Stop a member after this many evaluations with 99% or more on validation.",
    )
    early_stop: bool = _setting(
        False,
        "recipe",
        parsing.boolean,
        "Stop a member once its test bins average 99.9%, as Bhattamishra et al. did. This looks "
        "at the test bins, so it flatters the model.",
    )
    recipe_version: int | None = _setting(
        None,
        "recipe",
        _recipe_version,
        "Train by an earlier release's rules; see docs/reference/run-folders.md. The default is "
        f"the version of the run in --out, or else {CURRENT_RECIPE}.",
    )

    lr: tuple[float, ...] | None = _setting(
        None,
        "ensemble",
        parsing.rates,
        "The learning rate, or several, as in 0.01,0.001. Each is trained with every seed.",
        usual=(0.005,),
    )
    seeds: tuple[int, ...] = _setting(
        (0,),
        "ensemble",
        parsing.seeds,
        "The seeds of the initial weights, as in 0-7. Each gives another model.",
    )
    epochs: int | None = _setting(
        None,
        "ensemble",
        parsing.integer,
        "The number of passes over the training strings.",
        usual=100,
    )
    steps: int | None = _setting(
        None,
        "ensemble",
        parsing.integer,
        "In place of --epochs, train for this many steps, each on a newly drawn batch.",
    )

    engine: str = _choice(
        "auto",
        "execution",
        ENGINES,
        "What computes the model. `auto` takes jflt's fused CPU kernel where that covers the model",
    )
    threads: int | None = _setting(
        None,
        "execution",
        parsing.integer,
        "How many threads train at once. By default there is one for each core.",
    )
    tensorboard: bool = _setting(
        False, "execution", parsing.boolean, "Write the learning curves for TensorBoard."
    )
    out: str | None = _setting(
        None,
        "execution",
        _path,
        "The folder to write. Without it, a run gets a folder under runs/.",
    )

    def __post_init__(self) -> None:
        # The dataclass is frozen, so its values are put in their parsed form through `object`.
        for name in SETTINGS:
            object.__setattr__(self, name, parse_setting(name, getattr(self, name)))
        if self.lang is not None:
            found = self.language
            object.__setattr__(self, "lang", _parsed_language(self.lang, found))
            object.__setattr__(self, "lang_args", tuple(found.changed_parameters.items()))
        _check_data(self)
        _check_model(self)
        _check_training(self)

    @property
    def language(self) -> Language:
        """The language that `lang` names. With `data` alone, only a run's `config` has one."""
        if self.lang is None:
            raise UsageError("this configuration's language is known only once its data is read.")
        return find_language(self.lang, self.alphabet, dict(self.lang_args))


SETTINGS = {field.name: field for field in dataclasses.fields(Config)}
PAIR_SETTINGS = ("lang_args", "model_args")  # These hold pairs of a name and a value.


def parse_setting(name: str, value: Any) -> Any:
    """Checks and converts a value as `Config` does for its field of this name."""
    field = SETTINGS[name]
    if value is None and field.default is None:
        return None
    return field.metadata["parse"](name, value)


def usual_value(name: str) -> Any:
    """Returns the value that `--help` shows for a setting, and that identities leave out."""
    return SETTINGS[name].metadata["usual"]


def names_in(*groups: str) -> list[str]:
    """Lists the settings of these groups, in the order of the fields."""
    return [name for name, field in SETTINGS.items() if field.metadata["group"] in groups]


def settings_in(settings: Mapping[str, Any], *groups: str) -> dict[str, Any]:
    """Picks these groups from a value for each setting, and makes pairs into dictionaries."""
    values = {**settings, **{name: dict(settings[name]) for name in PAIR_SETTINGS}}
    return {name: values[name] for name in names_in(*groups)}


def model_settings(config: Config) -> dict[str, Any]:
    """Works out which model a configuration asks for.

    A size that was given comes first, then the model's own default, which for a custom model is
    that of its field with that name, and then the usual value.

    Returns:
        `model` as its spec, `pos`, the sizes, and `model_args` parsed and without the options that
        are at their defaults. `d_model` is None if `params` is to choose it, and `d_ffn` is None
        if it follows from the width.

    Raises:
        UsageError: The model lacks one of the options, or an option's value is malformed.
    """
    model = usual_value("model") if config.model is None else config.model
    args = read_pairs("model_args", args_in(model) + config.model_args)
    spec = find_model(model).for_options(dict(args))
    defaults = {**spec.usual_settings, **spec.defaults_in(model)}
    found: dict[str, Any] = {"model": spec}
    for name in ("pos", "d_model", "heads", "layers", "d_ffn"):
        given = getattr(config, name)
        found[name] = defaults.get(name, usual_value(name)) if given is None else given
    if config.params:
        found["d_model"] = None
    elif config.heads is None and "heads" in spec.usual_settings:
        try:
            spec.check_sizes(found["pos"], found["d_model"], found["heads"])
        except ImpossibleConfigError:  # The model's own number of heads does not suit this width.
            found["heads"] = usual_value("heads")
    found["model_args"] = spec.checked_args(args, found["pos"], all_options())
    return found


def recipe_settings(config: Config) -> dict[str, Any]:
    """Gives `optimizer` and `lr` as they were given, or else as is usual for the model."""
    spec = find_model(usual_value("model") if config.model is None else config.model)
    defaults = spec.usual_settings
    return {
        name: getattr(config, name) or parse_setting(name, defaults.get(name, usual_value(name)))
        for name in ("optimizer", "lr")
    }


def _parsed_language(given: Any, found: Language) -> str | Language:
    """Returns the name of the found language if it is built in, and else its definition."""
    if takes_alphabet(given):
        return str(given)  # A regex or a file stays text, so that `alphabet` can still be replaced.
    return found if found.definition else found.name


def _check_data(config: Config) -> None:
    if config.lang is None and (config.data is None or config.alphabet or config.lang_args):
        raise UsageError("--lang is required, as in --lang=parity, or else --data alone.")
    for name in ("labels", "validation_split", *reading.FLAGS):
        if getattr(config, name) and config.data is None:
            raise UsageError(f"--{name} applies to --data. Give a dataset, or leave --{name} out.")


def _check_model(config: Config) -> None:
    if config.params is not None and config.d_model is not None:
        raise UsageError("--params chooses the width; give it or --d_model, not both.")
    needs_source = config.freeze or config.init_member is not None or config.init_weights
    if needs_source and not config.init_from:
        raise ImpossibleConfigError("--freeze, --init_member and --init_weights need --init_from.")
    model = model_settings(config)
    if not config.params:  # With a budget, the width stays open until the task is known.
        model["model"].check_sizes(model["pos"], model["d_model"], model["heads"])


def _check_training(config: Config) -> None:
    if config.epochs is not None and config.steps is not None:
        raise UsageError(
            "--steps trains on fresh batches and --epochs on fixed strings; give one of them."
        )
    optimizer = recipe_settings(config)["optimizer"]
    if config.weight_decay and OPTIMIZERS[optimizer].weight_decay is None:
        decaying = ", ".join(rule.name for rule in OPTIMIZERS.values() if rule.weight_decay)
        raise ImpossibleConfigError(
            f"weight_decay applies to optimizer {decaying}, not to {optimizer}."
        )
    for name in ("eval_every", "curriculum"):
        if getattr(config, name) and not config.steps:
            raise ImpossibleConfigError(f"--{name} applies to fresh batches; give --steps.")
