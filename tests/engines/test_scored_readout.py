"""A wide softmax is computed only at the scored positions, and a wide input is a lookup.

Both must give what the plain computation gives, in far less memory.
"""

import dataclasses
from random import Random

import jax
import numpy as np
import pytest

import jflt
from jflt._base.errors import ImpossibleConfigError
from jflt.models.catalogue import MODELS
from jflt.models.layers import dense
from jflt.models.parameters import layout_of
from jflt.runs.experiment import resolve
from jflt.tasks.objectives import Softmax
from jflt.tasks.rows import Visibility


def _task(size: int, share: float) -> jflt.TokenTask:
    def sample(rng, length):
        tokens = rng.integers(size, size=length)
        return tokens, np.where(rng.random(length) < share, tokens[::-1], -100)

    return jflt.token_task(sample, vocabulary=size, outputs=size)


def _engine_and_batch(task, lengths, rows, **settings):
    config = jflt.Config(task, train_lengths=lengths, bins=[lengths], d_model=8, **settings)
    experiment = resolve(config)
    words = experiment.task.sampler(lengths, "paper").independent(rows, Random(0))
    engine = experiment.engine()
    params = np.random.default_rng(0).normal(0, 0.3, layout_of(engine.model).size)
    return engine, params.astype(np.float32), experiment.task.encode(words, training=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "share"), [("lstm", 0.1), ("transformer", 0.6), ("gpt2", 1.0), ("stack-rnn", 0.3)]
)
def test_it_equals_the_plain_computation(model, share, monkeypatch):
    engine, params, batch = _engine_and_batch(_task(2_200, share), (5, 20), 15, model=model)
    assert engine.name == "xla"
    assert engine.objective.is_wide

    def everything(engine):
        return jax.jit(lambda p: (*engine.loss_and_gradient(p, [batch]), engine.errors(p, batch)))(
            params
        )

    # Half the targets become what the model says, so that right positions are counted too.
    said = np.asarray(jax.jit(engine.logits)(params, batch.tokens, batch.lengths)).argmax(axis=-1)
    batch.targets[::2, :, 0] = said[::2]
    found = everything(engine)
    monkeypatch.setattr(dense, "WIDEST_ONE_HOT", 10**6)
    expected = everything(dataclasses.replace(engine, objective=Softmax()))
    assert 0 < expected[2][:, 1].sum() < batch.weights.sum()
    for ours, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["lstm", "transformer"])
def test_a_step_never_holds_all_logits_or_one_hot_tokens(model):
    engine, params, batch = _engine_and_batch(_task(65_536, 0.05), (128, 128), 32, model=model)
    step = jax.jit(lambda params, batch: engine.loss_and_gradient(params, [batch]))
    needed = step.lower(params, batch).compile().memory_analysis().temp_size_in_bytes
    assert needed < 4 * batch.tokens.size * 65_536 / 3


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_causal_model_takes_a_wide_task(model):
    try:
        engine, params, batch = _engine_and_batch(_task(2_200, 0.5), (6, 8), 2, model=model)
    except ImpossibleConfigError:
        assert Visibility.CAUSAL not in MODELS[model].offers
        return
    _, gradient = jax.eval_shape(engine.loss_and_gradient, params, [batch])
    assert gradient.shape == params.shape
    assert len(jax.eval_shape(engine.errors, params, batch)) == 2


@pytest.mark.slow
def test_a_vocabulary_of_8192_is_learned(tmp_path):
    def sample(rng, length):
        tokens = 8_191 - 500 * rng.integers(16, size=length)
        return tokens, [-100] * (length - 1) + [tokens[-1] - 1]

    task = jflt.token_task(sample, vocabulary=8_192, outputs=8_192)
    sizes = {"train_lengths": "6-6", "bins": "6-6", "test_size": 100, "steps": 100, "lr": 0.02}
    run = jflt.train(jflt.Config(task, optimizer="adam", out=tmp_path, **sizes))
    assert run.result["members"][0]["selected"][0] > 0.9
    (probabilities,) = run.predict([[8_191, 691, 7_691, 8_191, 691, 7_691]])
    assert probabilities.shape == (6, 8_192)
    assert probabilities[-1].argmax() == 7_690
