"""The networks of the proof study, and what is kept of each."""

import time
from typing import NamedTuple

import jflt
from experiments import members
from experiments.paper.claims import REGULAR
from jflt._base.parsing import Record

MODELS = ("rnn", "gru", "lstm")


class Key(NamedTuple):
    lang: str
    model: str


RUNS = {
    Key(lang, model): jflt.Config(lang, model=model, d_model=8, epochs=20, lr=(0.01,), seeds=(0, 1))
    for lang in REGULAR
    for model in MODELS
}


def summarize(run: jflt.Run, asked: list[int]) -> Record:
    record = members.of_ensemble(run, asked)
    for index, kept in zip(asked, record["members"], strict=True):
        if min(run.result["members"][index]["selected"]) == 1:
            kept["proof"] = _decided(run, index)
    tests = [split for split in run.result["splits"] if split["role"] == "test"]
    return record | {"tested_to": max(split["lengths"][1] for split in tests)}


def _decided(run: jflt.Run, member: int) -> Record:
    started = time.process_time()
    found = jflt.prove(run, member=member)
    return {
        "verdict": found["verdict"],
        "boxes": found["boxes"],
        "wrong_at": found["counterexample"] and found["counterexample"]["length"],
        "cpu_seconds": round(time.process_time() - started, 1),
    }
