"""Summarises a sweep by language and model, and by each hyperparameter."""

import statistics
from typing import Any

from jflt._base.parsing import Record
from jflt.models.catalogue import has_setting
from jflt.sweeps.aggregate import (
    CONFIGURATION,
    DEFAULT_BY,
    PASS_ACCURACY,
    aggregate,
    grouped,
    labels_of,
    overlap_note,
)
from jflt.sweeps.records import Results, bins_of


def summarize_sweep(results: Results) -> dict[str, Any]:
    members = results.finished()
    rows = aggregate(members, list(DEFAULT_BY))
    missing = f"Points missing or unfinished: {len(results.missing)}." * bool(results.missing)
    verdict = [*_verdict(rows), *filter(None, (overlap_note(rows), missing))]
    return {
        "verdict": verdict,
        "rows": rows,
        "effects": _effects(members),
        "missing": results.missing,
    }


def _verdict(rows: list[Record]) -> list[str]:
    groups = grouped(rows, list(labels_of(rows[0]))) if rows else []
    first = sum(group[0]["selected"] >= PASS_ACCURACY for group in groups)
    every = sum(all(row["selected"] >= PASS_ACCURACY for row in group) for group in groups)
    return [
        f"Of {len(groups)} pairs of a language and a model, {first} reach 99% in the shortest bin "
        f"and {every} in every bin, when chosen on validation alone."
    ]


def _effects(members: list[Record]) -> list[Record]:
    """Gives the mean selected accuracy at each value of each setting that varies, over all else."""
    effects = []
    for name in CONFIGURATION:
        own = [member for member in members if has_setting(member["model"], name)]
        if name == "d_ffn" and all(member[name] in (None, 2 * member["d_model"]) for member in own):
            continue  # it only repeats the width
        groups = grouped(own, [name])
        for group in groups if len(groups) > 1 else ():
            effects.append(
                {"setting": name, "value": group[0][name], "members": len(group)}
                | {
                    "first_bin": _mean_over_languages(group, 0),
                    "last_bin": _mean_over_languages(group, -1),
                }
            )
    return effects


def _mean_over_languages(members: list[Record], bin: int) -> float:
    def accuracy(same: list[Record]) -> float:
        field = f"selected_bin{bins_of(same)[bin][0]}"
        return statistics.fmean(member[field] for member in same)

    by_lang = (grouped(same, ["bins"]) for same in grouped(members, ["lang"]))
    return statistics.fmean(
        statistics.fmean(map(accuracy, groups), list(map(len, groups))) for groups in by_lang
    )
