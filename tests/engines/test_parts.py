"""On a CPU, XLA differentiates a large batch in parts, which must change nothing but the memory."""

import flax.linen as nn
import jax
import numpy as np
import pytest

import jflt
from jflt.engines import xla
from jflt.runs.experiment import resolve
from jflt.tasks.task import Batch


class CountsItsSteps(nn.Module):
    columns: int

    @nn.compact
    def __call__(self, tokens, train):
        steps = self.variable("counters", "steps", lambda: np.zeros((), "f"))
        if train:
            steps.value += 1
        return nn.Dense(self.columns)(nn.Embed(3, 4)(tokens))


class DrawsFromAGamma(nn.Module):
    """Unlike most distributions, this one has an operation of its own in JAX."""

    columns: int

    @nn.compact
    def __call__(self, tokens, train):
        x = nn.Dense(self.columns)(nn.Embed(3, 4)(tokens))
        return x * jax.random.gamma(self.make_rng("dropout"), 2.0, x.shape) if train else x


def _engine(**settings):
    return resolve(jflt.Config("parity", engine="xla", **settings)).engine()


def _batch(engine, rows, time):
    """Its rows have unequal lengths and weights, so that the parts do not count alike."""
    rng = np.random.default_rng(rows)
    lengths = rng.integers(1, time + 1, rows, dtype=np.int32)
    weights = (np.arange(time) < lengths[:, None]) * rng.integers(1, 4, (rows, 1))
    tokens = rng.integers(2, size=(rows, time), dtype=np.int32)
    targets = rng.integers(2, size=(rows, time, engine.model.columns), dtype=np.uint8)
    return Batch(tokens, lengths, targets, weights.astype("f"))


@pytest.fixture
def rows_in_a_part(monkeypatch):
    monkeypatch.setattr(xla, "_POSITIONS_IN_A_PART", 1)
    monkeypatch.setattr(xla, "_NARROW_PART", 1)
    return lambda rows: monkeypatch.setattr(xla, "_ROWS_IN_A_PART", rows)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["transformer", "deltanet"])
def test_parts_give_the_loss_and_the_gradient_of_the_whole(model, rows_in_a_part):
    engine = _engine(model=model, d_model=4, layers=1)
    members = np.random.default_rng(0).normal(0, 0.3, (2, engine.parameters)).astype("f")
    buckets = _batch(engine, 9, 7), _batch(engine, 5, 4)  # Only the first can be cut.
    results = []
    for rows in (2, 99):
        rows_in_a_part(rows)
        step = jax.jit(jax.vmap(lambda params: engine.loss_and_gradient(params, buckets)))
        traced = step.trace(members)
        assert ("length=3" in str(traced.jaxpr)) == (rows == 2)
        results.append(traced.lower().compile()(members))
    for in_parts, whole in zip(*results, strict=True):
        np.testing.assert_allclose(in_parts, whole, rtol=0, atol=1e-5 * np.abs(whole).max())


@pytest.mark.parametrize(
    "settings",
    [
        {"model_args": "dropout=0.1"},
        {"model": DrawsFromAGamma},
        {"model": "lstm"},
        {"model": CountsItsSteps},
    ],
    ids=["dropout", "other random draws", "a loop over positions", "a state"],
)
def test_some_models_take_the_batch_whole(settings, rows_in_a_part):
    engine = _engine(**settings)
    params, programs = np.zeros(engine.parameters, "f"), []
    for rows in (2, 99):
        rows_in_a_part(rows)
        trace = jax.make_jaxpr(lambda p: engine.loss_and_gradient(p, [_batch(engine, 6, 5)]))
        programs.append([equation.primitive for equation in trace(params).eqns])
    assert programs[0] == programs[1]


@pytest.mark.slow
def test_the_memory_of_a_step_hardly_grows_with_the_batch():
    engine = _engine(model="llama", d_model=16, heads=1, layers=1)

    def memory(rows):
        arguments = np.zeros(engine.parameters, "f"), [_batch(engine, rows, 512)]
        program = jax.jit(engine.loss_and_gradient).lower(*arguments).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert memory(128) < 1.5 * memory(32)
