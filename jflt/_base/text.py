"""Words scores and ranges of lengths, so that every table, report and figure shows them alike."""

import textwrap
from collections.abc import Iterable, Sequence

from jflt._base import parsing

TERMINAL_WIDTH = 100


def percent(fraction: float | None) -> str:
    """Words a fraction as a percentage with one decimal, or None as "-".

    It never rounds up to 100.0, which would claim that no string is wrong.
    """
    if fraction is None:
        return "-"
    return f"{min(100 * fraction, 99.9):.1f}" if fraction < 1 else "100.0"


def counted(count: int, noun: str) -> str:
    """Words a number of things, as in "1 point" or "2,000 points"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str]) -> str:
    """Joins words as in "a, b and c". Without any, it gives the empty string."""
    *first, last = list(words) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def paragraphs(texts: Iterable[str]) -> str:
    """Wraps each text for the terminal, and indents its further lines to show where it ends."""
    wrapper = textwrap.TextWrapper(TERMINAL_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, texts))


def window(lengths: Sequence[int]) -> str:
    """Words a range of lengths, as in "2-50"."""
    return f"{lengths[0]}-{lengths[1]}"


def with_remarks(score: str, remarks: Sequence[str]) -> str:
    """Puts remarks in brackets after a score, as in "0.0 (1 of 3 diverged)"."""
    return f"{score} ({'; '.join(remarks)})" if remarks else score


def not_finite_remark(share: float | None) -> list[str]:
    """Returns the remark for outputs that were NaN or infinite on this share of strings, if any."""
    if not share:
        return []
    return [f"{percent(max(share, 0.001))}% not finite"]  # It must never round to none.


def shown_score(score: parsing.Record) -> str:
    """Words a split's accuracy, as in "97.5" or "0.0 (100.0% not finite)"."""
    accuracy = percent(score["accuracy"] or 0.0)
    remarks = not_finite_remark(score.get("not_finite"))
    if not remarks and score["loss"] is None:  # Scores of format 1 have no other sign of it.
        remarks = ["loss not finite"]
    return with_remarks(accuracy, remarks)
