"""Turns the study's results into its page."""

from pathlib import Path

from experiments import members
from experiments.variants.design import (
    CHECKS,
    EPOCHS,
    MODELS,
    PASSES,
    Check,
    Key,
    Results,
)
from jflt._base.parsing import Record
from jflt._base.tables import markdown

_FAILS = 50


def page(results: Results, longer: Results) -> str:
    return (
        (Path(__file__).parent / "page.md")
        .read_text()
        .format(
            done=len(results),
            hours=members.cpu_hours(results.values()),
            epochs=", ".join(f"`{lang}` {epochs}" for lang, epochs in EPOCHS.items()),
            checks=markdown(
                ("known result", "language", "with", "without", "verdict"),
                [_judged(check, results) for check in CHECKS],
            ),
            scores=_scores(results),
            solved=markdown(("language", "models"), [_solved(lang, results) for lang in EPOCHS]),
            longer_done=len(longer),
            longer_hours=members.cpu_hours(longer.values()),
            learnt=sum(_score(record)[0] >= PASSES for record in longer.values()),
            generalised=sum(min(_score(record)) >= PASSES for record in longer.values()),
            longer=_scores(longer),
        )
    )


def _score(record: Record) -> list[float]:
    return members.mean_selected(members.at_best_rate(record["members"]))


def _judged(check: Check, results: Results) -> list[str]:
    pair = [Key(check.lang, name) for name in (check.passes, check.fails)]
    if not all(key in results for key in pair):
        return [check.text, check.lang, "", "", "not run yet"]
    passing, failing = (_score(results[key]) for key in pair)
    verdict = "confirmed" if passing[1] >= PASSES and failing[1] < _FAILS else "not confirmed"
    return [check.text, check.lang, members.by_bin(passing), members.by_bin(failing), verdict]


def _scores(results: Results) -> str:
    rows = []
    for name in MODELS:
        records = [results.get(Key(lang, name)) for lang in EPOCHS]
        if sizes := [record["params"] for record in records if record]:
            cells = [members.by_bin(_score(record), 0) if record else "" for record in records]
            rows.append([name, f"{min(sizes):,}", *cells])
    return markdown(("model", "parameters", *EPOCHS), rows)


def _solved(lang: str, results: Results) -> list[str]:
    run = [name for name in MODELS if Key(lang, name) in results]
    names = [name for name in run if min(_score(results[Key(lang, name)])) >= PASSES]
    part = f" ({len(run)} of {len(MODELS)} run)" if len(run) < len(MODELS) else ""
    return [lang + part, "; ".join(names) or "-"]
