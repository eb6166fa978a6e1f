"""The limits, baselines, estimates and printed scores of the tasks that have parameters."""

import json
from pathlib import Path

import pytest

import jflt
from jflt._base.text import percent
from jflt.runs.experiment import resolve

SMALL = ["--model=lstm", "--d_model=4", "--train_size=32", "--epochs=1", "--engine=xla"]
REGBENCH = "symbols=5,min_strings=2,max_strings=3,string_length=4"


@pytest.mark.parametrize(("name", "longest"), [("parity", 52), ("addition", 105)])
def test_a_window_past_the_hints_is_refused(name, longest):
    def splits(lang_args, **more):
        lang = f"scratchpad-{name}"
        config = jflt.Config(lang, lang_args=lang_args, train_size=8, test_size=8, **more)
        return resolve(config).splits()

    assert splits("hints=true").tests[-1].words
    with pytest.raises(jflt.UsageError, match=f"hint_count=26.*at most {longest} "):
        splits("hints=true", bins=f"2-32,33-{longest + 1}")
    assert splits("hints=true,hint_count=60", bins="2-32,33-120").tests[-1].words
    assert splits("hints=false", bins="2-32,33-120").tests[-1].words


def test_regbenchs_constant_may_be_any_allowed_symbol():
    experiment = resolve(jflt.Config("regbench", lang_args=REGBENCH, train_size=32, test_size=60))
    task, words = experiment.task, experiment.splits().tests[0].words
    right = [
        sum(all(bits >> symbol & 1 for _, scored, bits in word.labels if scored) for word in words)
        for symbol in range(5)
    ]
    assert task.baselines(words, task.encode(words)) == {"constant": max(right) / 60}
    assert max(right) == 10


def test_a_parameter_is_given_once(cli):
    status, _, errors = cli("--lang=mqar", "--lang_args=pairs=4,pairs=8")
    assert status and "pairs more than once" in errors


@pytest.mark.slow
def test_lang_args_beside_config_keep_the_other_parameters(cli):
    cli("--lang=mqar", "--lang_args=vocabulary=256,pairs=2", "--test_size=8", *SMALL, "--out=q")
    assert not cli("--config=q", "--lang_args=pairs=8", "--out=r")[0]
    assert dict(jflt.restore("r").config.lang_args) == {"pairs": 8, "vocabulary": 256}
    out = cli("sweep", "--config=q", "--lang_args=pairs=2,8", "--dry_run", "--json")[1]
    points = json.loads(out)["points"]
    assert len(points) == 2 and all(point["bytes"] < 1e6 for point in points)


@pytest.mark.slow
def test_a_large_vocabulary_is_charged_only_where_it_is_used(cli, monkeypatch):
    monkeypatch.setattr("jflt.sweeps.estimate._MOST_TIMED_SECONDS", 0)  # This leaves the formulas.

    def seconds(vocabulary):
        model = ["--model=lstm", "--layers=2", "--d_model=64", "--batch_size=32", "--engine=xla"]
        task = ["--lang=mqar", f"--lang_args=vocabulary={vocabulary}", "--train_lengths=64"]
        out = cli("sweep", *task, *model, "--bins=64", "--steps=1000", "--dry_run", "--json")[1]
        return json.loads(out)["points"][0]["seconds"]

    assert 30 < seconds(8192) < 180


@pytest.mark.slow
def test_eval_and_table_show_a_benchmarks_scores(cli):
    cli("--lang=regbench", f"--lang_args={REGBENCH}", "--test_size=60", *SMALL, "--out=run")
    (member,) = json.loads(Path("run/result.json").read_text())["members"]
    headings, *rows = cli("eval", "--run=run")[1].splitlines()
    assert headings.split()[-1] == "total_variation"
    distance = percent(member["scores"]["selected"]["bin0"]["total_variation"])
    assert any(row.endswith(distance) for row in rows)
    assert "total_variation" in cli("eval", "--run=run", "--store", "--bins=4-9")[1]
    assert "strings right (%)" in cli("table", "--run=run")[1]
    out = cli("table", "--run=run", "--score=macro_accuracy")[1]
    assert "strings right (%)" not in out and "task has no such score" in " ".join(out.split())


def test_a_sample_function_needs_token_task_and_a_name_that_is_text():
    def sample(rng, length):
        return [0] * length, [0] * length

    with pytest.raises(jflt.UsageError, match="name must be a string"):
        jflt.token_task(sample, vocabulary=2, outputs=2, name=3)
    with pytest.raises(jflt.UsageError, match=r"jflt\.token_task"):
        jflt.Config(sample)
