"""The reproduction's design, and its generated files against the stored results."""

import csv
import dataclasses
import itertools

import jax
import numpy as np
import pytest

from experiments import records
from experiments.paper import caps, cells, claims, design, misses, report, runner
from experiments.paper.memories import WithMemories
from jflt.analysis import published as paper
from jflt.models.parameters import initial_parameters, layout_of
from jflt.models.spec import Lengths, Shape
from tests import naive
from tests.building import build, experiment, noise
from tests.conftest import ROOT, finish, start_python
from tests.experiments.generated import assert_are_current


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


@pytest.mark.slow
def test_every_published_cell_has_at_least_five_runs():
    published = cells.published()
    assert len(published) == 254 and len({cell.language for cell in published}) == 28
    assert min(len(cell.keys("standard")) for cell in published) >= 5


def test_the_published_cells_are_a_true_copy(reference):
    assert paper.FILE.read_bytes() == (reference / "bhattamishra2020/published.csv").read_bytes()


def test_the_rules_accept_the_papers_own_numbers_and_reject_their_opposite():
    published = cells.published()
    opposite = [cells.Cell(**vars(cell) | {"accuracy": 100 - cell.accuracy}) for cell in published]
    assert {claim.verdict(claims.Scores(published, "accuracy")) for claim in claims.CLAIMS} == {
        "holds"
    }
    assert claims.CLAIMS[2].verdict(claims.Scores(opposite, "accuracy")) == "fails"
    assert claims.CLAIMS[2].verdict(claims.Scores(published, "ours")) == "not judged yet"


@pytest.mark.slow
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


def published_cell(language, pos, bin, **ours):
    (cell,) = (c for c in cells.published() if (c.language, c.pos, c.bin) == (language, pos, bin))
    return dataclasses.replace(cell, **ours)


def scored(keys, *best):
    """The first runs get these scores by bin, and the rest get the last."""
    rest = {"selected": best[0], "validation": 0, "validation_loss": 0, "status": "done"}
    return {
        key: key._asdict() | rest | {"best": best[min(index, len(best) - 1)]}
        for index, key in enumerate(keys)
    }


def test_only_five_perfect_runs_in_every_bin_spare_the_rest_of_the_grid():
    cell = published_cell("abcde", "none", 0)
    wanted = {key: design.runs_of("9", "full")[key] for key in cell.keys("full")}

    def left_and_size(*best):
        results = scored(cell.keys("standard"), *best)
        size = cells.compare(results)[cells.published().index(cell)].size
        return len(runner.still_needed(wanted, "full", results)), size

    assert left_and_size(*[[1, 0]] * 5, *[[0, 1]] * 5, [0, 0]) == (0, "full")
    assert left_and_size(*[[1, 1]] * 4, [1, 0.999]) == (42, "standard")
    assert left_and_size([0, 0]) == (42, "standard")


@pytest.mark.parametrize(("language", "counts"), [("d-2", [1]), ("tomita-4", [])])
def test_a_single_run_is_an_exception_only_by_its_selected_epoch_in_every_bin(language, counts):
    keys = published_cell(language, "none", 0).keys("standard")
    results = scored(keys, [1.0, 1.0])
    for key, selected in itertools.zip_longest(keys, [[0.9, 0.95]], fillvalue=[1.0, 0.89]):
        results[key]["selected"] = selected
    assert [count for _, count in claims.exceptions(cells.compare(results), results)] == counts


def test_the_interval_is_that_of_every_possible_resample():
    scores = [0, 0.1, 0.15, 0.5, 0.9, 1]
    every = [100 * np.mean(sorted(draw)[1:]) for draw in itertools.product(scores, repeat=6)]
    found = cells.interval([{"best": [score]} for score in scores], 0)
    # With 2,000 resamples, the share beyond an end has a standard error of 0.35%.
    for end, share in zip(found, (2.5, 97.5), strict=True):
        lowest, highest = np.percentile(every, (share - 1, share + 1))
        assert lowest <= end <= highest


def test_a_change_is_the_cause_only_if_the_same_runs_miss_without_it():
    cell = published_cell("anbn", "none", 0, ours=17, size="full")
    standard, full = cell.keys("standard"), cell.keys("full")
    low, high = ({key: {"best": [a]} for key in full} for a in (0.17, 0.9))
    few = {key: high[key] for key in standard}
    assert misses.cause(cell, low, {}) == misses.NOT_RETRIED
    assert misses.cause(cell, low, {"draws": few}) == "10,000 draws"
    assert misses.cause(cell, low, {"draws": low}) == misses.NOT_RETRIED
    assert misses.cause(cell, low, {"draws": low, "retrials": high}) == "other strings"
    assert misses.cause(cell, low, {"draws": low, "retrials": low}) == misses.UNKNOWN
    smaller = dataclasses.replace(cell, size="standard")
    assert misses.cause(smaller, {key: low[key] for key in standard}, {}) == misses.NOT_FULL


def test_luck_is_never_the_cause():
    cell = published_cell("dyck-1", "none", 0, ours=70, size="full")

    def cause(before, after):
        results, retried = (scored(cell.keys("full"), *best) for best in (before, after))
        return misses.cause(cell, results, {"retrials": retried})

    assert cause([[0.7]], [[0.81]]) == "other strings"
    assert cause([[0.79]], [[0.81]]) == misses.UNKNOWN
    # Each set has a few lucky runs, and the second has one more.
    assert cause([[1]] * 3 + [[0.2]], [[0.2]] * 3 + [[1]] * 4 + [[0.2]]) == misses.UNKNOWN


def test_fewer_runs_never_explain_an_overshoot_by_themselves():
    cell = published_cell("shuffle-2", "relative", 1, ours=90, size="full")

    def runs(standard, others=0.9):
        return scored(cell.keys("full"), [1, others]) | scored(cell.keys("standard"), [1, standard])

    def cause(results, memories, strings):
        return misses.cause(cell, results, {"memories": memories, "retrials": strings})

    first = next(misses.trials(cell, runs(0.9), {}))
    assert [(key.d_model, key.layers) for key in first.keys] == [(d, 1) for d in (4, 8, 16, 16, 32)]
    assert cause(runs(0.9), runs(0.6), {}) == "zero memories"
    assert cause(runs(0.9), runs(0.8), runs(0.9)) == misses.UNKNOWN
    assert cause(runs(0.9), runs(0.1), runs(0.9)) == misses.UNKNOWN
    assert cause(runs(0.6), runs(0.6), runs(0.6)) == misses.UNKNOWN
    assert cause(runs(0.6), runs(0.6), runs(0.6, 0.6)) == "other strings"


def test_memories_are_tried_on_a_pooled_cell_only_if_its_relative_runs_make_the_miss():
    cell = published_cell("012-02", "sin+relative", 1, ours=100, size="full")

    def retried_with_memories(sin):
        keys = cell.keys("full")
        results = scored(keys, [1, 1]) | scored([k for k in keys if k.pos == "sin"], [1, sin])
        tried = misses.trials(cell, results, {})
        return [key.pos for t in tried if t.suspect.name == "zero memories" for key in t.keys]

    assert retried_with_memories(sin=0.1) == retried_with_memories(sin=0.8) == ["relative"] * 5
    assert retried_with_memories(sin=0.95) == []


@pytest.mark.parametrize(
    ("depth", "on_the_page"), [(2, [8.0, 0.4]), (3, [16.3, 4.4]), (4, [37.9, 17.2])]
)
def test_the_caps_of_the_released_bins(reference, depth, on_the_page):
    (folder,) = (reference / "bhattamishra2020").glob(f"*data/d-{depth}")
    task = experiment(f"d-{depth}").task
    bins = [path.read_text().split() for path in sorted(folder.glob("val_src_bin*.txt"))]
    found = [caps.cap(task, [tuple(map("ab".index, s)) for s in strings]) for strings in bins]
    counted = [100 * np.mean([not s.startswith("a" * depth) for s in strings]) for strings in bins]
    assert found == pytest.approx(counted) and found == on_the_page


@pytest.mark.parametrize("pos", [*caps.SCHEMES, "rotary", "alibi", "shaw"])
def test_only_positions_in_the_values_tell_a_repeated_symbol_apart(pos):
    engine = experiment("tomita-4", pos=pos, layers=2).engine()
    params = np.random.default_rng(0).normal(0, 0.25, layout_of(engine.model).size)
    tokens, lengths = np.zeros((1, 40), np.int32), np.array([40], np.int32)
    logits = jax.jit(engine.logits)(params.astype(np.float32), tokens, lengths)
    assert (np.ptp(logits[0], axis=0).max() > 1e-4) == (pos == "shaw")


def test_no_stored_run_beats_its_cap():
    capped = caps.load(records.RESULTS)
    assert capped["tomita-4"] == caps.of_language("tomita-4")
    for key, run in records.load(records.RESULTS / "members", design.Key).items():
        if key.model != "lstm" and key.pos in caps.SCHEMES:
            most = np.array(capped[key.lang])
            # Where no string can be right, outputs settle on the threshold, and rounding may win
            # the shortest of the 125 or 250.
            assert (100 * np.array(run["best"]) <= np.where(most, most + 0.01, 0.81)).all(), key


@pytest.mark.slow
def test_the_model_with_memories_is_the_relative_one_with_1600_keys():
    sizes = {"vocabulary": 3, "columns": 2, "d_model": 4, "heads": 2, "d_ffn": 5}
    shape = Shape(sizes["vocabulary"], sizes["columns"], Lengths(4, 4))
    model = experiment("parity", model=WithMemories(**sizes)).model.build(shape)
    plain = build("transformer", "relative", layers=1, **sizes)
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


@pytest.mark.slow
def test_the_runs_left_are_priced_by_those_like_them():
    stored = records.load(records.RESULTS / "members", design.Key)
    cell = published_cell("parity", "sin+relative", 0)
    left = set(cell.keys("full")) - set(cell.keys("standard"))
    kinds = {key.kind for key in left}
    # Runs like those left take an hour and all others nothing, so a mean over all would be wrong.
    whole = {key: run | {"cpu_seconds": 3600 * (key.kind in kinds)} for key, run in stored.items()}
    part = {key: run for key, run in whole.items() if key not in left}
    hours = sum(key.kind in kinds for key in whole)

    def cost(results):
        return report.cost(cells.compare(results), results)

    assert cost(whole).endswith(f"full grid, whose {len(whole):,} runs took {hours}.0 CPU hours.")
    assert cost(part).endswith(
        f"252 scores rest on the full grid. The {len(part):,} runs took {hours - len(left)}.0 CPU "
        f"hours, and the other {len(left)} would take about {len(left)}.0 more."
    )


def test_generated_files_follow_from_the_results():
    results = records.load(records.RESULTS / "members", design.Key)
    compared = cells.compare(results)
    retrials, capped = misses.load_retrials(records.RESULTS), caps.load(records.RESULTS)
    assert_are_current(report.texts(compared, results, retrials, capped))
    assert report.headline(compared) in (ROOT / "README.md").read_text()


@pytest.mark.slow
def test_a_smoke_slice_runs_and_is_not_repeated(tmp_path):
    command = [
        "-m",
        "experiments.paper",
        "--table=2",
        "--size=smoke",
        "--workers=1",
        f"--results={tmp_path}",
    ]
    assert finish(start_python(*command))[0].count("1 runs of") == 8
    runner.run_tables(["2"], "smoke", [], tmp_path / "members", workers=1)
    assert (tmp_path / "members/reset-dyck-1.jsonl").read_text().count("\n") == 8
    with (tmp_path / "results/data/reproduction.csv").open() as file:
        assert {row["table"] for row in csv.DictReader(file) if row["ours"]} == {"2"}
