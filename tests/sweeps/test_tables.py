"""Aggregation, on results whose scores are set by hand."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from scipy import stats

import jflt
from jflt._base import tables
from jflt.analysis.reports.sweep_summary import summarize_sweep
from jflt.runs.storage.header import stored_settings
from jflt.sweeps.records import read_results
from tests.building import experiment
from tests.conftest import TINY


def write_point(folder, members, **settings):
    """`members` holds (lr, validation, selected, best) for seeds 0, 1, ..."""
    folder.mkdir(parents=True)
    records = [
        {
            "seed": seed,
            "lr": lr,
            "params": 1,
            "epochs": 3,
            "max_epochs": 3,
            "status": "done",
            "selected_epoch": 1,
        }
        | {"selected": [selected], "final": [0.0], "best": [best]}
        | {"scores": {"selected": {"validation": {"accuracy": validation, "loss": 0.1}}}}
        for seed, (lr, validation, selected, best) in enumerate(members)
    ]
    config = stored_settings(experiment("parity", bins="51-100", **settings).settings)
    sizes = {"constant": 0.25, "strings": 200, "shared": 0}
    splits = [{"name": n, "role": r} | sizes for n, r in (("validation",) * 2, ("bin0", "test"))]
    (folder / "result.json").write_text(
        json.dumps(
            {
                "format": 1,
                "language": "parity",
                "config": config,
                "splits": splits,
                "members": records,
            }
        )
    )


@pytest.fixture
def folder(tmp_path):
    lucky_on_test = [(0.1, 0.8, 1.0, 1.0), (0.1, 0.8, 1.0, 1.0), (0.2, 0.1, 0.0, 0.1)]
    best_on_validation = [
        (0.1, 0.9, 0.5, 0.6),
        (0.1, 1.0, 0.6, 0.7),
        (0.1, 0.8, 0.995, 1.0),
        (0.1, 0.9, 0.4, 0.5),
    ]
    write_point(tmp_path / "s" / "=SUM(A1)", lucky_on_test, d_model=4)
    write_point(tmp_path / "s" / "b", best_on_validation, d_model=8)
    return tmp_path / "s"


def test_the_papers_score_and_the_honest_one(folder):
    (row,) = jflt.table(folder)
    scores = [0.5, 0.6, 0.995, 0.4]
    low, high = stats.t.interval(0.95, 3, stats.tmean(scores), stats.sem(scores))
    assert row["paper"] == pytest.approx((1 + 1 + 1 + 0.7 + 0.6) / 5)
    assert (row["selected"], row["low"], row["high"]) == pytest.approx(
        (stats.tmean(scores), low, min(1, high))
    )
    assert (row["runs"], row["seeds"], row["passed"], row["constant"], row["data_varied"]) == (
        7,
        4,
        0.25,
        0.25,
        False,
    )
    assert row["chosen"] == "d_model=8 d_ffn=16 lr=0.1"


def test_grouping_by_any_flag(folder):
    rows = jflt.table(folder, by="d-model,lr")
    assert [(r["d_model"], r["lr"], r["runs"]) for r in rows] == [
        (4, 0.1, 2),
        (4, 0.2, 1),
        (8, 0.1, 4),
    ]
    assert rows[1]["low"] is None


def test_rows_can_be_grouped_by_the_number_of_parameters(folder):
    assert [(row["params"], row["runs"]) for row in jflt.table(folder, by="params")] == [(1, 7)]


def test_data_seeds_are_the_samples_and_other_data_is_never_pooled(tmp_path):
    write_point(tmp_path / "a", [(0.1, 1, 0.50, 1), (0.1, 1, 0.50, 1)], data_seed=0)
    write_point(tmp_path / "b", [(0.1, 1, 0.52, 1), (0.1, 1, 0.52, 1)], data_seed=1)
    write_point(tmp_path / "c", [(0.1, 1, 0.0, 0)], train_size=5)
    few, many = jflt.table(tmp_path)
    assert (few["train_size"], few["data_varied"], many["data_varied"]) == (5, False, True)
    assert many["high"] == pytest.approx(0.51 + stats.t.ppf(0.975, 1) * 0.01)


def test_every_format(cli, folder):
    rows = list(
        csv.DictReader(io.StringIO(cli("table", "--run=s", "--members", "--format=csv")[1]))
    )
    assert [row["point"] for row in rows] == ["'=SUM(A1)"] * 3 + ["b"] * 4
    assert [float(row["selected_bin0"]) for row in rows] == [
        m["selected_bin0"] for m in jflt.table(folder, members=True)
    ]
    assert json.loads(cli("table", "--run=s", "--json")[1]) == {
        "rows": jflt.table(folder),
        "missing": {},
    }
    assert "| 86.0 |" in cli("table", "--run=s", "--format=markdown", "--all_scores")[1]
    assert r"95\% interval" in cli("table", "--run=s", "--format=latex")[1]
    assert "86.0" in cli("table", "--run=s", "--all_scores")[1]


def test_names_stay_text():
    assert r"\textbackslash{}input\{a\_b\}\&\$\#\textless{}" in tables.latex(
        ["x"], [[r"\input{a_b}&$#<"]]
    )
    assert r"| \<b\>a\|b\* |" in tables.markdown(["x"], [["<b>a|b*"]])


def test_missing_and_damaged_points_are_reported(cli, tmp_path):
    (point,) = jflt.sweep(out="s", shard="0/2", pos="none,sin", **TINY)["points"]
    _, out, err = cli("table", "--run=s")
    assert "missing or unfinished: 1" in out and "0 of 1 members finished" in err
    (tmp_path / "s" / point["name"] / "result.json").write_text("{")
    assert "damaged" in json.loads(cli("table", "--run=s", "--json")[1])["missing"][point["name"]]


def test_copies_count_once_and_budgets_of_epochs_stay_apart(tmp_path):
    for seed, epochs in ((0, 2), (1, 3)):
        jflt.train(
            jflt.Config(**TINY | {"epochs": epochs, "bins": "2-20"}, seeds=seed, out=tmp_path / "a")
        )
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert [(r["max_epochs"], r["runs"]) for r in jflt.table(tmp_path, by="epochs")] == [
        (2, 1),
        (3, 1),
    ]


def test_the_ffn_width_has_an_effect_only_if_it_was_varied(folder):
    def settings():
        return {effect["setting"] for effect in summarize_sweep(read_results(folder))["effects"]}

    assert settings() == {"d_model", "lr"}
    write_point(folder / "c", [(0.1, 1, 1, 1)], d_model=4, d_ffn=32)
    assert settings() == {"d_model", "d_ffn", "lr"}


def write_labelled(path, label, count=60):
    path.write_text("".join(f"{n:b},{int(label(n))}\n" for n in range(2, 2 + count)))


@pytest.mark.slow
@pytest.mark.parametrize("later", [{"d_model": 8}, {"d_model": 8, "data_seed": 1}])
def test_a_file_that_changed_under_its_name_is_never_pooled(cli, later):
    small = {"data": "a.csv", "epochs": 1, "d_model": 4, "out": "s"}
    write_labelled(Path("a.csv"), lambda n: n % 2)
    jflt.sweep(**small)
    jflt.sweep(**small | {"data_seed": 2})
    assert [row["runs"] for row in jflt.table("s")] == [2]
    write_labelled(Path("a.csv"), lambda n: n % 3 == 0)
    jflt.sweep(**small | later)
    rows = jflt.table("s")
    assert len({row["strings"] for row in rows}) == len(rows) > 1
    assert "strings" in cli("table", "--run=s")[1].splitlines()[0]


def test_a_release_that_stored_no_digest_in_its_result_is_told_apart_too(cli):
    for name, label in (("s/a", lambda n: n % 2), ("s/b", lambda n: n % 3 == 0)):
        write_labelled(Path("a.csv"), label)
        result = jflt.train(jflt.Config(data="a.csv", epochs=1, d_model=4, out=name)).result
        kept = {key: value for key, value in result.items() if "digest" not in key}
        Path(name, "result.json").write_text(json.dumps(kept))
    assert [row["runs"] for row in jflt.table("s")] == [1, 1]


def test_rows_of_different_models_show_where_their_data_differs(tmp_path):
    scores = [(0.1, 1, 1, 1)]
    write_point(tmp_path / "a", scores, model="lstm", task="classify")
    write_point(tmp_path / "b", scores, model="gru")
    assert [(r["model"], r["task"]) for r in jflt.table(tmp_path)] == [
        ("gru", "next"),
        ("lstm", "classify"),
    ]
    write_point(tmp_path / "c", scores, model="rnn", train_size=7)
    assert [row["train_size"] for row in jflt.table(tmp_path)] == [10_000, 10_000, 7]


def test_bins_keep_their_names_and_go_by_length(cli):
    Path("d").mkdir()
    for name, first in (("train", 8), ("dev", 70), ("test", 2**12), ("test-short", 100)):
        numbers = range(first, first + 24)
        Path(f"d/{name}.csv").write_text("".join(f"{n:b},{n % 2}\n" for n in numbers))
    jflt.sweep(out="s", data="d", model="lstm,gru", d_model=4, epochs=2)
    rows, members = jflt.table("s"), jflt.table("s", members=True)
    assert [(r["split"], r["lengths"]) for r in rows] == [
        ("test-short", "7-7"),
        ("test", "13-13"),
    ] * 2
    assert "test-short" in cli("table", "--run=s")[1]
    (long,) = (n for n in (0, 1) if members[0][f"name_bin{n}"] == "test")
    effects = summarize_sweep(read_results(Path("s")))["effects"]
    assert [e["last_bin"] for e in effects] == [m[f"selected_bin{long}"] for m in members]


@pytest.mark.slow
def test_a_score_on_training_strings_is_marked_wherever_it_is_shown(cli):
    settings = TINY | {"lang": "anbn,parity", "model": "lstm", "lr": 0.05, "epochs": 40}
    jflt.sweep(out="s", **settings)
    rows = jflt.table("s")
    assert [(r["shared"], r["validation_shared"]) for r in rows] == [(1, 1), (0, 1), (0, 0), (0, 0)]
    for form in ("text", "markdown", "latex"):
        out = cli("table", "--run=s", f"--format={form}")[1]
        assert "Not disjoint (anbn)" in out and out.count("2-20 (seen)") == 1
    assert "Not disjoint (anbn)" in cli("analyze", "--run=s")[1]

    run = jflt.restore(next(Path("s").glob("anbn-*")))
    assert {r["split"]: r["shared"] for r in run.scores()} == {
        "validation": 10,
        "bin0": 10,
        "bin1": 0,
    }
    found = jflt.analyze(run)
    assert found["validation"] == 1 and "fits its training strings" in found["verdict"][1]
    assert found["verdict"][2].startswith("All of the validation strings are in the training")
    assert sum(point["seen"] for point in found["length_curve"]) == 10
