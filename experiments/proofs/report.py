"""Counts the verdicts of the stored networks, and writes their page and its figure."""

import collections
import statistics
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from experiments.proofs.design import ATTACK_LENGTH, ATTACK_STRINGS, STUDIES, Key
from jflt._base import drawing
from jflt._base.parsing import Record
from jflt._base.tables import markdown

Results = dict[str, dict[Key, Record]]  # the records of each study's runs

_COLOURS = {"proved": drawing.COLOURS[0], "refuted": drawing.COLOURS[1], "open": "0.8"}


def page(results: Results) -> str:
    every = [proof for study in STUDIES for proof in _proofs(results, study)]
    counts = collections.Counter(proof["outcome"] for proof in every)
    sections = {study: _section(results, study) for study in STUDIES}
    return (
        (Path(__file__).parent / "page.md")
        .read_text()
        .format(
            perfect=len(every),
            **{outcome: counts[outcome] for outcome in _COLOURS},
            **sections,
            checked=sum(proof["outcome"] != "open" for proof in every),
            contradicted=sum(proof["contradicted"] for proof in every),
            attack_strings=ATTACK_STRINGS,
            attack_length=ATTACK_LENGTH,
        )
    )


def figure(results: Results) -> bytes:
    """Draws a bar for each model, divided by the outcomes of its perfect networks."""
    groups = _by("model", (proof for study in STUDIES for proof in _proofs(results, study)))
    with drawing.style():
        drawn, (axes,) = drawing.panels(1, 1, (5.5, 1 + 0.22 * len(groups)))
        left = np.zeros(len(groups))
        for outcome, colour in _COLOURS.items():
            counts = [_count(group, outcome) for group in groups.values()]
            axes.barh(list(groups), counts, left=left, color=colour, label=outcome)
            left += counts
        axes.invert_yaxis()
        axes.set_xlabel("networks that are perfect on every test bin")
        drawn.legend(loc="outside upper center", ncols=3)
        return drawing.rendered(drawn, "png")


def _proofs(results: Results, study: str) -> list[Record]:
    """Lists the verdicts on a study's perfect networks. One that took too long counts as open."""
    found = []
    for key in filter(results[study].__contains__, STUDIES[study].runs):
        record = results[study][key]
        for proof in (member["proof"] for member in record["members"] if "proof" in member):
            is_late = proof["cpu_seconds"] > STUDIES[study].seconds
            outcome = "open" if is_late or proof["verdict"] == "unknown" else proof["verdict"]
            about = {"outcome": outcome, "tested_to": record["tested_to"]}
            found.append(proof | key._asdict() | about)
    return found


def _by(field: str, proofs: Iterable[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for proof in proofs:
        groups.setdefault(proof[field], []).append(proof)
    return groups


def _count(proofs: list[Record], outcome: str) -> int:
    return sum(proof["outcome"] == outcome for proof in proofs)


def _section(results: Results, study: str) -> str:
    """Says what a study lacks, and gives its findings."""
    proofs, paragraphs = _proofs(results, study), []
    if missing := [key for key in STUDIES[study].runs if key not in results[study]]:
        listed = ", ".join(f"`{key.model}` on `{key.lang}`" for key in missing)
        paragraphs.append(f"These runs have no verdicts yet, and are not counted: {listed}.")
    langs = dict.fromkeys(key.lang for key in results[study])
    if unlearned := [f"`{lang}`" for lang in langs if lang not in _by("lang", proofs)]:
        paragraphs.append(f"No network is perfect on {' or '.join(unlearned)}.")
    models = dict.fromkeys(key.model for key in STUDIES[study].runs if key in results[study])
    if absent := [f"`{model}`" for model in models if model not in _by("model", proofs)]:
        paragraphs.append(f"The table leaves out {' and '.join(absent)}, as no seed was perfect.")
    return "\n\n".join(paragraphs + (_findings(proofs) if proofs else []))


def _findings(proofs: list[Record]) -> list[str]:
    """Gives a table of some verdicts, and what they show of times, mistakes and obstacles."""
    rows = []
    for model, group in (_by("model", proofs) | {"all": proofs}).items():
        decided = 100 * (1 - _count(group, "open") / len(group))
        rows.append([model, len(group), *(_count(group, o) for o in _COLOURS), f"{decided:.0f}"])
    seconds = [proof["cpu_seconds"] for proof in proofs]
    paragraphs = [
        markdown(("model", "perfect networks", *_COLOURS, "% proved or refuted"), rows),
        f"A verdict took {statistics.median(seconds):.0f} CPU seconds at the median, and "
        f"{max(seconds):.0f} at most.",
    ]
    if refuted := _by("outcome", proofs).get("refuted"):
        lengths = [proof["wrong_at"] for proof in refuted]
        longer = sum(proof["wrong_at"] > proof["tested_to"] for proof in refuted)
        paragraphs[-1] += (
            f" The counterexamples have lengths from {min(lengths):,} to {max(lengths):,}, with a "
            f"median of {statistics.median_low(lengths):,}. "
            f"Only {longer} of the {len(lengths)} are longer than every test string."
        )
    if blocked := [p for p in proofs if p["outcome"] == "open" and p.get("obstacle")]:
        rows = [
            [
                obstacle,
                ", ".join(f"{len(same)} {model}" for model, same in _by("model", group).items()),
            ]
            for obstacle, group in _by("obstacle", blocked).items()
        ]
        paragraphs.append(markdown(("a network stayed open because", "networks"), rows))
    return paragraphs
