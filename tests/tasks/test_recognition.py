"""FLaRe's protocol for classifiers, the trivial rules beside their scores, and their analysis."""

import dataclasses
import itertools
import json
from random import Random

import numpy as np
import pytest
from scipy.special import expit, log_softmax

import jflt
from jflt.runs.experiment import resolve
from jflt.tasks.trivial_rules import best_rule
from jflt.training.member import Member, Weights
from jflt.training.selection import Selection
from tests.building import experiment

SMALL = {"task": "classify", "train_lengths": "0-8", "bins": "0-8,9-12", "test_size": 60}


@pytest.mark.parametrize(("lm", "sets"), [(0.5, 0), (0, 2), (3, 0.25)])
def test_auxiliary_losses_equal_a_loop_over_the_prefixes_of_members(lm, sets):
    lang = jflt.language("flare-dyck-2-3")
    task = experiment(lang, loss="cross_entropy", lm_weight=lm, next_weight=sets).task
    strings = [*lang.sample(6, (0, 6)), (), ("(0",), (")1", "(1")]
    batch = task.encode(list(map(task.language.encode, strings)), training=True)
    logits = np.random.default_rng(0).normal(size=batch.targets.shape).astype(np.float32)
    names = [*lang.alphabet, jflt.END]

    def binary(logit, is_on):
        return -np.log(expit(logit) if is_on else 1 - expit(logit))

    def loss(string, rows):
        total = binary(rows[len(string), 0], lang.accepts(string))
        for t, row in enumerate(rows[: (len(string) + 1) * lang.accepts(string)]):
            legal = lang.next_symbols(string[:t])
            on_sets = np.mean([binary(z, n in legal) for z, n in zip(row[-5:], names, strict=True)])
            on_symbol = -log_softmax(row[1:6])[names.index([*string, jflt.END][t])]
            total += (lm * on_symbol + sets * on_sets) / (len(string) + 1)
        return total

    ours = (task.outputs.objective.training_losses(logits, batch.targets) * batch.weights).sum(
        axis=1
    )
    np.testing.assert_allclose(ours, list(map(loss, strings, logits)), rtol=1e-5)


def test_the_rate_halves_on_a_plateau_until_patience_runs_out():
    selection = Selection("loss", patience=5, plateau=2)
    member, factors = Member(0, 0.1, 99, weights=Weights(np.ones(1), np.ones(1), {})), []
    for step, loss in enumerate([5, 6, 7, 4, 4, 8, 8, 8, 8], start=1):
        assert member.status == "unfinished"
        scores = {"validation": {"accuracy": step / 10, "loss": loss}}
        member = dataclasses.replace(member, step=step).after_epoch(scores, selection)
        factors.append(selection.rate_factor(epoch["scores"] for epoch in member.history))
    assert factors == [1, 1, 1 / 2, 1 / 2, 1 / 2, 1 / 4, 1 / 4, 1 / 8, 1 / 8]
    assert (member.status, member.selected_epoch) == ("stalled", 4)


def test_after_fit_counts_good_validation_scores_and_ignores_the_bins():
    selection, member = Selection(after_fit=3), Member(0, 0.1, 99)
    for step, accuracy in enumerate([0.5, 0.99, 0.98, 1.0, 0.2, 1.0], start=1):
        assert member.status == "unfinished"
        scores = {"validation": {"accuracy": accuracy, "loss": 1 / step}, "bin0": {"accuracy": 1}}
        member = dataclasses.replace(member, step=step).after_epoch(scores, selection)
    assert (member.status, member.selected_epoch) == ("fitted", 6)


def test_a_fitted_member_is_finished_and_is_not_trained_further(tmp_path):
    small = {"train_lengths": "2-10", "bins": "2-10", "test_size": 50, "eval_every": 50}
    settings = {"model": "gru", "lr": 0.02, "after_fit": 2, "out": tmp_path} | small
    for cap in (2_000, 3_000):
        (member,) = jflt.train(jflt.Config("tomita-4", steps=cap, **settings)).result["members"]
        assert member["status"] == "fitted" and 100 <= member["steps"] <= 300
    assert [row["seeds"] for row in jflt.table(tmp_path)] == [1]


def test_a_halved_rate_reaches_the_optimizer(tmp_path):
    """Under plain SGD at a tiny rate, each epoch moves the weights by the same, times the rate."""
    settings = SMALL | {"model": "rnn", "d_model": 3, "train_size": 32, "optimizer": "sgd"}
    settings |= {"lr": 1e-3, "plateau": 1, "select_by": "token_accuracy", "out": tmp_path}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Selection, "merit", lambda self, scores: (0, 0))
        runs = (jflt.train(jflt.Config("parity", epochs=n, **settings)) for n in (1, 2, 3))
        moves = np.diff([run.members[0].weights.latest for run in runs], axis=0)
    assert np.linalg.norm(moves[1]) == pytest.approx(np.linalg.norm(moves[0]) / 2, rel=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_the_best_trivial_rule_is_the_best_of_all_that_are_tried_by_hand(seed):
    rng = Random(seed)
    words = [tuple(rng.choices((0, 1), k=rng.randrange(7))) for _ in range(120)]
    counts = [len, sum, lambda w: w.count(0), lambda w: len(list(itertools.groupby(w)))]
    measures = counts + [lambda w, f=f: f(w) / max(1, len(w)) for f in counts[1:]]
    hidden = [*measures[:4], measures[-1], lambda w: 3 * (w[:1] == w[-1:])][seed]
    labels = np.array([hidden(w) + rng.gauss(0, 0.5) > 1 + (seed < 4) for w in words])
    guesses = [[f(w) > f(cut) for w in words] for f in measures for cut in words]
    cases = sorted({(w[:1], w[-1:]) for w in words})
    for chosen in itertools.product((False, True), repeat=len(cases)):
        guesses.append([chosen[cases.index((w[:1], w[-1:]))] for w in words])
    best = max(max(share := np.mean(labels == guess), 1 - share) for guess in guesses)
    assert best_rule(words, labels, "ab").accuracy == pytest.approx(best)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"model": "gru", "d_model": 6, "train_size": 256, "epochs": 12, "lr": 0.02}
    settings |= {"next_weight": 1, "validation_lengths": "0-16", "select_by": "loss"}
    return jflt.train(
        jflt.Config("tomita-4", out=tmp_path_factory.mktemp("r"), **SMALL, **settings)
    )


def test_scores_are_the_classifiers_alone_on_the_validation_lengths(run):
    split = run.splits.validation
    strings = ["".join(map(str, word)) for word in split.words]
    p = np.array([outputs[-1] for outputs in run.predict(strings)])
    errors = p[:, 0] - [run.language.accepts(string) for string in strings]
    scores = run.result["members"][0]["scores"]["selected"]["validation"]
    assert p.shape == (60, 1) and split.lengths.max() > 12
    assert scores["loss"] == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert scores["accuracy"] == np.mean(np.abs(errors) < 0.5)


def test_a_trivial_rule_stands_beside_each_score(run, cli):
    trivial = [split["trivial"] for split in run.result["splits"][2:]]
    assert [row["trivial"] for row in jflt.table(run.folder)] == trivial
    assert [record["trivial"] for record in run.evaluate()] == trivial
    for command in (["table", f"--run={run.folder}"], ["eval", f"--run={run.folder}"]):
        assert f"{100 * trivial[1]:.1f}" in cli(*command)[1]
    assert "the best trivial rule" in cli(f"--config={run.folder}", f"--out={run.folder}")[1]


@pytest.mark.slow
def test_a_classifier_is_analysed(run, cli):
    status, out, _ = cli("analyze", f"--run={run.folder}")
    found = json.loads((run.folder / "analysis" / "analysis.json").read_text())
    strings = ["".join(s) for n in range(13) for s in itertools.product("01", repeat=n)]
    outputs = run.predict(strings)
    wrong = [s for s, p in zip(strings, outputs, strict=True) if (p[-1, 0] >= 0.5) == ("000" in s)]
    assert status == 0 and "A trivial rule gets" in out and "edits from a member" in out
    assert found["counterexample"]["string"] == wrong[0] and found["counterexample"]["shortest"]
    assert found["length_curve"][-1]["lengths"][1] == 80 and found["probes"]["linear"]
    assert [record["edits"] for record in found["errors_by_edits"]] == list(range(9))
    assert (run.folder / "analysis" / "errors_by_edits.png").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--lm_weight=1", "applies to --task=classify"),
        ("--task=classify --next_weight=1 --model=encoder", "without auxiliary losses"),
        ("--params=500 --d_model=16", "not both"),
        ("--select_by=speed", "Choices: accuracy"),
    ],
)
def test_what_does_not_go_together_is_refused(cli, flags, cause):
    status, _, err = cli("--lang=parity", *flags.split())
    assert status == 2 and cause in err


@pytest.fixture
def files(tmp_path):
    """Gives a folder of splits, and each split's lines."""
    rng, splits = Random(0), {}
    for name, longest in {"train": 6, "val-short": 6, "val-long": 30, "test": 20}.items():
        strings = ("".join(rng.choices("ab", k=rng.randint(1, longest))) for _ in range(50))
        splits[name] = [(s, s.count("a") % 2, s[::-1] + "b") for s in strings]
        rows = "".join(f"{s},{label},{answer}\n" for s, label, answer in splits[name])
        (tmp_path / f"{name}.csv").write_text(f"string,ok,more\n{rows}")
    return tmp_path, splits


@pytest.mark.parametrize("column", ["label=ok", "answer=more"])
def test_bins_cut_a_files_test_split_and_any_split_may_validate(files, column):
    folder, splits = files
    settings = {"data": folder, "columns": f"string=string,{column}", "bins": "1-5,4-20"}
    resolved = experiment(**settings, validation_split="val-long", pos="learned")
    assert resolved.splits().validation.name == "val-long" and resolved.shape.lengths.longest > 30
    assert resolve(resolved.config).splits() == resolved.splits()
    for split, (lo, hi) in zip(resolved.splits().tests, ((1, 5), (4, 20)), strict=True):
        rows = [row for row in splits["test"] if lo <= len(row[0]) <= hi]
        assert list(map(resolved.task.language.text, split.words)) == [row[0] for row in rows]
        expected = [[label] for _, label, _ in rows]
        if resolved.task.layout.answering:
            expected = [number for row in rows for number in (*map("ab".index, row[2]), -1)]
        assert split.targets.tolist() == expected
    with pytest.raises(jflt.UsageError, match="no test string has a length in 21-30"):
        experiment(**settings | {"bins": "21-30"})
    with pytest.raises(jflt.UsageError, match="Did you mean 'val-long'"):
        experiment(**settings, validation_split="long")


def test_eval_cuts_the_test_strings_of_a_run_without_a_language(files):
    folder, splits = files
    config = jflt.Config(data=folder, columns="string=string,label=ok", epochs=1, out=folder / "r")
    run = jflt.train(dataclasses.replace(config, model="rnn", d_model=3))
    (record,) = run.evaluate("7-12")
    rows = [row for row in splits["test"] if 7 <= len(row[0]) <= 12]
    outputs = run.predict([row[0] for row in rows])
    right = [(p[-1, 0] >= 0.5) == row[1] for p, row in zip(outputs, rows, strict=True)]
    assert (record["strings"], record["accuracy"]) == (len(rows), np.mean(right))
