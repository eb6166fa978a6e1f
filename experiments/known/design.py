"""The runs that repeat known results at a small size, and what is kept of each."""

from typing import Any, NamedTuple

import numpy as np

import jflt
from experiments import members
from jflt._base.parsing import Record

_ADAM: dict[str, Any] = {"optimizer": "adam", "clip": 1, "batch_size": 64, "seeds": "0-2"}
_DELETANG = _ADAM | {"answer": "slots", "bins": "1-40,41-100,101-500", "eval_every": 2_000}
_LSTM = _DELETANG | {"model": "lstm", "d_model": 64, "lr": 0.003, "steps": 20_000}
_ENCODER = _DELETANG | {"model": "encoder", "d_model": 32, "heads": 4, "layers": 2}
_ENCODER |= {"lr": 0.001, "steps": 20_000, "eval_every": 5_000}
_GPT2 = _ADAM | {"model": "gpt2", "pos": "learned", "model_args": "max_offset=302"}
_GPT2 |= {"d_model": 64, "heads": 1, "layers": 2, "optimizer": "adamw", "schedule": "linear"}
_GPT2 |= {"lr": 0.001, "steps": 12_000, "eval_every": 3_000, "test_size": 500, "seeds": "0-1"}
_TWO_PARTS = _ADAM | {"d_model": 32, "batch_size": 32, "lr": 0.003, "steps": 4_000, "seeds": "0-1"}
_CLASSIFIER = _ADAM | {"model": "lstm", "task": "classify", "loss": "cross_entropy", "lr": 0.003}
_CLASSIFIER |= {"train_lengths": "1-40", "bins": "1-40,41-100,101-500", "test_size": 500}
_CLASSIFIER |= {"seeds": "0-4"}
_FLARE = _ADAM | {"loss": "cross_entropy", "clip": 5, "params": 8_000, "layers": 2, "lr": 0.003}
_FLARE |= {"repeats": True, "select_by": "loss", "plateau": 5, "patience": 10, "epochs": 40}
_FLARE |= {"test_size": 500}
_FLARE_MODELS: dict[str, dict[str, Any]] = {
    "lstm": {"model": "lstm"},
    "transformer, sin": {"pos": "sin", "heads": 4},
}


class Key(NamedTuple):
    lang: str
    model: str


Results = dict[Key, Record]

REGULAR = ("even-pairs", "parity-check", "cycle-navigation", "modular-arithmetic")
FLARE = ("flare-parity", "flare-majority", "flare-marked-reversal")

RUNS: dict[Key, dict[str, Any]] = {
    Key("huang-unique-copy", "gpt2"): _GPT2,
    Key("huang-repeat-copy", "gpt2"): _GPT2,
    **{Key(f"chomsky-{name}", "lstm"): _LSTM for name in (*REGULAR[:3], "reverse-string")},
    Key("chomsky-modular-arithmetic", "lstm"): _LSTM | {"steps": 60_000, "eval_every": 5_000},
    Key("chomsky-parity-check", "encoder, sin"): _ENCODER | {"pos": "sin"},
    Key("chomsky-reverse-string", "seq2seq, attention"): _TWO_PARTS
    | {"model": "seq2seq", "model_args": "attention=true"},
    Key("chomsky-reverse-string", "encoder-decoder, relative"): _TWO_PARTS
    | {"model": "encoder-decoder", "pos": "relative", "heads": 4, "layers": 2, "warmup": 200},
    Key("even-pairs", "lstm, distinct"): _CLASSIFIER | {"epochs": 30},
    Key("even-pairs", "lstm, repeats"): _CLASSIFIER | {"epochs": 30, "repeats": True},
    Key("even-pairs", "lstm, fresh"): _CLASSIFIER | {"steps": 30 * 157, "eval_every": 157},
    **{
        Key(lang, name): _FLARE | settings
        for lang in FLARE
        for name, settings in _FLARE_MODELS.items()
    },
    Key("flare-parity", "lstm, next-symbol loss"): _FLARE | {"model": "lstm", "next_weight": 1},
}


def config_of(key: Key) -> jflt.Config:
    return jflt.Config(key.lang, **RUNS[key])


def summarize(run: jflt.Run, asked: list[int]) -> Record:
    record = members.of_ensemble(run, asked)
    for index, kept in zip(asked, record["members"], strict=True):
        scores = list(run.result["members"][index]["scores"]["selected"].values())[1:]
        kept["tokens"] = [round(score["token_accuracy"], 5) for score in scores]
        if run.config.model == "seq2seq":
            kept["anti_diagonal"] = round(anti_diagonal_share(run, index), 5)
    tests = [split for split in run.result["splits"] if split["role"] == "test"]
    return record | {"trivial": [round(s["trivial"], 5) for s in tests if "trivial" in s]}


def anti_diagonal_share(run: jflt.Run, member: int) -> float:
    """Gives how often answer symbol i attends most to input symbol n - 1 - i, or to a neighbour."""
    hits = []
    for string in run.language.sample(30, (40, 40), seed=1):
        named, n = run.activations(string, member), len(string)
        (weights,) = (array for name, array in named.items() if "cross_attention" in name)
        hits.append(np.abs(weights[0, n:].argmax(axis=1) - np.arange(n)[::-1]) <= 1)
    return float(np.mean(hits))
