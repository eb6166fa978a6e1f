"""Judges each check by the stored runs, and writes their page."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from experiments import members
from experiments.checks.design import CHECKS, Key, Results
from jflt._base.parsing import Record
from jflt._base.tables import markdown
from jflt._base.text import window

_SOLVED = 0.9


class Claim(NamedTuple):
    check: str
    text: str
    holds: Callable[..., bool]  # It takes the records of the check's runs, in their order.


def _best(record: Record, bin_number: int = -1, score: str = "accuracy") -> float:
    return max(member["scores"][bin_number][score] for member in record["members"])


def _mean(record: Record, bin_number: int = 0, score: str = "accuracy") -> float:
    return statistics.fmean(member["scores"][bin_number][score] for member in record["members"])


def _only_first(first: Record, second: Record, score: str = "accuracy") -> bool:
    return _best(first, score=score) >= _SOLVED > _best(second, score=score)


def _above_floor(record: Record, slack: float) -> bool:
    losses = [member["scores"][0]["loss"] for member in record["members"]]
    return min(losses) >= record["bins"][0]["floor"] - slack


def _brackets(record: Record, which: str) -> list[float]:
    return [member["brackets"][which] for member in record["members"]]


CLAIMS = (
    Claim(
        "stack",
        "A stack RNN extends reverse-string, and an LSTM does not (tokens)",
        lambda a, b: _only_first(a, b, "token_accuracy"),
    ),
    Claim(
        "tape",
        "A tape RNN extends duplicate-string, and a stack RNN does not (tokens)",
        lambda a, b: _only_first(a, b, "token_accuracy"),
    ),
    Claim(
        "deltanet",
        "DeltaNet extends parity only with negative eigenvalues",
        lambda a, b, *_: _only_first(b, a),
    ),
    Claim(
        "deltanet",
        "One layer extends s-3 only with two products",
        lambda *r: _only_first(r[3], r[2]),
    ),
    Claim(
        "tree",
        "90% of the pairs of dyck-2 are constituents",
        lambda a: max(_brackets(a, "trained")) >= _SOLVED,
    ),
    *(
        Claim(
            "pretraining",
            f"{text} helps from 200 labels (mean, first bin)",
            lambda *r, i=i, j=j: _mean(r[j]) > _mean(r[i]),
        )
        for text, i, j in (
            ("lm on an LSTM", 0, 1),
            ("lm on a Transformer", 2, 3),
            ("masked", 4, 5),
            ("permuted", 4, 6),
        )
    ),
    Claim(
        "compressed",
        "Local layers alone cannot decide first beyond a block",
        lambda a, b: _only_first(b, a),
    ),
    Claim(
        "cnn",
        "Two blocks decide first within their 13 tokens, and no further",
        lambda a: _best(a, 1) >= _SOLVED > _best(a),
    ),
    Claim(
        "tensorized", "The loss on fair bits stays at its floor", lambda a: _above_floor(a, 0.002)
    ),
    Claim(
        "evolved",
        "Without positions it fits aa-star, and a plain Transformer does not",
        lambda a, b: _best(a, 0) >= _SOLVED > _best(b, 0),
    ),
    Claim(
        "dialogue",
        "Over all actions it matches a classifier of states, within 2 points",
        lambda a, b, _: abs(_mean(a) - _mean(b)) <= 0.02,
    ),
    Claim("dialogue", "It learns flip-flop", lambda *r: _best(r[2], 0) >= _SOLVED),
    Claim(
        "looped",
        "A loop a symbol beats a fixed depth on longer parity strings (mean)",
        lambda a, b, _: _mean(b, -1) > _mean(a, -1),
    ),
    Claim(
        "hidden",
        "No loss of masked or permuted is under its floor",
        lambda *r: all(_above_floor(record, 0.01) for record in r),
    ),
    Claim(
        "hidden",
        "Both learn to read the twin: a loss under 0.2",
        lambda *r: all(
            min(m["scores"][0]["loss"] for m in record["members"]) < 0.2 for record in r
        ),
    ),
    Claim(
        "heads",
        "One LSTM solves parity and its complement",
        lambda a: any(
            min(m["scores"][-1]["accuracy"], m["scores"][-1]["accuracy:flare-parity"]) >= _SOLVED
            for m in a["members"]
        ),
    ),
)


def page(results: Results) -> str:
    def verdict(claim: Claim) -> str:
        if not CHECKS[claim.check].keys() <= results.keys():
            return "not run yet"
        return "yes" if claim.holds(*map(results.get, CHECKS[claim.check])) else "no"

    claims = [(claim.check, claim.text, verdict(claim)) for claim in CLAIMS]
    runs = [
        (check, *key, *row)
        for check, keys in CHECKS.items()
        for key in filter(results.__contains__, keys)
        for row in _rows(key, results[key])
    ]
    headings = "check", "language", "run", "measure", "lengths", "mean of the seeds", "best seed"
    return (
        (Path(__file__).parent / "page.md")
        .read_text()
        .format(
            claims=markdown(("check", "expectation", "found"), claims),
            runs=markdown(headings, runs),
            hours=f"{members.cpu_hours(results.values()):.1f}",
        )
    )


def _rows(key: Key, record: Record) -> list[tuple[str, ...]]:
    bins = range(len(record["bins"]))
    lengths = " / ".join(window(test_bin["lengths"]) for test_bin in record["bins"])
    if (floor := record["bins"][0]["floor"]) is not None:
        losses = [member["scores"][0]["loss"] for member in record["members"]]
        rows: list[tuple[str, ...]] = [
            (
                f"loss (floor {floor:.3f})",
                lengths,
                f"{statistics.fmean(losses):.3f}",
                f"{min(losses):.3f}",
            )
        ]
        for which in ("trained", "untrained") if "brackets" in record["members"][0] else ():
            shares = [100 * share for share in _brackets(record, which)]
            rows.append(
                (
                    f"pairs found, {which}",
                    "12-20",
                    f"{statistics.fmean(shares):.1f}",
                    f"{max(shares):.1f}",
                )
            )
        return rows
    first = record["members"][0]["scores"][0]
    scores = (
        ["token_accuracy"]
        if key.lang.startswith("chomsky")
        else [n for n in first if n.startswith("accuracy")]
    )
    return [
        (
            score.replace("token_accuracy", "tokens").replace("accuracy", "strings"),
            lengths,
            *(members.by_bin(100 * of(record, n, score) for n in bins) for of in (_mean, _best)),
        )
        for score in scores
    ]
