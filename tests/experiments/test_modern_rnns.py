"""The studies of today's recurrent models: their design, and their page against the stored runs."""

import pytest

from experiments import records, training
from experiments.modern_rnns import design, report
from jflt.runs.experiment import resolve


def test_the_page_is_that_of_the_stored_runs():
    assert (records.DOCS / report.PAGE).read_text() == report.page(design.load(records.RESULTS))


def test_every_run_is_possible_and_differs_from_the_others():
    assert len({repr(resolve(design.config_of(key))) for key in design.KEYS}) == len(design.KEYS)


def test_the_page_names_a_model_that_departs_from_its_paper():
    def run(*longer):
        return {"members": [{"selected": [1, score]} for score in longer], "cpu_seconds": 0}

    runs = {"mamba": run(0, 0.5), "slstm": run(0, 0.95), "mamba3": run(0.89, 0)}
    page = report.page({design.Key("parity", "parity", model): x for model, x in runs.items()})
    assert "2 of 3 recurrent models succeed or fail" in page
    assert "but `mamba3` learns only the training lengths." in page


def test_flip_flop_shows_the_errors_of_each_seed_in_each_bin():
    run = {"members": [{"errors": [0, 0.25]}, {"errors": [0.5, 0.125]}], "cpu_seconds": 0}
    page = report.page({design.Key("flip-flop", "flip-flop-sparse", "path"): run})
    assert "| path | 0.0, 50.0 | 25.0, 12.5 | 0.0001 |" in page


@pytest.mark.slow
def test_a_run_reaches_the_page(tmp_path):
    key = design.Key("languages", "aa-star", "mamba")
    runs = {key: design.config_of(key, steps=2, eval_every=2, layers=1, test_size=4)}
    training.train(design.folder_of(tmp_path, key), runs, design.summary, 1)
    assert "0 of 1 other regular ones" in report.page(design.load(tmp_path))
