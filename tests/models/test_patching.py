"""Patches of built-in and custom models, on random weights, against independent results."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jflt
from jflt.models.architectures.editing import EditingModel
from jflt.models.catalogue import MODELS
from jflt.models.parameters import layout_of
from tests.building import network

SMALL = {"train_lengths": "2-6", "bins": "2-6"}
WORDS = [(0, 1, 1, 0, 1), (1, 0), (1, 1, 0, 0, 0, 1)]
REVERSAL = "chomsky-reverse-string"
TASKS = {
    "encoder": {"task": "classify"},
    **{name: {"task": "classify"} for name in ("bilstm", "albert")},
    **{name: {"lang": REVERSAL} for name in ("encoder-decoder", "seq2seq", "convs2s")},
    **{name: {"lang": REVERSAL} for name in ("insertion", "levenshtein")},
}
VARIANTS = [
    {"model": "encoder", "task": "permuted"},
    {"model": "seq2seq", "lang": REVERSAL, "model_args": "attention=true"},
    {"model": "transformer", "lang": REVERSAL},
]


def small(lang="parity", **settings):
    return network(lang, engine="xla", **SMALL | {"d_model": 8, "layers": 1} | settings)


def patchable(net):
    with pytest.raises(jflt.UsageError, match="no activation 'nothing'") as refusal:
        net.with_patch({"nothing": abs}).predict(WORDS)
    return str(refusal.value).partition("These can be patched: ")[2].rstrip(".").split(", ")


def outputs(net, patch=None, words=WORDS):
    patched = net.with_patch(patch or {})
    if isinstance(net.model, EditingModel):  # Its answers may change in length, or be empty.
        return np.concatenate([judged.losses for judged in patched.judge(words)])
    return np.concatenate(patched.predict(words))


def same(x):
    return x


def damped(x):
    """No norm undoes this, as it scales each position and each feature by another factor."""
    return x * np.random.default_rng(0).uniform(0, 0.5, x.shape[1:])


def check_each_name(net):
    """Names the same activations in every patch, so that they share one compiled program."""
    identity, plain = dict.fromkeys(patchable(net), same), outputs(net)
    np.testing.assert_allclose(outputs(net, identity), plain, atol=1e-5)
    for name in identity:
        assert np.abs(outputs(net, identity | {name: damped}) - plain).max() > 1e-5, name
    return set(identity)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [*({"model": name} | TASKS.get(name, {}) for name in MODELS), *VARIANTS],
    ids=lambda settings: "-".join(settings.values()),
)
def test_the_identity_changes_nothing_and_every_name_can_change_the_output(settings):
    check_each_name(small(**settings))


def without_weights(net, edit):
    edit(tree := net.tree())
    return dataclasses.replace(net, params=layout_of(net.model).to_flat(tree))


def zero_second_head(x):
    x[..., 4:] = 0
    return x


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "name", "path"),
    [
        ({}, "layer0/values", "layer0/attention"),
        ({"model": "looped"}, "layer0/head_outputs", "layer0/attention"),
        (VARIANTS[0], "layer0/head_outputs", "layer0/attention"),
        (
            {"model": "encoder-decoder", "lang": REVERSAL},
            "decoder/layer0/cross_head_outputs",
            "decoder/layer0/cross_attention",
        ),
    ],
)
def test_zeroing_a_head_equals_zeroing_its_output_weights(settings, name, path):
    def edit(tree):
        for part in path.split("/"):
            tree = tree[part]
        tree["out"]["kernel"][4:] = 0

    net = small(heads=2, **settings)
    found = outputs(net, {name: zero_second_head})
    np.testing.assert_allclose(found, outputs(without_weights(net, edit)), atol=1e-5)
    assert np.abs(found - outputs(net)).max() > 1e-3


def check_patching_from_other_strings(net, name, tolerance=1e-5):
    """The strings are not in order of length, and each row must still be its own string's."""
    others = [tuple(1 - symbol for symbol in word) for word in WORDS]
    donors = [named[name] for named in net.activations(others)]

    def from_others(x):
        assert x.shape[:2] == (len(WORDS), max(map(len, donors)))
        for row, donor in enumerate(donors):
            x[row, : len(donor)] = donor
        return x

    expected = outputs(net, words=others)
    np.testing.assert_allclose(outputs(net, {name: from_others}), expected, atol=tolerance)
    assert np.abs(outputs(net) - expected).max() > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"layers": 2, "bos": True}, "layer1/output"),
        ({"model": "lstm"}, "layer0/hidden"),
        ({"model": "encoder-decoder", "lang": REVERSAL}, "encoder/layer0/output"),
        ({"model": "encoder-decoder", "lang": REVERSAL}, "decoder/layer0/output"),
    ],
)
def test_the_last_layer_from_other_strings_gives_their_outputs(settings, name):
    check_patching_from_other_strings(small(**settings), name)


@pytest.mark.slow
def test_a_patched_state_is_what_the_next_step_starts_from():
    net = small(model="rnn")
    layer, readout = net.tree()["layer0"], net.tree()["readout"]
    word, hidden, expected = (0, 1, 1, 0, 1, 0, 0, 1), np.zeros(8), []
    for symbol in word:
        drive = layer["input"]["kernel"][symbol] + layer["input"]["bias"] + layer["hidden_bias"]
        hidden = 0.5 - np.tanh(drive + hidden @ layer["hidden_kernel"])
        expected.append(1 / (1 + np.exp(-(hidden @ readout["kernel"] + readout["bias"]))))
    # The function uses JAX, from within the program that JAX is running.
    patch = {"layer0/hidden": lambda x: jnp.subtract(0.5, x)}
    np.testing.assert_allclose(outputs(net, patch, [word]), expected, atol=1e-5)


class LinenBlock(nn.Module):
    @nn.compact
    def __call__(self, x):
        nn.Dense(3, name="unused")(x)
        return None, x + nn.Dense(8, name="inner")(jnp.cumsum(x, axis=-2) / 4)


class InLinen(nn.Module):
    vocabulary: int
    columns: int

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(self.vocabulary, 8, name="embed")(tokens)
        return nn.Dense(self.columns, name="head")(LinenBlock(name="block")(x)[1])


class ForOneString(nn.Module):
    d_model: int

    @nn.compact
    def __call__(self, x):
        _, _ = x.shape
        return LinenBlock(name="block")(x)[1]


class NnxBlock(nnx.Module):
    def __init__(self, rngs):
        self.inner, self.unused = nnx.Linear(8, 8, rngs=rngs), nnx.Linear(8, 3, rngs=rngs)

    def __call__(self, x):
        self.unused(x)
        return x + self.inner(jnp.cumsum(x, axis=1) / 4), None


class InNnx(nnx.Module):
    def __init__(self, vocabulary, columns, *, rngs):
        self.embed, self.block = nnx.Embed(vocabulary, 8, rngs=rngs), NnxBlock(rngs)
        self.head = nnx.Linear(8, columns, rngs=rngs)

    def __call__(self, tokens):
        return self.head(self.block(self.embed(tokens))[0])


def in_pytorch():
    """Its block has time first, and it wants its longest rows first."""
    torch = pytest.importorskip("torch")

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.unused = torch.nn.Linear(8, 8), torch.nn.Linear(8, 4)

        def forward(self, x):
            self.unused(x)
            return {"states": x + self.inner(x.cumsum(0) / 4)}

    class InPytorch(torch.nn.Module):
        def __init__(self, vocabulary, columns):
            super().__init__()
            self.embed, self.block = torch.nn.Embedding(vocabulary, 8), Block()
            self.head = torch.nn.Linear(8, columns)

        def forward(self, tokens, lengths):
            packed = torch.nn.utils.rnn.pack_padded_sequence(self.embed(tokens), lengths, True)
            x, _ = torch.nn.utils.rnn.pad_packed_sequence(packed)
            return self.head(self.block(x)["states"].transpose(0, 1))

    return InPytorch


@pytest.mark.slow
@pytest.mark.parametrize("model", [InLinen, ForOneString, InNnx, "pytorch"])
def test_nested_submodules_of_a_custom_model(model):
    net = small(model=in_pytorch() if model == "pytorch" else model)
    assert {"block/output", "block/inner/output"} <= set(patchable(net))
    check_patching_from_other_strings(net, "block/output")

    def edit(tree):
        for weights in tree["block"]["inner"].values():
            weights[...] = 0

    found = outputs(net, {"block/inner/output": np.zeros_like})
    np.testing.assert_allclose(found, outputs(without_weights(net, edit)), atol=1e-5)
    assert np.abs(found - outputs(net)).max() > 1e-3
    with pytest.raises(jflt.UsageError, match="never uses it"):
        net.with_patch({"block/unused/output": same})


class CallsTwice(nn.Module):
    d_model: int

    @nn.compact
    def __call__(self, x):
        shared = nn.Dense(self.d_model, name="shared")
        return x + shared(x + shared(x))


@pytest.mark.slow
def test_a_submodule_that_is_called_twice_cannot_be_patched():
    with pytest.raises(jflt.UsageError, match="computes shared/output 2 times"):
        small(model=CallsTwice).with_patch({"shared/output": same})


class WithFlaxAttention(nn.Module):
    vocabulary: int
    columns: int

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(self.vocabulary, 8, name="time_first")(tokens.T).swapaxes(0, 1)
        x = nn.MultiHeadAttention(2, name="attention")(x, mask=nn.make_causal_mask(tokens))
        return nn.Dense(self.columns)(x)


@pytest.mark.slow
def test_a_head_of_flax_attention_can_be_ablated():
    def edit(tree):
        tree["attention"]["out"]["kernel"][1] = 0

    net = small(model=WithFlaxAttention)
    found = outputs(net, {"attention/value/output": zero_second_head})
    np.testing.assert_allclose(found, outputs(without_weights(net, edit)), atol=1e-5)
    assert np.abs(found - outputs(net)).max() > 1e-3
    assert net.activations(WORDS)[0]["attention/value/output"].shape == (5, 8)


@pytest.mark.slow
def test_time_is_not_taken_for_the_batch_where_the_two_are_equally_long():
    net = small(model=WithFlaxAttention, bins="2-8")
    assert "time_first/output" not in patchable(net)
    net = small(model=WithFlaxAttention, bins="2-64")  # Its longest strings run 64 at a time.
    (named,) = net.activations([(0, 1) * 32])
    assert "attention/output" in named and "time_first/output" not in named


@pytest.mark.slow
def test_the_weights_of_a_single_head_do_not_show_the_padding():
    torch = pytest.importorskip("torch")

    class Head(torch.nn.Module):
        def __init__(self, d_model):
            super().__init__()
            self.query, self.softmax = torch.nn.Linear(d_model, d_model), torch.nn.Softmax(-1)

        def forward(self, x):
            mask = torch.nn.Transformer.generate_square_subsequent_mask(x.shape[1])
            return self.softmax(self.query(x) @ x.mT + mask) @ x

    named = small(model=Head).activations(WORDS)[0]
    scores = named["body/query/output"] @ named["jflt_embedding/output"].T
    weights = np.tril(np.exp(scores))
    expected = weights / weights.sum(axis=1, keepdims=True)
    assert named["body/softmax/output"].shape == (1, 5, 5)
    np.testing.assert_allclose(named["body/softmax/output"][0], expected, atol=1e-5)


@pytest.mark.slow
def test_a_llama_from_hugging_face_shows_its_layers_and_takes_patches():
    pytest.importorskip("transformers")
    net = small(model="hf:llama", layers=2, heads=2)
    names = check_each_name(net)
    assert {"model/layers/1/output", "model/layers/0/self_attn/v_proj/output"} <= names
    assert net.activations(WORDS)[0].keys() == names
    check_patching_from_other_strings(net, "model/layers/1/output")
