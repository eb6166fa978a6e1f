"""Parts of a suite, results task by task, and the baselines that are stored for each task."""

import json
import logging
import shutil
from pathlib import Path

import pytest

import jflt
from experiments.baselines import cells, collect, design, report, train
from jflt.analysis.comparison import baselines
from jflt.analysis.comparison.live_results import LiveResults
from jflt.sweeps import suite as suites
from jflt.sweeps.suite import read_suite
from tests.conftest import ROOT

SUITE = """
[settings]
d_model = 4
lr = [0.001, 0.03]
seeds = "0-2"
steps = 20
eval_every = 10
test_size = 16
train_lengths = "2-8"
bins = "2-8,9-24"

[[tasks]]
lang = "parity"
about = "Keeps one bit."

[[tasks]]
lang = "tomita-4"

[[tasks]]
lang = "flip-flop"
task = "masked"
"""


def suite_of(folder, text=SUITE):
    (path := folder / "mine.toml").write_text(text)
    return read_suite(path, None)


def test_a_change_to_one_task_or_model_keeps_the_digests_of_the_others(tmp_path):
    first = suite_of(tmp_path).about
    assert first["abilities"] == {"parity": "Keeps one bit."}
    assert suite_of(tmp_path, SUITE.replace("one bit", "a bit")).about["digest"] == first["digest"]

    def changed(text):
        digests = suite_of(tmp_path, text).about["task_digests"]
        return [name for name, digest in first["task_digests"].items() if digests[name] != digest]

    assert changed(SUITE + '[[tasks]]\nlang = "dyck-1"') == []
    assert changed(SUITE.replace('"tomita-4"', '"tomita-4"\nsteps = 30')) == ["tomita-4"]
    assert changed('cases = [{ when = { lang = "parity" }, layers = 2 }]' + SUITE) == ["parity"]
    assert len(changed(SUITE.replace("steps = 20", "steps = 30"))) == 3
    assert changed(for_gru := SUITE + "[settings.gru]\nlayers = 2") == []
    assert list(suite_of(tmp_path, for_gru).about["model_digests"]["parity"]) == ["gru"]


def test_tasks_are_chosen_by_name_or_by_language(tmp_path):
    mqar = '[[tasks]]\nlang = "mqar"\nlang_args = {{ pairs = {}, vocabulary = 32 }}\n'
    suite = suite_of(tmp_path, SUITE + mqar.format(2) + mqar.format(3))
    *_, two, three = suite.choose_tasks(None)
    assert suite.choose_tasks("Tomita_4, parity") == ["parity", "tomita-4"]
    assert suite.choose_tasks("mqar") == [two, three]
    assert suite.choose_tasks(f"{three},parity") == ["parity", three]
    for given, reason in (("pariti", "Did you mean 'parity'"), ("", "empty"), ([3], "unknown")):
        with pytest.raises(jflt.UsageError, match=reason):
            suite.choose_tasks(given)
    with pytest.raises(jflt.UsageError, match="at least 3 seeds"):
        jflt.bench("lstm", suite=tmp_path / "mine.toml", seeds="3-4")


def test_a_folder_of_version_1_keeps_its_digest_and_gets_no_baselines(tmp_path):
    earlier = read_suite(suites.FOLDER / "earlier" / "default-1.toml", None).about
    assert earlier["digest"] == "1e2c18401c5a"  # what the last release wrote into its folders
    stored = {key: earlier[key] for key in earlier if not key.endswith(("digests", "abilities"))}
    (tmp_path / "suite.json").write_text(json.dumps(stored | {"format": 1, "name": "default"}))
    assert suites.as_begun_in(tmp_path, read_suite("default", None)).version == 1
    assert baselines.stored_entries(suites.suite_in(tmp_path), None) == []


def test_against_names_one_baseline_or_with_a_star_all_variants_of_a_model():
    about = read_suite("default", None).about

    def shown(against):
        return list(dict.fromkeys(e["model"] for e in baselines.stored_entries(about, against)))

    product = "deltanet (negative_eigenvalues, products=2)"
    assert shown("transformer,ssm") == ["transformer", "ssm"]
    assert shown("ssm*") == ["ssm", "ssm (negative_eigenvalues)"]
    assert shown(f"{product},gpt2") == shown([product, "GPT2"]) == [product, "gpt2"]
    assert shown("transformer(rotary),lstm†") == ["transformer (rotary)", "lstm"]
    with pytest.raises(jflt.UsageError, match=r"Did you mean 'transformer \(rotary\)'"):
        shown("transformer (rotory)")


def test_a_task_is_shown_once_all_its_points_have_ended():
    asked = []
    tasks = {"a1": "a", "a2": "a", "old": "b", "c1": "c"}
    with LiveResults(tasks, lambda task: asked.append(task) or [], lambda: None) as live:
        for point in ("a1", "old", "c1", "a2"):
            live.point_ended(point, was_trained=point != "old")
    assert asked == ["c", "a"]


@pytest.mark.slow
def test_baselines_are_carried_as_json_and_stand_beside_a_part_of_the_suite(
    tmp_path, monkeypatch, caplog
):
    suite = suite_of(tmp_path)
    monkeypatch.setattr(baselines, "FOLDER", tmp_path / "stored")
    monkeypatch.setattr(design, "BASELINES", [{"model": "lstm"}, {"model": "gru"}])
    chosen = cells.choose_cells(suite, ["lstm"], "parity,flip-flop")
    chosen += cells.choose_cells(suite, ["lstm"], "parity", "3-5")
    assert not train.train(suite, chosen, tmp_path / "far", None, again=False)
    only_json = shutil.ignore_patterns("checkpoints", "*.npz", "history.json", "config.json")
    carried = shutil.copytree(tmp_path / "far", tmp_path / "near", ignore=only_json)
    assert collect.collect(suite, [carried]) == 3
    assert "Of the 1 repeated cells" in report.page(suite)
    assert collect.collect(suite, []) == 0 and len(list(baselines.FOLDER.iterdir())) == 2

    def bench(tasks):
        mine = tmp_path / "mine.toml"
        return jflt.bench("lstm", suite=mine, tasks=tasks, out=tmp_path / "out", evidence=False)

    with caplog.at_level(logging.INFO, "jflt"):
        trained, stored = bench("parity")["rows"]
    assert "Task 1 of 1, parity: " in caplog.text
    assert stored["stored"] and stored["hardware"] == train.hardware()
    for field in ("lang", "class", "seeds", "rates", "steps", "outcomes", "params", "theory"):
        assert stored.get(field) == trained.get(field)
    for theirs, ours in zip(stored["bins"], trained["bins"], strict=True):
        wanted = ours["token_accuracy"]["samples"]
        assert theirs["token_accuracy"]["samples"] == pytest.approx(wanted, abs=1e-6)

    found = bench(["tomita-4"])
    assert len(found["sweep"]["points"]) == 1 and not found["missing"]
    shown = [(row["lang"], row["stored"]) for row in found["rows"]]
    assert shown == [("parity", False), ("parity", True), ("tomita-4", False)]
    assert "tomita-4" in Path(tmp_path / "out/report/table.md").read_text()

    other_lstm = suite_of(tmp_path, SUITE + "[settings.lstm]\nlayers = 2")
    assert baselines.stored_entries(other_lstm.about, None) == []


def test_the_stored_baselines_are_of_this_suite_and_their_page_is_current():
    suite = read_suite("default", None)
    tasks = baselines.read_tasks(suite.about).values()
    assert len(tasks) == len(list(baselines.FOLDER.glob("*.json")))
    assert {label for task in tasks for label in task.cells} <= cells.designed_models().keys()
    assert set(baselines.MAIN) <= cells.designed_models().keys()
    for name, text in report.texts(suite).items():
        assert (ROOT / "docs" / "results" / name).read_text() == text, name
