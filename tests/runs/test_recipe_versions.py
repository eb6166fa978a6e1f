"""Runs of format 1 go on as the release that stored them would, and mislead no new run."""

import json
import shutil

import pytest

import jflt
from tests.conftest import ROOT

pytestmark = pytest.mark.slow

STORED = ROOT / "tests" / "fixtures" / "recipe-1"
# That release extended each run itself, and these are its results.
EXTENDED = json.loads((STORED / "extended.json").read_text())
SMALL = {"model": "rnn", "d_model": 2, "test_size": 12, "train_lengths": "5-7", "bins": "5-7"}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", EXTENDED)
def test_the_same_command_goes_on_with_the_stored_recipe(name):
    expected = EXTENDED[name]
    (member,) = jflt.train(jflt.Config(**expected["settings"], out=name)).result["members"]
    assert member["train_loss"] == pytest.approx(expected["train_loss"], rel=1e-5)
    for split, scores in expected["final"].items():
        found = member["scores"]["final"][split]  # It also has the scores that were added later.
        assert {key: found[key] for key in scores} == pytest.approx(scores, rel=1e-5)

    (anew,) = jflt.train(jflt.Config(**expected["settings"], out="anew")).result["members"]
    final = anew["scores"]["final"]
    assert any(
        {key: final[split][key] for key in old} != pytest.approx(old, rel=1e-5)
        for split, old in expected["final"].items()
    )


@pytest.mark.parametrize(
    ("flags", "version"),
    [([], 1), (["--seeds=1"], 1), (["--model=lstm"], 2), (["--recipe_version=2"], 2)],
)
def test_only_an_exact_repeat_takes_the_old_recipe_along(cli, flags, version):
    _, out, err = cli("--config=adamw", "--out=again", "--json", *flags)
    assert json.loads(out)["config"]["recipe_version"] == version
    assert ("version 1 of the recipe" in err) == (version == 1)


def test_the_source_of_a_stored_source_is_followed_or_else_counted():
    def train(out):
        settings = SMALL | {"train_size": 10, "epochs": 1, "init_from": out + "-source"}
        shutil.copytree("fine-tuned", settings["init_from"])
        return jflt.train(jflt.Config("tomita-4", **settings, out=out))

    run, seen = train("followed"), set(jflt.restore("source").splits.train.words)
    leaked = len(seen.intersection(run.splits.tests[0].words))
    assert leaked <= run.result["splits"][-1]["shared"] < 12
    assert seen <= {word for split in run.splits.outside for word in split.words}
    shutil.rmtree("source")
    assert train("counted").result["splits"][-1]["shared"] == 12


def test_a_fine_tuned_run_shares_a_row_with_a_fresh_one():
    settings = SMALL | {"lang": "tomita-4", "train_size": 10, "epochs": 1}
    tuned = jflt.train(jflt.Config(**settings, init_from="source", out="runs/tuned"))
    fresh = jflt.train(jflt.Config(**settings | {"model": "gru"}, out="runs/fresh"))
    assert tuned.result["strings_digest"] != fresh.result["strings_digest"]
    assert [row["lang"] for row in jflt.compare(["runs"], out="compared")["rows"]] == [
        "tomita-4"
    ] * 2
