"""The state task asks for the state after random walks, and answers with a softmax."""

import collections
import itertools
import json
import re
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest

import jflt
from jflt.analysis.proofs.ranges import lead
from jflt.runs.experiment import resolve
from tests.conftest import ROOT


def experiment(lang, **settings):
    return resolve(jflt.Config(lang, task="state", **settings))


def drawn(lang, window, count, sampler="paper"):
    task = experiment(lang).task
    words = task.sampler(window, sampler).independent(count, Random(0))
    return collections.Counter(map(task.language.text, words))


@pytest.mark.parametrize("length", [{"epochs": 1}, {"steps": 1}])
def test_a_walk_on_a_group_ends_at_each_element_equally_often(length):
    resolved = experiment("s-3", train_size=1200, test_size=1200, train_lengths="6-16", **length)
    for split in resolved.splits():
        ends = collections.Counter(resolved.task.language.machine.run(word) for word in split.words)
        assert len(ends) == 6
        assert all(abs(count / len(split.words) - 1 / 6) < 0.04 for count in ends.values())


@pytest.mark.parametrize(
    ("lang", "sampler", "shares"),
    [
        ("regex:a*b*", "paper", {"aaa": 1 / 8, "aab": 1 / 8, "abb": 1 / 4, "bbb": 1 / 2}),
        ("regex:a*b*", "uniform", dict.fromkeys(["aaa", "aab", "abb", "bbb"], 1 / 4)),
        ("regex:a*bc", "paper", {"aaa": 1 / 4, "aab": 1 / 4, "abc": 1 / 2}),
    ],
)
def test_live_prefixes_have_the_chances_that_one_works_out_by_hand(lang, sampler, shares):
    found = drawn(lang, (3, 3), 4000, sampler)
    assert {text: count / 4000 for text, count in found.items()} == pytest.approx(shares, abs=0.03)


def test_a_finite_language_has_its_prefixes_and_no_longer_strings():
    assert set(drawn("regex:abc|ba", (1, 9), 200)) == {"a", "ab", "abc", "b", "ba"}
    with pytest.raises(jflt.UsageError, match="length in 4-9"):
        drawn("regex:abc|ba", (4, 9), 1)


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"engine": "xla"}, {"also": "parity"}])
def test_a_run_has_a_softmax_and_its_scores_are_those_of_a_naive_loop(tmp_path, more):
    sizes = {"train_size": 200, "test_size": 40, "train_lengths": "3-8", "bins": "3-8"}
    config = jflt.Config("z-3", task="state", model="lstm", epochs=2, out=tmp_path, **sizes, **more)
    run = jflt.train(config)
    task, words = resolve(config).task, run.splits.tests[0].words
    outputs = run.predict([task.language.decode(word) for word in words])
    sums = [list(itertools.accumulate(word, lambda a, b: (a + b) % 3)) for word in words]
    right = np.concatenate(
        [output.argmax(axis=1) == s for output, s in zip(outputs, sums, strict=True)]
    )
    chances = np.concatenate(
        [output[range(len(s)), s] for output, s in zip(outputs, sums, strict=True)]
    )
    scores = run.result["members"][0]["scores"]["selected"]["bin0"]
    np.testing.assert_allclose(np.concatenate(outputs).sum(axis=1), 1, rtol=1e-5)
    assert scores["token_accuracy"] == pytest.approx(right.mean())
    assert scores["loss"] == pytest.approx(-np.log(chances).mean(), rel=1e-4)


def test_a_lead_is_the_gap_to_the_best_other_column():
    logits, rivals = np.random.default_rng(0).integers(4, size=(2, 4, 50)).astype(float)
    naive = [logits[column] - np.delete(rivals, column, axis=0).max(axis=0) for column in range(4)]
    np.testing.assert_equal(lead(logits, rivals), naive)


@pytest.mark.slow
def test_a_stored_run_goes_on_with_members_and_sigmoids(cli, tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1/regex", tmp_path / "old")
    stored = jflt.restore(folder).result
    names = "lang", "task", "model", "d_model", "train_size", "test_size", "train_lengths", "bins"
    settings = {name: stored["config"][name] for name in names}
    left_out = *names, "epochs", "loss", "recipe_version"
    others = {name: value for name, value in stored["config"].items() if name not in left_out}
    config = jflt.Config(**settings, **others, epochs=stored["config"]["epochs"] + 1, out=folder)
    run = jflt.train(config)

    assert run.config.recipe_version == 1 and run.config.loss == stored["config"]["loss"]
    assert run.result["strings_digest"] == stored["strings_digest"]
    assert run.result["members"][0]["train_loss"][:-1] == stored["members"][0]["train_loss"]
    assert abs(run.predict(["abba"])[0].sum(axis=1) - 1).max() > 0.01
    status, _, err = cli(f"--config={folder}", f"--out={folder}", "--recipe_version=2")
    assert status == 2 and "recipe_version is 1 there" in err
    status, out, _ = cli(f"--config={folder}", "--out=again", "--json")
    assert json.loads(out)["strings_digest"] == stored["strings_digest"]


@pytest.mark.parametrize("name", ["walks.csv", "walks.jsonl", "walks.txt"])
def test_exported_walks_are_all_read_back(cli, name):
    cli("sample", "--lang=s-3", "--task=state", "--count=60", "--lengths=6-9", f"--out={name}")
    splits = experiment("s-3", data=name).splits()
    assert sum(len(split.words) for split in splits) == 60
    assert jflt.audit(name, "s-3", task="state")["wrong_labels"] == 0


def test_the_memory_that_is_asked_for_a_target_is_what_it_takes():
    task = experiment("s-5").task
    assert task.layout.target_bytes == task.encode([(0, 1)]).targets[0, 0].nbytes


def parity_states(bits):
    return [f"q{bits[: end + 1].count('1') % 2}" for end in range(len(bits))]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_exported_states_are_right_and_read_back_as_states(cli, name):
    flags = ["--lang=parity", "--task=state", "--count=40", "--lengths=1-9"]
    assert cli("sample", *flags, f"--out={name}")[0] == 0
    lines = Path(name).read_text().splitlines()[-40:]
    for line in lines:
        assert re.findall(r"q\d", line) == parity_states(re.search(r"[01]+", line)[0])
    assert jflt.audit(name, "parity")["wrong_labels"] == 0
    assert resolve(jflt.Config("parity", data=name)).task.name == "state"
    assert "cannot hold states" in cli("sample", *flags, "--format=flare", "--out=folder")[2]


def test_sample_prints_the_targets_of_the_task_that_it_is_given(cli):
    def samples(task):
        return json.loads(cli("sample", "--lang=parity", task, "--count=8", "--json")[1])["samples"]

    assert all(each["states"] == parity_states(each["string"]) for each in samples("--task=state"))
    labels = [
        (each["string"].count("1") % 2, each["member"]) for each in samples("--task=classify")
    ]
    assert set(labels) == {(0, True), (1, False)}
    assert "cannot print" in cli("sample", "--lang=parity", "--task=lm")[2]
