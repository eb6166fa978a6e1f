"""Modules of Flax NNX and of PyTorch, in jflt's own loop."""

import dataclasses

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jflt
from jflt.models.parameters import initial_parameters, layout_of
from tests.building import experiment
from tests.conftest import finish, start_python

pytestmark = pytest.mark.slow

SMALL = {"train_size": 64, "test_size": 20, "train_lengths": "2-14", "bins": "2-14"}


@pytest.fixture(params=["nnx", "torch"])
def module(request):
    return pytest.importorskip(f"tests.foreign_{request.param}", exc_type=ImportError).Mean


def test_it_resumes_exactly_with_dropout_and_predicts_as_a_naive_loop(module, tmp_path):
    config = jflt.Config("dyck-1", model=module, model_args="rate=0.3", seeds="0-1", **SMALL)
    runs = [
        jflt.train(dataclasses.replace(config, epochs=epochs, out=tmp_path / name))
        for name, epochs in (("whole", 4), ("parts", 2), ("parts", 4))
    ]
    assert runs[0].result["members"] == runs[2].result["members"]
    first, second = (member["train_loss"] for member in runs[0].result["members"])
    assert first != second and first[-1] < first[0]
    run = jflt.restore(tmp_path / "whole", model=module)
    p = flatten_dict(run.params(), sep="/")
    embed = p.get("embed/embedding", p.get("embed/weight"))

    def linear(n, x):
        kernel = p[f"stack/{n}/kernel"] if f"stack/{n}/kernel" in p else p[f"stack/{n}/weight"].T
        return x @ kernel + p[f"stack/{n}/bias"]

    means = [embed[[0, 0, 1][:end]].mean(axis=0) for end in (1, 2, 3)]
    logits = np.array([linear(1, np.maximum(linear(0, mean), 0)) for mean in means])
    np.testing.assert_allclose(run.predict(["(()"])[0], 1 / (1 + np.exp(-logits)), atol=1e-5)
    assert (3, 8) in {array.shape for array in run.activations("(()").values()}


def test_it_gets_the_checks_and_the_errors_of_any_other(module):
    with pytest.raises(jflt.UsageError, match="is not causal"):
        experiment("dyck-1", model=module, model_args="ahead=true", **SMALL).engine()
    with pytest.raises(jflt.UsageError, match="rate must be a number"):
        jflt.Config("dyck-1", model=module, model_args="rate=high")
    assert experiment("dyck-1", model=module, params=700).config.d_model == 24


def test_the_gradient_through_pytorch_is_its_own():
    torch, foreign = pytest.importorskip("torch"), pytest.importorskip("tests.foreign_torch")
    resolved = experiment("dyck-1", model=foreign.Mean, **SMALL)
    batch, layout = resolved.task.encode([(0, 0, 1, 1), (0, 1)]), layout_of(resolved.module())
    params = initial_parameters(resolved.module(), 3)
    loss, gradient = jax.jit(resolved.engine().loss_and_gradient)(params, [batch])
    plain, named = foreign.Mean(2, 2), flatten_dict(layout.to_tree(params.copy()), sep=".")
    plain.load_state_dict({name: torch.tensor(weights) for name, weights in named.items()})
    errors = plain(torch.tensor(batch.tokens), None, train=True).sigmoid() - torch.tensor(
        batch.targets
    )
    (wanted := (errors**2)[torch.tensor(batch.weights) > 0].mean()).backward()
    assert loss == pytest.approx(wanted.item(), rel=1e-5) and resolved.engine().name == "torch"
    for name, found in flatten_dict(layout.to_tree(gradient), sep=".").items():
        np.testing.assert_allclose(found, plain.get_parameter(name).grad, atol=1e-6)
    with pytest.raises(jflt.UsageError, match="give the class Mean"):
        jflt.Config("dyck-1", model=plain)


def test_pytorch_trains_on_a_single_core(tmp_path):
    pytest.importorskip("torch")
    code = f"""if True:
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import jflt, tests.foreign_torch as foreign
        sizes = dict(train_size=200, test_size=200, d_model=200, epochs=1)
        jflt.train(jflt.Config("dyck-1", model=foreign.Mean, out={str(tmp_path)!r}, **sizes))"""
    finish(start_python("-c", code))


def test_it_enters_a_comparison_with_its_counterexamples(module, tmp_path, cli):
    settings = "".join(f"{name} = {value!r}\n" for name, value in (SMALL | {"epochs": 1}).items())
    suite = f'version = 1\n[settings]\n{settings}[[tasks]]\nlang = "parity"\ntask = "state"\n'
    (tmp_path / "suite.toml").write_text(suite)
    found = jflt.bench(module, suite="suite.toml", out="sweep")
    (row,) = found["rows"]
    (folder,) = (tmp_path / "sweep").glob("parity*")
    text = row["evidence"]["counterexample"]["prefix"]
    *_, said = jflt.restore(folder, model=module).predict([text])[0]
    assert row["evidence"]["verdict"] == "refuted"
    assert np.flatnonzero(said > 0.5).tolist() != [text.count("1") % 2]

    name = f"{module.__module__}:Mean"
    assert cli("eval", "--run=sweep", "--bins=15-20", f"--model={name}")[0] == 0
    with pytest.raises(jflt.UsageError, match=f"again with --model={name}"):
        jflt.train(jflt.Config("parity", task="state", init_from=folder, **SMALL))
