"""Transductions on one core: a step against PyTorch, drawing fresh batches, and decoding."""

import functools
import statistics
import time
from random import Random
from typing import Any

import jax
import numpy as np
import torch

from experiments.benchmark.answering_baseline import AnsweringBaseline
from experiments.benchmark.measured import Measured, Rows, milliseconds, times
from experiments.benchmark.speed import fma_peak
from experiments.benchmark.subject import FreshSubject
from experiments.benchmark.timing import Work, race, seconds
from jflt.data.buckets import bucket_chunks
from jflt.engines.choice import choose_engine
from jflt.engines.engine import Engine
from jflt.languages.catalogue import TRANSDUCTIONS
from jflt.tasks.task import Batch
from jflt.tasks.transduce import Transduce
from jflt.training import decoding, evaluate

_REVERSAL = "chomsky-reverse-string"
_SIZES = {"d_model": 32, "heads": 4, "layers": 2}
_MODELS: dict[str, dict[str, Any]] = {
    "transformer": {},
    "transformer, sin": {"pos": "sin"},
    "encoder, sin, slots": {"model": "encoder", "pos": "sin", "answer": "slots"},
    "lstm": {"model": "lstm"},
    "encoder-decoder, sin": {
        "model": "encoder-decoder",
        "pos": "sin",
        "optimizer": "rmsprop",
        "lr": 0.005,
    },
}
_DECODED = ("transformer, sin", "lstm", "encoder-decoder, sin")
_DECODED_POSITIONS = 16_384

_race = functools.partial(race, rounds=3, clock=time.process_time)


def measure() -> Measured:
    torch.set_num_threads(1)
    peak = fma_peak()
    tables: dict[str, Rows] = {
        "transduction": [_step_row(name, peak) for name in _MODELS],
        "drawing": _drawing_rows(),
        "decoding": [row for name in _DECODED for row in _decoding_rows(name)],
    }
    return Measured(
        tables,
        pytorch=str(torch.__version__),
        peak_billions=round(peak / 1e9),
        tasks=len(TRANSDUCTIONS),
    )


def _subject(name: str, lang: str = _REVERSAL) -> FreshSubject:
    return FreshSubject(lang, **_SIZES | _MODELS[name])


def _step_row(name: str, peak: float) -> dict[str, str]:
    subject = _subject(name)
    rivals: dict[str, Work] = {"jflt": subject.train}
    for variant in ("eager", "compiled"):
        baseline = AnsweringBaseline(subject, compiled=variant == "compiled")
        np.testing.assert_allclose(baseline.first_loss(), subject.train(1).loss_sum[0], rtol=1e-4)
        rivals[variant] = baseline.training()
    step = {rival: took / subject.steps for rival, took in _race(rivals).items()}
    best = min(("eager", "compiled"), key=step.__getitem__)
    return {
        "model": name,
        "PyTorch": f"{milliseconds(step[best])} {best}",
        "jflt": f"{milliseconds(step['jflt'])} {subject.engine.name}",
        "gain": times(step[best] / step["jflt"]),
        "gain at peak": times(step[best] / (_multiply_adds(subject) / peak)),
    }


def _multiply_adds(subject: FreshSubject) -> float:
    """Counts those of the layers in a mean step. The backward pass has twice the forward's."""
    config, n = subject.config, subject.block.lengths.astype(float)
    assert config.d_model and config.layers
    d = config.d_model
    if config.model == "lstm":
        forward = n * 4 * d * (subject.dataset.task.vocabulary.size + (2 * config.layers - 1) * d)
        return 3 * forward.sum() / subject.steps

    def attention(queries: np.ndarray, keys: np.ndarray, causal: bool) -> np.ndarray:
        pairs = queries * (keys + 1) / 2 if causal else queries * keys
        return 2 * d * d * (queries + keys) + 2 * d * pairs

    ffn = 2 * d * (config.d_ffn or 0)
    layer = attention(n, n, config.model == "transformer") + n * ffn
    if config.model == "encoder-decoder":
        source, answer = n / 2 + 1, n / 2
        layer = attention(source, source, False) + attention(answer, answer, True)
        layer += attention(answer, source, False) + (source + answer) * ffn
    return 3 * config.layers * layer.sum() / subject.steps


def _drawing_rows() -> list[dict[str, str]]:
    shares = {lang: _drawing_share(_subject("transformer", lang)) for lang in TRANSDUCTIONS}
    least, *_, most = sorted(shares, key=shares.__getitem__)
    shown = [
        ("transformer", _REVERSAL, shares[_REVERSAL]),
        ("lstm", _REVERSAL, _drawing_share(_subject("lstm"))),
        ("least", least, shares[least]),
        ("median", "", statistics.median(shares.values())),
        ("most", most, shares[most]),
    ]
    return [{"case": case, "task": task, "share": f"{share:.0%}"} for case, task, share in shown]


def _drawing_share(subject: FreshSubject) -> float:
    """Neither compiling nor making the samplers, which happen once in a run, is timed."""
    subject.train(1)
    drawing = seconds(lambda: subject.source.block(0), time.process_time)
    step = seconds(subject.train, time.process_time) / subject.steps
    return drawing / (drawing + step * subject.source.steps_per_block)


def _decoding_rows(name: str) -> list[dict[str, Any]]:
    subject, rows = _subject(name), []
    model, task, params = subject.engine.model, subject.dataset.task, subject.params
    assert isinstance(task, Transduce)
    engines = {subject.engine, choose_engine("xla", model, task.outputs.objective)}
    for n in (32, 256):
        sampler = task.language.sampler((n, n), kind=subject.config.sampler)
        words = sampler.independent(_DECODED_POSITIONS // task.layout.width(n), Random(0))
        chunks, _ = jax.device_put(bucket_chunks([task.encode(words)], 1))
        decode = functools.partial(
            decoding.decode, model, task, params, words, task.layout.width(n)
        )
        assert {len(answer) for answer in decode()} == {n}
        passes = {e.name: functools.partial(_score, e, params, chunks) for e in engines}
        took = _race({"decoding": decode, **passes})
        rows.append(
            {"model": name, "n": n, "decoding": milliseconds(took["decoding"])}
            | {"XLA pass": milliseconds(took["xla"])}
            | {"fused pass": milliseconds(took["fused"]) if "fused" in took else ""}
            | {"decoding / XLA pass": times(took["decoding"] / took["xla"])}
        )
    return rows


def _score(engine: Engine, params: np.ndarray, chunks: tuple[Batch, ...]) -> jax.Array:
    return evaluate.count_errors(engine, params[None], chunks).block_until_ready()
