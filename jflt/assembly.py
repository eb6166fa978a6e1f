"""From a resolved configuration to its task, model and data, checking first that they fit."""

import functools

import flax.linen as nn

from jflt import memory
from jflt.architectures.own import OwnModel
from jflt.config import Config, settings
from jflt.data import splits
from jflt.data.dataset import Dataset
from jflt.data.files import loading
from jflt.data.task import Task
from jflt.models.checks import check_model
from jflt.models.own import Adapter, adapt
from jflt.models.positions import Lengths
from jflt.models.registry import BUILDERS
from jflt.recent import Recent
from jflt.runs.folder import Header, RunFolder
from jflt.training import costs
from jflt.training.devices import Placement
from jflt.training.engines import Engine, choose_engine

_datasets = Recent(3)  # so that the points of a sweep share them


def task_of(config: Config) -> Task:
    targets = config.targets or ("given" if config.task == "next" else str(config.task))
    return Task(config.language, targets, config.bos)


def longest_length(config: Config) -> int:
    assert config.train_lengths and config.bins
    return max(hi for _, hi in (config.train_lengths, *config.bins))


def model_of(config: Config) -> nn.Module:
    task, sizes, lengths = task_of(config), settings(config, "model"), _token_lengths(config)
    model = sizes.pop("model")
    del sizes["bos"]
    build = functools.partial(adapt, model) if isinstance(model, OwnModel) else BUILDERS[model]
    return build(
        vocabulary=task.vocabulary,
        columns=len(task.columns),
        max_length=lengths.longest,
        train_length=lengths.training,
        **sizes,
    )


def _token_lengths(config: Config) -> Lengths:
    assert config.train_lengths
    return Lengths(longest_length(config) + config.bos, config.train_lengths[1] + config.bos)


def engine_of(config: Config) -> Engine:
    """For training; a user's model is tried first."""
    model, task = model_of(config), task_of(config)
    engine = choose_engine(config.engine, model, config.loss)
    if isinstance(model, Adapter):
        check_model(model, task.vocabulary, _token_lengths(config), causal=not task.classifies)
    return engine


def require_memory(config: Config, engine: str, members: int) -> None:
    available = Placement.for_engine(engine).device_memory()
    memory.require("one batch of this model", costs.peak_bytes(config, engine), available)
    # Two sets of weights and two moments, and a copy of each for a save.
    memory.require(f"the weights of {members:,} members", members * 32 * costs.parameters(config))


def new_dataset(config: Config) -> Dataset:
    """Drawn from the language, or loaded from `config.data`."""
    key = (*settings(config, "data").values(), config.bos)
    if config.data:  # the files may have changed under the same name
        key += (loading.corpus_for(config.data, config.language),)
    source = loading.load_splits if config.data else splits.draw_splits
    return _datasets.get(key, lambda: Dataset(task_of(config), source(config)))


def stored_dataset(folder: RunFolder, header: Header, config: Config) -> Dataset:
    task, stored = task_of(config), stored_splits(folder, header)
    key = (header.strings_digest, task)
    return _datasets.get(key, lambda: Dataset(task, stored))


def stored_splits(folder: RunFolder, header: Header) -> list[splits.Split]:
    with folder.strings() as arrays:
        stored = splits.from_arrays(header.splits, arrays)
        if splits.digest(stored) != header.strings_digest:
            raise ValueError("the strings are not the ones that were saved")
    return stored
