"""Files with a target at each position."""

import dataclasses
import json
from pathlib import Path

import jflt
from jflt.data.files.layouts import read_corpus
from jflt.runs.experiment import resolve
from tests.data.test_plain_files import INPUTS, file


def running_sums(path, order=5, spelled=str):
    words = [(a, b, c) for a in range(order) for b in range(order) for c in (1, 2)]
    sums = [[sum(word[: end + 1]) % order for end in range(3)] for word in words]
    lines = (
        f"{' '.join(map(str, word))},{' '.join(map(spelled, word_sums))}\n"
        for word, word_sums in zip(words, sums, strict=True)
    )
    Path(path).write_text("input,target\n" + "".join(lines))


def test_targets_at_each_position_are_audited(tmp_path):
    (split,) = read_corpus(INPUTS / "running-sum.csv").splits
    assert split.targets == [("1", "3"), ("4", "3"), ("2", "0")]
    assert jflt.audit(INPUTS / "running-sum.csv", "z-5")["wrong_labels"] == 0
    modulo_7 = jflt.audit(INPUTS / "running-sum.csv", "z-7")["examples"]
    assert [(e["line"], e["cause"]) for e in modulo_7] == [
        (3, "after symbol 2 the target is 3, not 1 (the product so far)"),
        (4, "after symbol 2 the target is 0, not 5 (the product so far)"),
    ]
    balanced = file(tmp_path, "a.csv", "src,tgt\n(()),0001\n())(,0100\n()(),0111")
    assert [e["line"] for e in jflt.audit(balanced, "dyck-1")["examples"]] == [4]
    states = file(tmp_path, "a.jsonl", '{"input": [1, 0, 1], "targets": ["q1", "q1", "q0"]}')
    assert jflt.audit(states, "parity")["wrong_labels"] == 0


def test_targets_at_each_position_train_as_the_machines_do(cli):
    """A file's own targets have sigmoids, as the state task has in version 1 of the recipe."""
    running_sums("a.csv")
    from_file, machine = (
        json.loads(cli("--data=a.csv", "--d_model=4", "--epochs=1", "--json", *more)[1])
        for more in (["--out=own"], ["--lang=z-5", "--recipe_version=1"])
    )
    assert machine["config"]["task"] == "state" and from_file["members"] == machine["members"]
    run = jflt.restore("own")
    assert list(run.columns) == list("01234")
    assert jflt.train(dataclasses.replace(run.config, out="own")).result == run.result
    assert "disagree with z-7" in cli("--data=a.csv", "--lang=z-7")[2]
    kept = resolve(jflt.Config("z-7", data="a.csv", labels="file"))
    assert (kept.task.vocabulary.size, kept.task.outputs.names) == (7, tuple("01234"))


def test_targets_of_membership_choose_the_column_end(tmp_path):
    running_sums(tmp_path / "a.csv", spelled=lambda total: str(int(total == 0)))
    assert resolve(jflt.Config("z-5", data=tmp_path / "a.csv")).task.outputs.names == ("END",)
