"""The reproduction's design, and its generated files against the stored results."""

import csv
import json

import jax
import numpy as np
import pytest

from experiments import store
from experiments.benchmark import report as benchmark
from experiments.paper import cells, claims, design, misses, report, runner
from experiments.paper.memories import WithMemories
from jflt.models.parameters import initial_parameters, layout_of
from tests import naive
from tests.conftest import ROOT, finish, start_python
from tests.test_models import build, noise


def test_the_full_grid_is_the_papers_and_holds_the_standard_one():
    full, standard = (
        [k for k in design.runs_of("1", size) if k.lang == "anbncn"]
        for size in ("full", "standard")
    )
    assert [sum(key.model == model for key in full) for model in ("transformer", "lstm")] == [
        162,
        40,
    ]
    assert set(standard) < set(full) and len(standard) == 3 * 12 + 10


def test_every_published_cell_has_at_least_five_runs():
    published = cells.published()
    assert len(published) == 254 and len({cell.language for cell in published}) == 28
    assert min(len(cell.keys("standard")) for cell in published) >= 5


def test_the_published_cells_are_a_true_copy(reference):
    assert (
        cells.PUBLISHED.read_bytes() == (reference / "bhattamishra2020/published.csv").read_bytes()
    )


def test_the_rules_accept_the_papers_own_numbers_and_reject_their_opposite():
    published = cells.published()
    opposite = [cells.Cell(**vars(cell) | {"accuracy": 100 - cell.accuracy}) for cell in published]
    assert {claim.verdict(claims.Scores(published, "accuracy")) for claim in claims.CLAIMS} == {
        "holds"
    }
    assert claims.CLAIMS[2].verdict(claims.Scores(opposite, "accuracy")) == "fails"
    assert claims.CLAIMS[2].verdict(claims.Scores(published, "ours")) == "not judged yet"


def test_a_cell_is_the_mean_of_its_five_best_and_waits_for_four_layers():
    (cell,) = (
        c for c in cells.published() if (c.language, c.pos, c.bin) == ("parity", "sin+relative", 0)
    )

    def results(size, accuracies):
        return {
            key: {
                "best": [a, 0],
                "selected": [a / 2, 0],
                "validation": 1 - a,
                "validation_loss": 0,
                "status": "done",
            }
            for key, a in zip(cell.keys(size), accuracies, strict=True)
        }

    def ours(results):
        return cells.compare(results)[cells.published().index(cell)]

    shallow = results("standard", [n / 100 for n in range(2, 26)])
    assert ours(shallow).ours is None
    filled = ours(shallow | results("deep", [0.9] + [0.03] * 5))
    assert (filled.ours, filled.ours_selected, filled.runs) == (
        pytest.approx((90 + 25 + 24 + 23 + 22) / 5),
        1,
        30,
    )


def test_a_miss_is_put_down_to_the_grid_then_to_the_data_or_to_nothing():
    (cell,) = (c for c in cells.published() if (c.language, c.pos, c.bin) == ("anbn", "none", 0))

    def runs(*accuracies):
        scored = zip(cell.keys("standard"), [*accuracies, *[0] * 12], strict=False)
        return {key: key._asdict() | {"best": [a], "strings": "released"} for key, a in scored}

    def cause(results, other_strings):
        retrials = misses.Retrials(other_strings, {})
        return misses.cause(cells.Cell(**vars(cell) | {"ours": 17}), results, retrials)

    assert cause(runs(0.85), {}) == "the smaller grid"
    assert cause(runs(0.75, 0.1), {}) == "not retried yet"
    assert cause(runs(0.75, 0.1), runs(1, 1, 1, 1, 0.5)) == "the data"
    assert cause(runs(0.75, 0.1), runs(1, 1, 1)) == "unknown"


def test_an_overshoot_is_put_down_to_the_memories_only_if_they_remove_it():
    (cell,) = (
        cells.Cell(**vars(c) | {"ours": 90})
        for c in cells.published()
        if (c.language, c.pos, c.bin, c.accuracy) == ("shuffle-2", "relative", 1, 51.6)
    )

    def runs(one_layer):
        scores = {1: [1, one_layer], 2: [1, 0.9]}
        return {
            key: key._asdict() | {"best": scores[key.layers], "strings": "released"}
            for key in cell.keys("standard")
        }

    def cause(results, other_strings, with_memories):
        return misses.cause(cell, results, misses.Retrials(other_strings, with_memories))

    assert [key.d_model for key in misses.memory_keys(cell, runs(0.9))] == [4, 8, 16, 16, 32]
    assert cause(runs(0.9), {}, runs(0.6)) == "the memories"
    assert cause(runs(0.9), {}, runs(0.8)) == "unknown"
    assert cause(runs(0.9), runs(0.9), {}) == "not retried yet"
    assert cause(runs(0.9), runs(0.9), runs(0.1)) == "unknown"
    assert cause(runs(0.6), runs(0.9), runs(0.6)) == "unknown"


def test_the_model_with_memories_is_the_relative_one_with_1600_keys():
    sizes = {"vocabulary": 3, "columns": 2, "d_model": 4, "heads": 2, "d_ffn": 5}
    model, plain = WithMemories(**sizes), build("transformer", "relative", layers=1, **sizes)
    np.testing.assert_array_equal(initial_parameters(model, 1), initial_parameters(plain, 1))

    class Remembering(naive.Transformer):
        def attention(self, p, xs, i):
            return super().attention(p, [0 * xs[0]] * (1599 - i) + xs, 1599)

        def pair(self, p, h, q, k, v, i, j):
            return super().pair(p, h, q, k, v, i, max(j, i - 1000))

    params = layout_of(model).to_tree(2 * noise(model))
    tokens = np.array([[1, 1, 1, 1], [2, 0, 1, 2]], np.int32)
    found = jax.jit(
        lambda: model.apply({"params": params}, tokens, np.array([4, 4]), train=False)
    )()
    expected = Remembering(params, "transformer", "relative", 2)(tokens[1])
    np.testing.assert_allclose(found[1], expected, atol=2e-5)
    forgetful = naive.Transformer(params, "transformer", "relative", 2)(tokens[1])
    assert np.abs(forgetful - expected).max() > 0.01


def test_a_cell_with_both_sizes_shows_what_the_larger_grid_changed():
    (cell,) = (
        c
        for c in cells.published()
        if (c.table, c.language, c.pos, c.bin) == ("8", "boolexp-3", "none", 0)
    )

    def runs(keys, accuracy):
        scores = {"best": [accuracy] * 3, "selected": [0] * 3, "validation": 0}
        rest = {"validation_loss": 0, "status": "done", "cpu_seconds": 1}
        return {key: key._asdict() | scores | rest for key in keys}

    def page(results):
        return report.page(cells.compare(results), results, misses.Retrials({}, {}))

    standard = runs(cell.keys("standard"), 0.1) | runs(cell.keys("standard")[:1], 0.6)
    row = "| 20.0 / 20.0 / 20.0 | 60.0 / 60.0 / 60.0 | 90.0 / 90.0 / 90.0 |"
    assert row in page(runs(cell.keys("full"), 0.9) | standard)
    assert "| 60.0 / 60.0 / 60.0 |" not in page(standard)


def test_generated_files_follow_from_the_results():
    results = store.load(store.RESULTS / "members", design.Key)
    compared = cells.compare(results)
    assert (store.RESULTS / "comparison.csv").read_text() == report.comparison_csv(compared)
    assert (ROOT / "docs/reproduction.md").read_text() == report.page(
        compared, results, misses.Retrials.load(store.RESULTS)
    )
    assert report.headline(compared, results) in (ROOT / "README.md").read_text()
    figures = json.loads((store.RESULTS / "benchmark.json").read_text())
    del figures["format"]
    assert (ROOT / "docs/benchmark.md").read_text() == benchmark.page(figures)


def test_a_smoke_slice_runs_and_is_not_repeated(tmp_path):
    command = [
        "-m",
        "experiments.paper",
        "--table=2",
        "--size=smoke",
        "--workers=1",
        f"--results={tmp_path}",
    ]
    assert finish(start_python(*command))[0].count("left") == 8
    runner.run_tables(["2"], "smoke", [], tmp_path / "members", workers=1)
    assert (tmp_path / "members/reset-dyck-1.jsonl").read_text().count("\n") == 8
    with (tmp_path / "comparison.csv").open() as file:
        assert {row["table"] for row in csv.DictReader(file) if row["ours"]} == {"2"}
