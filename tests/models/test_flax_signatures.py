"""Linen and NNX modules as people usually write them, against calling each by hand."""

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jflt.models.parameters import initial_parameters, layout_of
from tests.building import experiment

pytestmark = pytest.mark.slow

nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

SMALL = {"train_size": 32, "test_size": 8, "train_lengths": "2-8", "bins": "2-8"}
TOKENS, LENGTHS = np.array([[1, 0, 0, 0], [0, 1, 1, 1]], np.int32), np.array([2, 4], np.int32)


def poles(key, shape):
    return 0.8 * jnp.exp(1j * jax.random.uniform(key, shape))


def decayed_sums(poles, x):
    """Runs `state = poles * state + x` over x of shape [time, width], and adds the two parts."""
    states = jax.lax.scan(lambda state, row: (poles * state + row,) * 2, 0 * poles, x)[1]
    return states.real + states.imag


class OneString(nn.Module):
    d_model: int

    @nn.compact
    def __call__(self, inputs):
        return decayed_sums(self.param("poles", poles, (self.d_model,)), inputs)


class NnxLayer(nnx.Module):
    def __init__(self, features: int, *, rngs):
        self.poles = nnx.Param(poles(rngs.params(), (features,)))

    def __call__(self, x):
        return x[:, 0], jax.vmap(decayed_sums, (None, 0))(self.poles[...], x)


@flax.struct.dataclass
class Settings:
    vocab_size: int
    output_size: int
    emb_dim: int = 4
    deterministic: bool = False


class Configured(nn.Module):
    config: Settings

    @nn.compact
    def __call__(self, input_ids, attention_mask=None):
        x = nn.Embed(self.config.vocab_size, self.config.emb_dim)(input_ids)
        x = nn.Dropout(0.5, deterministic=self.config.deterministic)(x)
        total = (x * attention_mask[..., None]).sum(1)
        return {"hidden": total, "logits": nn.Dense(self.config.output_size)(total)}


def logits_and_weights(model, lang, **settings):
    engine = experiment(lang, model=model, **SMALL, **settings).engine()
    params = initial_parameters(engine.model, 1)
    logits = jax.jit(engine.logits)(params, TOKENS, LENGTHS)
    return np.asarray(logits), layout_of(engine.model).to_tree(params)


@pytest.mark.parametrize("model", [OneString, NnxLayer])
def test_a_bare_layer_with_complex_parameters_gets_an_embedding_and_a_readout(model):
    logits, weights = logits_and_weights(model, "dyck-1", d_model=4)
    factors, readout = weights["poles"] @ [1, 1j], weights["jflt_readout"]
    assert np.abs(factors) == pytest.approx(0.8)
    for found, tokens, length in zip(logits, TOKENS, LENGTHS, strict=True):
        state = 0
        for position, token in enumerate(tokens[:length]):
            state = factors * state + weights["jflt_embedding"]["embedding"][token]
            wanted = (state.real + state.imag) @ readout["kernel"] + readout["bias"]
            np.testing.assert_allclose(found[position], wanted, atol=1e-5)


def test_a_configured_classifier_gets_its_mask_and_its_mode():
    logits, weights = logits_and_weights(Configured, "parity", task="classify")
    for found, tokens, length in zip(logits, TOKENS, LENGTHS, strict=True):
        total = weights["Embed_0"]["embedding"][tokens[:length]].sum(axis=0)
        wanted = total @ weights["Dense_0"]["kernel"] + weights["Dense_0"]["bias"]
        np.testing.assert_allclose(found[length - 1], wanted, atol=1e-5)


class Dense(nn.Module):
    """It has the name of one of its layers, as a user's `Conv` or `RNN` would."""

    vocab_size: int
    num_classes: int

    @nn.compact
    def __call__(self, tokens):
        return nn.Dense(self.num_classes)(nn.Embed(self.vocab_size, 4)(tokens))


def test_a_class_may_have_the_name_of_one_of_its_layers():
    logits, weights = logits_and_weights(Dense, "dyck-1")
    dense = weights["Dense_0"]
    wanted = weights["Embed_0"]["embedding"][TOKENS[1]] @ dense["kernel"] + dense["bias"]
    np.testing.assert_allclose(logits[1], wanted, atol=1e-5)
