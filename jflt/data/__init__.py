"""The strings of a run, and the batches in which they are trained on. None of it needs JAX.

    DataSpec ──▶ Splits ──▶ Dataset ──▶ Source ──▶ blocks of batches

Which strings a run has:

    spec.py       `DataSpec`: how many strings, how long, and from where.
    splits.py     `Split` and `Splits`: the training, validation and test strings themselves.
    drawing.py    Draws the splits with the task's sampler.
    files/        Reads the splits from a dataset on disk, and writes datasets.
    leaks.py      Keeps test strings apart from what else has trained the same network.
    cache.py      Chooses between drawing and reading, and lets similar runs share the result.

How they become batches:

    dataset.py    `Dataset`: the splits, encoded as arrays by the task.
    sources.py    `Source`, which serves the training batches, and the passes over fixed strings.
    fresh.py      The sources that draw every batch anew.
    prefixes.py   Saves work by computing a string inside a longer one that begins with it.
    buckets.py    Saves work by padding rows only to the width of similar rows.
"""
