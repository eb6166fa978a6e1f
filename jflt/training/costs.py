"""Rough memory and time of one member, from its resolved configuration alone."""

import numpy as np

from jflt.architectures.naming import architecture_of
from jflt.architectures.options import Options
from jflt.config import Config
from jflt.data.buckets import CHUNK_POSITIONS
from jflt.models.softmax import LONGEST_AT_ONCE, QUERY_BLOCK
from jflt.parsing import MAX_LENGTH

# Multiply-adds a second on one core, and what a position and a pair of positions in one head cost
# beside their products, fitted by eye to the benchmark in docs/performance.md.
_RATE = {"fused": 28e9, "xla": 7e9}
_POSITION_OVERHEAD = {"fused": 150, "xla": 300}
_PAIR_OVERHEAD = {"fused": 16, "xla": 30}


def parameters(config: Config) -> int:
    d = config.d_model
    if config.d_ffn is None:  # taken for an LSTM, which is only a guess for a user's module
        return (2 * config.layers - 1) * 4 * d * d + 24 * d
    return config.layers * (4 * d * d + 2 * d * config.d_ffn + 10 * d) + 8 * d


def working_bytes(config: Config, engine: str, strings: int, length: int, training: bool) -> int:
    """For one batch."""
    kept_layers = config.layers + 1 if training or engine == "fused" else 2
    length, attends = max(length, 1), architecture_of(config.model).attends
    if engine == "fused":  # it works through a batch in packs
        strings = min(strings, 1 + 1024 // length if attends else 32)
    floats = strings * length * (16 * config.d_model + 2 * (config.d_ffn or 0)) * kept_layers
    if attends:
        if engine == "xla":
            at_once = length if length <= LONGEST_AT_ONCE else QUERY_BLOCK
            pairs = length * min(at_once, _most_keys(config))
            floats += 3 * strings * config.heads * pairs * kept_layers
        elif training:
            floats += strings * length**2 * (2 + config.heads * config.layers // 2)
    return 4 * (floats + 6 * parameters(config))


def peak_bytes(config: Config, engine: str) -> int:
    """The greater of what a training step and a chunk of scoring need."""
    assert config.train_lengths and config.train_size and config.bins
    strings = min(config.batch_size, config.train_size)
    needs = [working_bytes(config, engine, strings, config.train_lengths[1], training=True)]
    for _, length in config.bins:
        strings = max(1, CHUNK_POSITIONS // max(length, 1))
        needs.append(working_bytes(config, engine, strings, length, training=False))
    return max(needs)


def forward_seconds(config: Config, engine: str, lengths: np.ndarray) -> float:
    """For strings of these lengths, on one core. Training takes about three times as long."""
    positions = float(lengths.sum())
    work = positions * (parameters(config) + config.layers * _POSITION_OVERHEAD[engine])
    if architecture_of(config.model).attends:
        counted = engine == "fused" and _first_layer_is_linear(config)
        squares = float(lengths @ np.minimum(lengths, _most_keys(config), dtype=float))
        pairs = squares * (0.7 if engine == "fused" else 1.5) * (config.layers - counted)
        products = 3 if config.pos == "relative" else 2
        work += pairs * (products * config.d_model + config.heads * _PAIR_OVERHEAD[engine])
    return work / _RATE[engine]


def _first_layer_is_linear(config: Config) -> bool:
    """In the length, as the kernel then attends over running counts."""
    options = Options(**dict(config.model_args))
    plain = config.model != "tp" and not options.log_length and not options.max_offset
    return plain and config.pos in ("none", "cos")


def _most_keys(config: Config) -> int:
    """That one query is scored against, whatever the length."""
    if config.model != "xl":
        return MAX_LENGTH + 1
    options = Options(**dict(config.model_args))
    return options.segment + options.memory
