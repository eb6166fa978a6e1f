"""Decoding one position at a time gives the logits of a pass over whole rows."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jflt.models.attention.base import Mixer
from jflt.models.model import Part
from jflt.models.recurrent.base import Layer
from tests.models.test_variants import CASES, LENGTHS, TOKENS, logits, variant

# Between them these have every scheme and every causal kind of layer.
STEPPED = [CASES[i] for i in (0, 3, 4, 6, 8, 11, 12, 18, 19, 20, 22, 24, 26, 27)]


@functools.partial(jax.jit, static_argnums=(0, 4))
def stepped(model, params, prompts, rows, count):
    """Gives [batch, count, columns], from each row's first step on."""
    first, state, step = model.stepper({"params": params}, prompts)
    fed = jnp.take_along_axis(rows, first[:, None] + jnp.arange(count)[None], axis=1, mode="clip")
    return first, jax.lax.scan(step, state, fed.T)[1].swapaxes(0, 1)


@pytest.mark.parametrize(("kind", "pos", "options"), STEPPED, ids=str)
def test_steps_equal_the_whole_pass(kind, pos, options):
    model, params = variant(kind, pos, options)
    first, found = stepped(model, params, np.zeros_like(TOKENS), TOKENS, LENGTHS.max())
    assert not first.any()
    np.testing.assert_allclose(found, logits(model, params), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "parts"),
    [("encoder", {}), ("transformer", {"mixer": Part(Mixer)}), ("lstm", {"layer": Part(Layer)})],
)
def test_a_part_without_a_cache_leaves_its_model_without_a_stepper(kind, parts):
    model, params = variant(kind, "none", {})
    assert dataclasses.replace(model, **parts).stepper({"params": params}, TOKENS) is None
