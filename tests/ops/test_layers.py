"""The short convolution and the norm, against the layers of Flax that compute the same."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jflt.ops.layers import normalize, short_convolution


def drawn(*shapes):
    rng = np.random.default_rng(0)
    return [None if shape is None else rng.normal(size=shape).astype("f") for shape in shapes]


def with_gradients(layer):
    """The gradients are those of a sum of the outputs with unequal weights."""

    def run(*arrays):
        y, back = jax.vjp(layer, *arrays)
        return y, back(jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape))

    return jax.jit(run)


def assert_same(ours, theirs, *arrays):
    found, expected = (jax.tree.leaves(run(*arrays)) for run in (ours, theirs))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-5 * max(np.abs(other).max(), 1))


def flax_convolution(x, weights, bias, silu):
    features = x.shape[-1]
    layer = nn.Conv(features, 4, padding="CAUSAL", feature_group_count=features, use_bias=False)
    y = layer.apply({"params": {"kernel": weights[:, None]}}, x)
    y = y if bias is None else y + bias[None, None]
    return nn.silu(y) if silu else y


def flax_norm(x, gain, bias, centred):
    kind = functools.partial(nn.LayerNorm, use_bias=False) if centred else nn.RMSNorm
    y = kind(0.01, use_scale=False, use_fast_variance=False).apply({}, x)
    y = y if gain is None else y * jnp.broadcast_to(gain, y.shape)
    return y if bias is None else y + jnp.broadcast_to(bias, y.shape)


def norm(x, gain, bias, centred):
    return normalize(x, 0.01, gain, bias, centred)


@pytest.mark.parametrize(
    ("shape", "has_bias", "silu"),
    [((3, 9, 37), True, True), ((2, 2, 16), False, True), ((1, 6, 3), True, False)],
)
def test_the_convolution(shape, has_bias, silu):
    arrays = drawn(shape, (4, shape[-1]), shape[-1:] if has_bias else None)
    layers = (functools.partial(f, silu=silu) for f in (short_convolution, flax_convolution))
    assert_same(*map(with_gradients, layers), *arrays)


@pytest.mark.parametrize(
    ("shapes", "centred"),
    [
        (((3, 5, 37), (37,), (37,)), True),
        (((2, 3, 4, 16), (16,), None), False),
        (((2, 3, 3, 5), (3, 5), (3, 5)), True),
        (((2, 3, 2, 2, 1), None, None), False),
        (((2, 1, 3, 5), (5,), (3, 5)), True),  # One position takes the plain form.
    ],
)
def test_the_norm(shapes, centred):
    layers = (functools.partial(f, centred=centred) for f in (norm, flax_norm))
    assert_same(*map(with_gradients, layers), *drawn(*shapes))


def both(convolution, norm):
    return lambda x, weights, bias: norm(convolution(x, weights, bias, True), bias, None, True)


OURS, THEIRS = both(short_convolution, norm), both(flax_convolution, flax_norm)


def test_each_model_under_vmap_has_its_own_weights():
    members = functools.partial(jax.vmap, in_axes=(None, 0, 0))
    arrays = drawn((2, 6, 20), (3, 4, 20), (3, 20))
    assert_same(with_gradients(members(OURS)), with_gradients(members(THEIRS)), *arrays)


def test_outside_jit():
    assert_same(OURS, THEIRS, *drawn((2, 6, 20), (4, 20), (20,)))


def test_only_a_cpu_calls_the_kernel_and_the_plain_form_agrees(monkeypatch):
    arrays = drawn((2, 6, 20), (4, 20), (20,))
    traced = with_gradients(OURS).trace(*arrays)
    assert traced.lower(lowering_platforms=("cpu",)).as_text().count("custom_call") == 4
    assert "custom_call" not in traced.lower(lowering_platforms=("cuda",)).as_text()
    monkeypatch.setattr("jflt.ops.dispatch._has_kernel", lambda: False)
    assert "custom_call" not in with_gradients(OURS).lower(*arrays).as_text()
    assert_same(with_gradients(OURS), with_gradients(THEIRS), *arrays)


@pytest.mark.parametrize("has_kernel", [True, False])
def test_the_norms_gradient_is_right_at_zero_and_at_huge_inputs(monkeypatch, has_kernel):
    if not has_kernel:
        monkeypatch.setattr("jflt.ops.dispatch._has_kernel", lambda: False)
    epsilon = 1e-26  # RWKV-7 has about this one.
    (x,) = drawn((1, 3, 5))
    x *= np.float32([0, 1, 1e15])[None, :, None]
    _, (found,) = with_gradients(lambda x: normalize(x, epsilon))(x)
    x, dy = x.astype(np.float64), np.cos(np.arange(x.size)).reshape(x.shape)
    square = (x * x).mean(-1, keepdims=True) + epsilon
    expected = dy * square**-0.5 - x * (x * dy).mean(-1, keepdims=True) * square**-1.5
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_nan_reaches_only_the_positions_that_read_it():
    x, weights, bias = drawn((2, 9, 5), (4, 5), (5,))
    x[1, 2, 0] = np.nan
    is_nan = np.isnan(jax.jit(OURS)(x, weights, bias)).any(axis=-1)
    assert np.argwhere(is_nan).tolist() == [[1, 2], [1, 3], [1, 4], [1, 5]]
