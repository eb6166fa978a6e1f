"""The runs of the two studies, and what is kept of each."""

from typing import Any, NamedTuple

import jflt
from jflt._base.parsing import Record

PAIRS = (2, 4, 8, 16)

_ALL: dict[str, Any] = {"optimizer": "adamw", "clip": 1, "lr": (0.003, 0.01), "select_by": "loss"}
_ALL |= {"layers": 2, "batch_size": 16, "steps": 2_000, "eval_every": 500, "seeds": "0-2"}
_TRANSFORMER: dict[str, Any] = {"model": "transformer", "pos": "relative"}
_TRANSFORMER |= {"d_model": 32, "d_ffn": 32}
_KEPT_SCORES = ("accuracy", "token_accuracy", "total_variation", "loss")


class Key(NamedTuple):
    """Tells the runs apart. RegBench has no pairs, and so has 0."""

    lang: str
    pairs: int
    model: str


def _mqar(pairs: int, **model: Any) -> jflt.Config:
    task = jflt.language("mqar", vocabulary=64, pairs=pairs, random_filler=False)
    return jflt.Config(task, train_lengths=(4 * pairs, 4 * pairs), test_size=500, **_ALL | model)


def _regbench(**model: Any) -> jflt.Config:
    task = jflt.language("regbench", min_strings=5, max_strings=9, string_length=19)
    return jflt.Config(task, test_size=500, **_ALL | model)


# Each LSTM has the width at which its number of parameters is nearest to the Transformer's.
RUNS: dict[Key, jflt.Config] = {
    **{Key("mqar", pairs, "transformer"): _mqar(pairs, **_TRANSFORMER, heads=1) for pairs in PAIRS},
    **{Key("mqar", pairs, "lstm"): _mqar(pairs, model="lstm", params=20_000) for pairs in PAIRS},
    # These were added after the runs above, to see whether the failures at 8 pairs are for want of
    # steps. The Transformer keeps the rate that had been better at every number of pairs.
    Key("mqar", 8, "transformer, longer"): _mqar(8, **_TRANSFORMER, heads=1, lr=0.003, steps=8_000),
    Key("mqar", 8, "lstm, longer"): _mqar(8, model="lstm", params=20_000, steps=8_000),
    Key("regbench", 0, "transformer"): _regbench(**_TRANSFORMER, heads=2),
    Key("regbench", 0, "lstm"): _regbench(model="lstm", params=17_100),
}


def summarize(run: jflt.Run, asked: list[int]) -> Record:
    """Keeps each member's validation loss and test scores, at its selected evaluation."""
    members = []
    for member in (run.result["members"][index] for index in asked):
        validation, test = member["scores"]["selected"].values()
        scores = {name: round(test[name], 5) for name in _KEPT_SCORES if name in test}
        about = {name: member[name] for name in ("seed", "lr", "status")}
        members.append(about | {"validation_loss": round(validation["loss"], 6)} | scores)
    return {"params": run.result["members"][0]["params"], "members": members}
