"""Runs of the models that write in rounds, from training to what the commands show."""

import dataclasses
import itertools
import json
import shutil

import jax
import numpy as np
import pytest

import jflt
from jflt.engines.engine import ErrorColumn
from jflt.engines.xla import XlaEngine
from jflt.sweeps.suite import read_suite
from jflt.tasks.task import Batch
from jflt.training import evaluate
from tests.building import experiment, network

REVERSAL = "chomsky-reverse-string"
SMALL = {"train_lengths": "1-4", "bins": "1-4,5-6", "test_size": 20, "batch_size": 16}
SMALL |= {"d_model": 16, "layers": 1, "heads": 2}
TRAINING = SMALL | {"steps": 200, "eval_every": 100, "seeds": "0-1", "lr": 0.005}


@pytest.fixture(scope="module", params=["insertion", "levenshtein"])
def run(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / request.param
    return jflt.train(jflt.Config(REVERSAL, model=request.param, out=out, **TRAINING))


@pytest.mark.slow
def test_the_stored_scores_are_those_of_the_generated_answers(run):
    accuracies = []
    for index, member in enumerate(run.result["members"]):
        for split in run.splits.tests:
            strings = list(map(run.language.decode, split.words))
            answers, rounds = run.generate(strings, index), run.rounds(strings, index)
            assert answers == [[(), *each][-1] for each in rounds]
            is_right = [a == tuple(s[::-1]) for a, s in zip(answers, strings, strict=True)]
            scores = member["scores"]["selected"][split.name]
            assert scores["accuracy"] == pytest.approx(np.mean(is_right))
            assert scores["rounds"] == pytest.approx(np.mean(list(map(len, rounds))))
            accuracies.append(scores["accuracy"])
            for answer, rows in zip(answers, run.predict(strings, index), strict=True):
                assert tuple(run.columns[column] for column in rows.argmax(axis=1)) == answer
    assert min(accuracies) < max(accuracies)


@pytest.mark.slow
def test_a_resumed_run_equals_one_that_never_stopped(run, tmp_path):
    config = dataclasses.replace(run.config, out=tmp_path)
    jflt.train(dataclasses.replace(config, steps=100))
    resumed = jflt.train(config)
    assert resumed.history() == run.history()
    for which in itertools.product((0, 1), ("selected", "final")):
        assert resumed.flat_params(*which).tobytes() == run.flat_params(*which).tobytes()


@pytest.mark.slow
def test_decoding_starts_from_a_draft(run):
    strings = ["011", "10", "1"]
    assert run.generate(strings, drafts=[""] * 3) == run.generate(strings)
    for string, rounds in zip(strings, run.rounds(strings), strict=True):
        assert run.rounds([string], drafts=[rounds[0]])[0][:3] == rounds[1:4]
    if run.config.model == "insertion":  # It deletes nothing, and this leaves it no room.
        assert run.generate(["1"], drafts=["010101"]) == [tuple("010101")]


@pytest.mark.slow
def test_the_commands_show_the_rounds(run, cli):
    folder = f"--run={shutil.copytree(run.folder, 'copy')}"
    rounds = run.rounds(["0111"])[0]
    (record,) = json.loads(cli("predict", folder, "--json", "0111")[1])["predictions"]
    assert list(map(tuple, record["rounds"])) == rounds
    assert cli("predict", folder, "0111")[1].split()[-2:] == [str(len(rounds)), "".join(rounds[-1])]
    mean = run.result["members"][0]["scores"]["selected"][run.splits.tests[0].name]["rounds"]
    for arguments in (["eval", folder], ["--config=copy", "--out=copy"]):
        status, text, _ = cli(*arguments)
        assert status == 0 and "rounds: the mean" in text and f" {mean:.1f}" in text
    assert jflt.table("copy", members=True)[0]["rounds_bin0"] == mean


def errors_of(net, words, more_width=0):
    batch = net.task.encode(words)
    padding = (0, 0), (0, more_width), (0, 0)
    batch = Batch(*(np.pad(array, padding[: array.ndim]) for array in batch))
    return np.asarray(evaluate.batch_errors(net.engine(), net.params, batch))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["insertion", "levenshtein"])
def test_a_strings_scores_and_loss_are_the_same_alone_and_beside_longer_ones(model):
    net = network("chomsky-stack-manipulation", model=model, pos="sin", bos=True, **SMALL)
    words = net.encode(["01ab", "1p", "0110pa"])  # The second has the empty answer.
    together = errors_of(net, words, more_width=3)
    np.testing.assert_allclose(errors_of(net, words[:2]), together[:2], rtol=1e-4)
    assert together[:, ErrorColumn.LOSS].all()


def always_zeros(tree):
    tree["decoder"]["insertion"]["bias"][0] = 1


@pytest.mark.slow
def test_an_answer_that_is_too_long_or_not_finite_is_wrong():
    """Reversal has no END, and these weights write zeros for as long as they may."""
    net = network(REVERSAL, always_zeros, model="insertion", **SMALL)
    assert net.answers([(0, 0, 0)]) == [tuple("00000")]
    assert net.task.wrong_positions((0,) * 5, (0,) * 3).tolist() == [False, False, True]
    (errors,) = errors_of(net, [(0, 0, 0)])
    assert errors[[ErrorColumn.WRONG_STRINGS, ErrorColumn.WRONG_POSITIONS, -1]].tolist() == [
        1,
        1,
        3,
    ]

    broken = dataclasses.replace(net, params=np.full_like(net.params, np.nan))
    assert errors_of(broken, [(0, 0, 0)])[0, ErrorColumn.NOT_FINITE] == 1
    assert broken.answers([(0, 0, 0)]) == [()]


@pytest.mark.slow
def test_a_scratchpad_is_written_on_the_canvas_and_only_the_answer_is_scored(tmp_path):
    settings = TRAINING | {"model": "levenshtein", "seeds": 0, "steps": 300, "out": tmp_path}
    run = jflt.train(jflt.Config("scratchpad-parity", **settings))
    for split in run.splits.tests:
        strings = list(map(run.language.decode, split.words))
        pairs = zip(run.generate(strings), strings, strict=True)
        is_right = [answer == run.language.answer(string) for answer, string in pairs]
        scores = run.result["members"][0]["scores"]["selected"][split.name]
        assert scores["accuracy"] == pytest.approx(np.mean(is_right))
    assert run.rounds(["1"])[0][-1] == (*run.scratchpads(["1"])[0], "⇒", *run.generate(["1"])[0])


@pytest.mark.parametrize(
    ("lang", "settings"),
    [
        ("chomsky-parity-check", {"pos": "none", "answer": "slots"}),
        ("huang-sort", {"pos": "learned", "model_args": "dropout=0.1,max_offset=3"}),
        ("chomsky-duplicate-string", {"pos": "relative", "computation_tokens": 1}),
        ("chomsky-compute-sqrt", {"pos": "random", "label_smoothing": 0.1}),
    ],
)
@pytest.mark.slow
def test_other_transductions_and_settings_can_be_traced(lang, settings):
    net = network(lang, model="levenshtein", **SMALL | settings)
    batch = net.task.encode([(0,), (1, 0), (1, 0)])
    _, gradient = jax.eval_shape(net.engine().loss_and_gradient, net.params, [batch])
    assert gradient.shape == net.params.shape
    assert jax.eval_shape(net.engine().errors, net.params, batch).shape == (3, len(ErrorColumn) + 1)


@pytest.mark.parametrize(
    ("lang", "settings", "reason"),
    [
        ("parity", {}, "reads an input and then gives an answer"),
        ("parity", {"task": "classify"}, "it is for a transduction"),
        (REVERSAL, {"pos": "path"}, "also attends to later ones"),
        (REVERSAL, {"model_args": "order=uniform,temperature=1"}, "applies to order=tree"),
        (REVERSAL, {"model_args": "order=backwards"}, "left-to-right"),
    ],
)
def test_what_it_cannot_take_is_refused_with_the_reason(lang, settings, reason):
    with pytest.raises(jflt.UsageError, match=reason):
        experiment(lang, model="insertion", **settings)


@pytest.mark.parametrize(
    ("settings", "drafts", "reason"),
    [
        ({}, "01", "a list with one for each"),
        ({}, ["0"], "a list with one for each"),
        ({}, ["0", "2"], "the symbol '2'"),
        ({}, ["0", None], "a string or a list of symbols"),
        ({"pos": "learned"}, ["0", "0" * 9], "up to 8 symbols"),
        ({"model": "lstm"}, ["0", "1"], "does not write its answer in rounds"),
    ],
)
def test_bad_drafts_are_refused(settings, drafts, reason):
    net = network(REVERSAL, **SMALL | {"model": "levenshtein"} | settings)
    with pytest.raises(jflt.UsageError, match=reason):
        net.answers([(0,), (1,)], drafts)


@pytest.mark.slow
def test_a_sweep_on_pairs_from_a_file_is_compared_in_one_row(tmp_path):
    words = ["".join(word) for n in range(1, 5) for word in itertools.product("abc", repeat=n)]
    pairs = [f"{word}\t{word.replace('a', '').upper()}X\n" for word in words]
    (tmp_path / "pairs.tsv").write_text("".join(["input\tanswer\n", *pairs]))
    settings = {"data": str(tmp_path / "pairs.tsv"), "d_model": 4, "layers": 1, "epochs": 1}
    report = jflt.sweep(out=tmp_path / "sweep", model="insertion,lstm", **settings)
    assert not report["failed"] and not report["skipped"]
    rows = jflt.compare(tmp_path / "sweep", out=tmp_path / "report", evidence=False)["rows"]
    assert {row["model"] for row in rows} == {"insertion", "lstm"}
    assert len({row["lang"] for row in rows}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("run", ["insertion"], indirect=True)
def test_the_report_has_a_counterexample_and_the_cross_attention(run, tmp_path):
    found = jflt.analyze(run, out=tmp_path)
    assert found["counterexample"] and (tmp_path / "cross_attention.png").exists()


@pytest.mark.parametrize(
    ("model", "options", "training", "scoring"),
    [
        ("insertion", {}, 2, 2 + 5),  # Twelve symbols take four rounds, and a last look.
        ("insertion", {"parallel": False}, 2, 2 + 13),
        ("insertion", {"order": "left-to-right", "max_rounds": 6}, 2, 2 + 6),
        ("levenshtein", {}, 4, 4 + 3 * 2),
        ("levenshtein", {"max_placeholders": 5}, 4, 4 + 3 * 4),
    ],
)
def test_the_estimated_time_counts_the_passes_of_each_half(model, options, training, scoring):
    settings = SMALL | {"model": model, "model_args": options, "train_lengths": "1-12"}
    net, bound = network(REVERSAL, **settings), experiment(REVERSAL, **settings).model
    engine, widths = net.engine(), np.full(10, net.task.layout.width(12))
    half = XlaEngine(net.model, engine.objective).forward_seconds(bound, widths) / 2
    assert engine.forward_seconds(bound, widths) == pytest.approx(training * half)
    assert engine.scoring_seconds(bound, widths, 1.0) == pytest.approx(scoring * half)


def test_a_scratchpad_is_refused_only_if_the_model_really_answers_in_slots():
    task = experiment("scratchpad-parity", model="insertion", answer="slots").task
    assert task.layout.width(3) == experiment(
        "scratchpad-parity", model="insertion"
    ).task.layout.width(3)
    with pytest.raises(jflt.UsageError, match="never reads what it writes"):
        experiment("scratchpad-parity", model="encoder-decoder", answer="slots")


def test_bench_takes_a_suites_transductions_and_skips_its_other_tasks():
    suite = read_suite("default", None)
    grid, refusals = suite.grid({"model": "insertion"}, ["parity", REVERSAL])
    assert len(grid.points) == 1 and list(refusals) == ["parity"]
