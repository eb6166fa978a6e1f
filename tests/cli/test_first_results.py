"""What a new user reads after a run, and the commands that it suggests."""

import json
import logging
import shlex
import sys
import types
from pathlib import Path

import pytest

import jflt
from jflt._base.text import percent
from tests.conftest import TINY, TINY_FLAGS

SMALL = ["--train_size=64", "--test_size=50", "--epochs=1", "--d_model=4"]


def figures(out, label):
    (line,) = (line for line in out.splitlines() if f"{label}  " in line)
    return line.partition(label)[2].split()


def test_a_result_has_its_baselines_and_the_papers_cells(cli):
    out = cli("--lang=tomita-4", "--pos=sin", *SMALL, "--out=run")[1]
    result = json.loads(Path("run/result.json").read_text())
    scores = result["members"][0]["scores"]["selected"]
    assert figures(out, "positions right (%)") == [
        percent(scores[f"bin{n}"]["token_accuracy"]) for n in (0, 1)
    ]
    assert figures(out, "never changes") == [percent(s["constant"]) for s in result["splits"][2:]]
    assert figures(out, "pos sin or relative (like yours)") == ["100.0", "92.4"]
    assert figures(out, "pos none") == ["24.1", "0.2"] and "report the best runs" in " ".join(
        out.split()
    )
    assert "paper's finding" not in out
    assert "Trained with --task=next on 64 strings of lengths 2-50." in out
    for label in (
        "member",
        "strings right (%)",
        "positions right (%)",
        "the best output that never changes",
    ):
        assert f"\n{label}: " in out  # The legend explains each label of the table.


def test_a_failure_that_the_paper_predicts_is_called_that(cli):
    out = cli("--lang=parity", "--pos=cos", *SMALL)[1]
    assert "LSTMs generalize on" in out and "(like yours)" not in out


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--bins=2-50,51-60", "--task=classify", "--targets=next"])
def test_the_paper_is_not_quoted_for_another_question(cli, flag):
    assert "paper:" not in cli("--lang=parity", flag, *SMALL)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flag", ["--model_args=pre_norm=true", "--task=classify", "--lang=my_language:ends_in_a"]
)
def test_the_suggested_commands_work(cli, flag, monkeypatch):
    monkeypatch.setattr("jflt.analysis.proofs.prover.COUNTED_TO", 50)
    ends_in_a = jflt.machine("ab", "", lambda _, symbol: symbol, lambda last: last == "a")
    monkeypatch.setitem(sys.modules, "my_language", types.SimpleNamespace(ends_in_a=ends_in_a))
    out = cli(*TINY_FLAGS, "--lang=regex:(a|b)*a", flag, "--out=it's $mine")[1]
    commands = [shlex.split(line, comments=True) for line in out.split("next:\n")[1].splitlines()]
    assert [cli(*words[1:])[0] for words in commands] == [0, 0]


@pytest.mark.slow
def test_config_repeats_a_run_and_other_flags_override_it(cli):
    flags = [*TINY_FLAGS, "--pos=sin", "--seeds=3,4", "--optimizer=adamw", "--task=classify"]
    first = cli(*flags, "--out=run", "--json")[1]
    assert cli("--config=run", "--out=again", "--json")[1] == first

    for more in (["--d_model=8"], ["--optimizer=sgd", "--task=next"], ["--model=gru"]):
        taken, typed = (
            json.loads(cli("sweep", *given, *more, "--dry_run", "--json")[1])["points"]
            for given in (["--config=run"], [f for f in flags if f.split("=")[0] not in str(more)])
        )
        assert taken == typed
    assert cli("--config=absent")[0] == 2


@pytest.mark.slow
def test_config_says_when_a_file_has_changed(cli):
    cli("sample", "--lang=parity", "--task=classify", "--count=60", "--out=a.txt")
    first = cli("--data=a.txt", "--epochs=1", "--out=run", "--json")[1]
    _, again, err = cli("--config=run", "--out=again", "--json")
    assert again == first and "no longer" not in err
    Path("a.txt").write_text(Path("a.txt").read_text().replace("\t0", "\t1", 1))
    status, _, err = cli("--config=run", "--out=changed")
    assert status == 0 and "no longer give the strings" in err
    cli("sample", "--lang=anbn", "--task=classify", "--count=40", "--out=b.txt")
    assert "b.txt: transformer" in cli("--config=run", "--data=b.txt")[1]


@pytest.mark.slow
def test_a_loop_over_rates_is_told_of_the_earlier_members(cli, caplog):
    with caplog.at_level(logging.WARNING, "jflt"):
        runs = [
            jflt.train(jflt.Config(**TINY, lr=lr, seeds="5,6", out="run")) for lr in (0.1, 0.01)
        ]
    (notice,) = caplog.messages
    assert "run.member(seed=5, lr=0.01), which is member 2" in notice
    assert (runs[0].member(seed=6), runs[1].member(6, "1e-2")) == (1, 3)
    for wanted, cause in (({"seed": 5}, "2 members with seed 5"), ({"lr": 1}, "no members")):
        with pytest.raises(jflt.UsageError, match=cause):
            runs[1].member(**wanted)

    by_key, by_number = (["--run=run", *f] for f in (["--seed=6", "--lr=0.01"], ["--member=3"]))
    assert cli("predict", *by_key, "01") == cli("predict", *by_number, "01")
    _, of_the_first, notice = cli("predict", "--run=run", "01")
    _, of_the_chosen, no_notice = cli("predict", *by_key, "01")
    assert of_the_chosen != of_the_first
    assert "member 0" in notice and "member 0" not in no_notice
    assert json.loads(cli("analyze", *by_key, "--json")[1])["member"] == 3
    assert cli("predict", *by_key, "--member=0", "01")[0] == 2


def test_a_classifier_on_a_file_says_each_thing_once(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("sample", "--lang=tomita-4", "--task=classify", "--count=100", "--out=strings.csv")
    status, out, err = cli("--data=strings.csv", "--model=gru", "--epochs=1")
    assert status == 0 and err.count("Read 100 strings") == 1
    assert "--model=lstm" in out and "positions" not in out


def test_predict_judges_a_string_only_while_it_is_in_the_language(cli, tmp_path):
    sizes = "--train_size=500", "--test_size=20", "--epochs=30", "--lr=0.01"
    cli("--lang=tomita-4", "--model=gru", *sizes, f"--out={tmp_path}")
    strings = "1001", "1000101"
    found = json.loads(cli("predict", f"--run={tmp_path}", "--json", *strings)[1])["predictions"]
    assert [(each["correct"], each.get("live")) for each in found] == [(True, None), (True, 3)]
    assert found[1]["predicted"] != found[1]["expected"]
    out = cli("predict", f"--run={tmp_path}", strings[1])[1]
    assert out.count("not judged") == 4 and "at symbol 4" in out and "wrong" not in out
