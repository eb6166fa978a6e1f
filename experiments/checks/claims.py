"""What is expected of each check's runs, and the rules that say whether it was found."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

from experiments.checks.design import Key, Results
from jflt._base.parsing import Record

SOLVED = 0.9  # This is the threshold of Delétang et al. (2023).
_EQUAL_WITHIN = 0.02


class Measure(NamedTuple):
    """One number between 0 and 1, which each seed of a run has."""

    key: Key
    of_member: Callable[[Record], float]

    def seeds(self, results: Results) -> list[float]:
        return [self.of_member(member) for member in results[self.key]["members"]]


class Claim(NamedTuple):
    """An expectation that one measure is high, or that another is low, or both.

    Attributes:
        check: The name of the check whose runs it needs.
        rule: With "best", some seed of `high` must reach `SOLVED`, and no seed of `low` may. With
            "mean", `high` must have the higher mean. With "equal", the means must be close.
    """

    check: str
    text: str
    high: Measure | None = None
    low: Measure | None = None
    rule: str = "best"

    def values(self, results: Results) -> list[float]:
        """Gives the numbers that the rule looks at, with that of `high` first."""
        summary = max if self.rule == "best" else statistics.fmean
        return [summary(each.seeds(results)) for each in (self.high, self.low) if each]

    def holds(self, results: Results) -> bool:
        values = self.values(results)
        if self.rule == "best":
            return (not self.high or values[0] >= SOLVED) and (not self.low or values[-1] < SOLVED)
        high, low = values
        return abs(high - low) <= _EQUAL_WITHIN if self.rule == "equal" else high > low

    def measured(self, results: Results) -> str:
        numbers = " against ".join(f"{100 * value:.1f}" for value in self.values(results))
        return numbers if self.rule == "best" else f"{numbers} (means)"


class LossClaim(NamedTuple):
    """An expectation about the lowest loss among the seeds of each of some runs.

    Attributes:
        rule: Takes a run's lowest loss and its floor.
    """

    check: str
    text: str
    keys: tuple[Key, ...]
    rule: Callable[[float, float], bool]

    def values(self, results: Results) -> list[tuple[float, float]]:
        return [
            (min(m["scores"][0]["loss"] for m in run["members"]), run["bins"][0]["floor"])
            for run in (results[key] for key in self.keys)
        ]

    def holds(self, results: Results) -> bool:
        return all(self.rule(loss, floor) for loss, floor in self.values(results))

    def measured(self, results: Results) -> str:
        return ", ".join(f"{loss:.3f} (floor {floor:.3f})" for loss, floor in self.values(results))


def _strings(lang: str, model: str, bin_number: int = -1) -> Measure:
    return Measure(Key(lang, model), lambda member: member["scores"][bin_number]["accuracy"])


def _tokens(lang: str, model: str) -> Measure:
    return Measure(Key(lang, model), lambda member: member["scores"][-1]["token_accuracy"])


def _worse_head(member: Record) -> float:
    return min(member["scores"][-1][name] for name in ("accuracy", "accuracy:flare-parity"))


_HIDDEN = Key("marked-copy", "masked"), Key("marked-copy", "permuted")

CLAIMS: tuple[Claim | LossClaim, ...] = (
    Claim("gpt2", "gpt2 generalizes on unique-copy", _strings("huang-unique-copy", "gpt2")),
    Claim(
        "gpt2", "gpt2 does not generalize on repeat-copy", low=_strings("huang-repeat-copy", "gpt2")
    ),
    *(
        Claim("lstm", f"lstm generalizes on {name}", _tokens(f"chomsky-{name}", "lstm"))
        for name in ("even-pairs", "parity-check", "cycle-navigation", "modular-arithmetic")
    ),
    Claim(
        "encoder",
        "encoder does not generalize on parity-check",
        low=_tokens("chomsky-parity-check", "encoder, sin"),
    ),
    Claim(
        "tape",
        "tape-rnn generalizes on duplicate-string, and stack-rnn does not",
        _tokens("chomsky-duplicate-string", "tape-rnn"),
        _tokens("chomsky-duplicate-string", "stack-rnn"),
    ),
    Claim(
        "reversal",
        "seq2seq attends to the right input symbol in reverse-string",
        Measure(Key("chomsky-reverse-string", "seq2seq, attention"), lambda m: m["anti_diagonal"]),
    ),
    Claim(
        "tree",
        "tree finds the matching brackets of dyck-2",
        Measure(Key("dyck-2", "tree, masked"), lambda member: member["brackets"]["trained"]),
    ),
    Claim(
        "compressed",
        "compressed recalls a distant first bit, but not with local layers alone",
        _strings("first", "compressed"),
        _strings("first", "local"),
    ),
    Claim(
        "cnn",
        "cnn recalls the first bit only within its receptive field of 13 tokens",
        _strings("first", "cnn", 1),
        _strings("first", "cnn"),
    ),
    Claim(
        "evolved",
        "evolved fits aa-star without positions, and transformer does not",
        _strings("aa-star", "evolved", 0),
        _strings("aa-star", "transformer", 0),
    ),
    Claim("dialogue", "dialogue fits flip-flop", _strings("flip-flop", "dialogue", 0)),
    Claim(
        "dialogue",
        "dialogue predicts the states of tomita-4 within 2 points of transformer",
        _strings("tomita-4", "dialogue, all actions", 0),
        _strings("tomita-4", "transformer, shaw", 0),
        "equal",
    ),
    Claim(
        "looped",
        "looped does better on long parity with a loop per symbol than with 4 loops",
        _strings("parity", "a loop a symbol"),
        _strings("parity", "4 loops"),
        "mean",
    ),
    Claim(
        "heads",
        "one lstm with two output layers generalizes on both even and odd parity",
        Measure(Key("parity", "lstm, with flare-parity"), _worse_head),
    ),
    *(
        Claim(
            "pretraining",
            f"{body} classifies dyck-2 better after pretraining with {task}",
            _strings("dyck-2", f"{body}, after {task}", 0),
            _strings("dyck-2", f"{body}, from scratch", 0),
            "mean",
        )
        for body, task in (
            ("lstm", "lm"),
            ("transformer", "lm"),
            ("encoder", "masked"),
            ("encoder", "permuted"),
        )
    ),
    LossClaim(
        "tensorized",
        "tensorized cannot predict random bits, so it does not see later symbols",
        (Key("fair-bits", "tensorized, lm"),),
        lambda loss, floor: loss >= floor - 0.002,
    ),
    LossClaim(
        "hidden",
        "masked and permuted do not beat the floor, so the model cannot see the hidden symbols",
        _HIDDEN,
        lambda loss, floor: loss >= floor - 0.01,
    ),
    LossClaim(
        "hidden",
        "masked and permuted reach a loss under 0.2 on a string that is written twice (w#w), "
        "by reading each hidden symbol in the other copy",
        _HIDDEN,
        lambda loss, _: loss < 0.2,
    ),
)
