"""Transductions from rows to reports, against loops that do the same one token at a time."""

import functools
import itertools
import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jflt
from jflt.models.parameters import layout_of
from jflt.tasks.objectives import Softmax
from jflt.tasks.transduce import pack_answers
from jflt.training import decoding
from tests.building import experiment

SMALL = {"train_lengths": "1-5", "bins": "1-5,6-7", "test_size": 40, "d_model": 8}
KINDS = (
    "chomsky-reverse-string",
    "chomsky-binary-addition",
    "huang-parity",
    "chomsky-compute-sqrt",
)
FAILS_LATE = jflt.transduction("01", "01", lambda tokens: tokens[1 // (len(tokens) < 300) :])


@pytest.mark.parametrize("lang", KINDS)
@pytest.mark.parametrize("answer", ["generate", "slots"])
def test_a_row_holds_the_input_and_then_the_answer(lang, answer):
    task, public = experiment(lang, answer=answer).task, jflt.language(lang)
    strings = public.sample(30, (1, 9))
    words = list(map(task.language.encode, strings))
    batch = task.encode(words)
    for row, string in enumerate(strings):
        wanted = list(public.answer(string))
        if jflt.END in task.outputs.names:
            wanted.append(jflt.END)
        read = ["^", *string, "→"] if task.vocabulary.bos else [*string, "→"]
        first = len(read) - 1
        if answer == "generate":
            read += wanted[:-1]
        else:  # The number of slots must not tell how long the answer is.
            read += ["→"] * (task.layout.width(len(string)) - len(read))
        assert [task.vocabulary.tokens[t] for t in batch.tokens[row, : batch.lengths[row]]] == read
        counted = np.flatnonzero(batch.weights[row])
        assert counted.tolist() == list(range(first, first + len(wanted)))
        assert [task.outputs.names[c] for c in batch.targets[row, counted, 0]] == wanted
        source, target = task.layout.answering.parts(len(read))
        assert first < source and len(read) - first <= target
    given = pack_answers(task.language.answers(words))
    np.testing.assert_equal(task.encode(words, given), batch)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_softmax_loss_is_the_cross_entropy_with_a_smoothed_target(smoothing):
    logits = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    targets = np.array([[0], [3], [1], [2], [2], [0]])
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    expected = [
        -sum((smoothing / 4 + (1 - smoothing) * (c == t)) * np.log(chances[c]) for c in range(4))
        for chances, (t,) in zip(p, targets, strict=True)
    ]
    np.testing.assert_allclose(Softmax(smoothing).losses(logits, targets), expected, rtol=1e-5)


class RunningMean(nn.Module):
    """A user's module, which has no cache."""

    vocabulary: int
    columns: int

    @nn.compact
    def __call__(self, tokens, lengths, train):
        x = nn.Embed(self.vocabulary, 6)(tokens)
        mean = jnp.cumsum(x, axis=1) / jnp.arange(1, x.shape[1] + 1)[None, :, None]
        return nn.Dense(self.columns)(jnp.sin(9 * mean + x))


def naive_greedy(model, task, params, word, width):
    """Runs the whole model again for each token."""
    tree, written = {"params": layout_of(model).to_tree(params)}, []
    while len(written) < task.layout.answering.positions(len(word)):
        row = task.layout.answering.row(word, (*written, 0))
        tokens, lengths = task.vocabulary.pad([row], (1, width))
        written.append(int(np.argmax(whole_pass(model, tree, tokens, lengths)[0, lengths[0] - 1])))
        if task.outputs.names[written[-1]] == jflt.END:
            break
    return tuple(written)


@functools.partial(jax.jit, static_argnums=0)
def whole_pass(model, tree, tokens, lengths):
    return model.apply(tree, tokens, lengths, train=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "lang"),
    [
        ("transformer", "huang-addition"),
        ("encoder-decoder", "chomsky-stack-manipulation"),
        (RunningMean, "chomsky-binary-addition"),
        (RunningMean, "chomsky-duplicate-string"),
    ],
)
def test_decoding_equals_a_pass_for_each_token(model, lang):
    resolved = experiment(lang, model=model, pos="sin", d_model=8, train_lengths="4-5", bins="4-5")
    task, module = resolved.task, resolved.module()
    words = list(map(task.language.encode, jflt.language(lang).sample(8, (4, 5))))
    found = set()
    for seed in range(12):
        params = np.random.default_rng(seed).normal(0, 0.7, layout_of(module).size).astype("f")
        written = decoding.decode(module, task, params, words, 16)
        assert written == [naive_greedy(module, task, params, word, 16) for word in words]
        found |= {*written}
    assert len(found) > 3
    assert decoding.decode(module, task, np.nan * params, words, 16) == [()] * len(words)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Half-trained, so that some answers are right and some go wrong in the middle."""
    out = tmp_path_factory.mktemp("answers")
    settings = SMALL | {"model": "lstm", "d_model": 16, "steps": 300, "eval_every": 200, "lr": 0.02}
    jflt.sweep(
        out=out, lang="chomsky-stack-manipulation", answer="generate,slots", seeds="0-1", **settings
    )
    restored = (jflt.restore(path.parent) for path in out.glob("*/result.json"))
    return {run.config.answer: run for run in restored}


@pytest.mark.parametrize("answer", ["generate", "slots"])
def test_reported_scores_are_those_of_the_answers_given(runs, answer):
    run = runs[answer]
    for split, member in itertools.product(run.splits.scored, (0, 1)):
        strings = list(map(run.experiment.task.language.decode, split.words))
        wanted = [(*run.language.answer(string), jflt.END) for string in strings]
        if answer == "generate":
            got = [(*generated, jflt.END) for generated in run.generate(strings, member)]
        else:  # Slots go on after END.
            got = [[run.columns[c] for c in p.argmax(axis=1)] for p in run.predict(strings, member)]
        right = [sum(map(str.__eq__, *pair)) for pair in zip(got, wanted, strict=True)]
        exact = [a == w[:-1] for a, w in zip(run.generate(strings, member), wanted, strict=True)]
        scores = run.result["members"][member]["scores"]["selected"][split.name]
        assert 0 < scores["token_accuracy"] == sum(right) / sum(map(len, wanted))
        assert scores["accuracy"] == pytest.approx(np.mean(exact))
    assert 0 < scores["accuracy"] < 1


def test_the_commands_take_a_transduction(runs, cli):
    run = runs["generate"]
    strings = ["0", "10", *run.language.sample(8, (6, 7))]
    shown = json.loads(cli("predict", f"--run={run.folder}", "--json", *strings)[1])["predictions"]
    assert [tuple(r["predicted"]) for r in shown] == run.generate(strings)
    assert [tuple(r["expected"]) for r in shown] == list(map(run.language.answer, strings))
    assert all(len(r["probabilities"]) - len(r["predicted"]) in (0, 1) for r in shown)
    assert cli("predict", f"--run={run.folder}", "10")[1].split()[:3] == [
        "input",
        "expected",
        "got",
    ]
    assert "answers right (%)" in cli("eval", f"--run={run.folder}")[1]
    rows = jflt.table(run.folder.parent, by="steps")
    assert {(r["max_steps"], r["answer"], r["seeds"]) for r in rows} == {
        (300, "generate", 2),
        (300, "slots", 2),
    }


def test_analysis_finds_the_shortest_input_with_a_wrong_answer(runs):
    run = runs["slots"]
    found = jflt.analyze(run, member=0)

    def is_wrong(string):
        try:
            return run.language.answer(string) != run.generate([string])[0]
        except jflt.UsageError:
            return False

    every = (s for n in range(1, 7) for s in itertools.product(run.language.alphabet, repeat=n))
    first, example = next(filter(is_wrong, every)), found["counterexample"]
    assert example["shortest"] and tuple(example["string"]) == first
    assert example["expected"] == list(run.language.answer(first)) != example["predicted"]
    assert found["length_curve"][-1]["lengths"][1] == 50


@pytest.mark.slow
def test_the_report_of_an_encoder_decoder_has_its_cross_attention(tmp_path):
    lang = jflt.transduction("$<", ["<b>", "$"], lambda s: ["<b>"] * len(s))
    settings = {"train_lengths": "1-1", "bins": "2-2", "d_model": 4, "steps": 1}
    run = jflt.train(
        jflt.Config(lang, model="seq2seq", model_args="attention=1", out=tmp_path, **settings)
    )
    page = (tmp_path / jflt.analyze(run)["report"]).read_text()
    assert (tmp_path / "analysis" / "cross_attention.png").exists()
    assert "&lt;b&gt;" in page and "<b>" not in page
    with pytest.raises(jflt.UsageError, match="transduction has none"):
        jflt.probe(run)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--lang=huang-sort --model=encoder", "--answer=slots"),
        ("--lang=parity --model=seq2seq", "it is for a transduction"),
        ("--lang=huang-sort --task=next", "is for --task=transduce"),
        ("--lang=parity --task=transduce", "does not apply to parity"),
        ("--lang=parity --answer=slots", "--answer applies to --task=transduce"),
        ("--lang=parity --label_smoothing=0.1", "applies to --task=transduce"),
        ("--lang=huang-sort --label_smoothing=1", "below 1"),
        ("--lang=huang-sort --bins=151-160", "no input with a length in 151-160"),
        ("--lang=huang-sort --steps=5 --epochs=100", "give one of them"),
        ("--lang=huang-sort --steps=1 --batch_size=2000000000", "GB of memory"),
        ("--lang=tests.tasks.test_answers:FAILS_LATE --bins=301-302", "ZeroDivisionError"),
        ("--lang=parity --curriculum", "give --steps"),
        ("--lang=parity --eval_every=5", "give --steps"),
    ],
)
def test_what_does_not_go_together_is_refused(cli, tmp_path, flags, cause):
    status, _, err = cli(*flags.split())
    assert status == 2 and cause in err and not list(tmp_path.iterdir())
