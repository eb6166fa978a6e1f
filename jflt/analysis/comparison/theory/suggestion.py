"""Words what the outcomes of a custom model suggest, and which stored baseline it is most like.

An ability is claimed only from tasks on which the model generalizes. A task that it did not fit
shows nothing about the architecture, since a larger model or more training might fit it, and a task
that was not run is not mentioned.
"""

from collections.abc import Iterable, Sequence

from jflt._base.containers import grouped_by
from jflt._base.parsing import Record
from jflt._base.text import listed

_ABILITIES = {
    "star-free": "learn star-free languages",
    "periodic": "count in cycles",
    "non-solvable": "compose the elements of a non-solvable group",
    "counter": "count",
    "context-free": "keep a stack",
    "copying": "copy",
    "recall": "recall from its context",
}
_LEAST_SHARED_TASKS = 4  # On fewer tasks, too many baselines would look alike.
_LEAST_AGREEMENT = 0.75
_MOST_NAMED = 3


def suggestion(entries: Sequence[Record], stored: Sequence[Record]) -> str | None:
    """Says in a few sentences what one model's entries suggest, or None if none has an outcome.

    Args:
        entries: The model's entries.
        stored: The entries of all the stored baselines of the same suite.
    """
    judged = [entry for entry in entries if entry["outcome"]]
    if not judged:
        return None
    solved, unfitted = (
        [entry for entry in judged if entry["outcome"] == outcome]
        for outcome in ("generalizes", "does_not_fit")
    )
    sentences = []
    if solved:
        claims = listed(
            _ability(same, judged) for same in grouped_by(solved, lambda entry: entry["class"])
        )
        sentences.append(f"The results suggest that this model can {claims}.")
    else:
        scope = "the one task" if len(judged) == 1 else f"any of the {len(judged)} tasks"
        sentences.append(f"This model does not generalize on {scope} that it ran.")
    if unfitted:
        sentences.append(f"A larger model or longer training might fit {_names(unfitted)}.")
    return " ".join(filter(None, [*sentences, _nearest(judged, stored)]))


def _ability(solved: list[Record], judged: Sequence[Record]) -> str:
    """Words the tasks of one class that the model solves, as in "count (shuffle-2)"."""
    kind = solved[0]["class"]
    if kind not in _ABILITIES:
        return f"generalize on {_names(solved)}"
    others = [entry for entry in judged if entry["class"] == kind and entry not in solved]
    but = f", but not {_names(others)}" if others else ""
    return f"{_ABILITIES[kind]} ({_names(solved)}{but})"


def _nearest(judged: Sequence[Record], stored: Sequence[Record]) -> str | None:
    """Names the baselines that generalize on most nearly the same tasks, if any is near."""
    outcomes = {entry["lang"]: entry["outcome"] for entry in judged}
    solved = {lang for lang in outcomes if outcomes[lang] == "generalizes"}
    if len(outcomes) < _LEAST_SHARED_TASKS or not solved:
        return None
    differences = {}
    for of_baseline in grouped_by(stored, lambda entry: entry["model"]):
        theirs = {entry["lang"]: entry["outcome"] for entry in of_baseline if entry["outcome"]}
        if theirs.keys() >= outcomes.keys() and "generalizes" in map(theirs.get, solved):
            differences[of_baseline[0]["model"]] = [
                lang for lang in outcomes if (theirs[lang] == "generalizes") != (lang in solved)
            ]
    if not differences:
        return None
    fewest = min(differences.values(), key=len)
    if len(fewest) > (1 - _LEAST_AGREEMENT) * len(outcomes):
        return "No stored baseline generalizes on nearly the same tasks."
    alike = [name for name in differences if differences[name] == fewest]
    more = [f"{len(alike) - _MOST_NAMED} more"] if len(alike) > _MOST_NAMED else []
    apart = f", except on {listed(fewest)}" if fewest else ""
    whom = f"baseline{'s' if len(alike) > 1 else ''} {listed([*alike[:_MOST_NAMED], *more])}"
    return f"It generalizes on the same tasks as the stored {whom}{apart}."


def _names(entries: Iterable[Record]) -> str:
    return listed(entry["lang"] for entry in entries)
