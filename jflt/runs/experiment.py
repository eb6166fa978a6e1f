"""`resolve`: turns what a user asked for, a `Config`, into an `Experiment`.

A `Config` is flat and leaves much open. An `Experiment` leaves nothing open, and is cut into the
parts that the layers below take: a task, a description of the data, a model with its sizes, and a
recipe. `resolve` and its helpers here are the only code that reads a `Config`. Everything after
them works from the `Experiment`.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt._base.resources import require_memory
from jflt.data import cache, leaks
from jflt.data.dataset import Dataset
from jflt.data.files import loading, reading
from jflt.data.fresh import Draws
from jflt.data.spec import DataSpec
from jflt.data.splits import FRESH_SAMPLE, Split, Splits
from jflt.engines.choice import choose_engine
from jflt.languages.definitions import language
from jflt.models.catalogue import find_model
from jflt.models.spec import BoundModel, Lengths, Shape
from jflt.runs import budget, recipe_versions
from jflt.runs.config import Config, model_settings, recipe_settings, settings_in, usual_value
from jflt.tasks.catalogue import DEFAULT_TASK, TASKS, make_task
from jflt.tasks.heads import require_shareable, sharing_a_body
from jflt.tasks.objectives import Softmax
from jflt.tasks.rows import ScoredAt
from jflt.tasks.task import Task, TaskSettings
from jflt.training.ensemble import Ensemble
from jflt.training.recipe import DECAYING, DEFAULT_WARMUP, OPTIMIZERS, Recipe
from jflt.training.selection import Selection

if TYPE_CHECKING:
    from jflt.engines.engine import Engine
    from jflt.models.model import Model

# The settings that say how many strings there are, and how long. With `--data`, files decide them.
SIZES = ("train_size", "test_size", "train_lengths", "validation_lengths", "bins")
_EVAL_EVERY = 1_000  # steps between evaluations, unless `--eval_every` is given


@dataclasses.dataclass(frozen=True)
class Execution:
    """Where and by what means a run is computed. None of it is part of the run's identity."""

    engine: str
    threads: int | None
    tensorboard: bool
    out: str | None


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a fine-tuned run takes its first weights from.

    Attributes:
        folder: The folder of the source, the run that is fine-tuned.
        member: Which of the source's members.
        digest: What that member's weights must hash to.
        freeze: Whether only the new output layer is trained.
    """

    folder: str
    member: int
    digest: str | None
    freeze: bool


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A run that is fully decided. Settings that have no effect on it are at their defaults.

    Attributes:
        task: What the model is asked, and on which language.
        companions: The tasks of the further languages of `--also`, which share the model.
        data: How many strings there are, how long, and where they come from.
        model: The architecture, with its sizes and options.
        recipe: How each member is trained.
        ensemble: The members' seeds and learning rates, and how long they train.
        execution: The engine, the threads and the folder.
        origin: For a fine-tuned run, where its first weights come from.
        settings: The same again as one value for each field of `Config`. This is the form in which
            runs are stored, compared and shown in tables.
        request: The `Config` that was resolved, with its settings still open. `format_1.py`
            resolves it again as an early release did. A stored run has none.
    """

    task: Task
    companions: tuple[Task, ...]
    data: DataSpec
    model: BoundModel
    recipe: Recipe
    ensemble: Ensemble
    execution: Execution
    origin: Origin | None
    settings: Mapping[str, Any] = dataclasses.field(hash=False)
    request: Config | None = dataclasses.field(default=None, compare=False)

    @property
    def config(self) -> Config:
        """The `Config` that asks for this experiment, with every default filled in."""
        return Config(**self.settings)

    def settings_in(self, *groups: str) -> dict[str, Any]:
        """Returns the settings of these groups by name, with `model_args` as a dictionary."""
        return settings_in(self.settings, *groups)

    @property
    def shape(self) -> Shape:
        """What the task and the data decide about the model, such as its vocabulary."""
        return _shape(self.task, self.companions, self.data)

    def module(self) -> "Model":
        """Builds the Flax module."""
        # Tracing a module makes tables as wide as it is, so an absurd width is refused first.
        require_memory("one matrix of this model", 4 * self.model.d_model**2)
        return self.model.build(self.shape)

    def engine(self) -> "Engine":
        """Chooses what computes the gradients. A custom model is also checked for mistakes."""
        engine = choose_engine(self.execution.engine, self.module(), self.task.outputs.objective)
        self.model.spec.verify(self.shape, self.model, self.task.layout.visibility)
        return engine

    def splits(self, inherited: Sequence[Split] = ()) -> Splits:
        """Draws or reads the strings anew. A stored run keeps the ones that it began with.

        Args:
            inherited: What the source of a fine-tuned run was trained on.
        """
        return leaks.splits_of_heads([self.task, *self.companions], self.data, inherited)[0]

    def dataset(self) -> Dataset:
        """Draws or reads the strings anew, and puts them together with the task."""
        return cache.dataset_of(self.task, self.splits())

    def datasets(self, splits: Splits) -> list[Dataset]:
        """Gives a dataset on these splits, and draws one more for each language of `--also`."""
        tasks = [self.task, *self.companions]
        heads = leaks.splits_of_heads(tasks, self.data, leaks.inherited_by(splits), splits)
        return list(map(cache.dataset_of, tasks, heads))


class SourceRun(NamedTuple):
    """What `resolve` needs to know of the stored run that `init_from` names."""

    experiment: Experiment
    member: int
    digest: str  # of that member's selected weights


# Takes `init_from` and `init_member`. `fine_tuning.find_source` is one.
FindSource = Callable[[str, int | None], SourceRun]


def resolve(config: Config, find_source: FindSource | None = None) -> Experiment:
    """Decides everything that a configuration leaves open.

    It reads the files of `config.data`, if there are any, as they decide some of the settings.

    Args:
        config: What the user asked for.
        find_source: Opens the run that `config.init_from` names, so that the model's settings can
            be taken from it. It is an argument because opening a run itself needs this module.
            Without it, the source is not looked at.

    Raises:
        UsageError: The settings do not go together, or the dataset or the source cannot be read.
    """
    if find_source and config.init_from and not config.init_weights:
        config = _with_model_of(find_source(config.init_from, config.init_member), config)
    asked, config = config, _with_usual_values(config)
    experiment = _experiment(config) if config.data is None else _experiment_on_files(config)
    return dataclasses.replace(experiment, request=asked)


def width_for_budget(config: Config, task: Task, shape: Shape) -> int:
    """Gives the width at which a model for this shape comes nearest to `config.params`."""
    assert config.params
    model_of_width = functools.partial(_model, _with_usual_values(config), task)
    return budget.nearest_width(config.params, shape, model_of_width)


def _experiment_on_files(config: Config) -> Experiment:
    decision = loading.decide(_request(config))
    for name in ("train_lengths", "validation_lengths"):
        if getattr(config, name) not in (None, getattr(decision.data, name)):
            raise UsageError(f"with --data, the files decide --{name}; leave it out.")
    decided = dataclasses.replace(
        config,
        lang=decision.language,
        task=decision.task.name,
        targets=config.targets or decision.targets,
        **_sizes_of(decision.data),
    )
    return dataclasses.replace(_experiment(decided), data=decision.data)


def resolve_stored(settings: Mapping[str, Any]) -> Experiment:
    """Makes an experiment from a stored run's settings, or from those of another experiment.

    It reads no dataset, since such settings already hold what the files decided.
    """
    return _experiment(_with_usual_values(Config(**settings)))


def _with_model_of(source: SourceRun, config: Config) -> Config:
    """Pins down the source's weights, and takes from it each model setting that was not given."""
    source_model, model = source.experiment.model, model_settings(config)
    for name, size in source_model.sizes.items():
        is_chosen_by_budget = name == "d_model" and config.params
        if getattr(config, name) is None and not is_chosen_by_budget:
            model[name] = size
    if config.model is None:
        if source_model.spec.is_code:
            raise UsageError(
                f"{config.init_from} has a model of your own, and opening a run never imports "
                f"code. Name the model again with --model={source_model.spec}."
            )
        model["model"] = source_model.spec
    if model["model"].name == source_model.spec.name:
        model["model_args"] = dict(source_model.args) | dict(model["model_args"])
    return dataclasses.replace(
        config,
        init_member=source.member,
        init_weights=source.digest,
        bos=config.bos or source.experiment.task.vocabulary.bos,
        **model,
    )


def _with_usual_values(config: Config) -> Config:
    """Fills in the settings that do not depend on the task."""
    filled = model_settings(config) | recipe_settings(config)
    if config.lang is not None:
        filled |= {"lang": config.language, "alphabet": None}
    if config.epochs is None and config.steps is None:
        filled["epochs"] = usual_value("epochs")
    return dataclasses.replace(config, **filled)


def _experiment(config: Config) -> Experiment:
    """Builds the parts, and writes what they decided back into the flat settings."""
    task, *companions = _tasks(config)
    # Where the two versions of the recipe train alike, a run counts as one of the current version.
    version = recipe_versions.CURRENT_RECIPE
    if config.recipe_version == 1 and recipe_versions.corrections_to(vars(config) | task.settings):
        version = 1
    data, recipe = _data(config, task, version), _recipe(config, version)
    if config.params:
        shape = budget.in_training(_shape(task, companions, data))
        model = _model(config, task, width_for_budget(config, task, shape))
        budget.warn_if_far(config.params, shape, model)
    else:
        assert config.d_model is not None
        model = _model(config, task, config.d_model)
    assert config.lr is not None
    filled = dataclasses.replace(
        config,
        **task.settings,
        **model.sizes,
        **_sizes_of(data),
        model=model.spec,
        params=None,
        recipe_version=version,
        repeats=data.repeats,
        weight_decay=recipe.weight_decay,
        warmup=recipe.warmup or None,
        reshuffle=recipe.shuffle_seed is not None,
        eval_every=recipe.eval_every or None,
    )
    return Experiment(
        task=task,
        companions=tuple(companions),
        data=data,
        model=model,
        recipe=recipe,
        ensemble=Ensemble(config.seeds, config.lr, _length_of(config), filled.eval_every),
        execution=Execution(config.engine, config.threads, config.tensorboard, config.out),
        origin=_origin(config),
        settings=vars(filled),
    )


def _origin(config: Config) -> Origin | None:
    if config.init_from is None:
        return None
    return Origin(config.init_from, config.init_member or 0, config.init_weights, config.freeze)


def _tasks(config: Config) -> list[Task]:
    """Gives the task on `--lang`, followed by one for each language of `--also`."""
    settings = TaskSettings(
        bos=config.bos,
        loss=config.loss,
        targets=config.targets,
        answer=config.answer,
        computation_tokens=config.computation_tokens,
        answer_style=find_model(config.model).answer_style,
        label_smoothing=config.label_smoothing,
        lm_weight=config.lm_weight,
        next_weight=config.next_weight,
        pair=config.pair,
        spans=config.spans,
        sampler=None if config.data else config.sampler,
        recipe_version=config.recipe_version,
    )
    task = make_task(config.language, _named_task(config), settings)
    if not config.also:
        return [task]
    if config.data:
        raise ImpossibleConfigError("--also draws its languages' strings, so it takes no --data.")
    require_shareable(task)
    settings = dataclasses.replace(settings, targets=None)  # Each language has its default.
    others = [make_task(language(name), task.name, settings) for name in config.also.split("+")]
    return sharing_a_body([task, *others])


def _named_task(config: Config) -> str | None:
    """`--targets` alone asks for the default task, which is the one that has targets to choose."""
    if config.task is None and config.targets:
        return DEFAULT_TASK.name
    return config.task


def _length_of(config: Config) -> int:
    """Returns how long each member trains, in steps or in epochs."""
    return config.steps or config.epochs or 0


def _data(config: Config, task: Task, version: int) -> DataSpec:
    """Describes the strings to draw. The language has a default for each size and window."""
    defaults = task.language.defaults
    shortest, longest = defaults.train_lengths
    if task.layout.scored_at is ScoredAt.END:  # Such a task has a target for the empty string too.
        shortest = 0
    window = config.train_lengths or (shortest, longest)
    validation = config.validation_lengths
    is_fresh = bool(config.steps) and config.data is None
    train_size = FRESH_SAMPLE if is_fresh else (config.train_size or defaults.train_size)
    data = DataSpec(
        train_lengths=window,
        bins=config.bins or defaults.bins_for(window),
        train_size=train_size,
        test_size=config.test_size or defaults.test_size,
        sampler=config.sampler,
        seed=config.data_seed,
        path=config.data,
        validation_lengths=None if validation == window else validation,
        repeats=config.repeats and not is_fresh and config.data is None,
        is_fresh=is_fresh,
        recipe_version=version,
    )
    task.layout.check_windows(data.windows)
    task.language.proposal_of(data.sampler)  # It refuses a sampler that the language lacks.
    return data


def _sizes_of(data: DataSpec) -> dict[str, Any]:
    return {name: getattr(data, name) for name in SIZES}


def _shape(task: Task, companions: Sequence[Task], data: DataSpec) -> Shape:
    lengths = Lengths(task.layout.width(data.longest), task.layout.width(data.train_lengths[1]))
    return Shape(
        task.vocabulary.size,
        task.outputs.count,
        lengths,
        task.layout.answering,
        task.layout.visibility,
        task.vocabulary.bos,
        is_softmax=isinstance(task.outputs.objective, Softmax),
        first_symbol_is_neutral=not companions and task.language.machine.is_neutral(0),
        is_compression=task.layout.is_compression,
    )


def _model(config: Config, task: Task, d_model: int) -> BoundModel:
    spec = find_model(config.model)
    bound = spec.bind(
        config.model_args,
        pos=config.pos,
        d_model=d_model,
        heads=config.heads,
        layers=config.layers,
        d_ffn=config.d_ffn,
    )
    spec.check_task(bound, task)
    return bound


def _recipe(config: Config, version: int) -> Recipe:
    assert config.optimizer is not None
    weight_decay = OPTIMIZERS[config.optimizer].weight_decay  # It is None if the rule has none.
    if weight_decay is not None and config.weight_decay is not None:
        weight_decay = config.weight_decay
    recipe = Recipe(
        batch_size=config.batch_size,
        optimizer=config.optimizer,
        weight_decay=weight_decay,
        clip=config.clip,
        schedule=config.schedule,
        warmup=config.warmup or DEFAULT_WARMUP.get(config.schedule, 0),
        span=_length_of(config) if config.schedule in DECAYING or config.curriculum else None,
        selection=Selection(
            config.select_by, config.early_stop, config.patience, config.plateau, config.after_fit
        ),
        decays_every_weight=version == 1,
    )
    if not config.steps:
        seed = config.data_seed if config.reshuffle else None
        return dataclasses.replace(recipe, shuffle_seed=seed)
    growth_steps = max(1, config.steps // 2) if config.curriculum else None
    draws = Draws(config.batch_size, config.sampler, config.data_seed, growth_steps)
    return dataclasses.replace(recipe, draws=draws, eval_every=config.eval_every or _EVAL_EVERY)


def _request(config: Config) -> loading.Request:
    """Says what is asked of the files of `--data`."""
    if config.sampler != "paper":
        raise UsageError("--sampler has no effect on --data; leave it out.")
    task = _named_task(config)
    lang = config.language if config.lang else None
    return loading.Request(
        path=str(config.data),
        reading=reading.checked(config.read_as, config.columns, config.pattern, config.tokens),
        language=lang,
        task=TASKS[task] if task else None,
        labels=config.labels,
        seed=config.data_seed,
        train_size=config.train_size,
        test_size=config.test_size,
        validation_split=config.validation_split,
        bins=config.bins,
        recipe_version=config.recipe_version or recipe_versions.CURRENT_RECIPE,
    )
