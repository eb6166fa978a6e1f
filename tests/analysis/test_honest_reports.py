"""Tables, comparisons and the terminal never show a figure that means less than it seems to."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

import jflt
from jflt._base.text import percent
from jflt.analysis.comparison.text import captions
from tests.conftest import TINY, TINY_FLAGS
from tests.sweeps.test_tables import write_point


def edit_result(folder, change):
    path = Path(folder, "result.json")
    change(result := json.loads(path.read_text()))
    path.write_text(json.dumps(result))


def line_with(text, start):
    return next(line for line in text.splitlines() if line.strip().startswith(start))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for model in ("lstm", "rnn"):
        settings = TINY | {"lang": "tomita-4", "epochs": 12, "lr": 0.05, "seeds": "0-1"}
        jflt.train(jflt.Config(**settings, model=model, out=folder / model))
    return folder


@pytest.fixture
def runs(cli, trained):
    return shutil.copytree(trained, Path("runs"))


def test_repeated_rows_do_not_shrink_the_overlap(cli):
    Path("data").mkdir()
    for name, copies in (("train", 6), ("dev", 5), ("test", 10)):
        Path(f"data/{name}.csv").write_text("string,label\n" + "ab,1\nabab,1\nba,0\n" * copies)
    trained = cli("--data=data", "--model=lstm", "--d_model=4", "--epochs=1", "--out=run")[1]
    for out in (trained, cli("eval", "--run=run")[1]):
        assert "3 of the 3 distinct strings of the test split" in out
    assert "2 of the 2 distinct strings" in cli("eval", "--run=run", "--bins=2-2")[1]
    jflt.evaluate("run", "2-2")
    assert [(r["shared"], r["validation_shared"]) for r in jflt.table("run")] == [(1, 1), (1, 1)]
    (entry,) = jflt.compare("run", evidence=False)["rows"]
    assert [test_bin["shared"] for test_bin in entry["bins"]] == [1, 1]


@pytest.mark.slow
def test_scores_chosen_on_the_test_bins_come_only_on_request(cli):
    write_point(Path("s/a"), [(0.1, 1.0, 0.123, 0.987)])
    for flags in (["--format=text"], ["--format=markdown"], ["--format=latex"], ["--members"]):
        default, asked = (cli("table", "--run=s", *flags, *m)[1] for m in ([], ["--all_scores"]))
        honest, best = ("0.123", "0.987") if "--members" in flags else ("12.3", "98.7")
        assert honest in default and best not in default and best in asked
    assert "98.7" not in jflt.table("s")._repr_html_() and jflt.table("s")[0]["paper"] == 0.987
    for asked in (False, True):
        page = Path(jflt.analyze("s", all_scores=asked)["report"]).read_text()
        assert (">98.7<" in page) == asked and ">12.3<" in page

    default, asked = (cli(*TINY_FLAGS, "--out=run", *m)[1] for m in ([], ["--all_scores"]))
    (member,) = jflt.restore("run").result["members"]
    assert line_with(asked, "best ").split()[1:] == list(map(percent, member["best"]))
    assert not [line for line in default.splitlines() if line.split()[:1] in (["best"], ["final"])]


@pytest.mark.slow
def test_the_cells_of_a_row_cover_the_same_bins(cli, runs):
    def cells(*flags):
        text = cli("compare", runs, "--noevidence", *flags)[1]
        lstm, rnn = re.findall(r"(?m)^(?:lstm|rnn) .*?(\d+\.\d) +(\S+)", text)
        return lstm, rnn

    before = cells()
    jflt.evaluate(runs / "lstm", "22-23,90-100")
    assert cells() == before
    found = jflt.compare(runs, evidence=False)
    lstm = jflt.restore(runs / "lstm").result["members"]
    (standing,) = (
        entry for kind in ("ahead", "behind", "level") for entry in found["summary"][0][kind]
    )
    assert standing["score"] == pytest.approx(np.mean([member["selected"][1] for member in lstm]))
    assert [test_bin["in_table"] for test_bin in found["rows"][0]["bins"]] == [
        False,
        False,
        True,
        False,
    ]
    assert "22-23 of tomita-4, 90-100 of tomita-4" in captions.notes(found.score_table)[-1]
    assert cells("--bin=2") == before and cells("--bin=1")[-1][1] == "-"

    jflt.evaluate(runs / "rnn", "90-100", sampler="uniform")  # These are other strings.
    assert not jflt.compare(runs, evidence=False)["rows"][1]["bins"][-1]["in_table"]
    jflt.evaluate(runs / "rnn", "90-100")
    assert jflt.compare(runs, evidence=False)["rows"][0]["bins"][-1]["in_table"]


@pytest.mark.slow
def test_every_output_shows_unequal_steps_early_ends_and_outputs_that_are_not_finite(cli, runs):
    settings = TINY | {"lang": "tomita-4", "epochs": 12, "batch_size": 48}
    jflt.train(jflt.Config(**settings, model="gru", out=runs / "gru"))

    def spoil(result):
        for member, status in zip(result["members"], ("diverged", "stopped"), strict=True):
            member["status"] = status
        result["members"][0]["scores"]["selected"]["bin1"]["not_finite"] = 0.5

    edit_result(runs / "rnn", spoil)
    out = cli("compare", runs, "--noevidence")[1]
    # 96 strings make 3 batches of 32, or 2 of 48, in each of 12 epochs.
    remarks = "(36 steps; 1 of 2 stopped early; 1 of 2 diverged; 25.0% not finite)"
    pages = [Path("comparison", name).read_text() for name in ("table.md", "report.html")]
    for text in (" ".join(out.split()), *pages):
        assert remarks in text.replace("\\", "") and "(24 steps)" in text.replace("\\", "")
    assert "1 of 2 diverged" in Path("comparison/table.tex").read_text()
    *_, line = csv.DictReader(Path("comparison/table.csv").read_text().splitlines())
    assert [line[name] for name in ("most_steps", "diverged", "not_finite")] == ["36", "1", "0.25"]
    gru, _, rnn = json.loads(Path("comparison/comparison.json").read_text())["rows"]
    assert (gru["steps"], gru["unequal_steps"], rnn["statuses"][0]) == ([24], True, "diverged")
    assert "diverged" in jflt.compare(runs, evidence=False).figure().axes[0].get_title()

    report = Path(jflt.analyze(runs)["report"]).read_text()
    for text in (cli("table", f"--run={runs}")[1], report):
        assert "(early stop; 1 of 2 diverged; 25.0% not finite)" in text
    assert "steps" not in cli("compare", runs / "lstm", runs / "rnn", "--noevidence")[1]


def test_a_seed_that_diverged_before_its_run_was_extended_still_counts(tmp_path):
    write_point(tmp_path / "a", [(0.1, 1.0, 1.0, 1.0), (0.1, 0.0, 0.0, 0.0)])
    ended = {"status": "diverged", "epochs": 2, "max_epochs": 2}
    edit_result(tmp_path / "a", lambda result: result["members"][1].update(ended))
    (row,) = jflt.table(tmp_path)
    assert (row["selected"], row["seeds"], row["diverged"]) == (0.5, 2, 1)


@pytest.mark.parametrize(("task", "wanted"), [("next", [0.75]), ("state", [0.25, 0.75])])
def test_versions_of_the_recipe_are_never_pooled(tmp_path, task, wanted):
    write_point(tmp_path / "s/old", [(0.1, 0.5, 0.25, 1.0)], task=task)
    write_point(tmp_path / "s/new", [(0.1, 1.0, 0.75, 1.0)], task=task)
    edit_result(tmp_path / "s/old", lambda result: result["config"].update(recipe_version=1))
    rows = jflt.table(tmp_path / "s")
    assert [row["selected"] for row in rows] == wanted and {row["seeds"] for row in rows} == {1}


class Overflows(nn.Module):
    """Once training has moved its bias far, its outputs are NaN from position 25 on."""

    vocabulary: int
    columns: int

    @nn.compact
    def __call__(self, tokens, lengths, *, train):
        bias = self.param("bias", nn.initializers.zeros, (self.columns,))
        logits = nn.Embed(self.vocabulary, self.columns)(tokens) + bias[None, None]
        overflows = (jnp.arange(tokens.shape[1]) >= 25) & (jnp.abs(bias) > 50).any()
        return logits + jnp.where(overflows, jnp.nan, 0)[None, :, None]


def test_the_terminal_never_shows_nan_as_a_plain_score(cli):
    model, marked = f"--model={__name__}:Overflows", "0.0 (100.0% not finite)"
    status, out, errors = cli(*TINY_FLAGS, model, "--bins=2-20,26-30", "--lr=100", "--out=run")
    assert status == 0, errors
    assert line_with(out, "0 ").endswith(marked) and out.count(marked) == 1
    for flags in ([], ["--store", "--bins=2-20,26-28"]):
        assert cli("eval", "--run=run", model, *flags)[1].count(marked) == 1
    assert cli("table", "--run=run")[1].count(marked) == 2


def test_a_function_that_gives_nan_is_not_just_wrong(tmp_path):
    def overflows(strings):
        ones = [np.cumsum([symbol == "1" for symbol in string]) for string in strings]
        return [np.where(np.arange(len(n)) < 25, n % 2 == 0, np.nan)[:, None] for n in ones]

    found = jflt.score(overflows, "parity", train_lengths="2-20", bins="2-20,31-40", max_length=40)
    assert [test_bin.get("not_finite") for test_bin in found["bins"]] == [None, 1]
    curve = found["length_curve"]
    assert "not_finite" not in curve[0] and curve[-1]["not_finite"] == 1


@pytest.mark.slow
def test_the_suggested_commands_work_after_fine_tuning(cli):
    cli(*TINY_FLAGS, "--model=gru", "--seeds=0-1", "--out=source")
    out = cli(*TINY_FLAGS, "--init_from=source", "--init_member=1", "--freeze", "--out=tuned")[1]
    commands = [shlex.split(line, comments=True) for line in out.split("next:\n")[1].splitlines()]
    assert [cli(*words[1:])[0] for words in commands] == [0, 0]

    tuned = jflt.restore("tuned").result
    assert json.loads(cli("--config=tuned", "--out=again", "--json")[1]) == tuned
    other = json.loads(cli("--config=tuned", "--init_member=0", "--json")[1])["config"]
    assert other["freeze"] and other["init_weights"] != tuned["config"]["init_weights"]


def test_no_lstm_is_suggested_for_a_task_that_it_cannot_take(cli):
    out = cli(*TINY_FLAGS, "--task=masked", "--model=encoder", "--epochs=1", "--out=run")[1]
    assert "jflt analyze" in out and "--model=lstm" not in out
    assert cli("--config=run", "--model=lstm")[0] == 2
