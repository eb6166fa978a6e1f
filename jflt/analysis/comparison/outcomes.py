"""Decides whether each seed of an entry fits the training lengths, and whether it generalizes.

Seeds of one model tend either to succeed or to fail, so that their mean describes none of them.
Each seed therefore gets one of three *outcomes*, always by exact match:

    does_not_fit   It is below 95% on a test bin within the training lengths.
    fits_only      It fits, but is below 90% on a bin up to three times the longest training length.
    generalizes    It fits, and has 90% on every such bin.

An outcome is None where the bins cannot settle it: none of them lies within the training lengths,
or the seed passes them all but they stop short of three times the longest training length.
"""

from collections.abc import Sequence

from jflt._base.parsing import Record
from jflt._base.text import window

OUTCOMES = ("does_not_fit", "fits_only", "generalizes")  # from worst to best
FIT_ACCURACY = 0.95
GENERALIZE_ACCURACY = 0.90
TIMES_LONGER = 3
# An accuracy may have been computed in single precision, where 19 of 20 is just below 0.95.
_ROUNDING = 1e-6


def with_outcomes(entry: Record) -> Record:
    """Judges an entry's seeds.

    Args:
        entry: It needs `seeds`, `train_lengths` and `bins`. Each bin needs its `lengths`, its
            `split`, and the seeds' exact match under `accuracy` and `samples`.

    Returns:
        The entry with these further fields, and with a `role` in each bin (see `_roles`).

        - `outcomes`: the outcome of each seed.
        - `outcome`: the best of them. It is None if an undecided seed might be better.
        - `successes`: how many seeds generalize, or None if any is undecided.
        - `fitted`: how many seeds fit, or None if no bin can show it.
        - `seed_count`: how many seeds there are.
        - `undecided`: why a seed has no outcome, or None if all have one.
    """
    roles = _roles(entry["bins"], entry["train_lengths"])
    bins = [record | {"role": role} for record, role in zip(entry["bins"], roles, strict=True)]
    fit = [record for record in bins if record["role"] == "fit"]
    longer = [record for record in bins if record["role"] == "generalize"]
    needed = TIMES_LONGER * entry["train_lengths"][1]
    reached = max((record["lengths"][1] for record in fit + longer), default=0)

    def outcome_of(seed: int) -> str | None:
        if not fit:
            return None
        if not _passes(fit, seed, FIT_ACCURACY):
            return "does_not_fit"
        if not _passes(longer, seed, GENERALIZE_ACCURACY):
            return "fits_only"
        return "generalizes" if reached >= needed else None

    outcomes = [outcome_of(seed) for seed in range(len(entry["seeds"]))]
    undecided = None
    if not fit:
        lengths = window(entry["train_lengths"])
        undecided = f"no test bin lies within the training lengths {lengths}"
    elif None in outcomes:
        undecided = f"the test bins end at length {reached}, and would have to reach {needed}"
    return entry | {
        "bins": bins,
        "outcomes": outcomes,
        "outcome": None if undecided else max(filter(None, outcomes), key=OUTCOMES.index),
        "successes": None if undecided else outcomes.count("generalizes"),
        "fitted": len(outcomes) - outcomes.count("does_not_fit") if fit else None,
        "seed_count": len(outcomes),
        "undecided": undecided,
    }


def _passes(bins: Sequence[Record], seed: int, least: float) -> bool:
    return all(record["accuracy"]["samples"][seed] >= least - _ROUNDING for record in bins)


def _roles(bins: Sequence[Record], train_lengths: Sequence[int]) -> list[str | None]:
    """Says what each bin decides: "fit", "generalize", or None if it is only reported.

    The bins for generalization end with the first that reaches three times the longest training
    length. A bin that `eval` added counts only where the run's own bins leave something open, so
    that it never changes a settled outcome, and only if its strings were drawn as the run's were.
    """
    shortest, longest = train_lengths
    needed = TIMES_LONGER * longest

    def is_within(record: Record) -> bool:
        return shortest <= record["lengths"][0] and record["lengths"][1] <= longest

    scored = [record for record in bins if record["accuracy"]["samples"]]
    tested = [record for record in scored if record["split"].split()[0] != "eval"]
    added = [record for record in scored if _is_added_alike(record["split"])]
    fit = list(filter(is_within, tested)) or list(filter(is_within, added))
    others = [record for record in tested if not is_within(record)]
    if all(record["lengths"][1] < needed for record in others):
        others += [record for record in added if record["lengths"][1] > longest]
    ends = [record["lengths"][1] for record in others]
    last = min((end for end in ends if end >= needed), default=needed)
    longer = [record for record in others if record["lengths"][1] <= last]
    return [
        "fit" if record in fit else "generalize" if record in longer else None for record in bins
    ]


def _is_added_alike(split: str) -> bool:
    """Says whether `eval` added a bin, with no change to the run's sampling but in size or seed.

    The name of such a split lists what was changed, as in "eval sampler=uniform,test_size=50".
    """
    name, _, changes = split.partition(" ")
    changed = {change.partition("=")[0] for change in changes.split(",") if change}
    return name == "eval" and changed <= {"test_size", "data_seed"}
