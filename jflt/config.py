"""The frozen configuration of a run, its checks, and the names of every choice."""

import dataclasses
import os
from collections.abc import Callable, Collection
from typing import Any

from jflt import parsing
from jflt.architectures.catalogue import MODELS, POSITIONS
from jflt.architectures.naming import architecture_of, parse_model
from jflt.architectures.options import OPTIONS, ModelArgs, read_pairs
from jflt.architectures.own import OwnModel, args_of_instance, is_instance
from jflt.errors import ImpossibleConfigError, UsageError, choose
from jflt.languages.definitions import language
from jflt.languages.language import SAMPLERS, Language
from jflt.parsing import Window

TARGETS = ("next", "symbols", "end")
TASKS = ("next", "state", "classify")
LABELS = ("file", "machine")
OPTIMIZERS = ("rmsprop", "adam", "adamw", "sgd")
SCHEDULES = ("constant", "cosine")
LOSSES = ("mse", "cross_entropy")
ENGINES = ("auto", "xla", "fused")

_Parser = Callable[[str, Any], Any]


class _NotGiven(int):
    """A default size, which gives way to the default in a user's module."""


def _setting(default: Any, group: str, parse: _Parser, help: str) -> Any:
    """A field of Config. `data`, `model` and `recipe` settings make up the identity of a run."""
    metadata = {"group": group, "parse": parse, "help": help}
    return dataclasses.field(default=default, metadata=metadata)


def _choice(default: Any, group: str, choices: Collection[str], help: str) -> Any:
    listed = f"{help}: {', '.join(choices)}"
    return _setting(default, group, lambda name, value: choose(name, value, choices), listed)


def _as_given(_: str, value: Any) -> Any:
    return value


def _window(name: str, value: Any) -> Window:
    return parsing.window(name, value, shortest=0)


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value):
        raise UsageError(f"{name} must be the path of a file or folder, not {value!r}.")
    return os.fspath(value)


@dataclasses.dataclass(frozen=True)
class Config:
    """Everything that `train` needs. Each field is also a flag, and takes that flag's text.

    A field left at None is filled in from the language or from the other fields.
    """

    lang: str | Language | None = _setting(
        None, "data", _as_given, "see `jflt languages`; or regex:PATTERN, FILE.att, module:name"
    )
    _: dataclasses.KW_ONLY
    alphabet: Any = _setting(
        None, "source", _as_given, "of a regex or .att file: abc, or tokens with spaces"
    )
    data: str | None = _setting(None, "data", _path, "a dataset on disk, in place of sampling")
    labels: str | None = _choice(None, "data", LABELS, "which to use if the two disagree")
    task: str | None = _choice(None, "data", TASKS, "what is predicted (next)")
    targets: str | None = _choice(None, "data", TARGETS, "output columns")
    sampler: str = _choice("paper", "data", SAMPLERS, "how strings are drawn")
    data_seed: int = _setting(0, "data", parsing.seed, "fixes the strings and their order")
    train_size: int | None = _setting(None, "data", parsing.integer, "training strings")
    test_size: int | None = _setting(None, "data", parsing.integer, "strings in each bin")
    train_lengths: Window | None = _setting(None, "data", _window, "such as 2-50")
    bins: tuple[Window, ...] | None = _setting(
        None, "data", parsing.windows, "test windows, such as 2-50,51-100"
    )

    model: Any = _setting(
        "transformer", "model", parse_model, f"architecture: {', '.join(MODELS)}, or module:Class"
    )
    pos: str = _choice("none", "model", POSITIONS, "positional scheme")
    d_model: int = _setting(_NotGiven(16), "model", parsing.integer, "width")
    heads: int = _setting(
        _NotGiven(2), "model", parsing.integer, "attention heads; must divide the width"
    )
    layers: int = _setting(
        _NotGiven(1), "model", lambda n, v: parsing.integer(n, v, most=256), "depth"
    )
    d_ffn: int | None = _setting(None, "model", parsing.integer, "FFN width (twice d_model)")
    bos: bool = _setting(False, "model", parsing.boolean, "put a start symbol before each string")
    model_args: ModelArgs = _setting(
        (), "model", read_pairs, f"name=value, for your model's fields or: {', '.join(OPTIONS)}"
    )

    batch_size: int = _setting(32, "recipe", parsing.integer, "strings in a step")
    optimizer: str = _choice("rmsprop", "recipe", OPTIMIZERS, "update rule")
    weight_decay: float | None = _setting(
        None, "recipe", lambda n, v: parsing.number(n, v, allow_zero=True), "for adamw (0.01)"
    )
    schedule: str = _choice("constant", "recipe", SCHEDULES, "of the learning rate")
    clip: float | None = _setting(None, "recipe", parsing.number, "largest gradient norm")
    loss: str = _choice("mse", "recipe", LOSSES, "on each sigmoid")
    reshuffle: bool = _setting(False, "recipe", parsing.boolean, "a new order in every epoch")
    early_stop: bool = _setting(
        False, "recipe", parsing.boolean, "stop a member once its test bins average 99.9%"
    )

    lr: tuple[float, ...] = _setting((0.005,), "ensemble", parsing.rates, "such as 0.01,0.001")
    seeds: tuple[int, ...] = _setting((0,), "ensemble", parsing.seeds, "such as 0-7")
    epochs: int = _setting(100, "ensemble", parsing.integer, "passes over the training strings")

    engine: str = _choice("auto", "machine", ENGINES, "what computes")
    threads: int | None = _setting(None, "machine", parsing.integer, "members at once (all cores)")
    tensorboard: bool = _setting(False, "machine", parsing.boolean, "write TensorBoard curves")
    out: str | None = _setting(None, "machine", _path, "the folder to write")

    def __post_init__(self) -> None:
        self._take_from_module()
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, parse_setting(field.name, vars(self)[field.name]))
        if self.lang is not None:  # the catalogue's are known by name; others carry a definition
            lang = language(self.lang, self.alphabet)
            object.__setattr__(self, "lang", lang if lang._definition else lang.name)
            object.__setattr__(self, "alphabet", None)
        elif self.data is None or self.alphabet:
            raise UsageError("--lang is required, as in --lang=parity, or else --data alone.")
        if self.labels and self.data is None:
            raise UsageError("--labels applies to --data.")
        architecture = architecture_of(self.model)
        object.__setattr__(self, "model_args", architecture.checked_args(self.model_args, self.pos))
        architecture.check_sizes(self.pos, self.d_model, self.heads)
        if self.weight_decay and self.optimizer != "adamw":
            raise ImpossibleConfigError(
                f"weight_decay applies to optimizer adamw, not to {self.optimizer}."
            )

    def _take_from_module(self) -> None:
        """A user's module brings its default sizes, and an instance of it all its fields."""
        given = self.model
        if is_instance(given):
            args = args_of_instance(given) + read_pairs("model_args", self.model_args)
            object.__setattr__(self, "model_args", args)
        object.__setattr__(self, "model", model := parse_model("model", given))
        if not isinstance(model, OwnModel):
            return
        for name, size in model.own_sizes(given if is_instance(given) else model.module).items():
            if isinstance(vars(self)[name], _NotGiven | None):
                object.__setattr__(self, name, size)

    @property
    def language(self) -> Language:
        if self.lang is None:
            raise UsageError("this configuration's language is known only once its data is read.")
        return language(self.lang)


SETTINGS = {field.name: field for field in dataclasses.fields(Config)}


def parse_setting(name: str, value: Any) -> Any:
    field = SETTINGS[name]
    return None if value is None and field.default is None else field.metadata["parse"](name, value)


def settings(config: Config, *groups: str) -> dict[str, Any]:
    """The values in these groups, by name; `model_args` as a mapping."""
    values = vars(config) | {"model_args": dict(config.model_args)}
    return {n: values[n] for n, field in SETTINGS.items() if field.metadata["group"] in groups}


def sizes_of(config: Config) -> str:
    """In words, the settings that this model heeds, with its options."""
    fixed, args = architecture_of(config.model).fixed, dict(config.model_args)
    sizes = {n: vars(config)[n] for n in ("pos", "d_model", "layers", "heads") if n not in fixed}
    return ", ".join(f"{name} {value}" for name, value in (sizes | args).items())


def resolve(config: Config) -> Config:
    """Fills in what was left open and resets what has no effect, so that equal runs are equal."""
    defaults = config.language._defaults
    task = config.task or "next"
    shortest = 0 if task == "classify" else defaults.train_lengths[0]
    window = config.train_lengths or (shortest, defaults.train_lengths[1])
    if task != "classify" and any(lo == 0 for lo, _ in (window, *(config.bins or ()))):
        raise UsageError("the empty string has no position to predict at; start windows at 1.")
    from_legal_sets = task == "next" and not config.language._file_columns
    filled: dict[str, Any] = {
        "task": task,
        "targets": (config.targets or defaults.targets) if from_legal_sets else None,
        "bos": config.bos or task == "classify",  # the empty string needs a position
        "train_size": config.train_size or defaults.train_size,
        "test_size": config.test_size or defaults.test_size,
        "train_lengths": window,
        "bins": config.bins or (window, *_bins_after(window, defaults.further_bins)),
        "d_ffn": config.d_ffn or 2 * config.d_model,
    }
    architecture = architecture_of(config.model)
    if not architecture.causal and task != "classify":
        raise ImpossibleConfigError(
            f"{config.model} sees the whole string, and so the answer at each position; it is for "
            "--task=classify."
        )
    filled |= architecture.fixed
    if isinstance(architecture, OwnModel):
        filled["model"] = architecture.as_it_is_now()
        if "d_ffn" in architecture.supplied and not architecture.requires("d_ffn"):
            filled["d_ffn"] = config.d_ffn  # its default of None stands
    if config.optimizer != "adamw":
        filled["weight_decay"] = None
    elif config.weight_decay is None:
        filled["weight_decay"] = 0.01
    return dataclasses.replace(config, **filled)


def _bins_after(window: Window, further_bins: tuple[Window, ...]) -> list[Window]:
    """The language's further bins, moved so that they start where the training window ends."""
    shift = window[1] + 1 - further_bins[0][0]
    return [(lo + shift, hi + shift) for lo, hi in further_bins]
