"""The paper's claims, each as a list of checks. These rules were fixed before any run."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from experiments.paper.cells import Cell, members_of
from experiments.paper.design import Results

LEARNS = 90.0  # a model learns a bin at this accuracy or more, and otherwise fails it
TIE = 1.0

COUNTER = (
    "dyck-1",
    "shuffle-2",
    "shuffle-4",
    "shuffle-6",
    "boolexp-3",
    "boolexp-5",
    "anbn",
    "anbncn",
    "anbncndn",
)
NOT_STAR_FREE = ("parity", "aa-star", "aaaa-star", "abab-star", "tomita-3", "tomita-5", "tomita-6")
BOUNDED_DEPTH = ("d-2", "d-3", "d-4", "d-12")
DOT_DEPTH_1 = ("tomita-1", "tomita-2", "tomita-4", "tomita-7", "abcde", "ab-d-bc")
REGULAR = (*NOT_STAR_FREE, *BOUNDED_DEPTH, *DOT_DEPTH_1, "012-02")
_COLUMNS = ("none", "sin+relative")


class NotRunError(Exception):
    """A check needs a cell that has no result yet."""


class Scores:
    """One column of the comparison: `accuracy` (the paper's), `ours` or `ours_selected`."""

    def __init__(self, cells: list[Cell], column: str) -> None:
        self._cells, self._column = cells, column

    def bins(self, language: str, model: str, pos: str = "", layers: str = "") -> list[float]:
        wanted = (language, model, pos, layers)
        found = {
            c.bin: getattr(c, self._column)
            for c in self._cells
            if (c.language, c.model, c.pos, c.layers) == wanted
        }
        if None in found.values():
            raise NotRunError
        return [found[bin] for bin in sorted(found)]

    def learns(self, *cell: str) -> bool:
        return min(self.bins(*cell)) >= LEARNS

    def some_transformer_learns(self, language: str) -> bool:
        learned = [self.learns(language, "transformer", pos) for pos in _COLUMNS]
        return any(learned)


def _no_positions_lead(s: Scores, language: str) -> bool:
    none, *others = (
        s.bins(language, "transformer", pos)[-1] for pos in ("none", "sin", "relative")
    )
    return none >= max(others) - TIE


def _needs_two_layers(s: Scores, case: str) -> bool:
    pos, layers = case.split(" ")
    return s.learns("reset-dyck-1", "transformer", pos, layers) == (layers == "2")


def _memorises(s: Scores, language: str) -> bool:
    trained, longer = s.bins(language, "bare", "learned")
    return trained >= LEARNS > longer


def exceptions(cells: list[Cell], results: Results) -> Iterator[tuple[Cell, int]]:
    """Counts the single runs that learn a language which Transformers are claimed to fail."""
    for cell in cells:
        is_judged = cell.model == "transformer" and cell.pos in _COLUMNS and cell.bin == 0
        if is_judged and cell.language in NOT_STAR_FREE + BOUNDED_DEPTH:
            members = members_of(cell, results)
            if count := sum(100 * min(member["selected"]) >= LEARNS for member in members):
                yield cell, count


class Claim(NamedTuple):
    text: str
    rule: str
    cases: tuple[str, ...]
    check: Callable[[Scores, str], bool]

    def outcomes(self, scores: Scores) -> Iterator[tuple[str, bool]]:
        """Judges the cases that have been run."""
        for case in self.cases:
            try:
                yield case, self.check(scores, case)
            except NotRunError:
                continue

    def verdict(self, scores: Scores) -> str:
        outcomes = [passed for _, passed in self.outcomes(scores)]
        if len(outcomes) < len(self.cases):
            return "not judged yet"
        return (
            "holds"
            if all(outcomes)
            else "holds in part"
            if 2 * sum(outcomes) >= len(outcomes)
            else "fails"
        )


CLAIMS = (
    Claim(
        "On counter languages, Transformers generalize best without positions",
        "in the longest bin, neither `sin` nor `relative` beats `none` by more than one point",
        COUNTER,
        _no_positions_lead,
    ),
    Claim(
        "One layer fails `reset-dyck-1`, and two succeed",
        "with and without positions, two layers learn it and one does not",
        tuple(f"{pos} {layers}" for pos in _COLUMNS for layers in "12"),
        _needs_two_layers,
    ),
    Claim(
        "LSTMs learn every regular language",
        "the LSTM learns it",
        REGULAR,
        lambda s, name: s.learns(name, "lstm"),
    ),
    Claim(
        "Transformers fail the non-star-free languages",
        "no Transformer learns it, with or without positions",
        NOT_STAR_FREE,
        lambda s, name: not s.some_transformer_learns(name),
    ),
    Claim(
        "Transformers fail `d-n` for n > 1",
        "no Transformer learns it, with or without positions",
        BOUNDED_DEPTH,
        lambda s, name: not s.some_transformer_learns(name),
    ),
    Claim(
        "Transformers learn the languages of dot-depth 1",
        "a Transformer learns it, with or without positions",
        DOT_DEPTH_1,
        Scores.some_transformer_learns,
    ),
    Claim(
        "The position signal cos(nπ) solves `aa-star` but not `aaaa-star`",
        "`bare` with `cos` learns the first and not the second",
        ("aa-star", "aaaa-star"),
        lambda s, name: s.learns(name, "bare", "cos") == (name == "aa-star"),
    ),
    Claim(
        "Learned positions do not extrapolate",
        "`bare` with `learned` reaches 90% in bin 0 and not in bin 1",
        ("aa-star", "aaaa-star"),
        _memorises,
    ),
)
