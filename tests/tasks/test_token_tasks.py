"""`jflt.token_task`, datasets with -100 among their targets, and `--lang_args`."""

import dataclasses
import json
import random
import sys
from pathlib import Path

import flax.linen as nn
import numpy as np
import pytest

import jflt
from jflt.runs.identity import folder_name
from jflt.runs.repeating import settings_of
from tests.building import experiment

SMALL = {"model": "lstm", "train_lengths": "4-8", "bins": "4-8,9-12", "test_size": 40}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]


def first_token(rng, length):
    tokens = rng.integers(8, size=length)
    return tokens, [-100] * (length - 1) + [tokens[0]]


def noise(rng, length):
    """Neither the targets nor their places follow from the tokens."""
    targets = np.where(rng.random(length) < 0.3, rng.integers(3, size=length), -100)
    return rng.integers(5, size=length), targets


FIRST = jflt.token_task(first_token, vocabulary=8, outputs=8)
NOISE = jflt.token_task(noise, vocabulary=5, outputs=3, name="noise")


class Mean(nn.Module):
    vocabulary: int
    columns: int

    @nn.compact
    def __call__(self, tokens, lengths, train):
        return nn.Dense(self.columns)(nn.Embed(self.vocabulary, 4)(tokens).cumsum(axis=1))


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (lambda rng, n: ([0] * n, [0] * (n + 1)), "unequal lengths"),
        (lambda rng, n: ([4] * n, [0] * n), "token 4, which is out of range"),
        (lambda rng, n: ([-1] * n, [0] * n), "token -1, which is out of range"),
        (lambda rng, n: ([0] * n, [2] * n), "target 2, which is out of range"),
        (lambda rng, n: ([0] * n, [-1] * n), "target -1, which is out of range"),
        (lambda rng, n: ([0] * n, np.zeros(n)), "targets of the type float64"),
        (lambda rng, n: (["a"] * n, [0] * n), "must be integers"),
        (lambda rng, n: ([0] * n, [-100] * n), "no scored position"),
        (
            lambda rng, n: ([0] * n, [0 if n > 4 else -100] * n),
            "no scored position at the length 4",
        ),
        (lambda rng, n: ([0] * 16, [0] * 16), "16 tokens when it is asked for the length 4"),
        (lambda rng, n: (random.choices(range(4), k=n), [0] * n), "not deterministic"),
        (lambda rng, n: [0] * n, r"must return \(tokens, targets\)"),
        (lambda rng, n: None, "None at every length"),
        (lambda rng, n: None if rng.random() < 0.3 else ([0] * n, [0] * n), "but not for all"),
        (lambda rng: None, r"called as sample\(rng, length\)"),
    ],
)
def test_a_bad_function_is_refused_before_training(sample, message):
    with pytest.raises(jflt.UsageError, match=message):
        experiment(jflt.token_task(sample, vocabulary=4, outputs=2), **SMALL).splits()


def test_the_sizes_have_a_limit():
    assert len(jflt.token_task(first_token, vocabulary=65_536, outputs=8).alphabet) == 65_536
    with pytest.raises(jflt.UsageError, match="outputs"):
        jflt.token_task(first_token, vocabulary=8, outputs=65_537)


def test_a_function_may_lack_some_lengths():
    def even(rng, length):
        return None if length % 2 else first_token(rng, length)

    task = jflt.token_task(even, vocabulary=8, outputs=8)
    assert {len(tokens) for tokens, _ in task.examples(50, lengths=(3, 7))} == {4, 6}
    with pytest.raises(jflt.UsageError, match="no example with a length in 5-5"):
        task.examples(1, lengths=(5, 5))


def test_examples_are_the_functions_and_repeat_with_the_seed():
    examples = FIRST.examples(30, lengths=(2, 9), seed=1)
    for tokens, targets in examples:
        assert targets.tolist() == [-100] * (len(tokens) - 1) + [tokens[0]]
    assert repr(examples) == repr(FIRST.examples(30, lengths=(2, 9), seed=1))
    assert repr(examples) != repr(FIRST.examples(30, lengths=(2, 9), seed=2))
    assert all((targets != -100).any() for _, targets in NOISE.examples(100, lengths=(1, 2)))


def test_test_strings_are_kept_out_of_training():
    fixed = experiment(FIRST, **SMALL, train_size=3_000).splits()
    assert [record["shared"] for record in fixed.describe()] == [0, 0, 0, 0]
    fresh = experiment(FIRST, **SMALL, steps=10)
    dataset = fresh.dataset()
    tests = {word for split in dataset.splits.scored for word in split.words}
    source = fresh.recipe.source(dataset)
    for number in range(4):
        block = source.block(number)
        rows = zip(block.tokens.reshape(-1, 8).tolist(), block.lengths.ravel(), strict=True)
        assert tests.isdisjoint(tuple(row[:length]) for row, length in rows)
    # Where the strings are too few for that, they are counted.
    few = experiment(FIRST, train_lengths="1-1", bins="1-1", train_size=100).splits()
    assert [(record["strings"], record["shared"]) for record in few.describe()[1:]] == [(8, 8)] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"engine": "fused", "bos": True}, {"engine": "xla"}, {"model": Mean}]
)
def test_scores_count_only_the_stored_targets(settings, tmp_path):
    jflt.train(jflt.Config(NOISE, **SMALL | settings, train_size=64, epochs=1, out=tmp_path))
    run = jflt.restore(tmp_path, model=settings.get("model"))  # This is without the task's code.
    words = run.splits.tests[1].words
    right, losses = [], []
    for word, probabilities in zip(words, run.predict(words), strict=True):
        scored = [(i, target) for i, target in enumerate(word.labels[:, 0]) if target != -100]
        right.append([probabilities[i].argmax() == target for i, target in scored])
        losses += [-np.log(probabilities[i, target]) for i, target in scored]
    for scores in (run.result["members"][0]["scores"]["selected"]["bin1"], run.evaluate()[1]):
        assert scores["accuracy"] == pytest.approx(np.mean(list(map(all, right))))
        assert scores["token_accuracy"] == pytest.approx(np.concatenate(right).mean())
        assert scores["loss"] == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.slow
def test_it_learns_and_a_resumed_run_equals_a_whole_one(tmp_path):
    config = jflt.Config(FIRST, **SMALL, steps=600, eval_every=300, out=tmp_path / "whole")
    whole = jflt.train(config)
    assert whole.result["members"][0]["selected"][0] > 0.95
    jflt.train(dataclasses.replace(config, steps=300, out=tmp_path / "parts"))
    parts = jflt.train(dataclasses.replace(config, out=tmp_path / "parts"))
    assert (whole.flat_params(0, "final") == parts.flat_params(0, "final")).all()
    assert whole.evaluate("13-14")[0]["strings"] == 40
    with pytest.raises(jflt.UsageError, match="a run stores no code"):
        jflt.restore(whole.folder).evaluate("13-14")
    with pytest.raises(jflt.UsageError, match="another language"):
        jflt.restore(whole.folder, lang=NOISE)


MODULE = """
import jflt

def sample(rng, length):
    if length > 30:
        raise ValueError("too long")
    tokens = rng.integers(12, size=length)
    return tokens, [-100] * (length - 1) + [tokens[0]]

task = jflt.token_task(sample, vocabulary=12, outputs=12)
"""


@pytest.mark.slow
def test_every_command(cli, tmp_path, request):
    request.addfinalizer(lambda: sys.modules.pop("first_of_twelve", None))
    (tmp_path / "first_of_twelve.py").write_text(MODULE)
    lang = "--lang=first_of_twelve:task"

    def document(*arguments):
        status, out, err = cli(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    def refusal(*arguments):
        status, _, err = cli(*arguments)
        assert status == 2
        return err

    (example,) = document("sample", lang, "--count=1", "--lengths=3-3")["samples"]
    assert example["targets"] == [-100, -100, example["tokens"][0]]
    assert "targets  .  ." in cli("sample", lang, "--lengths=9-9")[1]
    assert document("describe", lang)["vocabulary"] == 12

    assert cli(lang, *FLAGS, "--epochs=1", "--train_size=64", "--out=run")[0] == 0
    (said,) = document("predict", "--run=run", "11 0 3")["predictions"]
    assert (len(said["predicted"]), said["expected"]) == (3, None)
    assert cli("eval", "--run=run", lang, "--bins=13-14")[0] == 0

    found = document("analyze", "--run=run", lang)
    example = found["counterexample"]
    assert example["expected"] == example["string"].split()[:1] != example["predicted"]
    assert example["positions"] == [example["length"] - 1]
    assert found["length_curve"][-1]["lengths"][1] <= 30
    (row,) = document("compare", "run")["rows"]
    assert row["evidence"]["verdict"] == "refuted"

    assert "no rule to prove" in refusal("prove", "--run=run", lang)
    assert "--task=tokens" in refusal("extract", "--run=run", lang)
    assert "for --task=tokens" in refusal(lang, "--task=classify")
    assert "--also" in refusal(lang, "--also=parity")
    assert "has no parameters" in refusal(lang, "--lang_args=pairs=2")
    assert "--task=tokens does not apply" in refusal("--lang=parity", "--task=tokens")

    # What `sample` writes is read back as a token task, with the function or without it.
    assert cli("sample", lang, "--lengths=4-8", "--count=50", "--out=drawn.jsonl")[0] == 0
    for named in (None, "first_of_twelve:task"):
        train = experiment(named, data="drawn.jsonl").splits().train
        assert all(word.labels[:, 0].tolist()[-2:] == [-100, word[0]] for word in train.words)


def test_editing_the_function_makes_a_new_run():
    def last_token(rng, length):
        tokens = rng.integers(8, size=length)
        return tokens, [-100] * (length - 1) + [tokens[-1]]

    samples = first_token, first_token, last_token
    tasks = [jflt.token_task(sample, vocabulary=8, outputs=8) for sample in samples]
    first, again, edited = (folder_name(experiment(task)) for task in tasks)
    assert first == again != edited


@pytest.mark.slow
def test_a_dataset_with_ignored_targets(tmp_path):
    rng, lines = random.Random(0), ["tokens\ttargets", "r r\t-100 -100"]
    for _ in range(60):
        tokens = rng.choices("rst", k=rng.randint(5, 9))
        targets = ["-100"] * (len(tokens) - 1) + [str("rst".index(tokens[0]))]
        lines.append(f"{' '.join(tokens)}\t{' '.join(targets)}")
    (path := tmp_path / "data.tsv").write_text("\n".join(lines))
    run = jflt.train(jflt.Config(data=path, model="lstm", epochs=1, out=tmp_path / "run"))
    assert run.columns == ("0", "1", "2")
    batch = run.experiment.dataset().training.batch
    assert (batch.weights == (np.arange(9) == batch.lengths[:, None] - 1)).all()
    assert (batch.targets[batch.weights > 0, 0] == batch.tokens[:, 0]).all()
    assert jflt.restore(run.folder).evaluate("5-9")[0]["loss"] == run.evaluate()[0]["loss"]
    with pytest.raises(jflt.UsageError, match="Leave out --lang"):
        experiment("regex:[rst]*", data=path)


def test_a_dataset_may_have_thousands_of_tokens(tmp_path):
    rows = ({"tokens": [n, n + 1], "labels": [-100, n]} for n in range(3_000))
    (path := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = experiment(data=path).task
    assert (task.vocabulary.size, task.outputs.count) == (3_001, 3_000)


def test_parameters_are_part_of_a_run():
    def name(lang, **settings):
        return folder_name(experiment(lang, **settings))

    given = name("mqar", lang_args="vocabulary=128, pairs=2")
    assert given == name(jflt.language("mqar", pairs=2, vocabulary=128))
    assert given == name(jflt.language("mqar", pairs=8, vocabulary=128), lang_args={"pairs": 2})
    assert given != name("mqar", lang_args="vocabulary=128,pairs=3") != name("mqar")
    assert name("mqar", lang_args=jflt.language("mqar").parameters) == name("mqar")
    refused = {"pears=2": "It has: .*pairs", "pairs=x": "pairs", "pairs=0": "pairs", "2": "name=v"}
    for args, message in refused.items():
        with pytest.raises(jflt.UsageError, match=message):
            jflt.Config("mqar", lang_args=args)


@pytest.mark.slow
def test_parameters_are_an_axis_a_column_and_a_row(cli):
    sizes = ["--model=lstm", "--epochs=1", "--train_size=32", "--test_size=8"]
    windows = ["--train_lengths=16-16", "--bins=16-16"]
    axes = ["--lang=mqar,parity", "--lang_args=vocabulary=32,pairs=2,3"]
    status, _, err = cli("sweep", *axes, *sizes, *windows, "--out=sweep")
    assert status == 0, err
    assert [(row["lang"], row["lang_args"]) for row in jflt.table("sweep")] == [
        ("mqar", "pairs=2,vocabulary=32"),
        ("mqar", "pairs=3,vocabulary=32"),
        ("parity", ""),
    ]
    run = next(Path("sweep").glob("mqar-*"))
    assert dict(settings_of(str(run), {"lang": ["mqar"]})["lang_args"])["vocabulary"] == 32
    assert "lang_args" not in settings_of(str(run), {"lang": ["mad-recall"]})
    rows = jflt.compare("sweep", evidence=False)["rows"]
    assert {row["lang"] for row in rows} == {
        "mqar (pairs=2, vocabulary=32)",
        "mqar (pairs=3, vocabulary=32)",
        "parity",
    }


SUITE = """
source = "a paper"

[[published]]
lang = "mqar"
lang_args = "pairs=2,vocabulary=32"
model = "LSTM"
lengths = "16-16"
percent = 1

[settings]
train_lengths = "16-16"
bins = "16-16"
train_size = 32
test_size = 8
epochs = 1

[[tasks]]
lang = "mqar"
lang_args = { vocabulary = 32, pairs = 3 }
class = "recall"

[[tasks]]
lang = "mqar"
lang_args = "vocabulary=32,pairs=2"
"""


@pytest.mark.slow
def test_a_suite_may_have_one_task_with_several_parameters(tmp_path):
    (path := tmp_path / "recall.toml").write_text(SUITE)
    found = jflt.bench("lstm", suite=path, out=tmp_path / "out", evidence=False)
    assert [(row["lang"], row["class"]) for row in found["rows"]] == [
        ("mqar (pairs=3, vocabulary=32)", "recall"),
        ("mqar (pairs=2, vocabulary=32)", "other"),
    ]
    assert [figure["lang"] for figure in found["published"]] == ["mqar (pairs=2, vocabulary=32)"]
