"""`init_from`, `freeze`, and several languages on one body."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jflt
from jflt.models.parameters import initial_parameters, layout_of
from jflt.runs.api import prepare
from jflt.runs.experiment import resolve
from jflt.runs.fine_tuning import starter
from jflt.runs.identity import folder_name
from tests.building import experiment, noise

SMALL = {"train_size": 64, "test_size": 16, "train_lengths": "2-12", "bins": "2-12", "epochs": 2}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    out = tmp_path_factory.mktemp("source") / "run"
    sizes = {"d_model": 6, "layers": 2, "pos": "learned", "seeds": "0-1"}
    return jflt.train(jflt.Config("regex:(ab|c)*", **SMALL, **sizes, out=out))


def tuning(source, **more):
    lang = "regex:(c|d|a)*d"
    return jflt.Config(lang, **SMALL | {"task": "classify", "init_from": source} | more)


def test_the_body_is_carried_over_by_token_and_position_and_the_head_is_new(source):
    resolved = prepare(tuning(source.folder, bins="2-20", init_member=1))
    assert (resolved.config.d_model, resolved.config.layers, resolved.config.pos) == (
        6,
        2,
        "learned",
    )
    as_tree = layout_of(resolved.module()).to_tree
    new, fresh = as_tree(starter(resolved)(5)), as_tree(initial_parameters(resolved.module(), 5))
    old = source.params(member=1)
    assert resolved.task.vocabulary.tokens == ("a", "c", "d", "^")
    np.testing.assert_array_equal(new["embed"], [*old["embed"][[0, 2]], *fresh["embed"][2:]])
    tables = [tree["positions"]["table"] for tree in (new, old, fresh)]
    np.testing.assert_array_equal(tables[0], [*tables[1], *tables[2][len(tables[1]) :]])
    for name, tree in (("layer0", old), ("layer1", old), ("readout", fresh)):
        jax.tree.map(np.testing.assert_array_equal, new[name], tree[name])


def test_a_frozen_run_changes_its_head_alone_and_outlives_its_source(source, tmp_path):
    copy = shutil.copytree(source.folder, tmp_path / "copy")
    config = tuning(copy, freeze=True, optimizer="adamw", out=tmp_path / "tuned")
    resolved = prepare(config)
    assert folder_name(resolved) == folder_name(
        prepare(tuning(source.folder, freeze=True, optimizer="adamw"))
    )
    other = prepare(
        tuning(copy, freeze=True, optimizer="adamw", init_member=1 - resolved.config.init_member)
    )
    assert folder_name(resolved) != folder_name(other)
    first = flatten_dict(layout_of(resolved.module()).to_tree(starter(resolved)(0)))
    jflt.train(config)
    shutil.rmtree(copy)
    run = jflt.train(dataclasses.replace(jflt.restore(tmp_path / "tuned").config, epochs=3))
    last = flatten_dict(run.params(weights="final"))
    assert [name for name in first if (first[name] != last[name]).any()] == [("readout", "kernel")]
    assert run.result["members"][0]["epochs"] == 3 and len(run.predict(["cd"])[0]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"d_model": 8}, "other sizes"),
        ({"layers": 3}, "lacks layer2"),
        ({"model": "lstm"}, "another model"),
        ({"init_weights": "sha256:0", "d_model": 6}, "no longer has the weights"),
        ({"init_from": "nowhere"}, "--init_from: "),
        ({"init_from": None, "freeze": True}, "need --init_from"),
    ],
    ids=str,
)
def test_weights_that_do_not_fit_are_refused_and_leave_no_folder(
    source, tmp_path, settings, reason
):
    with pytest.raises(jflt.UsageError, match=reason):
        jflt.train(tuning(source.folder, out=tmp_path / "run", **settings))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("steps", [{}, {"steps": 9, "epochs": None}])
def test_each_step_has_the_loss_of_one_language_on_its_own_head(steps):
    resolved = experiment(
        "parity", also="dyck-1", model="rnn", d_model=3, batch_size=8, **SMALL | steps
    )
    assert (
        resolved.task.vocabulary.tokens == ("0", "1", "(", ")")
        and resolved.task.outputs.count == 1 + 2
    )
    assert (
        resolve(resolved.config).task == resolved.task
        and resolve(resolved.config).companions == resolved.companions
    )
    engine, params = resolved.engine(), noise(resolved.module())
    block = resolved.recipe.source(*resolved.datasets(resolved.splits())).block(0)
    assert (block.tokens.max(axis=(1, 2)) > 1).tolist()[:6] == [False, True] * 3
    run, logits = jax.jit(engine.loss_and_gradient), jax.jit(engine.logits)
    for step, columns in enumerate([slice(1), slice(1, None)]):
        batch = jax.tree.map(lambda array, step=step: array[step], block)
        outputs = np.array(jax.nn.sigmoid(logits(params, batch.tokens, batch.lengths)))[
            ..., columns
        ]
        errors = ((outputs - batch.targets.values[..., : outputs.shape[-1]]) ** 2).mean(axis=-1)
        assert run(params, [batch])[0] == pytest.approx(
            np.average(errors, weights=batch.weights), rel=1e-4
        )


@pytest.mark.slow
def test_a_second_head_is_scored_and_predicts(tmp_path):
    settings = SMALL | {"epochs": 200, "lr": 0.03, "model": "lstm", "d_model": 6, "out": tmp_path}
    jflt.train(jflt.Config("tomita-2", also=["dyck-1"], **settings))
    run = jflt.restore(tmp_path)
    scores = run.result["members"][0]["scores"]["selected"]["bin0"]
    assert scores["accuracy"] == 1 and scores["accuracy:dyck-1"] > 0.9
    assert (run.predict(["()"], head="dyck-1")[0] > 0.5).tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"also": "parity"}, "twice"),
        ({"also": "regex:a*"}, "built-in"),
        ({"also": "chomsky-reverse-string"}, "does not apply"),
        ({"also": "dyck-1", "task": "masked", "model": "encoder"}, "--also is for"),
    ],
    ids=str,
)
def test_languages_that_cannot_share_a_body_are_refused(settings, reason):
    with pytest.raises(jflt.UsageError, match=reason):
        experiment("parity", **settings)
