"""Models against PyTorch's modules with the same weights. They need the `benchmark` extra."""

import jax
import numpy as np
import pytest

from tests import naive
from tests.models.test_transducers import CLOSE, LENGTHS, ROWS, SEPARATORS, TOKENS, transducer
from tests.models.test_variants import logits

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")

WIDTH, HEADS, HIDDEN = 6, 2, 5


def load(module, state):
    module.load_state_dict({name: torch.tensor(np.array(value)) for name, value in state.items()})
    return module


def linear(name, p):
    return {f"{name}weight": p["kernel"].T, f"{name}bias": p["bias"]}


def norm(name, p):
    return {f"{name}weight": p["scale"], f"{name}bias": p["bias"]}


def attention(name, p):
    joined = jax.tree.map(lambda *parts: np.hstack(parts), p["query"], p["key"], p["value"])
    return linear(f"{name}in_proj_", joined) | linear(f"{name}out_proj.", p["out"])


def stack(name, params):
    state = norm(f"{name}norm.", params["norm"]) if "norm" in params else {}
    for number in range(2):
        p, at = params[f"layer{number}"], f"{name}layers.{number}."
        state |= attention(f"{at}self_attn.", p["attention"])
        if "cross_attention" in p:
            state |= attention(f"{at}multihead_attn.", p["cross_attention"])
        state |= linear(f"{at}linear1.", p["ffn1"]) | linear(f"{at}linear2.", p["ffn2"])
        norm_names = [key for key in ("norm1", "cross_norm", "norm2") if key in p]
        for n, norm_name in enumerate(norm_names):
            state |= norm(f"{at}norm{n + 1}.", p[norm_name])
    return state


def run(module, *inputs, **masks):
    return module(*(torch.tensor(x, dtype=torch.float32) for x in inputs), **masks).detach().numpy()


def causal(count):
    return torch.nn.Transformer.generate_square_subsequent_mask(count)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("pre_norm", [False, True])
def test_the_encoder_decoder_is_pytorchs_transformer(pre_norm):
    model, params = transducer("encoder-decoder", "sin", {"pre_norm": pre_norm})
    theirs = torch.nn.Transformer(WIDTH, HEADS, 2, 2, HIDDEN, 0.0, norm_first=pre_norm)
    if not pre_norm:  # PyTorch ends each stack with a norm, which Vaswani et al. do not have.
        theirs.encoder.norm = theirs.decoder.norm = None
    load(theirs, stack("encoder.", params["encoder"]) | stack("decoder.", params["decoder"]))

    def embedded(part, tokens):
        waves = [naive.sinusoid(position, WIDTH) for position in range(len(tokens))]
        return params[part]["embed"][tokens] * WIDTH**0.5 + waves

    for found, row, at in zip(
        logits(model, params, TOKENS, LENGTHS), ROWS, SEPARATORS, strict=False
    ):
        source, answer = embedded("encoder", row[: at + 1]), embedded("decoder", row[at:])
        states = run(theirs, source, answer, tgt_mask=causal(len(answer)))
        expected = states @ params["decoder"]["readout"]["kernel"]
        np.testing.assert_allclose(found[at : len(row)], expected, **CLOSE)


def test_gpt2_is_a_stack_of_pytorchs_layers():
    model, params = transducer("gpt2", "learned", {})
    gelu = torch.nn.GELU("tanh")
    layer = torch.nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0.0, gelu, norm_first=True)
    theirs = torch.nn.TransformerEncoder(layer, 2, torch.nn.LayerNorm(WIDTH), False)
    x = params["embed"][ROWS[2]] + params["positions"]["table"][: len(ROWS[2])]
    expected = run(load(theirs, stack("", params)), x, mask=causal(len(x))) @ params["embed"][:2].T
    np.testing.assert_allclose(logits(model, params, TOKENS, LENGTHS)[2], expected, **CLOSE)


def test_seq2seq_is_two_of_pytorchs_lstms():
    model, params = transducer("seq2seq", "none", {})

    def lstm(part):
        state = {}
        for n in range(2):
            p = params[part][f"layer{n}"]
            state |= {
                f"weight_ih_l{n}": p["input"]["kernel"].T,
                f"bias_ih_l{n}": p["input"]["bias"],
            }
            state |= {f"weight_hh_l{n}": p["hidden_kernel"].T, f"bias_hh_l{n}": p["hidden_bias"]}
        return load(torch.nn.LSTM(3, WIDTH, 2), state)

    for found, row, at in zip(
        logits(model, params, TOKENS, LENGTHS), ROWS, SEPARATORS, strict=False
    ):
        _, last = lstm("encoder")(torch.eye(3)[row[at::-1]])
        states, _ = lstm("decoder")(torch.eye(3)[row[at:]], last)
        expected = naive.dense(params["decoder"]["readout"], states.detach().numpy())
        np.testing.assert_allclose(found[at : len(row)], expected, **CLOSE)
