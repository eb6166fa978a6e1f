"""From a configuration to a run folder, and from a run folder to predictions.

A run is one architecture trained on one task, with a member for each pair of a seed and a learning
rate. `api.py` has `train` and `restore`, and is the place to start. The other files are listed in
the order in which they build on each other.

Describing a run:
    config.py           `Config`, with one field for each flag
    experiment.py       `resolve`, which turns a `Config` into an `Experiment` with nothing open
    budget.py           the width that `--params` asks for
    identity.py         what makes two runs the same, and the name of a run's folder
    recipe_versions.py  how early releases trained otherwise

Storing it:
    storage/            the run folder, with one module for each of its files

Using a stored run:
    run.py              `Run`, which predicts and gives access to weights and scores
    new_bins.py         scores on further lengths
    display.py          learning curves, and the table in a notebook
    reopening.py        whether edited custom code may still run the stored weights
    repeating.py        `--config=FOLDER`, which starts another run from a stored one's settings

Training it:
    job.py              `Job`, which starts, resumes or extends the run in a folder
    fine_tuning.py      `--init_from`
    format_1.py         resuming the folders of early releases
"""
