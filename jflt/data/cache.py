"""Gets an experiment's dataset, and keeps the last few so that a sweep's points share them."""

from collections.abc import Sequence

from jflt._base.containers import LruCache
from jflt.data import drawing
from jflt.data.dataset import Dataset
from jflt.data.files import loading
from jflt.data.files.layouts import read_corpus
from jflt.data.spec import DataSpec
from jflt.data.splits import Split, Splits
from jflt.tasks.task import Task

_splits, _datasets = LruCache(3), LruCache(3)


def splits_of(task: Task, data: DataSpec, outside: Sequence[Split] = ()) -> Splits:
    """Drawn strings avoid those in `outside`. A file's strings are what they are."""
    key = task, data, Splits(outside)
    if data.path is None:
        return _splits.get(key, lambda: drawing.draw_splits(task, data, outside))
    corpus = read_corpus(data.path, data.reading)  # Files may change under one name.
    return _splits.get(
        (*key, corpus), lambda: Splits([*outside, *loading.load_splits(corpus, task, data)])
    )


def dataset_of(task: Task, splits: Splits) -> Dataset:
    return _datasets.get((task, splits), lambda: Dataset(task, splits))
