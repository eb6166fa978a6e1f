"""Everything that is measured about one member of a run, and its verdict in words."""

import dataclasses
import itertools

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Record, Window
from jflt._base.text import percent, window
from jflt.analysis.breaking import find_breaks, reach
from jflt.analysis.judge import Judge
from jflt.analysis.probes import probe_network
from jflt.data.splits import in_order_of_length, words_in
from jflt.languages.machine import Word
from jflt.models.parameters import initial_parameters
from jflt.runs.run import Run, trained_of
from jflt.runs.trained import TrainedRun
from jflt.training.selection import validation_of

_PROBED_POSITIONS = 15_000
_SHOWN_LENGTH = 28
_FEW_SHARED = 0.5  # With more of validation in the training set, no verdict says "learned".


def best_member(run: TrainedRun) -> int:
    """Chooses on validation alone."""
    scored = {
        i: m["scores"]["selected"] for i, m in enumerate(run.result["members"]) if m["scores"]
    }
    merit = run.experiment.recipe.selection.merit
    return max(scored, key=lambda index: merit(scored[index]), default=0)


def probe(run: Run, member: int | None = None) -> dict[str, list[Record]]:
    """Looks for the machine's counters and states in a member's activations.

    It uses the selected weights, and strings from the run's shortest bin.

    Args:
        run: A run with a target at each position.
        member: Which member, by default the best on validation.

    Returns:
        Records of "correlations", "linear" probes and attention's "uniformity", which
        docs/analysis.md defines.

    Raises:
        UsageError: The run classifies, or the member has no finite weights.
    """
    trained = trained_of(run)
    return _probe(trained, best_member(trained) if member is None else member)


def _probe(run: TrainedRun, index: int) -> dict[str, list[Record]]:
    network = run.network(index)
    if not network.task.labels_each_symbol:
        raise UsageError("analysis needs a target at each position; train with --task=next.")
    if not np.isfinite(network.params).all():
        raise UsageError(
            f"member {index} diverged in its first epoch, so it has no weights to look at."
        )
    initial = initial_parameters(network.model, run.member(index).seed)
    return probe_network(network, dataclasses.replace(network, params=initial), _probed_words(run))


def _probed_words(run: TrainedRun) -> list[Word]:
    tests = run.splits.tests
    words = tests[in_order_of_length([split.window for split in tests])[0]].words
    totals = itertools.accumulate(map(len, words))
    return words[: max(2, sum(total <= _PROBED_POSITIONS for total in totals))]


def shown_word(run: TrainedRun) -> Word:
    """Picks a word for figures: short enough to label, with many different symbols."""
    prefixes = (word[:_SHOWN_LENGTH] for word in _probed_words(run))
    return max(prefixes, key=lambda word: (len(set(word)), len(word)))


def examine(run: TrainedRun, member: int | None) -> Record:
    data, index = run.experiment.data, best_member(run) if member is None else member
    probes, network = _probe(run, index), run.network(index)
    span = data.train_lengths[0], min(reach(data.train_lengths), network.longest)
    judge = Judge(network.task, network.predict)
    breaks = find_breaks(judge, span, data.sampler, data.seed, words_in(run.splits.seen))
    about = {key: run.result["members"][index][key] for key in ("seed", "lr", "selected_epoch")}
    validation = validation_of(run.result["members"][index]["scores"]["selected"])["accuracy"]
    (held_out,) = (split for split in run.result["splits"] if split["role"] == "validation")
    shared = held_out["shared"] / held_out["strings"]
    verdict = [*_learning(breaks["lang"], validation, shared, data.train_lengths), *_breaks(breaks)]
    return {
        "verdict": verdict,
        "member": index,
        **about,
        "validation": validation,
        "validation_shared": shared,
        **breaks,
        "probes": probes,
    }


def _learning(lang: str, validation: float, shared: float, lengths: Window) -> list[str]:
    """A model that is right on its own training strings may only have memorised them."""
    if validation < 0.99:
        outcome = "did not learn"
    else:
        outcome = "fits its training strings of" if shared > _FEW_SHARED else "learned"
    lines = [
        f"It {outcome} {lang} at lengths {window(lengths)}: {percent(validation)}% of the "
        "validation strings are right."
    ]
    if shared:
        how_many = "All" if shared == 1 else f"{percent(shared)}%"
        lines.append(f"{how_many} of those are training strings too, so they test nothing new.")
    return lines


def _breaks(breaks: Record) -> list[str]:
    lines = []
    under_99, under_50, longest = (
        breaks[k] for k in ("falls_under_99", "falls_under_50", "searched_to")
    )
    scored = breaks["length_curve"][-1]["lengths"][1]
    if under_99:
        later = (
            f"under 50% at {window(under_50)}" if under_50 else f"never under 50% up to {scored}"
        )
        lines.append(f"Accuracy is first under 99% at lengths {window(under_99)}, and {later}.")
    else:
        lines.append(f"Accuracy stays at 99% or more up to length {scored}.")
    proved = f"Every live prefix of up to {breaks['exhaustive_to']} symbols is right."
    if not (found := breaks["counterexample"]):
        return [*lines, f"No counterexample was found up to length {longest}. {proved}"]
    size = found["length"]
    if found["shortest"]:
        return [*lines, f"The shortest prefix that it gets wrong has length {size}."]
    return [*lines, f"It gets a prefix of length {size} wrong; a shorter one may exist. {proved}"]
