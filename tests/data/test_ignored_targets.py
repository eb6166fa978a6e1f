"""Datasets with -100 among their targets, and the files that token tasks export."""

import json
from pathlib import Path

import numpy as np
import pytest

import jflt
from jflt._base.errors import UsageError
from jflt.data.files.layouts import read_corpus
from jflt.languages.catalogue import TOKEN_TASKS
from jflt.languages.tokens.examples import labels_of
from jflt.runs.experiment import resolve

ROWS = [([a, b, 3, 1], [-100, -100, -100, a]) for a in range(5) for b in range(5)]
LAYOUTS = [
    ("a.jsonl", "inputs,labels"),
    ("a.jsonl", "input_ids,labels"),
    ("a.jsonl", "input_ids,attention_mask,labels"),
    ("a.jsonl", "input,output"),
    ("a.jsonl", "seen,wanted"),
    ("a.csv", "inputs,labels"),
    ("a.csv", "input_ids,attention_mask,labels"),
    ("a.csv", "tokens,wanted"),
    ("a.csv", "seen,wanted"),
    ("a.tsv", ""),
]


def written(folder, name, header, rows=ROWS):
    headings = header.split(",")
    if len(headings) == 3:
        rows = [(tokens, [1] * len(tokens), targets) for tokens, targets in rows]
    if name.endswith(".jsonl"):
        lines = [json.dumps(dict(zip(headings, row, strict=True))) for row in rows]
    else:
        separator = "," if name.endswith(".csv") else "\t"
        lines = [separator.join(" ".join(map(str, cell)) for cell in row) for row in rows]
        lines = [header, *lines] if header else lines
    (folder / name).write_text("\n".join(lines))
    return folder / name


@pytest.mark.parametrize(("name", "header"), LAYOUTS)
def test_a_column_with_minus_100_holds_targets(tmp_path, name, header):
    path = written(tmp_path, name, header)
    (split,) = read_corpus(path).splits
    assert split.strings == [tuple(map(str, tokens)) for tokens, _ in ROWS]
    assert split.targets == [tuple(map(str, targets)) for _, targets in ROWS]
    for settings in ({}, {"task": "tokens"}):
        task = resolve(jflt.Config(data=path, **settings)).task
        assert (task.name, task.outputs.names) == ("tokens", tuple("01234"))
    assert resolve(jflt.Config("mad-selective-copying", data=path)).task.name == "tokens"


@pytest.mark.parametrize(("name", "header"), LAYOUTS)
@pytest.mark.parametrize("targets", [[-100, 2], [-100]])
def test_targets_that_do_not_fit_are_refused(tmp_path, name, header, targets):
    path = written(tmp_path, name, header, [*ROWS, ([1, 2, 3, 4], targets)])
    line = len(path.read_text().splitlines())
    with pytest.raises(UsageError, match=f"line {line}: {len(targets)} targets for 4 symbols"):
        read_corpus(path)


def test_a_named_task_keeps_its_meaning(tmp_path):
    path = written(tmp_path, "a.jsonl", "inputs,labels")
    transduce = resolve(jflt.Config(data=path, task="transduce")).task
    assert transduce.name == "transduce" and "-100" in transduce.language.output_alphabet
    assert "-100" in resolve(jflt.Config(data=path, task="next")).task.outputs.names


@pytest.mark.parametrize("flag", [{"columns": "input,answer"}, {"pattern": "{input},{answer}"}])
def test_an_answer_that_a_flag_names_may_be_minus_100(tmp_path, flag):
    path = tmp_path / "differences.csv"
    path.write_text("0-100,-100\n7-2,5\n3-1,2\n")
    task = resolve(jflt.Config(data=path, **flag)).task
    assert task.name == "transduce" and "5" in task.language.output_alphabet


def test_the_task_tokens_outranks_a_column_that_is_called_the_answer(tmp_path):
    path = written(tmp_path, "a.tsv", "")
    with pytest.raises(UsageError, match=r"--task=tokens.*--task=transduce"):
        resolve(jflt.Config(data=path, columns="input,target"))
    assert (
        resolve(jflt.Config(data=path, columns="input,target", task="tokens")).task.name == "tokens"
    )


def test_other_negative_numbers_are_answers(tmp_path):
    rows = [(tokens, [-1000, -10, -1001, tokens[0]]) for tokens, _ in ROWS]
    assert read_corpus(written(tmp_path, "a.jsonl", "inputs,labels", rows)).has_answers


@pytest.mark.parametrize("name", list(TOKEN_TASKS))
def test_a_task_declares_any_labels_beyond_its_targets(name):
    source = jflt.language(name).source
    lengths = source.lengths_in(source.defaults.train_lengths)
    labels = labels_of(source.draw_among(np.random.default_rng(0), 4, lengths, "test"))
    has_more = labels.shape[1] > 2 or (labels[:, 1] != (labels[:, 0] != -100)).any()
    assert bool(source.further_labels) == has_more


@pytest.mark.parametrize("name", ["regbench", "mad-recall", "mad-noisy-recall", "mad-fuzzy-recall"])
def test_a_file_is_not_scored_as_a_task_that_needs_further_labels(cli, name):
    assert cli("sample", f"--lang={name}", "--lengths=30-40", "--count=30", "--out=a.jsonl")[0] == 0
    code, _, message = cli("--data=a.jsonl", f"--lang={name}", "--model=lstm", "--epochs=1")
    assert code == 2 and "need to know which" in message and "Leave out --lang" in message
    assert resolve(jflt.Config(data="a.jsonl")).task.name == "tokens"


def test_an_export_has_the_targets_of_scored_positions(cli):
    assert cli("sample", "--lang=mad-recall", "--lengths=16", "--count=30", "--out=a.jsonl")[0] == 0
    for line in Path("a.jsonl").read_text().splitlines():
        tokens, targets = json.loads(line).values()
        expected = [-100] * len(tokens)
        for place in range(0, len(tokens), 2):
            if tokens[place] in tokens[:place:2]:
                expected[place] = tokens[place + 1]
        assert targets == expected
