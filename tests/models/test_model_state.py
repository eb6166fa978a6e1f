"""Each member of a custom model keeps its own buffers and variables, and they are stored."""

import dataclasses
import json
import shutil

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jflt
from jflt.data.buckets import bucket_steps
from jflt.models.custom.flax_state import pack, unpack
from jflt.models.parameters import initial_weights, layout_of
from jflt.training.selection import Selection
from tests.building import experiment
from tests.conftest import ROOT

pytestmark = pytest.mark.slow

SMALL = {"train_size": 32, "batch_size": 16, "test_size": 8, "train_lengths": "2-12"}
SMALL |= {"bins": "2-12", "optimizer": "adam"}
STORED = ROOT / "tests" / "fixtures" / "without-state"


class Running(nn.Module):
    """Its own variables change in training, and so do those of Flax's spectral norm."""

    vocabulary: int
    columns: int

    @nn.compact
    def __call__(self, tokens, lengths, *, train):
        mean = self.variable("moving", "mean", jnp.zeros, (1, 1, 4))
        steps = self.variable("moving", "steps", lambda: jnp.array(2**30))
        x = jnp.tanh(nn.Embed(self.vocabulary, 4, name="embed")(tokens).cumsum(axis=1))
        logits = nn.SpectralNorm(nn.Dense(self.columns))(x - mean.value, update_stats=train)
        if train:
            mean.value = (mean.value + x.mean((0, 1), keepdims=True)) / 2
            steps.value += 1
        return logits


def from_file(library, name="Running"):
    return getattr(pytest.importorskip(f"tests.stateful_{library}", exc_type=ImportError), name)


@pytest.fixture(scope="module", params=["linen", "nnx", "torch"])
def trained(request, tmp_path_factory):
    """Gives the settings of a run with two members, and the run."""
    module = Running if request.param == "linen" else from_file(request.param)
    settings = {"model": module, "seeds": "0-1", "lr": 0.3, "epochs": 6} | SMALL
    settings |= {"optimizer": "adamw", "clip": 0.5, "out": tmp_path_factory.mktemp("state")}
    return settings, jflt.train(jflt.Config("dyck-1", **settings))


def state_of(run, member=0, weights="final"):
    flat = run.flat_params(member, weights)[run.layout.size :]
    named = flatten_dict(run.layout.state.to_tree(flat))
    return {path[-1]: value for path, value in named.items()}


def steps_of(run, member=0, weights="final"):
    """The counters start at a large power of two, so their lowest 16 bits count the steps."""
    return state_of(run, member, weights)["steps"][0]


def test_a_restored_run_gives_its_stored_scores_however_often_it_is_evaluated(trained):
    settings, first = trained
    run = jflt.restore(first.folder, model=settings["model"])
    for weights in ("selected", "final", "selected"):
        for record in run.evaluate(weights=weights):
            stored = run.result["members"][record["member"]]["scores"][weights][record["split"]]
            assert record["loss"] == pytest.approx(stored["loss"], rel=1e-4)


def test_selected_weights_come_with_the_state_of_their_epoch(trained, tmp_path, monkeypatch):
    settings, run = trained
    assert steps_of(run, 1, "selected") == 2 * run.members[1].selected_epoch
    monkeypatch.setattr(Selection, "merit", lambda self, scores: (0,))  # The first epoch wins ties.
    run = jflt.train(jflt.Config("dyck-1", **settings | {"out": tmp_path}))
    assert (steps_of(run, 1, "selected"), steps_of(run, 1, "final")) == (2, 12)


def test_state_is_no_parameter_and_a_large_constant_is_not_stored(trained):
    _, run = trained
    sizes = [leaf.size for leaf in jax.tree.leaves(run.params())]

    assert run.result["members"][0]["params"] == sum(sizes) == 2 * 4 + 4 * 2 + 2
    assert "mask" not in state_of(run)


def test_a_resumed_run_equals_one_that_never_stopped(trained, tmp_path):
    settings, whole = trained
    for epochs in (3, 6):
        run = jflt.train(jflt.Config("dyck-1", **settings | {"epochs": epochs, "out": tmp_path}))
    assert run.result["members"] == whole.result["members"]
    np.testing.assert_equal(state_of(run, 1), state_of(whole, 1))


def test_a_member_does_not_depend_on_the_others(trained, tmp_path):
    settings, both = trained
    alone = jflt.train(jflt.Config("dyck-1", **settings | {"seeds": 1, "out": tmp_path}))
    np.testing.assert_allclose(state_of(alone)["mean"], state_of(both, 1)["mean"], atol=1e-3)
    assert not np.allclose(state_of(both, 0)["mean"], state_of(both, 1)["mean"], atol=1e-2)


def test_fine_tuning_carries_the_state(trained, tmp_path):
    settings, source = trained
    changes = {"init_from": source.folder, "init_member": 1, "epochs": 1, "out": tmp_path}
    run = jflt.train(jflt.Config("dyck-1", **settings | changes))
    assert steps_of(run) == steps_of(source, 1, "selected") + 2


def test_the_activations_of_a_linen_module_use_the_members_state(tmp_path):
    run = jflt.train(jflt.Config("dyck-1", model=Running, epochs=1, out=tmp_path, **SMALL))
    logits = run.activations("(()")["SpectralNorm_0/output"]
    np.testing.assert_allclose(jax.nn.sigmoid(logits), run.predict(["(()"])[0], atol=1e-6)


def test_flax_state_of_any_type_is_packed_without_loss():
    values = {
        "integers": jnp.array([-1, 2**31 - 1, 2**24 + 1]),
        "flags": jnp.array([True, False]),
        "half": jnp.array(-jnp.inf, jnp.bfloat16),
        "complex": jnp.array([1 + 2j]),
        "key": jax.random.key(7),
    }
    kinds = jax.eval_shape(lambda: values)
    for name, found in unpack(pack(values, kinds), kinds).items():
        assert found.dtype == values[name].dtype and (found == values[name]).all()


@pytest.mark.parametrize(("library", "name"), [("torch", "Frozen"), ("nnx", "Running")])
def test_what_is_random_and_not_trained_follows_the_seed(library, name):
    model = experiment("dyck-1", model=from_file(library, name), **SMALL).module()
    layout = layout_of(model)
    one, other = (
        flatten_dict(layout.state.to_tree(initial_weights(model, seed)[layout.size :]), sep="/")
        for seed in (0, 1)
    )
    differ = {name for name in one if not np.array_equal(one[name], other[name])}
    assert differ == ({"mixing", "embed/weight"} if library == "torch" else {"mixing"})
    assert "mask" not in one


def test_an_nnx_weight_from_the_default_stream_follows_the_seed():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Table(nnx.Module):
        def __init__(self, vocabulary, columns, *, rngs):
            self.rows = nnx.Param(jax.random.normal(rngs(), (vocabulary, columns)))

        def __call__(self, tokens, lengths, *, train):
            return self.rows[tokens]

    model = experiment("dyck-1", model=Table, **SMALL).module()
    assert (initial_weights(model, 0) != initial_weights(model, 1)).all()


def torch_module(build, step):
    """Makes a small module. `build` adds to its constructor, and `step` to its forward pass."""
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def __init__(self, vocabulary, columns):
            super().__init__()
            self.embed = torch.nn.Embedding(vocabulary, 4)
            self.cell = torch.nn.GRU(4, 4, batch_first=True)
            self.out = torch.nn.Linear(4, columns)
            build(torch, self)

        def forward(self, tokens, lengths, *, train):
            return self.out(step(torch, self, self.cell(self.embed(tokens))[0]))

    return Net


def with_everything(torch, net):
    net.out = torch.nn.utils.spectral_norm(net.out)
    net.inner = torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(4, 4))
    net.cell.requires_grad_(False)
    net.register_buffer("late", torch.zeros(4, dtype=torch.float64))
    net.register_buffer("table", torch.zeros(2, 1), persistent=False)
    net.register_buffer("filled", torch.zeros(4096, 1), persistent=False)
    net.plain, net.calls, net.cached, net.filled_to, net.masks = torch.zeros(4), 0, 2, 0, {}


def use_everything(torch, net, x):
    time = x.shape[1]
    if time > net.cached or not net.table.any():
        net.cached, net.table = time, torch.arange(max(time, 2))[:, None].cos()
    if time > net.filled_to:
        net.filled_to, net.filled[:time] = time, torch.arange(time)[:, None].sin()
    mask = net.masks.setdefault(time, torch.ones(time, time).tril())
    y = net.inner(mask @ x + net.table[:time] + net.filled[:time] - net.plain + net.late.float())
    if net.training:
        net.calls += 1
        net.plain = (net.plain + x.detach().mean((0, 1))) / 2
        if net.calls > 5:
            net.late += 0.1
    net.last = y.detach()
    return y


def test_training_with_state_and_caches_equals_a_plain_loop_in_pytorch(tmp_path):
    torch, module = pytest.importorskip("torch"), torch_module(with_everything, use_everything)
    settings = SMALL | {"batch_size": 32, "optimizer": "sgd", "lr": 0.5, "epochs": 8, "seeds": 3}
    run = jflt.train(jflt.Config("dyck-1", model=module, out=tmp_path, **settings))
    assert not {"table", "filled", "weight", "cached", "last"} & state_of(run).keys()

    resolved = experiment("dyck-1", model=module, **settings)
    layout, first = layout_of(resolved.module()), initial_weights(resolved.module(), 3)
    named = flatten_dict(layout.to_tree(first), sep=".")
    named |= flatten_dict(layout.state.to_tree(first[layout.size :]), sep=".")
    plain = module(2, 2)
    for name, tensor in plain.state_dict().items():
        if name != "late":
            tensor.copy_(torch.tensor(named[name]))
    # The rows are those that jflt trains on, in which strings share their prefixes.
    source = resolved.recipe.source(resolved.dataset())
    (batch,) = jax.tree.map(lambda array: torch.tensor(array[0]), bucket_steps(source.block(0), 1))
    optimizer = torch.optim.SGD([p for p in plain.parameters() if p.requires_grad], lr=0.5)
    for _ in range(8):
        optimizer.zero_grad()
        errors = (plain(batch.tokens, None, train=True).sigmoid() - batch.targets) ** 2
        ((errors.mean(-1) * batch.weights).sum() / batch.weights.sum()).backward()
        optimizer.step()
    wanted = plain.eval()(torch.tensor([[0, 0, 1, 0, 1, 1]]), None, train=False).sigmoid()
    found = run.predict(["(()())"], weights="final")[0]
    np.testing.assert_allclose(found, wanted.detach()[0], atol=1e-5)


def grows(torch, net, x):
    y = x - net.seen.mean(0)
    if net.training:
        net.seen = torch.cat([net.seen, x.detach().mean((0, 1))[None]])
    return y


def made_late(torch, net, x):
    y = x - getattr(net, "mean", 0)
    net.mean = x.detach().mean((0, 1))
    return y


def in_numpy(torch, net, x):
    net.count[...] += 1
    return x + float(net.count)


@pytest.mark.parametrize(
    ("build", "step", "cause"),
    [
        (lambda torch, net: net.register_buffer("seen", torch.zeros(1, 4)), grows, "in seen"),
        (lambda torch, net: None, made_late, "in mean"),
        (lambda torch, net: setattr(net, "count", np.zeros(())), in_numpy, "a helper object"),
    ],
)
def test_pytorch_state_that_cannot_be_stored_is_refused(build, step, cause):
    with pytest.raises(jflt.UsageError, match=f"cannot store, probably .*{cause}"):
        experiment("dyck-1", model=torch_module(build, step), **SMALL).engine()


def test_a_large_buffer_that_changes_only_late_is_refused_then(tmp_path):
    def build(torch, net):
        net.register_buffer("codes", torch.zeros(4096))
        net.calls = 0

    def step(torch, net, x):
        net.calls += net.training
        if net.calls > 6:
            net.codes.data += 1
        return x + net.codes[:4]

    with pytest.raises(jflt.UsageError, match="changed codes"):
        jflt.train(jflt.Config("dyck-1", model=torch_module(build, step), out=tmp_path, **SMALL))


def test_an_nnx_cache_works_and_growing_state_is_refused():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Net(nnx.Module):
        def __init__(self, vocabulary, columns, grows=False, *, rngs):
            self.embed = nnx.Embed(vocabulary, columns, rngs=rngs)
            self.dropout = nnx.Dropout(0.2, rngs=rngs)
            self.table, self.grows = nnx.Variable(jnp.zeros(1)), grows

        def __call__(self, tokens, lengths, *, train):
            old, time = self.table[...], tokens.shape[1]
            if self.grows:
                self.table.set_value(jnp.append(old, 1))
                return self.embed(tokens) + old.sum()
            if len(old) < time:
                self.table.set_value(jnp.sin(jnp.arange(time)))
            return self.dropout(self.embed(tokens)) + self.table[...][None, :time, None]

    assert layout_of(experiment("dyck-1", model=Net, **SMALL).engine().model).state is None
    with pytest.raises(jflt.UsageError, match="cannot store, probably in table"):
        experiment("dyck-1", model=Net, model_args="grows=true", **SMALL).engine()


@pytest.mark.parametrize("name", ["torch-frozen", "torch-running", "nnx-running"])
def test_a_run_that_was_stored_without_state_predicts_as_it_did_and_resumes(name, tmp_path):
    """An earlier release made the folders, and computed what expected.json holds."""
    library, kind = name.split("-")
    module, folder = (
        from_file(library, kind.title()),
        shutil.copytree(STORED / name, tmp_path / name),
    )
    config = jflt.Config("dyck-1", model=module, seeds="0-1", epochs=4, out=folder, **SMALL)
    # A fingerprint depends on the version of Python, which is not the subject here.
    header = json.loads((folder / "config.json").read_text())
    fingerprint = experiment("dyck-1", model=module).model.spec.fingerprint_in_format_1
    header["model"]["fingerprint"] = header["identity"]["model"] = fingerprint
    (folder / "config.json").write_text(json.dumps(header))
    expected = json.loads((STORED / "expected.json").read_text())[name]

    old = jflt.restore(folder, model=module)
    found = [old.predict(["(()())"], member)[0] for member in (0, 1)]
    np.testing.assert_allclose(found, expected["predictions"], atol=1e-6)
    tuned = dataclasses.replace(config, init_from=folder, epochs=1, out=tmp_path / "tuned")
    assert jflt.train(tuned).result["members"][0]["status"] == "done"

    jflt.train(dataclasses.replace(config, epochs=3))
    run = jflt.train(config)
    if name == "torch-running":  # The release lost these buffers, and from here on they are kept.
        assert steps_of(run) == 4
    else:
        losses = [member["train_loss"] for member in run.result["members"]]
        np.testing.assert_allclose(losses, expected["train_loss_of_four_epochs"], rtol=1e-5)
