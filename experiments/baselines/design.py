"""The baselines: every built-in model, and the Transformer with each main positional scheme."""

_PLAIN = "lstm gru rnn ssm stack-rnn tape-rnn cnn deltanet seq2seq bare xl aan tp"
_LATER = "tensorized evolved dialogue looped"

BASELINES: list[dict[str, str]] = [
    {"model": "transformer"},
    *(
        {"model": "transformer", "pos": p}
        for p in ("sin", "learned", "relative", "rotary", "alibi")
    ),
    *({"model": name} for name in (*_PLAIN.split(), *_LATER.split())),
    {"model": "deltanet", "model_args": "negative_eigenvalues=true,products=2"},
    {"model": "gpt2", "pos": "learned"},
    *(
        {"model": name, "pos": "sin"}
        for name in ("encoder", "encoder-decoder", "tree", "compressed")
    ),
]
