"""The studies on MQAR and RegBench: their design, and their page against the stored runs."""

from experiments import records
from experiments.in_context import design, report


def test_the_page_is_that_of_the_stored_runs():
    results = records.load(records.RESULTS / "in-context", design.Key)
    assert results.keys() == design.RUNS.keys()
    assert (records.DOCS / "results" / "in-context.md").read_text() == report.page(results)


def test_the_rate_is_chosen_on_validation_alone():
    lucky = {"lr": 0.01, "validation_loss": 0.5, "token_accuracy": 1.0}
    sound = {"lr": 0.003, "validation_loss": 0.2, "token_accuracy": 0.9}
    assert report.at_best_rate({"members": [lucky, sound]}) == [sound]
