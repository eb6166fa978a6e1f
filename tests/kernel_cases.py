"""Seeded random models and batches, on which the fused kernel must equal XLA.

Run as a script, it saves the outputs of whatever build the environment asks for.
"""

import dataclasses
import itertools
import sys

import jax
import numpy as np

from jflt.engines.choice import choose_engine
from jflt.engines.engine import ErrorColumn
from jflt.models.catalogue import MODELS
from jflt.models.parameters import layout_of
from jflt.models.positions.catalogue import POSITIONS
from jflt.tasks.objectives import Sigmoids, Softmax
from jflt.tasks.task import Batch
from tests.building import build

_PAPERS_SCHEMES = ("none", "sin", "cos", "learned", "relative")
PAPERS_KINDS = [*itertools.product(("transformer", "bare"), _PAPERS_SCHEMES), ("lstm", "none")]
_LATER = [
    ("transformer", "rotary", {}),
    ("transformer", "alibi", {"log_length": True}),
    ("transformer", "scalar", {"denominator": 7}),
    ("transformer", "none", {"pre_norm": True}),
    ("transformer", "relative", {"pre_norm": True}),
    ("bare", "relative", {"log_length": True}),
    ("tp", "cos", {}),
    ("tp", "rotary", {"pre_norm": True, "log_length": True}),
    ("gru", "none", {}),
    ("rnn", "none", {}),
    ("ssm", "none", {}),
    ("ssm", "none", {"negative_eigenvalues": True}),
    ("transformer", "shaw", {"max_distance": 5}),
    ("transformer", "random", {"max_position": 200}),
    ("transformer", "sin", {"max_offset": 30}),
]
# A kind of model, and its number of strings; 0 is a random one.
CASES = [((*kind, {}), strings) for strings in (1, 33, 0) for kind in PAPERS_KINDS]
CASES += [(kind, strings) for strings in (33, 0) for kind in _LATER]
CASES += [
    (("tp", "shaw", {"max_distance": 100, "log_length": True}), 1),
    (("bare", "cos", {"max_offset": 3}), 0),
    (("transformer", "scalar", {"max_offset": 9, "denominator": 20}), 0),
]
CASES += [
    (("encoder", "none", {}), 33),
    (("encoder", "relative", {"pre_norm": True}), 33),
    (("encoder", "relative", {"log_length": True}), 0),
    (("encoder", "shaw", {"max_distance": 5}), 33),
    (("encoder", "alibi", {}), 0),
    (("encoder", "rotary", {}), 0),
]
FIRST_SOFTMAX = len(CASES)  # The cases from here on are scored by a softmax.
CASES += [
    (("transformer", "sin", {}), 70),
    (("transformer", "none", {"pre_norm": True}), 33),
    (("bare", "relative", {}), 1),
    (("lstm", "none", {}), 70),
    (("ssm", "none", {}), 0),
    (("encoder", "sin", {}), 70),
    (("encoder", "cos", {}), 0),
    (("encoder", "shaw", {"max_distance": 100, "log_length": True}), 1),
    (("gpt2", "learned", {"max_offset": 40}), 70),
    (("gpt2", "none", {}), 33),
    (("encoder", "learned", {"max_offset": 2}), 0),
    (("gpt2", "learned", {"dropout": 0.1}), 70),
    (("encoder", "cos", {"dropout": 0.3}), 33),
    (("bare", "relative", {"dropout": 0.2}), 0),
]
SEEDS = range(len(CASES))


def random_case(seed):
    rng = np.random.default_rng(seed)
    (kind, pos, options), strings = CASES[seed % len(CASES)]
    any_number = int(rng.integers(2, 80))
    strings = strings or any_number
    time, columns, heads = (int(rng.integers(1, most)) for most in (70, 7, 5))
    vocabulary = int(rng.choice([1, 2, 3, 5, 9, 19]))
    is_softmax = seed % len(CASES) >= FIRST_SOFTMAX
    if is_softmax:
        columns = int(rng.choice([2, 5, 150]))
    switches = ["readout_bias"]
    if "heads" not in MODELS[kind].fixed:
        switches.append("attention_bias")
    narrowest = POSITIONS[pos].narrowest_head
    model = build(
        kind,
        vocabulary=vocabulary,
        columns=columns,
        pos=pos,
        d_model=heads * int(rng.choice([3, 4, 5, 8, 11] if heads < 3 else [narrowest, 2, 3, 9])),
        heads=heads,
        layers=int(rng.integers(1, 3)),
        d_ffn=int(rng.integers(1, 20)),
        max_length=time + int(rng.integers(3)),
        train_length=time,
        model_args=options | {name: bool(rng.integers(2)) for name in switches},
    )
    if is_softmax and kind == "gpt2":
        tied = tuple(rng.integers(vocabulary, size=columns).tolist())
        model = dataclasses.replace(model, tied_tokens=tied)
    lengths = rng.integers(0, time + 1, strings, np.int32)
    lengths[rng.integers(strings)] = time
    weights = rng.integers(1, 4, (strings, time)) * (np.arange(time) < lengths[:, None])
    batch = Batch(
        rng.integers(vocabulary, size=(strings, time), dtype=np.int32),
        lengths,
        rng.integers(2, size=(strings, time, columns), dtype=np.uint8),
        weights.astype(np.float32),
    )
    params = rng.normal(0, model.d_model**-0.5, layout_of(model).size).astype(np.float32)
    if is_softmax:
        return model, Softmax((0.0, 0.1)[seed % 2]), params, with_answers(batch, columns, rng)
    return model, Sigmoids(("mse", "cross_entropy")[seed % 2]), params, batch


def with_answers(batch, columns, rng):
    """Only the end of a row counts, with a few gaps. A short row may not count at all."""
    strings, time = batch.tokens.shape
    counts = np.arange(time) >= rng.integers(time, size=(strings, 1))
    counts &= (rng.random((strings, time)) < 0.9) | (np.arange(time) == time - 1)
    classes = rng.integers(columns, size=(strings, time, 1), dtype=np.int32)
    return batch._replace(targets=classes, weights=batch.weights * counts)


def everything(engine, params, batch):
    logits = engine.logits(params, batch.tokens, batch.lengths) * (batch.weights > 0)[..., None]
    return logits, engine.errors(params, batch), *engine.loss_and_gradient(params, (batch,), 5, 7)


_compiled = jax.jit(everything, static_argnums=0)


def outputs(engine_name, seed):
    model, loss, params, batch = random_case(seed)
    engine = choose_engine(engine_name, model, loss)
    logits, errors, mean_loss, gradient = _compiled(engine, params, batch)
    found = {"logits": logits, "loss": mean_loss, "gradient": gradient}
    # Random weights do not say where a string ends. In a real row they do: it is one string with
    # gaps, or several strings with a common prefix, and then its weights never rise.
    found["errors"] = np.delete(errors, ErrorColumn.WRONG_LAST, axis=1)
    with_gaps, shared = np.sign(batch.weights), -np.sort(-batch.weights, axis=1)
    for name, weights in ("errors with gaps", with_gaps), ("errors of shared rows", shared):
        found[name] = _compiled(engine, params, batch._replace(weights=weights))[1]
    return {f"{name} {seed}": value for name, value in found.items()}


if __name__ == "__main__":
    np.savez(sys.argv[1], **{k: v for seed in SEEDS for k, v in outputs("fused", seed).items()})
