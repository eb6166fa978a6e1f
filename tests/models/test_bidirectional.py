"""The bidirectional LSTM, against PyTorch's."""

import jax
import numpy as np
import pytest

import jflt
from jflt.models.parameters import layout_of
from jflt.tasks.rows import Visibility
from tests.building import build, experiment, noise

TOKENS = np.random.default_rng(0).integers(3, size=(3, 7), dtype=np.int32)
LENGTHS = np.array([7, 4, 1], np.int32)


@pytest.mark.slow
@pytest.mark.parametrize("needs", [Visibility.BOTH_SIDES, Visibility.WHOLE_INPUT])
def test_it_equals_pytorchs_on_each_row_without_its_padding(needs):
    torch = pytest.importorskip("torch")
    model = build("bilstm", needs=needs)
    params = layout_of(model).to_tree(noise(model))
    theirs, weights = torch.nn.LSTM(3, 6, num_layers=2, bidirectional=True), {}
    for number in range(2):
        for direction, suffix in (("forward", ""), ("backward", "_reverse")):
            layer = params[f"{direction}{number}"]
            arrays = {"weight_ih": layer["input"]["kernel"].T, "bias_ih": layer["input"]["bias"]}
            arrays |= {"weight_hh": layer["hidden_kernel"].T, "bias_hh": layer["hidden_bias"]}
            weights |= {f"{name}_l{number}{suffix}": torch.tensor(x) for name, x in arrays.items()}
    theirs.load_state_dict(weights)

    apply = jax.jit(lambda tree: model.apply({"params": tree}, TOKENS, LENGTHS, train=False))
    for found, tokens, length in zip(np.asarray(apply(params)), TOKENS, LENGTHS, strict=True):
        with torch.no_grad():
            states, (final, _) = theirs(torch.eye(3)[tokens[:length].tolist()])
        if needs is Visibility.WHOLE_INPUT:  # A classifier reads both directions' final states.
            states = final[-2:].reshape(1, -1)
        expected = states.numpy() @ params["readout"]["kernel"] + params["readout"]["bias"]
        np.testing.assert_allclose(found[length - len(expected) : length], expected, atol=1e-5)


@pytest.mark.parametrize("lang", ["parity", "chomsky-reverse-string"])
def test_it_is_refused_where_it_would_see_the_answer(lang):
    with pytest.raises(jflt.UsageError, match="sees the whole string"):
        experiment(lang, model="bilstm")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lang", "settings"),
    [("tomita-4", {"task": "classify"}), ("chomsky-reverse-string", {"answer": "slots"})],
)
def test_it_learns_to_classify_and_to_answer_in_slots(lang, settings, tmp_path):
    sizes = {"train_lengths": "3-5", "bins": "3-5", "test_size": 30, "d_model": 16, "layers": 1}
    recipe = {"steps": 600, "eval_every": 300, "optimizer": "adam", "lr": 0.01}
    config = jflt.Config(lang, model="bilstm", out=tmp_path, **settings | sizes | recipe)
    assert jflt.train(config).result["members"][0]["selected"][0] >= 0.9
