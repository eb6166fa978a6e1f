"""Trains the baselines of the default suite."""

from typing import Any

BASELINES: list[dict[str, Any]] = [
    *({"model": name} for name in ("lstm", "transformer")),
    *(
        {"model": "transformer", "pos": pos}
        for pos in ("sin", "learned", "relative", "rotary", "alibi")
    ),
    *({"model": name} for name in ("gru", "rnn", "ssm", "bare", "tp")),
    {"model": "gpt2", "pos": "learned"},
    {"model": "encoder", "pos": "sin"},
    {"model": "deltanet", "model_args": "negative_eigenvalues=true,products=2"},
    *({"model": name} for name in ("stack-rnn", "cnn", "seq2seq")),
    {"model": "encoder-decoder", "pos": "sin"},
    *({"model": name} for name in ("aan", "xl", "dialogue", "deltanet", "evolved", "looped")),
    *({"model": name, "pos": "sin"} for name in ("tree", "compressed")),
    *({"model": name} for name in ("tape-rnn", "tensorized")),
]
