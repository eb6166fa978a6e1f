"""How today's recurrent models start, which of their weights decay, and what they are used for."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jflt
from jflt.models.parameters import initial_parameters, layout_of
from jflt.models.weight_decay import exempt_from_decay
from tests.building import build, experiment
from tests.conftest import TINY_FLAGS
from tests.models.modern_rnns import naive

KINDS = list(naive.MODELS)


def initial(kind):
    model = build(kind, vocabulary=20, d_model=64, heads=8, d_ffn=None)
    return flatten_dict(layout_of(model).to_tree(initial_parameters(model, 0)), sep="/")


def assert_fills(values, low, high):
    """The values lie in the range, and cover more than half of it."""
    assert low <= values.min() and values.max() <= high and np.ptp(values) > (high - low) / 2


def of_both_layers(params, name):
    return np.stack([params[f"layer{number}/{name}"] for number in (0, 1)])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mamba", "mamba2", "mamba3", "gated-deltanet"])
def test_step_sizes_and_decay_rates_start_in_the_authors_ranges(kind):
    params = initial(kind)
    assert_fills(np.log10(naive.softplus(of_both_layers(params, "step_bias"))), -3, -1)
    if kind == "mamba":
        np.testing.assert_allclose(np.exp(params["layer1/A_log"]), [range(1, 17)] * 128, rtol=1e-5)
    elif kind != "mamba3":
        assert_fills(np.exp(of_both_layers(params, "A_log")), 1 if kind == "mamba2" else 0, 16)
    if kind != "gated-deltanet":
        assert (of_both_layers(params, "D") == 1).all()
        bound = (128 * (4 if kind == "mamba3" else 2)) ** -0.5
        assert np.abs(params["layer0/out/kernel"]).max() == pytest.approx(bound, rel=0.01)


@pytest.mark.slow
def test_the_xlstms_forget_biases():
    matrix, scalar = initial("mlstm"), initial("slstm")
    np.testing.assert_allclose(matrix["layer1/forget_bias"], 3 + 3 * np.arange(8) / 7, rtol=1e-6)
    assert not matrix["layer0/gates/kernel"].any() and not scalar["layer0/hidden_kernel"].any()
    for layer, power in enumerate((0.3, 1.6)):
        inputs, forget, *others = np.split(scalar[f"layer{layer}/bias"], 4, axis=1)
        np.testing.assert_allclose(forget, [5 - 12 * (np.arange(8) / 7) ** power] * 8, atol=1e-5)
        assert not np.any([inputs, *others])


@pytest.mark.slow
def test_rwkv7_starts_with_silent_blocks_and_a_spread_of_decays():
    params = initial("rwkv7")
    for name in ("out/kernel", "ffn2/kernel", "decay_down", "gate_down", "rate_down"):
        assert not of_both_layers(params, name).any()
    for layer, power in enumerate((1, 2)):
        zeta = (np.arange(64) % 8 - 3.5) / 3.5
        expected = -5.5 + 6 * (np.arange(64) / 63) ** power + 2.5 * zeta * np.abs(zeta)
        np.testing.assert_allclose(params[f"layer{layer}/decay_bias"], expected, atol=1e-5)
    key = params["layer0/key/kernel"]
    np.testing.assert_allclose(key @ key.T, 0.01 * np.eye(64), atol=1e-6)
    assert_fills(params["embed"], -1e-4, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_only_embeddings_and_kernels_decay(kind):
    model = build(kind)
    names = set(layout_of(model).shapes)
    matrices = {name for name in names if name.endswith(("embed", "kernel"))}
    assert exempt_from_decay(model) == names - matrices


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_small_budget_of_parameters_is_met(kind):
    model = experiment("parity", model=kind, params=5_000, layers=2, heads=2).module()
    assert 3_750 < layout_of(model).size < 6_250


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("width", "heads"), [(3, 3), (256, 4)])
def test_activations_have_features_first_at_any_width(kind, width, heads):
    model = build(kind, d_model=width, heads=heads, layers=1, d_ffn=None)
    layout, tokens = layout_of(model), np.zeros((2, 5), np.int32)
    variables = layout.variables(np.zeros(layout.size, np.float32))
    sown = jax.eval_shape(model.activations, variables, tokens, np.array([5, 1]))
    assert sown["layer0/output"].shape == sown["layer0/attention_output"].shape == (width, 2, 5)
    assert "layer0/hidden" in sown and all(x.shape[1:] == (2, 5) for x in sown.values())


@pytest.mark.slow
def test_a_transduction_is_learned_and_decoded(tmp_path):
    """The first symbol is beyond the convolution's reach, so only the state can carry it.

    A model this small stays at chance for some hundreds of steps, and with some seeds for longer.
    So four seeds train, and the best on validation answers.
    """
    task = jflt.transduction("ab", "ab", lambda tokens: tokens[:1])
    sizes = {"train_lengths": "6-10", "bins": "6-10", "test_size": 100, "d_model": 16}
    sizes |= {"steps": 1_000, "eval_every": 100, "seeds": "0-3"}
    run = jflt.train(jflt.Config(task, model="mamba2", optimizer="adam", out=tmp_path, **sizes))
    assert run.generate(["abbbbbb", "baaaaaaa"], member=run.best_member()) == [("a",), ("b",)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model=mamba3 --model_args=state_size=3", "state_size must lie between 4"),
        ("--model=gla --model_args=negative_eigenvalues=true", "has no option negative_eigen"),
        ("--model=mlstm --heads=3", "heads (3) must divide d_model (4)"),
    ],
)
def test_impossible_settings_are_refused(cli, flags, message):
    status, _, err = cli(*TINY_FLAGS, *flags.split())
    assert status == 2 and message in err


def test_mamba3_keeps_parity_if_each_one_turns_its_state_by_half_a_turn():
    sizes = {"d_model": 4, "heads": 1, "layers": 1, "bos": True}
    model = experiment("parity", task="state", model="mamba3", **sizes).module()
    layout = layout_of(model)
    params = jax.tree.map(np.array, layout.to_tree(np.zeros(layout.size, np.float32)))
    layer, (one, start, answer) = params["layer0"], (1, 2, 3)
    gate, x, rate, share, speed = 0, 8, 49, 50, 51  # columns of the input projection
    params["embed"][:] = np.eye(3, 4)
    layer["norm1"]["scale"][:] = params["final_norm"]["scale"][:] = 1
    layer["input"]["kernel"][:, [gate, rate, share]] = 5, -1e6, 20
    layer["input"]["kernel"][start, x] = 1  # Only the start symbol writes to the state.
    layer["input"]["kernel"][one, speed] = 20
    layer["step_bias"][:] = np.log(np.e - 1)  # Every step is then 1.
    layer["key_bias"][0, 0] = layer["query_bias"][0, 0] = layer["out"]["kernel"][0, answer] = 1
    params["readout"]["kernel"][answer] = 1, -1

    bits = np.random.default_rng(0).integers(2, size=(4, 2_000))
    tokens = np.pad(bits, ((0, 0), (1, 0)), constant_values=start)
    logits = jax.jit(model.apply, static_argnames="train")(
        {"params": params}, tokens, np.full(4, 2_001), train=False
    )
    np.testing.assert_array_equal(logits.argmax(-1)[:, 1:], bits.cumsum(axis=1) % 2)
