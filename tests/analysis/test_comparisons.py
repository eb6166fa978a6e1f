"""`compare`, `bench` and suites, and what feeds them: `eval` on a sweep, and `score`."""

import csv
import json
import re
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

import jflt
from jflt._base.text import percent
from jflt.sweeps.suite import NAMES, SIZES, read_suite

SUITE = """
version = 3
rule = "best seed"

[settings]
d_model = 4
lr = [0.001, 0.03]
seeds = "0-1"
epochs = 12
train_size = 96
test_size = 24
train_lengths = "2-20"
bins = "2-20,21-30"
model_args = "pre_norm=true"

[[tasks]]
lang = "parity"

[[tasks]]
lang = "Tomita_2"
class = "my own"

[[tasks]]
lang = "FLIP-FLOP"
task = "masked"
"""


@pytest.fixture(scope="module")
def benched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    (suite := folder / "mine.toml").write_text(SUITE)
    return suite, jflt.bench("lstm", suite=suite, out=folder / "lstm")


def runs_of(found):
    folder = Path(found["sweep"]["out"])
    return {p["config"]["lang"]: jflt.restore(folder / p["name"]) for p in found["sweep"]["points"]}


@pytest.mark.slow
def test_an_entry_is_the_rate_that_is_best_on_validation_with_its_evidence(benched):
    found, runs = benched[1], runs_of(benched[1])
    parity, solved, masked = found["rows"]
    assert [row["lang"] for row in found["rows"]] == ["parity", "tomita-2", "flip-flop"]
    assert [row["class"] for row in found["rows"]] == ["periodic", "my own", "star-free"]
    assert "follows a masked symbol" in masked["skipped"] and not found["sweep"]["failed"]
    members = runs["parity"].result["members"]

    def merit(member):
        validation = member["scores"]["selected"]["validation"]
        return validation["accuracy"], -validation["loss"]

    chosen = [max((m for m in members if m["seed"] == seed), key=merit) for seed in (0, 1)]
    assert parity["rates"] == [m["lr"] for m in chosen] and parity["seeds"] == [0, 1]
    assert parity["fitted"] == sum(m["selected"][0] >= 0.95 for m in chosen)
    assert parity["steps"] == [36, 36] and parity["train_lengths"] == [2, 20]
    assert (solved["fitted"], solved["outcome"]) == (2, None) and "reach 60" in solved["undecided"]
    for number, test_bin in enumerate(parity["bins"]):
        assert test_bin["accuracy"]["samples"] == [m["selected"][number] for m in chosen]
        assert test_bin["by_rule"] == max(m["selected"][number] for m in members)
    example, best = parity["evidence"]["counterexample"], max(chosen, key=merit)
    says = runs["parity"].predict([example["prefix"]], members.index(best))[0][-1, 0] >= 0.5
    assert says != (example["prefix"].count("1") % 2 == 0)
    assert solved["evidence"]["verdict"] == "proved"
    assert (
        jflt.prove(runs["tomita-2"], certificate=solved["evidence"]["certificate"])["verdict"]
        == "proved"
    )


@pytest.mark.slow
def test_the_command_resumes_and_prints_what_it_writes(benched, cli, compilations):
    suite, found = benched
    flags = ["--model=lstm", f"--suite={suite}", f"--out={found['sweep']['out']}"]
    assert json.loads(cli("bench", *flags, "--json")[1])["rows"] == found["rows"]
    status, text, _ = cli("bench", *flags, "--bin=0")
    lines = list(csv.DictReader(Path(found["files"][1]).read_text().splitlines()))
    row = text.partition("Task: parity")[2].partition("\nlstm ")[2].splitlines()[0]
    assert status == 0 and re.findall(r"\d+\.\d", row)[1] == percent(
        float(lines[0]["accuracy_mean"])
    )
    assert "n/a" in text and "train_steps" not in compilations
    assert jflt.bench("gru", suite=suite, dry_run=True)["sweep"]["points"][0]["seconds"] > 0
    assert not Path("sweeps").exists()


def test_versions_of_a_suite_are_never_mixed(benched, tmp_path):
    suite, found = benched
    (other := tmp_path / suite.name).write_text(SUITE.replace("epochs = 12", "epochs = 1"))
    with pytest.raises(jflt.UsageError, match="cannot stand beside"):
        jflt.bench("lstm", suite=other, out=found["sweep"]["out"])
    assert not jflt.bench("lstm", suite=other, out=tmp_path / "new", shard="0/2")["rows"]
    with pytest.raises(jflt.UsageError, match="cannot stand beside"):
        jflt.compare([found["sweep"]["out"], tmp_path / "new"], out=tmp_path / "out")
    with pytest.raises(jflt.UsageError, match="no baselines are stored"):
        jflt.bench("lstm", suite=suite, against="all")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("version = 3", "version = ", "line 2"),
        ("version = 3", "format = 2", "format"),
        ("epochs", "epoch", "epoch"),
        ('"Tomita_2"', '"parity"', "a language of its own"),
        ('"Tomita_2"', '"tomita-9"', "tomita-9"),
        ("best seed", "luckiest", "rule"),
        ("version = 3", 'published = [{ lang = "parity" }]', "need a source"),
        ("d_model = 4", 'model = "lstm"', "model"),
    ],
)
def test_a_mistake_in_a_suite_is_named_before_anything_is_written(tmp_path, old, new, reason):
    (suite := tmp_path / "suite.toml").write_text(SUITE.replace(old, new))
    with pytest.raises(jflt.UsageError, match=reason):
        jflt.bench("lstm", suite=suite, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_reads_alike_however_it_was_saved(benched, tmp_path, encoding):
    (saved := tmp_path / "mine.toml").write_text(SUITE, encoding, newline="\r\n")
    assert read_suite(saved, None) == read_suite(benched[0], None)


def test_a_suite_knows_a_language_from_a_file_by_the_name_that_its_runs_have(tmp_path):
    (automaton := tmp_path / "odd.att").write_text("0 1 a\n1 0 a\n1\n")
    lang = f"lang = '{automaton}'"
    figure = f'source = "us"\npublished = [{{ {lang}, model = "m", lengths = "2-9", percent = 1 }}]'
    (path := tmp_path / "s.toml").write_text(f'{figure}\n[[tasks]]\n{lang}\nclass = "mine"')
    suite, name = read_suite(path, None), jflt.language(automaton).name
    assert name != str(automaton) and suite.about["langs"] == [name]
    assert suite.classes == {name: "mine"} and suite.published[0]["lang"] == name


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[1:])
def test_each_named_suite_resolves_at_both_sizes(name):
    for size in SIZES:
        suite = read_suite(name, size)
        first = type(suite)(**vars(suite) | {"tasks": suite.tasks[:1]})
        assert first.grid({"model": "lstm"})[0].points and suite.size == size
        assert all(jflt.language(task["lang"]) for task in suite.tasks)


@pytest.mark.slow
def test_further_bins_and_a_model_from_elsewhere_enter_the_tables(benched, cli, tmp_path):
    sweep = shutil.copytree(benched[1]["sweep"]["out"], tmp_path / "sweep")
    assert cli("eval", f"--run={sweep}", "--bins=41-50", "--test_size=10")[0] == 0
    run = jflt.restore(sweep / runs_of(benched[1])["parity"].folder.name)
    *trained_bins, further = (row for row in jflt.table(sweep) if row["lang"] == "parity")
    scores = [
        s for s in run.evaluate("41-50", test_size=10) if f"lr={s['lr']}" == further["chosen"]
    ]
    assert (len(trained_bins), further["lengths"], further["paper"]) == (2, "41-50", None)
    assert further["selected"] == statistics.fmean(score["accuracy"] for score in scores)

    def counts_to_25(strings):
        ones = [np.cumsum([symbol == "1" for symbol in string]) for string in strings]
        return [((n % 2 == 0) & (np.arange(len(n)) < 25))[:, None] for n in ones]

    sizes = {"train_lengths": "2-20", "bins": "2-20,31-40", "max_length": 40}
    scored = jflt.score(counts_to_25, "parity", **sizes, out=tmp_path / "mine", name="counter")
    assert [test_bin["accuracy"] for test_bin in scored["bins"]] == [1, 0]
    found = jflt.compare([tmp_path / "mine", run], out=tmp_path / "out")
    mine, lstm = found["rows"]
    assert mine["model"] == "counter" and mine["evidence"]["counterexample"]["length"] == 26
    assert mine["lang"] != lstm["lang"] and lstm["bins"][-1]["lengths"] == [41, 50]
    for shown in (run, jflt.table(sweep), found):
        assert "<table>" in shown._repr_html_() and shown.figure().axes


def test_a_sweep_can_leave_out_the_options_that_a_point_lacks():
    axes = {"lang": "parity", "pos": "none,learned", "model_args": "max_offset=100"}
    for switch, wanted in ((False, ["learned"]), (True, ["learned", "none"])):
        points = jflt.sweep(
            out="unused", dry_run=True, optional_args=switch, train_size=40, test_size=9, **axes
        )["points"]
        assert sorted(point["config"]["pos"] for point in points) == wanted
        assert all(
            bool(p["config"]["model_args"]) == (p["config"]["pos"] != "none") for p in points
        )
