"""`analyze`: the figures and the HTML page for one run or for a sweep.

- `api.py` has `jflt.analyze`, which gathers the numbers, chooses the figures and writes the files.
- `run_figures.py` draws the figures of one run, from what `member_analysis.py` measured.
- `sweep_summary.py` summarises a sweep, and draws the effect of each hyperparameter.
- `pages.py` fills in the templates of `templates/`. `compare` uses it too.
"""
