"""The bounds on which proofs rest hold whatever either engine computes."""

import dataclasses

import jax
import numpy as np
import pytest

from jflt.analysis.proofs import one_layer
from jflt.analysis.proofs.exploration import Points
from jflt.analysis.proofs.one_layer import CoarseRanges
from jflt.analysis.proofs.ranges import APPROXIMATION, DECISIVE, Ranges
from jflt.analysis.proofs.recurrence import Recurrence
from jflt.tasks.rows import ScoredAt
from tests.building import network

RECURRENT = [
    {"model": "rnn"},
    {"model": "gru", "layers": 2},
    {"model": "lstm", "layers": 2},
    {"model": "ssm"},
    {"model": "ssm", "layers": 2, "model_args": "negative_eigenvalues=true"},
]


def logits_on_both_engines(net, tokens):
    """Gives [engines, rows, positions, columns]."""
    lengths = np.full(len(tokens), tokens.shape[1], np.int32)
    engines = [net.engine(), dataclasses.replace(net, engine_name="xla").engine()]
    return np.array([jax.jit(e.logits)(net.params, tokens, lengths) for e in engines], float)


@pytest.mark.parametrize("settings", RECURRENT, ids=str)
def test_a_recurrent_networks_logits_lie_in_their_narrow_ranges(settings):
    net = network("012-02", d_model=5, **settings)
    tokens = np.random.default_rng(0).integers(3, size=(16, 6), dtype=np.int32)
    computed, recurrence = logits_on_both_engines(net, tokens), Recurrence.of(net)
    state = Ranges.exactly(np.zeros((recurrence.features, len(tokens))))
    for position, symbols in enumerate(tokens.T):
        state, logits = recurrence.step(state.promoted(), symbols)
        found = computed[:, :, position].swapaxes(1, 2)
        assert ((logits.low <= found) & (found <= logits.high)).all()
        assert (logits.high - logits.low).max() < 0.02


@pytest.mark.parametrize("settings", RECURRENT, ids=str)
@pytest.mark.parametrize("radius", [0.003, 0.1, 3])
def test_steps_from_a_box_hold_the_steps_from_each_of_its_points(settings, radius):
    recurrence, rng = (
        Recurrence.of(network("012-02", d_model=5, **settings)),
        np.random.default_rng(1),
    )
    centres = rng.uniform(-1, 1, (recurrence.features, 20))
    low, high = ((centres + sign * radius * rng.random(centres.shape)) for sign in (-1, 1))
    low, high = (
        bound.clip(-1, 1) if settings["model"] == "gru" else bound for bound in (low, high)
    )
    # Most points are corners, where the extremes tend to be.
    shares = rng.uniform(-3, 4, (recurrence.features, 200, 20)).clip(0, 1)
    points = Points((low[:, None] + shares * (high - low)[:, None]).reshape(len(low), -1))
    sets = Ranges.box(low, high)
    for symbols in rng.integers(3, size=(4, 20)):
        sets, bounds = recurrence.step(sets.promoted(), symbols)
        points, logits = recurrence.step(points, np.tile(symbols, 200))
        for ranges, sampled in ((sets, points), (bounds, logits)):
            values = sampled.values.reshape(-1, 200, 20)
            assert ((ranges.low[:, None] <= values) & (values <= ranges.high[:, None])).all()


def test_each_engines_tanh_and_sigmoid_are_as_close_as_the_proofs_assume():
    """A symbol's weights are the arguments. With a cell of 20, an LSTM shows its output gate."""
    width, rng = 64, np.random.default_rng(0)
    x = (rng.uniform(-1, 1, (26, width)) * np.geomspace(1e-3, 30, 26)[:, None]).astype(np.float32)

    def tanh(tree):
        tree["layer0"]["input"]["kernel"][:] = x
        tree["readout"]["kernel"][:] = np.eye(width, 26)

    def sigmoid(tree):
        tree["layer0"]["input"]["bias"][: 3 * width] = 100
        tree["layer0"]["input"]["kernel"][:, 3 * width :] = x
        tree["readout"]["kernel"][:] = np.eye(width, 26)

    tokens = np.repeat(np.arange(26, dtype=np.int32)[:, None], 20, axis=1)
    exact = {"rnn": np.tanh(x.astype(float)), "lstm": 1 / (1 + np.exp(-x.astype(float)))}
    for model, weights in {"rnn": tanh, "lstm": sigmoid}.items():
        net = network("regex:[a-z]*", weights, model=model, d_model=width, targets="symbols")
        found = logits_on_both_engines(net, tokens)[:, :, -1]
        assert abs(found - exact[model][:, :26]).max() < APPROXIMATION / 2


@pytest.mark.parametrize("engine", ["auto", "xla"])
def test_a_decisive_logit_is_decided_by_its_sign(engine):
    def weights(tree):
        tree["readout"]["bias"][:] = DECISIVE, -DECISIVE

    net = network("tomita-4", weights, engine, model="rnn", d_model=2)
    assert net.task.outputs.objective.decide(net.predict([(0,)])[0]).tolist() == [[True, False]]


ONE_LAYER = [
    {},
    {"pos": "cos", "heads": 2, "bos": True},
    {"model": "gpt2", "heads": 2},
    {"model": "bare", "model_args": "log_length=true"},
    {"model": "encoder", "task": "classify"},
    {"model": "tp"},
]


@pytest.mark.slow
@pytest.mark.parametrize("settings", ONE_LAYER, ids=str)
def test_a_one_layer_transformers_logits_lie_in_the_ranges_of_its_counts(settings):
    net = network("dyck-1", d_model=4, **({"pos": "none"} | settings))
    layer, rng = one_layer.OneLayer.of(net), np.random.default_rng(0)
    words = [tuple((rng.random(300) < share).astype(int)) for share in (0, 0.1, 0.5, 0.9)]
    tokens, _ = net.task.vocabulary.pad(words)
    tokens = tokens[:, : net.task.layout.width(300)]
    # An encoder's earlier positions see ahead, and no task reads them.
    read = slice(None if net.task.layout.scored_at is ScoredAt.EVERY_SYMBOL else -1, None)
    found = logits_on_both_engines(net, tokens)[:, :, read]
    found = found.reshape(2, -1, found.shape[-1]).swapaxes(1, 2)
    kinds = layer.kind(tokens, np.arange(tokens.shape[1]))
    counts = np.eye(layer.kinds)[kinds].cumsum(axis=1)[:, read].reshape(-1, layer.kinds).T
    parts = layer.wiring, layer.weights, layer.tables, counts, kinds[:, read].ravel()
    fine = one_layer.logits(Ranges, *parts)
    assert ((fine.low <= found) & (found <= fine.high)).all()
    assert np.median(fine.high - fine.low) < 0.01

    @jax.jit
    def coarse(*arguments):
        bounds = one_layer.logits(CoarseRanges, layer.wiring, *arguments)
        return bounds.centre, bounds.radius

    centre, radius = coarse(*parts[1:])
    assert (abs(found - np.asarray(centre)) <= np.asarray(radius)).all()
