"""Both engines against numbers computed by the paper's own code."""

import re

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from jflt.engines.choice import choose_engine
from jflt.models.parameters import layout_of
from jflt.tasks.objectives import Sigmoids
from jflt.tasks.task import Batch
from jflt.training import evaluate
from jflt.training.optimizers import Optimizer, Tuning
from jflt.training.step import TrainState, train_steps
from tests.building import build

CASES = {
    "transformer_none": ("transformer", "none", 8, 2, 2),
    "transformer_sin": ("transformer", "sin", 8, 1, 1),
    "transformer_sin_d3": ("transformer", "sin", 3, 1, 1),
    "transformer_cos": ("transformer", "cos", 4, 1, 1),
    "transformer_learned": ("transformer", "learned", 8, 4, 1),
    "bare_none": ("bare", "none", 8, 2, 1),
    "bare_cos": ("bare", "cos", 8, 2, 2),
    "relative": ("transformer", "relative", 8, 2, 2),
    "lstm": ("lstm", "none", 8, 1, 2),
}
RENAMED = {
    r"/(query|key|value|out)/": r"/attention/\1/",
    r"/([uv])$": r"/attention/positions/\1",
    r"/position/": "/attention/positions/distance/",
    r"^pos_embed": "positions/table",
    r"hidden/": "hidden_",
}


def tensors(arrays, prefix):
    found = {}
    for key in (key for key in arrays if key.startswith(prefix)):
        name = key.removeprefix(prefix)
        for pattern, ours in RENAMED.items():
            name = re.sub(pattern, ours, name)
        found[name] = arrays[key]
    return found


@pytest.mark.slow
@pytest.mark.parametrize("engine_name", ["xla", "fused"])
@pytest.mark.parametrize("case", CASES)
def test_outputs_gradients_and_five_steps(reference, case, engine_name):
    arrays = dict(np.load(reference / "models" / f"{case}.npz"))
    kind, pos, d, heads, layers = CASES[case]
    sizes = {"d_model": d, "heads": heads, "layers": layers, "d_ffn": 2 * d, "max_length": 16}
    model = build(kind, vocabulary=4, columns=4, pos=pos, model_args={}, **sizes)
    engine, layout = choose_engine(engine_name, model, Sigmoids()), layout_of(model)
    initial = tensors(arrays, "param/")
    assert {name: value.shape for name, value in initial.items()} == layout.shapes
    params = layout.to_flat(unflatten_dict(initial, sep="/"))
    real = np.arange(12) < arrays["lengths"][:, None]
    batch = Batch(
        arrays["tokens"], arrays["lengths"], arrays["targets"].astype(np.uint8), np.float32(real)
    )

    probabilities = evaluate.probabilities(engine, params, batch.tokens, batch.lengths)
    np.testing.assert_allclose(probabilities[real], arrays["probs"][real], atol=1e-5, rtol=0)

    loss, gradient = jax.jit(engine.loss_and_gradient)(params, (batch,))
    assert loss == pytest.approx(arrays["loss"], abs=1e-5)
    expected = layout.to_flat(unflatten_dict(tensors(arrays, "grad/"), sep="/"))
    np.testing.assert_allclose(gradient, expected, atol=1e-6, rtol=0)

    state = TrainState(
        params,
        Optimizer().initial_state(params),
        Tuning(np.float32(0.005)),
        np.float32(0),
        np.uint32(0),
    )
    states, step = jax.tree.map(lambda x: x[None], (state, (batch,)))
    totals = []
    for number in range(5):
        states = train_steps(engine, Optimizer(), (), states, step, number, number, number + 1)
        totals.append(states.loss_sum[0])
    np.testing.assert_allclose(np.diff(totals, prepend=0), arrays["losses"], atol=1e-5, rtol=0)
    stepped = flatten_dict(layout.to_tree(np.asarray(states.params[0])), sep="/")
    for name, value in tensors(arrays, "stepped/").items():
        if not name.endswith("key/bias"):  # its true gradient is 0, so it follows rounding noise
            np.testing.assert_allclose(stepped[name], value, atol=1e-3, rtol=0, err_msg=name)
