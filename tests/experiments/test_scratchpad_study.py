"""The study of scratchpads: its design, and its page against the stored results."""

from experiments import records, scratchpad
from jflt.runs.experiment import resolve


def test_each_pair_differs_only_in_the_scratchpad():
    for key in (key for key in scratchpad.RUNS if key.scratchpad):
        plain = key._replace(scratchpad=False)
        assert plain in scratchpad.RUNS
        first, second = (resolve(scratchpad.config_of(each)) for each in (key, plain))
        assert (first.data, first.recipe) == (second.data, second.recipe)
        assert first.task.language.scratchpad_format and not second.task.language.scratchpad_format


def test_the_page_has_the_stored_results():
    results = records.load(records.RESULTS / "scratchpad", scratchpad.Key)
    assert results.keys() == set(scratchpad.RUNS)
    assert scratchpad.table(results) in (records.DOCS / scratchpad.PAGE).read_text()
