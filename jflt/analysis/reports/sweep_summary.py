"""Summarises a sweep for `analyze`: by language and model, and by each hyperparameter.

The *effect* of a hyperparameter is the mean accuracy at each of its values, over all the other
settings. It shows which of them mattered.
"""

import statistics

import numpy as np
from matplotlib.figure import Figure

from jflt._base.drawing import inches_for, label_ticks, panels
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


def summarize_sweep(results: Results) -> Record:
    """Summarises the finished members of a sweep.

    Returns:
        The content of a sweep's analysis.json: the `verdict` as a list of sentences, the `rows` of
        `jflt.table`, the `effects` of the hyperparameters, and the points that are `missing`.
    """
    members = results.finished()
    rows = aggregate(members, list(DEFAULT_BY))
    verdict = [_count_successes(rows)]
    if note := overlap_note(rows):
        verdict.append(note)
    if results.missing:
        verdict.append(f"Points missing or unfinished: {len(results.missing)}.")
    return {
        "verdict": verdict,
        "rows": rows,
        "effects": _effects(members),
        "missing": results.missing,
    }


def _count_successes(rows: list[Record]) -> str:
    # A group has the rows of one language and one model, with the shortest bin first.
    groups = grouped(rows, list(labels_of(rows[0]))) if rows else []
    in_shortest = sum(group[0]["selected"] >= PASS_ACCURACY for group in groups)
    in_every = sum(all(row["selected"] >= PASS_ACCURACY for row in group) for group in groups)
    return (
        f"Counting each model on each language, {in_shortest} of {len(groups)} reach 99% in the "
        f"shortest bin, and {in_every} of {len(groups)} in every bin. Settings were chosen on "
        "validation alone."
    )


def _effects(members: list[Record]) -> list[Record]:
    """Returns a record for each value of each setting that varies in the sweep."""
    effects = []
    for name in CONFIGURATION:
        having = [member for member in members if has_setting(member["model"], name)]
        if name == "d_ffn" and all(
            member[name] in (None, 2 * member["d_model"]) for member in having
        ):
            continue  # It has its default everywhere, so it would only repeat the width's effect.
        groups = grouped(having, [name])
        if len(groups) < 2:
            continue
        for group in groups:
            effects.append(
                {
                    "setting": name,
                    "value": group[0][name],
                    "members": len(group),
                    "first_bin": _mean_over_languages(group, 0),
                    "last_bin": _mean_over_languages(group, -1),
                }
            )
    return effects


def _mean_over_languages(members: list[Record], bin_index: int) -> float:
    """Returns the mean accuracy on the shortest (0) or longest (-1) bin. Languages weigh alike."""
    means = []
    for of_language in grouped(members, ["lang"]):
        # The number of that bin depends on which bins a member has.
        groups = grouped(of_language, ["bins"])
        accuracies = []
        for group in groups:
            field = f"selected_bin{bins_of(group)[bin_index][0]}"
            accuracies.append(statistics.fmean(member[field] for member in group))
        means.append(statistics.fmean(accuracies, weights=list(map(len, groups))))
    return statistics.fmean(means)


def effects_figure(effects: list[Record]) -> Figure | None:
    """Draws a panel for each setting, with two bars for each value. Returns None if none varies."""
    settings = grouped(effects, ["setting"])
    if not settings:
        return None
    height = 2.2 + inches_for(effect["value"] for effect in effects)
    figure, all_axes = panels(len(settings), 3, (2.6, height), sharey=True)
    bars = (-0.2, "first_bin", "shortest bin"), (0.2, "last_bin", "longest bin")
    for axes, of_setting in zip(all_axes, settings, strict=True):
        places = np.arange(len(of_setting))
        for shift, field, label in bars:
            heights = [100 * effect[field] for effect in of_setting]
            axes.bar(places + shift, heights, 0.4, label=label)
        label_ticks(axes.xaxis, [effect["value"] for effect in of_setting], 26)
        axes.set(xlabel=of_setting[0]["setting"], ylabel="strings right, %", ylim=(0, 100))
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
