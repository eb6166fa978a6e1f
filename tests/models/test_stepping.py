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


def cases_with_something_new():
    """Gives the causal cases in which a model, a scheme or an option occurs for the first time."""
    seen, chosen = set(), []
    for kind, pos, options in CASES:
        parts = {kind, *options, (pos, "randomized" in options)}
        if kind != "encoder" and not parts <= seen:
            chosen.append((kind, pos, options))
            seen |= parts
    return chosen


STEPPED = cases_with_something_new()


@functools.partial(jax.jit, static_argnums=(0, 4))
def stepped(model, params, prompts, rows, count):
    """Gives [batch, count, columns], from each row's first step on."""
    first, state, step = model.stepper({"params": params}, prompts)
    fed = jnp.take_along_axis(rows, first[:, None] + jnp.arange(count)[None], axis=1, mode="clip")
    return first, jax.lax.scan(step, state, fed.T)[1].swapaxes(0, 1)


@pytest.mark.slow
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
