"""Words scores and ranges of lengths, so that every table, report and figure shows them alike."""

from collections.abc import Sequence

from jflt._base import parsing


def percent(fraction: float | None) -> str:
    """It never rounds up to 100.0, which would claim that no string is wrong."""
    if fraction is None:
        return "-"
    return f"{min(100 * fraction, 99.9) if fraction < 1 else 100:.1f}"


def window(lengths: Sequence[int]) -> str:
    return f"{lengths[0]}-{lengths[1]}"


def with_remarks(score: str, remarks: Sequence[str]) -> str:
    """Puts remarks in brackets after a score, as in "0.0 (1 of 3 diverged)"."""
    return f"{score} ({'; '.join(remarks)})" if remarks else score


def not_finite_remark(share: float | None) -> list[str]:
    """Gives the remark on a score whose outputs were not finite on this share of the strings."""
    if not share:
        return []
    return [f"{percent(max(share, 0.001))}% not finite"]  # It must never round to none.


def shown_score(score: parsing.Record) -> str:
    """Words a split's accuracy, as in "97.5" or "0.0 (100.0% not finite)"."""
    accuracy = percent(score["accuracy"] or 0.0)
    return with_remarks(accuracy, not_finite_remark(score.get("not_finite")))
