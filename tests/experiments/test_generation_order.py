"""The study of generation orders: its design, and its page against the stored results."""

import dataclasses

from experiments import generation_order as study
from experiments import records
from jflt.runs.experiment import resolve


def test_the_models_of_one_task_have_the_same_data_sizes_and_recipe():
    for lang, pos in {(key.lang, key.pos) for key in study.RUNS}:
        configs = [study.config_of(study.Key(lang, model, pos)) for model in study.MODELS]
        runs = [resolve(dataclasses.replace(config, after_fit=1, seeds=0)) for config in configs]
        assert len({(run.data, run.recipe, run.ensemble, run.model.summary) for run in runs}) == 1


def test_the_page_has_the_stored_results():
    results = records.load(records.RESULTS / study.FOLDER, study.Key)
    assert results and results.keys() <= set(study.RUNS)
    page = (records.DOCS / study.PAGE).read_text()
    for table in study.tables(results):
        assert table in page
