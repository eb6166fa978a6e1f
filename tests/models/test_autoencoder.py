"""MAD's compression task, whose decoder reads only a model's last hidden vector."""

import math

import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx

import jflt
from jflt.models.parameters import initial_weights, layout_of
from jflt.runs.experiment import resolve

TASK = jflt.language("mad-compression", vocabulary=5)
SMALL = {"train_lengths": "4-4", "test_size": 40, "threads": 1, "optimizer": "adam", "lr": 0.01}


class Silent(nn.Module):
    vocabulary: int
    columns: int
    d_model: int

    @nn.compact
    def __call__(self, tokens, lengths, *, train):
        embedded = nn.Embed(self.vocabulary, self.d_model)(tokens)
        return nn.Dense(self.columns)(nn.RNN(nn.SimpleCell(self.d_model))(embedded))


class Offering(Silent):
    offers_hidden_vector = True


class OfferingNnx(nnx.Module):
    offers_hidden_vector = True

    def __init__(self, vocabulary, columns, d_model, *, rngs):
        self.embed = nnx.Embed(vocabulary, d_model, rngs=rngs)
        self.out = nnx.Linear(d_model, columns, rngs=rngs)

    def __call__(self, tokens, lengths, *, train):
        return self.out(self.embed(tokens).cumsum(axis=1))


def offering_torch():
    torch = pytest.importorskip("torch")

    class OfferingTorch(torch.nn.Module):
        offers_hidden_vector = True

        def __init__(self, vocabulary, columns, d_model):
            super().__init__()
            self.embed = torch.nn.Embedding(vocabulary, d_model)
            self.out = torch.nn.Linear(d_model, columns)
            self.register_buffer("mixing", torch.randn(d_model, d_model))

        def forward(self, tokens, lengths, *, train):
            return self.out(self.embed(tokens).cumsum(1) @ self.mixing)

    return OfferingTorch


def test_the_tokens_are_their_own_targets_and_end_in_the_mark():
    tokens, targets = map(
        np.array, zip(*jflt.language("mad-compression").examples(50), strict=True)
    )
    assert tokens.shape == (50, 32)
    assert (tokens == targets).all()
    assert set(tokens[:, :-1].ravel()) == set(range(15))
    assert set(tokens[:, -1]) == {15}


@pytest.mark.slow
def test_logits_are_the_authors_decoder_on_the_last_vector():
    model = resolve(jflt.Config(TASK, model="gru", d_model=7, **SMALL)).module()
    layout = layout_of(model)
    params = layout.to_tree(np.random.default_rng(0).normal(size=layout.size).astype(np.float32))
    tokens, lengths = np.array([[1, 3, 0, 4], [2, 4, 0, 0]]), np.array([4, 2])
    logits = jax.jit(lambda: model.apply({"params": params}, tokens, lengths, train=False))()
    hidden = jax.jit(
        lambda: model.encoder().apply({"params": params}, tokens, lengths, train=False)
    )()
    decoder = params["compression_decoder"]

    def layer(x, norm, dense):
        x = (x - x.mean()) / np.sqrt(x.var() + 1e-5) * decoder[norm]["scale"] + decoder[norm][
            "bias"
        ]
        return x @ decoder[dense]["kernel"] + decoder[dense]["bias"]

    for row, length in enumerate(lengths):
        for position in range(length):
            angles = [position / 10_000 ** (rate / 2) for rate in range(3)]
            x = np.asarray(hidden)[row, length - 1] + [*np.sin(angles), *np.cos(angles), 0]
            for number in "12":
                x = layer(x, f"norm{number}", f"dense{number}")
                x = np.array([value * (1 + math.erf(value / 2**0.5)) / 2 for value in x])
            assert logits[row, position] == pytest.approx(layer(x, "norm", "readout"), abs=1e-3)


@pytest.mark.slow
def test_an_lstm_learns_to_compress_and_is_restored(tmp_path):
    jflt.train(jflt.Config(TASK, model="lstm", steps=600, out=str(tmp_path), **SMALL))
    run = jflt.restore(tmp_path)
    assert run.result["members"][0]["scores"]["selected"]["bin0"]["macro_accuracy"] > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("model", [lambda: Offering, lambda: OfferingNnx, offering_torch])
def test_a_custom_model_that_offers_its_vector_gets_a_gradient_through_it(model):
    experiment = resolve(jflt.Config(TASK, model=model(), d_model=6, steps=1, **SMALL))
    engine = experiment.engine()
    batch = experiment.task.encode(experiment.splits().train.words[:8], training=True)
    _, gradient = jax.jit(engine.loss_and_gradient)(initial_weights(engine.model, 0), [batch])
    gradients = layout_of(engine.model).to_tree(np.asarray(gradient))
    assert len(gradients) >= 3
    assert all(np.abs(leaf).max() > 0 for leaf in jax.tree.leaves(gradients))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"model": Silent}, "offers_hidden_vector = True"),
        ({"model": "dialogue"}, "its own loss"),
        ({"model": "looped", "model_args": "halting=true"}, "halting"),
    ],
)
def test_a_model_without_a_hidden_vector_is_refused_with_the_reason(settings, reason):
    with pytest.raises(jflt.UsageError, match=f"offers none.*{reason}"):
        resolve(jflt.Config(TASK, **settings))
