"""Custom models that would run and then mislead are refused, and their sound neighbours are not."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

import jflt
from tests.building import experiment

SIZES = {"train_size": 32, "test_size": 8, "train_lengths": "2-8", "bins": "2-8", "epochs": 1}
IGNORES_ZERO = r"ignores token 0 as if it were padding.*`lengths`"
SQUASHED = "look like probabilities or their logarithms.*Remove the final"


def check(model, lang="tomita-4", **settings):
    experiment(lang, model=model, **SIZES | settings).engine()


def linen(mix=lambda x, tokens, lengths: x.cumsum(1), finish=lambda x: x, **readout):
    class Model(nn.Module):
        vocabulary: int
        columns: int

        @nn.compact
        def __call__(self, tokens, lengths, *, train):
            x = mix(nn.Embed(self.vocabulary, 4)(tokens), tokens, lengths)
            return finish(nn.Dense(self.columns, **readout)(x))

    return Model


def real(tokens, lengths):
    return jnp.arange(tokens.shape[1])[None] < lengths[:, None]


def attention(keys):
    def mix(x, tokens, lengths):
        x += jnp.sin(jnp.arange(x[0].size)).reshape(1, -1, 4)
        mask = nn.make_causal_mask(tokens) * keys(tokens, lengths)[:, None, None]
        return x + nn.MultiHeadAttention(1)(x, mask=mask)

    return mix


def sum_without_zeros(x, tokens, lengths):
    return (x * (tokens > 0)[..., None]).cumsum(1)


def last_by_counting(x, tokens, lengths):
    last = jnp.maximum((tokens != 0).sum(1) - 1, 0)
    states = (x * jnp.arange(1, x.shape[1] + 1)[None, :, None]).cumsum(1)
    return jnp.broadcast_to(states[jnp.arange(len(x)), last][:, None], x.shape)


@pytest.mark.parametrize(
    ("mix", "settings"),
    [
        (sum_without_zeros, {}),
        (sum_without_zeros, {"lang": "chomsky-reverse-string"}),
        (attention(lambda tokens, lengths: tokens != 0), {}),
        (attention(lambda tokens, lengths: tokens != 0), {"bos": True}),
        (lambda x, tokens, lengths: x.cumsum(1) * (tokens > 0)[..., None], {"lang": "parity"}),
        (last_by_counting, {"task": "classify"}),
    ],
)
def test_a_model_that_takes_token_0_for_padding_is_refused(mix, settings):
    with pytest.raises(jflt.UsageError, match=IGNORES_ZERO):
        check(linen(mix), **settings)


@pytest.mark.parametrize(
    ("finish", "lang"),
    [
        (nn.sigmoid, "parity"),
        (nn.softmax, "chomsky-reverse-string"),
        (nn.log_softmax, "tomita-4"),
        (nn.log_softmax, "parity"),
        (lambda y: jnp.log(nn.sigmoid(y) + 1e-4), "tomita-4"),
    ],
)
def test_a_model_that_gives_probabilities_is_refused(finish, lang):
    with pytest.raises(jflt.UsageError, match=SQUASHED):
        check(linen(finish=finish), lang)


@pytest.mark.parametrize(
    ("model", "lang"),
    [
        (linen(attention(real), kernel_init=nn.initializers.zeros), "tomita-4"),
        (linen(lambda x, *_: jax.lax.cummax(x, 1), nn.tanh), "tomita-4"),
        (linen(lambda x, *_: x + x[:, :1], nn.relu), "tomita-4"),
        (linen(lambda x, *_: nn.relu(x), lambda y: 0.5 + 1e-2 * y), "parity"),
        (linen(sum_without_zeros), "parity"),  # There a 0 does change nothing.
        (linen(finish=nn.log_softmax), "chomsky-reverse-string"),  # A softmax undoes it.
    ],
)
def test_a_sound_model_is_not_mistaken_for_those(model, lang):
    check(model, lang)


@pytest.mark.slow
def test_pytorchs_padding_idx_is_refused_only_if_the_symbol_is_lost():
    torch = pytest.importorskip("torch")

    class Reading(torch.nn.Module):
        def __init__(self, vocabulary, columns, flaw=""):
            super().__init__()
            self.embed, self.flaw = torch.nn.Embedding(vocabulary, 4, padding_idx=0), flaw
            self.cell = torch.nn.GRU(4, 4, batch_first=True)
            self.out = torch.nn.Linear(4, columns)

        def forward(self, tokens, lengths, *, train):
            x = self.embed(tokens)
            if self.flaw == "root":
                x = (x * self.out.bias.sum()).square().sqrt()
            logits = self.out(x.cumsum(1) if self.flaw == "sum" else self.cell(x)[0])
            return logits.softmax(-1) if self.flaw == "softmax" else logits

    check(Reading)
    flaws = {"sum": IGNORES_ZERO, "softmax": SQUASHED, "root": "gradient .* for .*out/bias"}
    for flaw, message in flaws.items():
        with pytest.raises(jflt.UsageError, match=message):
            check(Reading, model_args={"flaw": flaw})


def test_an_nnx_model_gets_the_same_checks():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Summing(nnx.Module):
        def __init__(self, vocabulary, columns, flaw, *, rngs):
            self.embed, self.flaw = nnx.Embed(vocabulary, columns, rngs=rngs), flaw

        def __call__(self, tokens, lengths, *, train):
            if self.flaw == "mask":
                return sum_without_zeros(self.embed(tokens), tokens, lengths)
            return nn.sigmoid(self.embed(tokens).cumsum(1))

    for flaw, message in {"mask": IGNORES_ZERO, "sigmoid": SQUASHED}.items():
        with pytest.raises(jflt.UsageError, match=message):
            check(Summing, model_args={"flaw": flaw})


def test_a_threshold_minus_a_squared_distance_is_not_taken_for_a_logarithm():
    class Prototypes(nn.Module):
        vocabulary: int
        columns: int

        @nn.compact
        def __call__(self, tokens, lengths, *, train):
            x = nn.Embed(self.vocabulary, 32)(tokens).cumsum(1)[:, :, None]
            centres = self.param("centres", nn.initializers.normal(1), (1, 1, self.columns, 32))
            threshold = self.param("threshold", nn.initializers.ones, (1, 1, self.columns))
            return threshold - ((x - centres) ** 2).sum(-1)

    check(Prototypes)


def norm(x):
    return jnp.linalg.norm(x, axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("mix", "when"),
    [
        (lambda x, *_: x + norm(x - x[:, :1]), "at its initial weights"),
        (lambda x, *rows: x + norm(x * real(*rows)[..., None]), "once a string is padded"),
    ],
)
def test_a_gradient_that_is_not_finite_is_refused_with_its_parameter(mix, when):
    with pytest.raises(jflt.UsageError, match=f"not finite for Embed_0/embedding {when}.* norm"):
        check(linen(mix))


def peeking_from(position):
    def mix(x, tokens, lengths):
        return jnp.concatenate([x[:, :position], jnp.roll(x, -1, axis=1)[:, position:]], axis=1)

    return linen(mix)


@pytest.mark.slow
def test_whatever_runs_a_model_on_longer_strings_checks_it_there(tmp_path):
    model = peeking_from(20)
    run = jflt.train(jflt.Config("tomita-4", model=model, **SIZES, out=tmp_path))
    assert run.predict(["1" * 20])[0].shape[0] == 20
    for use in (
        lambda: run.evaluate("25-30"),
        lambda: run.predict(["1" * 30]),
        lambda: run.activations("1" * 30),
        lambda: jflt.analyze(run),
        lambda: jflt.evaluate(tmp_path, "25-30", model=model),
    ):
        with pytest.raises(jflt.UsageError, match="is not causal"):
            use()


def test_generation_checks_longer_rows_too(tmp_path):
    config = jflt.Config("chomsky-reverse-string", model=peeking_from(20), **SIZES, out=tmp_path)
    with pytest.raises(jflt.UsageError, match="is not causal from the separator on"):
        jflt.train(config).generate(["1" * 14])


def test_a_bin_beyond_512_tokens_is_checked_before_training():
    with pytest.raises(jflt.UsageError, match="is not causal: its logits at position 598"):
        check(peeking_from(550), bins="2-8,600-600")
