"""Outputs that are not finite are reported, count as wrong, and spoil no other string."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jflt
from jflt.engines.choice import choose_engine
from jflt.engines.engine import ErrorColumn
from jflt.models.model import Model
from jflt.models.parameters import layout_of
from jflt.tasks.heads import FirstHead, Head, HeadTargets
from jflt.tasks.objectives import Sigmoids, Softmax
from jflt.tasks.task import Batch
from jflt.training import evaluate
from jflt.training.network import Network
from tests import kernel_cases
from tests.building import build, experiment, noise

SMALL = {"train_size": 20, "test_size": 12, "train_lengths": "2-6", "bins": "2-6,7-10"}


class Overflowing(Model):
    """It is a table of logits for each token, and gives `value` from position `first` on."""

    first: int = 0
    value: float = np.inf
    attends: bool = False  # If so, it then takes a running mean, which masks by weights of 0.

    @nn.compact
    def __call__(self, tokens, lengths, train=False):
        table = self.param("table", lambda *_: jnp.zeros((self.vocabulary, self.columns)))
        places = jnp.arange(tokens.shape[1])
        x = table[tokens] + jnp.where(places >= self.first, self.value, 0)[None, :, None]
        if not self.attends:
            return x
        weights = jnp.tri(len(places)) / (places + 1)[:, None]
        return jnp.einsum("qk,bkc->bqc", weights, x)


def overflowing(task, **fields):
    return Overflowing(
        vocabulary=task.vocabulary.size, columns=task.outputs.count, max_length=0, **fields
    )


def scores_of(resolved, model, params, engine="xla"):
    engine = choose_engine(engine, model, resolved.task.outputs.objective)
    return evaluate.score_one(engine, resolved.dataset(), np.asarray(params))


@pytest.mark.parametrize("engine", ["xla", "fused"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("objective", [Sigmoids(), Softmax()])
def test_an_output_that_is_not_finite_is_never_right(engine, value, objective):
    """With a finite value in its place, every position would be right."""
    model = build("rnn", layers=1)
    layout = layout_of(model)
    tree = layout.to_tree(np.zeros(layout.size, np.float32))
    wanted = int(value > 0)
    tree["readout"]["bias"][:] = -1, value
    targets = np.zeros((2, 3, 2), np.uint8) + np.uint8([0, wanted])
    if objective == Softmax():
        targets = np.full((2, 3, 1), wanted, np.int32)
    weights = np.float32([[2, 2, 1], [0, 0, 0]])
    batch = Batch(np.zeros((2, 3), np.int32), np.int32([3, 2]), targets, weights)
    errors = jax.jit(choose_engine(engine, model, objective).errors)(layout.to_flat(tree), batch)
    assert errors[0, ErrorColumn.WRONG_POSITIONS] == 5
    assert errors[0, ErrorColumn.WRONG_STRINGS] == errors[0, ErrorColumn.NOT_FINITE] == 2
    assert not errors[1].any()


@pytest.mark.slow
@pytest.mark.parametrize("attends", [False, True])
@pytest.mark.parametrize("lang", ["aa-star", "dyck-1"])  # All of aa-star shares one row.
def test_only_the_strings_that_reach_the_overflow_fail(lang, attends):
    resolved = experiment(lang, **SMALL)
    model = overflowing(resolved.task, first=8, attends=attends)
    params = noise(model)
    found = scores_of(resolved, model, params)
    sound = scores_of(resolved, dataclasses.replace(model, value=0.0), params)
    *short, long = resolved.dataset().splits.scored
    for split in short:
        assert found[split.name] == pytest.approx(sound[split.name])
    failing = np.mean([len(word) > 8 for word in long.words])
    assert 0 < failing < 1 and found[long.name]["not_finite"] == pytest.approx(failing)
    outputs = Network(resolved.task, model, params, "xla").predict(long.words)
    assert [np.isnan(p).any() for p in outputs] == [len(word) > 8 for word in long.words]


@pytest.mark.parametrize("engine", ["xla", "fused"])
def test_a_transformer_that_overflows_on_long_strings_keeps_its_score_on_short_ones(engine):
    resolved = experiment("dyck-1", pos="learned", d_model=4, **SMALL)
    model = resolved.module()
    layout, params = layout_of(model), noise(model)
    sound = scores_of(resolved, model, params, engine)
    tree = layout.to_tree(params.copy())
    (table,) = (leaf for leaf in jax.tree.leaves(tree) if leaf.shape == (model.max_length, 4))
    table[8:] = 3e38
    found = scores_of(resolved, model, layout.to_flat(tree), engine)
    *short, long = resolved.dataset().splits.scored
    for split in short:
        assert found[split.name] == pytest.approx(sound[split.name], rel=1e-5)
    failing = np.mean([len(word) > 8 for word in long.words])
    assert found[long.name]["not_finite"] == pytest.approx(failing)


def test_an_answer_that_overflows_only_in_decoding_is_reported():
    """The model always writes `b`, and fails once it reads that back, as no true answer has it."""
    lang = jflt.transduction("xy", "ab", lambda text: "a" * len(text), longest_answer=(1, 0))
    resolved = experiment(lang, **SMALL)
    task = resolved.task
    model = overflowing(task, value=0.0)
    table = np.zeros((task.vocabulary.size, task.outputs.count), np.float32)
    table[:, task.outputs.names.index("b")] = 1
    assert all("not_finite" not in s for s in scores_of(resolved, model, table.ravel()).values())
    table[task.vocabulary.tokens.index("b")] = np.inf
    for scores in scores_of(resolved, model, table.ravel()).values():
        assert scores["not_finite"] == 1 and scores["accuracy"] == 0 and scores["loss"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("objective", [Sigmoids(), Softmax()])
def test_nan_in_the_padding_changes_neither_loss_nor_gradient(objective):
    model = Overflowing(vocabulary=3, columns=2, max_length=0, first=3, value=np.nan)
    lengths = np.int32([3, 2])
    weights = np.float32(np.arange(6) < lengths[:, None])
    targets = np.ones((2, 6, 1 if objective == Softmax() else 2), np.int32)
    batch = Batch(np.arange(12, dtype=np.int32).reshape(2, 6) % 3, lengths, targets, weights)
    found, expected = (
        kernel_cases.everything(choose_engine("xla", variant, objective), noise(model), batch)[1:]
        for variant in (model, dataclasses.replace(model, value=0.0))
    )
    assert np.isfinite(found[-1]).all()
    jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_a_head_that_overflows_leaves_the_other_heads_alone():
    first, second = Head(Sigmoids(), 0, 1), Head(Sigmoids(), 1, 2)
    objective = FirstHead(Sigmoids(), 0, 1, (first, second))
    logits, targets = jnp.array([[[0.0, np.nan]]]), HeadTargets(np.uint8([[[1]]]), np.int32([[0]]))
    loss, slope = jax.value_and_grad(lambda z: objective.training_losses(z, targets).sum())(logits)
    assert loss == 0.25 and slope.tolist() == [[[-0.25, 0]]]
    assert first.logits_are_finite(logits).all() and not second.logits_are_finite(logits).any()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["stack-rnn", "tape-rnn"])
def test_a_recurrence_that_would_overflow_in_the_padding_still_trains(kind):
    model = build(kind, layers=1)
    layout = layout_of(model)
    params = noise(model)
    start = layout.offsets["layer0/feedback/kernel"]
    params[start : start + model.d_model**2] = 2  # The state grows twelvefold at each step.
    engine = choose_engine("xla", model, Sigmoids())
    gradient = jax.jit(lambda batch: engine.loss_and_gradient(params, (batch,)))

    def padded_to(width):
        tokens, weights = np.zeros((1, width), np.int32), np.float32([np.arange(width) < 2])
        return Batch(tokens, np.int32([2]), np.ones((1, width, 2), np.uint8), weights)

    (loss, found), (expected_loss, expected) = gradient(padded_to(64)), gradient(padded_to(2))
    assert loss == pytest.approx(expected_loss) and np.abs(expected).max() > 0
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-7)
