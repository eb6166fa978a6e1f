"""The basic models: causality, sizes, initial weights, and attention on long strings."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jflt.engines.choice import choose_engine
from jflt.engines.xla import XlaEngine
from jflt.models.attention import softmax
from jflt.models.catalogue import MODELS
from jflt.models.parameters import initial_parameters, layout_of
from jflt.models.positions.catalogue import POSITIONS
from jflt.tasks.objectives import Sigmoids
from jflt.tasks.task import Batch
from jflt.training import evaluate, step
from jflt.training.optimizers import Optimizer, Tuning
from tests.building import COPYING, build, noise
from tests.kernel_cases import PAPERS_KINDS


@pytest.mark.slow
def test_every_choice_can_be_built():
    for kind, pos in [*((kind, "none") for kind in MODELS), *(("bare", pos) for pos in POSITIONS)]:
        assert layout_of(build(kind, pos, max_length=9, answering=COPYING)).size


@pytest.mark.parametrize(("kind", "pos"), PAPERS_KINDS)
def test_outputs_depend_on_the_prefix_alone(kind, pos):
    model = build(kind, pos)
    tokens = np.array([[0, 1, 2, 1, 0, 0, 1], [0, 1, 2, 1, 2, 2, 0]], np.int32)
    lengths = np.array([7, 5], np.int32)
    first, second = jax.jit(XlaEngine(model, Sigmoids()).logits)(noise(model), tokens, lengths)
    np.testing.assert_allclose(first[:4], second[:4], atol=1e-6)
    assert np.abs(first[4] - second[4]).max() > 1e-5


def test_the_papers_smallest_and_largest_parameter_counts():
    """The paper also counts an embedding row for padding, and two columns for END."""
    smallest = build("transformer", vocabulary=2, columns=2, d_model=3, heads=1, layers=1, d_ffn=6)
    largest = build("transformer", vocabulary=13, columns=12, d_model=32, layers=2, d_ffn=64)
    assert (layout_of(smallest).size, layout_of(largest).size) == (117, 17_888)


D, F = 64, 128
UNIFORM, NORMAL = "uniform", "normal"
INITIAL = {
    ("transformer", "learned"): {
        "embed": (UNIFORM, 0.1),
        "positions/table": (UNIFORM, 0.1),
        "layer0/attention/key/kernel": (UNIFORM, (6 / (4 * D)) ** 0.5),
        "layer0/attention/key/bias": (UNIFORM, 0),
        "layer0/attention/out/kernel": (UNIFORM, D**-0.5),
        "layer0/ffn1/bias": (UNIFORM, D**-0.5),
        "layer0/ffn2/kernel": (UNIFORM, F**-0.5),
        "layer0/ffn2/bias": (UNIFORM, F**-0.5),
        "readout/kernel": (UNIFORM, 0.1),
    },
    ("gpt2", "learned"): {
        "embed": (NORMAL, 0.02),
        "positions/table": (NORMAL, 0.01),
        "layer0/attention/out/kernel": (NORMAL, 0.02),
        "layer0/ffn2/kernel": (NORMAL, 0.02),
        "layer0/ffn2/bias": (UNIFORM, 0),
    },
    ("bare", "none"): {
        "embed": (NORMAL, 1),
        "layer0/attention/value/kernel": (UNIFORM, D**-0.5),
        "readout/kernel": (UNIFORM, D**-0.5),
    },
    ("transformer", "relative"): {
        "embed": (NORMAL, 0.02),
        "embed_proj/kernel": (NORMAL, 0.01),
        "layer1/attention/positions/distance/kernel": (NORMAL, 0.02),
        "layer1/attention/positions/u": (NORMAL, 0.02),
        "layer1/ffn1/kernel": (NORMAL, 0.02),
        "layer1/ffn1/bias": (UNIFORM, 0),
        "readout/bias": (UNIFORM, D**-0.5),
    },
    ("lstm", "none"): {
        "layer0/input/kernel": (UNIFORM, D**-0.5),
        "layer1/hidden_bias": (UNIFORM, D**-0.5),
        "readout/kernel": (UNIFORM, 0.1),
        "readout/bias": (UNIFORM, 0),
    },
}


@pytest.mark.parametrize(("kind", "pos"), INITIAL)
def test_initial_weights_follow_the_original(kind, pos):
    model = build(kind, pos, vocabulary=20, columns=60, d_model=D, d_ffn=F, max_length=20)
    params = flatten_dict(layout_of(model).to_tree(initial_parameters(model, 1)), sep="/")
    for name, (shape, scale) in INITIAL[kind, pos].items():
        deviation = scale if shape == NORMAL else scale / 3**0.5
        assert params[name].std() == pytest.approx(deviation, rel=2.5 / params[name].size ** 0.5), (
            name
        )
        assert (np.abs(params[name]).max() <= scale) == (shape == UNIFORM), name
    if kind != "lstm":
        query = params["layer0/attention/query/kernel"]
        are_copies = pos != "relative" and kind != "gpt2"
        assert (query == params["layer1/attention/query/kernel"]).all() == are_copies
        assert (query == params["layer0/attention/out/kernel"]).all() == (kind == "bare")
    assert (initial_parameters(model, 1) != initial_parameters(model, 2)).any()


@pytest.mark.parametrize("pos", ["sin", "relative"])
def test_attention_in_blocks_equals_the_kernel(pos):
    model, time = build("transformer", pos), softmax.LONGEST_AT_ONCE + 37
    rng = np.random.default_rng(0)
    tokens, targets = (
        rng.integers(3, size=(1, time), dtype=np.int32),
        np.ones((1, time, 2), np.uint8),
    )
    batch = Batch(tokens, np.array([time], np.int32), targets, np.ones((1, time), np.float32))
    xla, fused = (
        jax.jit(choose_engine(name, model, Sigmoids()).loss_and_gradient)(noise(model), (batch,))
        for name in ("xla", "fused")
    )
    for ours, theirs in zip(xla, fused, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("pos", ["none", "relative"])
def test_scoring_on_xla_needs_memory_linear_in_the_length(pos):
    model = build("transformer", pos, d_model=32, heads=4)

    def temporary_bytes(time):
        inputs = noise(model), np.zeros((1, time), np.int32), np.array([time], np.int32)
        compiled = evaluate.probabilities.jitted.lower(
            XlaEngine(model, Sigmoids()), *inputs
        ).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert temporary_bytes(10_000) < min(12 * temporary_bytes(1_000), 500e6)


@pytest.mark.parametrize(("kind", "pos"), PAPERS_KINDS)
def test_training_lowers_for_gpus_and_tpus(kind, pos):
    assert_lowers_for_accelerators(build(kind, pos, max_length=9))


def assert_lowers_for_accelerators(model):
    params = np.stack([noise(model)] * 4)
    tuning, seeds = Tuning(params[:, 0], clip=params[:, 0]), np.uint32(range(4))
    states = step.TrainState(
        params, {"nu": params}, tuning, params[:, 0], seeds, block_offset=np.int32(seeds)
    )
    weights = np.ones((5, 8, 9), np.float32)
    steps = Batch(
        np.int32(weights), np.int32(weights[..., 0]), np.ones((5, 8, 9, 2), np.uint8), weights
    )
    exported = jax.export.export(step.train_steps.jitted, platforms=("cuda", "tpu"))(
        XlaEngine(model, Sigmoids()), Optimizer(), (), states, (steps,), 0, 0, 5
    )
    program = exported.mlir_module()
    assert "stablehlo.while" in program and "callback" not in program
    products = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
