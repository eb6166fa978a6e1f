"""Gets a run's splits and its dataset, and keeps the last few of each.

The points of a sweep often differ only in their model. Through these two functions they draw, read
and encode their strings once.
"""

from collections.abc import Sequence

from jflt._base.containers import LruCache
from jflt.data import drawing
from jflt.data.dataset import Dataset
from jflt.data.files import loading
from jflt.data.files.layouts import read_corpus
from jflt.data.spec import DataSpec
from jflt.data.splits import Split, Splits
from jflt.tasks.task import Task

_splits = LruCache(3)
_datasets = LruCache(3)


def splits_of(task: Task, data: DataSpec, outside: Sequence[Split] = ()) -> Splits:
    """Draws the splits that `data` asks for, or reads them from its files.

    Drawn validation and test strings avoid those in `outside`. A file's strings are kept as they
    are, and `outside` then only serves to count those that are shared.
    """
    key = task, data, Splits(outside)
    if data.path is None:
        return _splits.get(key, lambda: drawing.draw_splits(task, data, outside))
    # Files may change under one name, so their content is part of the key.
    corpus = read_corpus(data.path, data.reading)
    return _splits.get(
        (*key, corpus), lambda: Splits([*outside, *loading.load_splits(corpus, task, data)])
    )


def dataset_of(task: Task, splits: Splits) -> Dataset:
    return _datasets.get((task, splits), lambda: Dataset(task, splits))
