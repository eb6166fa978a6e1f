"""The flat configuration that users write, with one field for each flag, and its checks."""

import dataclasses
import os
from collections.abc import Callable, Collection
from typing import Any

from jflt._base import parsing
from jflt._base.errors import ImpossibleConfigError, UsageError, choose
from jflt._base.parsing import Window
from jflt.data.files import reading
from jflt.data.files.loading import LABELS
from jflt.engines.choice import ENGINES
from jflt.languages.definitions import language
from jflt.languages.language import SAMPLERS, Language
from jflt.models.catalogue import MODELS, all_options, find_model
from jflt.models.options import ModelArgs, read_pairs
from jflt.models.positions.catalogue import POSITIONS
from jflt.runs.storage.migrations import CURRENT_RECIPE
from jflt.tasks.catalogue import TASKS
from jflt.tasks.next_symbols import TARGETS
from jflt.tasks.objectives import LOSSES
from jflt.tasks.transduce import ANSWERS
from jflt.training.recipe import OPTIMIZERS, SCHEDULES
from jflt.training.selection import METRICS

_Parser = Callable[[str, Any], Any]


class _NotGiven(int):
    """A default that gives way, to that of a user's module or to another setting."""


class _NotNamed(str):
    """A default that gives way to what `init_from` has."""


def _setting(default: Any, group: str, parse: _Parser, help: str) -> Any:
    """Makes a field of Config. The groups `data`, `model` and `recipe` make up a run's identity.

    A run that was stored before the setting existed is read as having its default.
    """
    metadata = {"group": group, "parse": parse, "help": help}
    return dataclasses.field(default=default, metadata=metadata)


def _choice(default: Any, group: str, choices: Collection[str], help: str) -> Any:
    listed = f"{help}: {', '.join(choices)}"
    return _setting(default, group, lambda name, value: choose(name, value, choices), listed)


def _as_given(_: str, value: Any) -> Any:
    return value


def _model(_: str, value: Any) -> Any:
    return find_model(value).setting


def _window(name: str, value: Any) -> Window:
    return parsing.window(name, value, shortest=0)


def _optional_integer(name: str, value: Any) -> int | None:
    return None if value is None else parsing.integer(name, value)


def _weight(name: str, value: Any) -> float | None:
    """Zero is the same run as none."""
    return parsing.number(name, value, allow_zero=True) or None


def _share(name: str, value: Any) -> float | None:
    if (share := _weight(name, value)) and share >= 1:
        raise UsageError(f"{name} must be below 1, not {value!r}.")
    return share


def _companions(name: str, value: Any) -> str:
    """A folder must open without their files or code, so only the catalogue's will do."""
    names = value.split("+") if isinstance(value, str) else parsing.items(name, value)
    for own in (found := [language(own) for own in names]):
        if own.definition:
            raise UsageError(f"{name} takes built-in languages; give your own as --lang.")
    return "+".join(own.name for own in found)


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value):
        raise UsageError(f"{name} must be the path of a file or folder, not {value!r}.")
    return os.fspath(value)


@dataclasses.dataclass(frozen=True)
class Config:
    """Everything that `jflt.train` needs.

    Each field is also a flag, and takes a Python value or that flag's text; `jflt --help` explains
    them. A field left at None is filled in from the language or from the other fields.

    Raises:
        UsageError: A value is malformed or unknown, or two do not go together.
    """

    lang: str | Language | None = _setting(
        None,
        "data",
        _as_given,
        "see `jflt languages`; or regex:PATTERN, FILE.att[:start=N], FILE.dot, FILE.cfg, "
        "module:name",
    )
    _: dataclasses.KW_ONLY
    alphabet: Any = _setting(
        None, "language", _as_given, "of a regex or an automaton's file: abc, or spaced tokens"
    )
    data: str | None = _setting(None, "data", _path, "a dataset on disk, in place of sampling")
    read_as: str | None = _choice(None, "data", reading.FORMATS, "the format of its files")
    columns: str | None = _setting(
        None, "data", reading.checked_columns, "of its files: label,string or string=word,label=ok"
    )
    tokens: str | None = _choice(None, "data", reading.TOKENS, "how its files write symbols")
    validation_split: str | None = _setting(
        None, "data", lambda _, name: str(name), "which of its splits validates, by name"
    )
    labels: str | None = _choice(None, "data", LABELS, "which to use if the two disagree")
    task: str | None = _choice(
        None, "data", TASKS, "what is predicted, by default the language's own"
    )
    also: str | None = _setting(
        None, "data", _companions, "further languages on the same body, a head each: parity+dyck-1"
    )
    pair: bool = _setting(False, "data", parsing.boolean, "add BERT's pair loss to --task=masked")
    answer: str | None = _choice(None, "data", ANSWERS, "how to transduce, by default the first of")
    targets: str | None = _choice(None, "data", TARGETS, "output columns")
    sampler: str = _choice("paper", "data", SAMPLERS, "how strings are drawn")
    data_seed: int = _setting(0, "data", parsing.seed, "fixes the strings and their order")
    train_size: int | None = _setting(None, "data", parsing.integer, "training strings")
    repeats: bool = _setting(False, "data", parsing.boolean, "let the training strings repeat")
    test_size: int | None = _setting(None, "data", parsing.integer, "strings in each bin")
    train_lengths: Window | None = _setting(None, "data", _window, "such as 2-50")
    validation_lengths: Window | None = _setting(
        None, "data", _window, "of the validation strings (the training window)"
    )
    bins: tuple[Window, ...] | None = _setting(
        None, "data", parsing.windows, "test windows, such as 2-50,51-100; they also cut --data"
    )

    model: Any = _setting(
        _NotNamed("transformer"),
        "model",
        _model,
        f"architecture: {', '.join(MODELS)}, or module:Class",
    )
    pos: str = _choice(_NotNamed("none"), "model", POSITIONS, "positional scheme")
    d_model: int = _setting(_NotGiven(16), "model", parsing.integer, "width")
    params: int | None = _setting(
        None, "budget", parsing.integer, "in place of --d_model: about so many parameters"
    )
    heads: int = _setting(
        _NotGiven(2), "model", parsing.integer, "attention heads; must divide the width"
    )
    layers: int = _setting(
        _NotGiven(1), "model", lambda n, v: parsing.integer(n, v, most=256), "depth"
    )
    d_ffn: int | None = _setting(None, "model", parsing.integer, "FFN width (twice d_model)")
    bos: bool = _setting(False, "model", parsing.boolean, "put a start symbol before each string")
    model_args: ModelArgs = _setting(
        (),
        "model",
        read_pairs,
        f"name=value, for your model's fields or: {', '.join(all_options())}",
    )

    init_from: str | None = _setting(None, "origin", _path, "a run to fine-tune, with a new head")
    init_member: int | None = _setting(
        None, "origin", lambda n, v: parsing.integer(n, v, 0), "its member (the best on validation)"
    )
    init_weights: str | None = _setting(
        None, "recipe", lambda _, text: str(text), "the digest that its weights must have"
    )
    freeze: bool = _setting(False, "recipe", parsing.boolean, "train only the new head")

    batch_size: int = _setting(32, "recipe", parsing.integer, "strings in a step")
    optimizer: str = _choice("rmsprop", "recipe", OPTIMIZERS, "update rule")
    weight_decay: float | None = _setting(
        None, "recipe", lambda n, v: parsing.number(n, v, allow_zero=True), "for adamw (0.01)"
    )
    schedule: str = _choice("constant", "recipe", SCHEDULES, "of the learning rate")
    warmup: int | None = _setting(
        None, "recipe", parsing.integer, "steps over which the rate rises (4,000 for inverse_sqrt)"
    )
    clip: float | None = _setting(None, "recipe", parsing.number, "largest gradient norm")
    loss: str | None = _choice(
        None, "recipe", LOSSES, "by default mse for sigmoids and cross_entropy for a softmax"
    )
    label_smoothing: float | None = _setting(None, "recipe", _share, "of a softmax, such as 0.1")
    lm_weight: float | None = _setting(
        None, "recipe", _weight, "of a classifier's auxiliary loss on the symbol that follows"
    )
    next_weight: float | None = _setting(
        None, "recipe", _weight, "of its auxiliary loss on the symbols that may follow"
    )
    reshuffle: bool = _setting(False, "recipe", parsing.boolean, "a new order in every epoch")
    eval_every: int | None = _setting(
        None, "recipe", parsing.integer, "with --steps, the steps between evaluations (1,000)"
    )
    curriculum: bool = _setting(
        False, "recipe", parsing.boolean, "let the lengths grow over the first half of --steps"
    )
    select_by: str = _choice("accuracy", "recipe", METRICS, "the validation metric")
    patience: int | None = _setting(
        None, "recipe", parsing.integer, "stop after so many evaluations without a new best"
    )
    plateau: int | None = _setting(
        None, "recipe", parsing.integer, "halve the rate after each so many without a new best"
    )
    early_stop: bool = _setting(
        False, "recipe", parsing.boolean, "stop a member once its test bins average 99.9%"
    )
    recipe_version: int | None = _setting(
        None,
        "recipe",
        lambda n, v: parsing.integer(n, v, most=CURRENT_RECIPE),
        f"by default that of the run in --out, or else {CURRENT_RECIPE}; see docs/run-folders.md",
    )

    lr: tuple[float, ...] = _setting((0.005,), "ensemble", parsing.rates, "such as 0.01,0.001")
    seeds: tuple[int, ...] = _setting((0,), "ensemble", parsing.seeds, "such as 0-7")
    epochs: int | None = _setting(
        _NotGiven(100), "ensemble", _optional_integer, "passes over the training strings"
    )
    steps: int | None = _setting(
        None, "ensemble", parsing.integer, "in place of --epochs: so many fresh batches"
    )

    engine: str = _choice("auto", "execution", ENGINES, "what computes")
    threads: int | None = _setting(
        None, "execution", parsing.integer, "members at once (all cores)"
    )
    tensorboard: bool = _setting(False, "execution", parsing.boolean, "write TensorBoard curves")
    out: str | None = _setting(None, "execution", _path, "the folder to write")

    def __post_init__(self) -> None:
        # `dataclasses.replace` passes on every field, so one that was not given must stay marked.
        marked = [n for n in SETTINGS if isinstance(vars(self)[n], _NotGiven | _NotNamed)]
        self._set(**{name: SETTINGS[name].default for name in marked})
        unsaid = (n for n in names_in("model") if n in marked or vars(self)[n] is None)
        self._set(_unsaid=frozenset(unsaid))
        model = find_model(self.model)
        sizes, args = model.defaults_in(self.model)
        if self.params is not None and not isinstance(self.d_model, _NotGiven):
            raise UsageError("--params chooses the width; give it or --d_model, not both.")
        self._set(model=model, model_args=args + read_pairs("model_args", self.model_args))
        self._set(**{n: v for n, v in sizes.items() if isinstance(vars(self)[n], _NotGiven | None)})
        self._choose_epochs_or_steps()
        self._set(**{name: parse_setting(name, vars(self)[name]) for name in SETTINGS})
        if self.lang is not None:  # The catalogue's are known by name; others carry a definition.
            lang = language(self.lang, self.alphabet)
            self._set(lang=lang if lang.definition else lang.name, alphabet=None)
        elif self.data is None or self.alphabet:
            raise UsageError("--lang is required, as in --lang=parity, or else --data alone.")
        for name in ("labels", "validation_split", *reading.FLAGS):
            if vars(self)[name] and self.data is None:
                raise UsageError(f"--{name} applies to --data.")
        if (
            self.init_member is not None or self.init_weights or self.freeze
        ) and not self.init_from:
            raise ImpossibleConfigError(
                "--freeze, --init_member and --init_weights need --init_from."
            )
        self._set(model_args=model.checked_args(self.model_args, self.pos, all_options()))
        for name in marked:
            if (value := vars(self)[name]) is not None:
                self._set(**{name: (_NotNamed if isinstance(value, str) else _NotGiven)(value)})
        if not self.params:  # With a budget, the width stays open until the task is known.
            model.check_sizes(self.pos, self.d_model, self.heads)
        if self.weight_decay and OPTIMIZERS[self.optimizer].weight_decay is None:
            decaying = ", ".join(rule.name for rule in OPTIMIZERS.values() if rule.weight_decay)
            raise ImpossibleConfigError(
                f"weight_decay applies to optimizer {decaying}, not to {self.optimizer}."
            )
        if not self.steps and (self.eval_every or self.curriculum):
            name = "eval_every" if self.eval_every else "curriculum"
            raise ImpossibleConfigError(f"--{name} applies to fresh batches; give --steps.")

    def _choose_epochs_or_steps(self) -> None:
        if isinstance(self.epochs, _NotGiven | None):
            self._set(epochs=SETTINGS["epochs"].default if self.steps is None else None)
        elif self.steps is not None:
            raise UsageError(
                "--steps trains on fresh batches and --epochs on fixed strings; give one of them."
            )

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @property
    def language(self) -> Language:
        """Gives the language that `lang` names. With `data` alone, only a run's has one."""
        if self.lang is None:
            raise UsageError("this configuration's language is known only once its data is read.")
        return language(self.lang)


SETTINGS = {field.name: field for field in dataclasses.fields(Config)}


def parse_setting(name: str, value: Any) -> Any:
    field = SETTINGS[name]
    return None if value is None and field.default is None else field.metadata["parse"](name, value)


def left_unsaid(config: Config) -> frozenset[str]:
    """Names the model's settings that its caller left at their defaults."""
    return vars(config)["_unsaid"]


def names_in(*groups: str) -> list[str]:
    return [name for name, field in SETTINGS.items() if field.metadata["group"] in groups]


def settings(config: Config, *groups: str) -> dict[str, Any]:
    """Gives the values in these groups by name, with `model_args` as a mapping."""
    values = vars(config) | {"model_args": dict(config.model_args)}
    return {name: values[name] for name in names_in(*groups)}
