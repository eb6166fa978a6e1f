"""The outcome of each seed and of an entry, on cases that are worked out from the definition."""

import json
from pathlib import Path

import numpy as np
import pytest

import jflt
from tests.analysis.made_entries import made_entry
from tests.sweeps.test_tables import write_point

GENERALIZES, FITS, FAILS = "generalizes", "fits_only", "does_not_fit"


@pytest.mark.parametrize(
    ("accuracies", "outcome"),
    [
        # The training lengths are 2-40, and the bins end at 40, 80, 120 and 400.
        ((190 / 200, 180 / 200, 180 / 200, 0), GENERALIZES),
        ((float(np.float32(0.95)), float(np.float32(0.9)), 1, 1), GENERALIZES),
        ((189 / 200, 1, 1, 1), FAILS),
        ((0.9499, 0, 0, 0), FAILS),
        ((1, 179 / 200, 1, 1), FITS),
        ((1, 1, 0.8999, 1), FITS),
        ((0.95, 0, 0, 0), FITS),
    ],
)
def test_a_seed_at_the_thresholds(accuracies, outcome):
    assert made_entry("a", "m", accuracies)["outcomes"] == [outcome]


@pytest.mark.parametrize(
    ("bins", "accuracies", "outcome"),
    [
        # Every bin within the training lengths must be passed, and not only their mean.
        (("2-20", "21-40", "41-120"), (1, 0.94, 1), FAILS),
        # The bin that crosses three times the length counts whole, and no later one does.
        (("2-40", "41-100", "101-200", "201-400"), (1, 1, 0.5, 1), FITS),
        (("2-40", "41-100", "101-200", "201-400"), (1, 1, 1, 0), GENERALIZES),
        # Bins that stop short can show a failure, but never a success.
        (("2-40", "41-119"), (1, 1), None),
        (("2-40", "41-119"), (1, 0.5), FITS),
        (("2-40",), (1,), None),
        (("2-40",), (0.5,), FAILS),
        # No bin lies within the training lengths.
        (("41-120",), (1,), None),
        (("2-41", "42-120"), (0, 0), None),
        (("1-40", "41-120"), (0, 0), None),
        # A bin of `eval` settles what was open, unless its strings are of another kind.
        (("2-40", "41-80", "81-120 eval test_size=50"), (1, 1, 1), GENERALIZES),
        (("2-40", "41-80", "81-120 eval"), (1, 1, 0), FITS),
        (("2-40 eval", "41-120"), (1, 1), GENERALIZES),
        (("2-40", "41-80", "81-120 eval test_size=50,sampler=uniform"), (1, 1, 1), None),
        (("2-40", "40-40 eval", "41-120", "110-120 eval"), (1, 0, 1, 0), GENERALIZES),
    ],
)
def test_an_outcome_claims_no_more_than_its_bins_show(bins, accuracies, outcome):
    entry = made_entry("a", "m", accuracies, bins=bins)
    assert entry["outcomes"] == [outcome] and entry["outcome"] == outcome
    assert bool(entry["undecided"]) == (outcome is None) == (entry["successes"] is None)


def test_an_entry_has_the_outcome_of_its_best_seed():
    def counts(*seeds, **options):
        entry = made_entry("a", "m", *seeds, **options)
        return tuple(entry[key] for key in ("outcome", "successes", "fitted", "seed_count"))

    good, fitting, bad = (1, 1, 1, 1), (1, 0, 0, 0), (0, 0, 0, 0)
    assert counts(bad, good, fitting, good) == (GENERALIZES, 2, 3, 4)
    assert counts(bad, fitting, bad) == (FITS, 0, 1, 3)
    assert counts(bad, bad) == (FAILS, 0, 0, 2)
    # Each bin is passed by some seed, but no seed passes all.
    assert counts((1, 1, 0, 0), (1, 0, 1, 0)) == (FITS, 0, 2, 2)
    assert counts(good, fitting, bad, bins=("2-40", "41-80")) == (None, None, 2, 3)


@pytest.mark.slow
def test_the_report_says_what_the_results_of_a_custom_model_suggest(tmp_path):
    def exact(strings):
        return [(np.cumsum([s == "1" for s in string]) % 2 == 0)[:, None] for string in strings]

    sizes = {"train_lengths": "2-20", "bins": "2-20,21-60", "max_length": 60}
    for name in ("mine", "lstm"):
        jflt.score(exact, "parity", **sizes, out=tmp_path / name, name=name)
    found = jflt.compare([tmp_path / "mine", tmp_path / "lstm"], out=tmp_path / "out")
    mine, built_in = (summary["suggestion"] for summary in found["summary"])
    assert "can count in cycles (parity)" in mine and built_in is None
    assert mine in found.verdict() and mine in (tmp_path / "out" / "report.html").read_text()


def test_each_seed_keeps_the_rate_that_is_best_on_validation(tmp_path):
    # A member is its rate, its validation accuracy, and its selected and best test accuracies.
    members = [(0.1, 0.9, 0.11, 1), (0.1, 0.2, 0.99, 1), (0.3, 0.8, 0.98, 1), (0.3, 0.5, 0.22, 1)]
    write_point(tmp_path / "a", members)
    result = json.loads((path := Path(tmp_path, "a", "result.json")).read_text())
    for member, seed in zip(result["members"], (0, 1, 0, 1), strict=True):
        member["seed"] = seed
    path.write_text(json.dumps(result))
    (row,) = jflt.compare(tmp_path / "a", out=tmp_path / "out", evidence=False)["rows"]
    assert (row["seeds"], row["rates"], row["chosen"]) == ([0, 1], [0.1, 0.3], "lr=0.1/0.3")
    assert row["bins"][0]["accuracy"]["samples"] == [0.11, 0.22]
