"""Judges each known result by the stored runs, and writes their page."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments import members
from experiments.known.design import FLARE, REGULAR, RUNS, Key, Results
from jflt._base.parsing import Record
from jflt._base.tables import markdown

_SOLVED = 0.9  # This is the threshold of Delétang et al.


class Claim(NamedTuple):
    text: str
    key: Key
    measure: str
    score: Callable[[Record], float]  # It is of one member.
    passes: bool  # If not, the claim is that no seed reaches the threshold.


def _longest(field: str) -> Callable[[Record], float]:
    return lambda member: member[field][-1]


_TOKENS = "tokens at 101-500", _longest("tokens")
_EXACT = "exact match at 101-150", _longest("selected")

CLAIMS = (
    *(Claim(f"An LSTM solves {n}", Key(f"chomsky-{n}", "lstm"), *_TOKENS, True) for n in REGULAR),
    Claim("An LSTM fails reverse-string", Key("chomsky-reverse-string", "lstm"), *_TOKENS, False),
    Claim(
        "The encoder fails parity-check",
        Key("chomsky-parity-check", "encoder, sin"),
        *_TOKENS,
        False,
    ),
    Claim("GPT-2 extends unique-copy", Key("huang-unique-copy", "gpt2"), *_EXACT, True),
    Claim("GPT-2 does not extend repeat-copy", Key("huang-repeat-copy", "gpt2"), *_EXACT, False),
    Claim(
        "Additive attention on reversal is anti-diagonal",
        Key("chomsky-reverse-string", "seq2seq, attention"),
        "positions on it, at length 40",
        lambda member: member["anti_diagonal"],
        True,
    ),
)


def page(results: Results) -> str:
    def of(langs: Iterable[str]) -> list[Key]:
        return [key for key in RUNS if key in results and key.lang.startswith(tuple(langs))]

    sizes = "task", "model", "parameters", "steps"
    return (
        (Path(__file__).parent / "page.md")
        .read_text()
        .format(
            runs=len(results),
            hours=members.cpu_hours(results.values()),
            claims=markdown(
                ("known result", "measure", "each seed", "verdict"),
                [_judged(claim, results) for claim in CLAIMS],
            ),
            answers=markdown(
                (*sizes, "exact match", "tokens"),
                [_answers(key, results[key]) for key in of(["chomsky", "huang"])],
            ),
            short=markdown(
                ("training strings", "each seed at 101-500", "seeds at 99% or more"),
                [_short_strings(key, results[key]) for key in of(["even-pairs"])],
            ),
            flare=markdown(
                ("language", "model", "parameters", "mean", "best seed", "trivial rule"),
                [_recognition(key, results[key]) for key in of(FLARE)],
            ),
        )
    )


def _percents(fractions: Iterable[float]) -> str:
    return members.by_bin(100 * fraction for fraction in fractions)


def _mean(record: Record, field: str) -> str:
    return _percents(np.mean([member[field] for member in record["members"]], axis=0))


def _judged(claim: Claim, results: Results) -> list[str]:
    if claim.key not in results:
        return [claim.text, claim.measure, "", "not run yet"]
    scores = list(map(claim.score, results[claim.key]["members"]))
    verdict = "confirmed" if (max(scores) >= _SOLVED) == claim.passes else "not confirmed"
    return [claim.text, claim.measure, _percents(scores).replace(" /", ","), verdict]


def _answers(key: Key, record: Record) -> list[str]:
    sizes = f"{record['params']:,}", f"{RUNS[key]['steps']:,}"
    return [*key, *sizes, _mean(record, "selected"), _mean(record, "tokens")]


def _short_strings(key: Key, record: Record) -> list[str]:
    scores = [member["selected"][-1] for member in record["members"]]
    held = f"{sum(score >= 0.99 for score in scores)} of {len(scores)}"
    return [key.model.removeprefix("lstm, "), _percents(scores).replace(" /", ","), held]


def _recognition(key: Key, record: Record) -> list[str]:
    best = max(record["members"], key=lambda member: members.merit([member]))
    scores = _mean(record, "selected"), _percents(best["selected"]), _percents(record["trivial"])
    return [*key, f"{record['params']:,}", *scores]
