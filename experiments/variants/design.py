"""The models, languages and recipe of the study, its two checks, and which runs go on longer."""

from typing import Any, NamedTuple

from experiments import members
from jflt import Config, language
from jflt._base.parsing import Record

# An epoch of aa-star is only 32 steps.
EPOCHS = {"parity": 20, "tomita-4": 20, "d-3": 20, "012-02": 20, "aa-star": 60, "shuffle-2": 20}
RECIPE: dict[str, Any] = {"layers": 2, "lr": "0.005,0.001", "seeds": "0-2", "test_size": 500}

PASSES = 90  # percent
LONGER = 5  # times the epochs, for a run that has not learnt its training lengths
TOO_SLOW = ("xl", "aan", "none, dropout", "8 layers, Glorot", "8 layers, depth-scaled")  # for that
FOLDERS = ("variants", "variants-longer")  # of results

_SCHEMES = ("none", "sin", "cos", "learned", "relative", "shaw", "rotary", "alibi", "scalar")
_DEEP = {"layers": 8, "d_model": 8}  # Depth scaling is meant for deep stacks.

# Each width brings the model nearest to the paper's Transformer at width 16.
MODELS: dict[str, dict[str, Any]] = {
    **{pos: {"pos": pos} for pos in _SCHEMES},
    "random": {"pos": "random", "model_args": "max_position=4096"},
    "none, start symbol": {"bos": True},
    "none, log-length": {"model_args": "log_length=true"},
    "none, pre-norm": {"model_args": "pre_norm=true"},
    "none, dropout": {"model_args": "dropout=0.1"},
    "scalar, 6000": {"pos": "scalar", "model_args": "denominator=6000"},
    "8 layers, Glorot": _DEEP | {"model_args": "glorot_init=true"},
    "8 layers, depth-scaled": _DEEP | {"model_args": "depth_scaled_init=true"},
    "sin, offset": {"pos": "sin", "model_args": "max_offset=2000"},
    "xl": {"model": "xl"},
    "aan": {"model": "aan", "d_model": 13},
    "tp": {"model": "tp"},
    "lstm": {"model": "lstm", "d_model": 18},
    "gru": {"model": "gru", "d_model": 21},
    "rnn": {"model": "rnn", "d_model": 37},
    "ssm": {"model": "ssm", "d_model": 26},
    "ssm, negative": {"model": "ssm", "d_model": 26, "model_args": "negative_eigenvalues=true"},
}


class Key(NamedTuple):
    lang: str
    model: str


Results = dict[Key, Record]


class Check(NamedTuple):
    """A known result: one of two models generalises, and the other does not."""

    text: str
    lang: str
    passes: str
    fails: str


CHECKS = (
    Check(
        "A start symbol lets a Transformer without positions generalise (Huang et al. 2024)",
        *("d-3", "none, start symbol", "none"),
    ),
    Check(
        "A diagonal recurrence needs negative eigenvalues (Grazzi et al. 2025)",
        *("parity", "ssm, negative", "ssm"),
    ),
)


def config_of(key: Key, times: int = 1) -> Config:
    shortest, longest = language(key.lang).defaults.train_lengths
    bins = (shortest, longest), (longest + 1, 2 * longest), (3 * longest + 1, 4 * longest)
    return Config(
        key.lang, bins=bins, epochs=times * EPOCHS[key.lang], **RECIPE | MODELS[key.model]
    )


def all_keys() -> list[Key]:
    """The checks come first, as the rest means little if they fail."""
    checked = [Key(check.lang, name) for check in CHECKS for name in (check.passes, check.fails)]
    return list(dict.fromkeys([*checked, *(Key(lang, name) for lang in EPOCHS for name in MODELS)]))


def unlearnt(results: Results) -> list[Key]:
    """Gives the runs to train for longer, chosen on validation alone."""

    def validation(key: Key) -> float:
        accuracy, _ = members.merit(members.at_best_rate(results[key]["members"]))
        return 100 * accuracy

    keys = (Key(lang, name) for lang in EPOCHS for name in MODELS if name not in TOO_SLOW)
    return [key for key in keys if key in results and validation(key) < PASSES]
