"""Everything that is measured about one member of a run, and its verdict in words."""

import dataclasses
import itertools

import numpy as np

from jflt.analysis.breaking import find_breaks, reach
from jflt.analysis.judge import Judge
from jflt.analysis.probes import probe_network
from jflt.errors import UsageError
from jflt.languages.machine import Word
from jflt.member import merit, validation_of
from jflt.models.parameters import initial_parameters
from jflt.parsing import Record
from jflt.run import Run
from jflt.text import percent, window

_PROBED_POSITIONS = 15_000
_SHOWN_LENGTH = 28


def best_member(run: Run) -> int:
    """By validation alone."""
    scored = {
        i: m["scores"]["selected"] for i, m in enumerate(run.result["members"]) if m["scores"]
    }
    return max(scored, key=lambda index: merit(scored[index]), default=0)


def probe(run: Run, member: int | None = None) -> dict[str, list[Record]]:
    """Probes the selected weights of a member, by default the best on validation.

    The strings come from the run's first bin. docs/analysis.md defines the three kinds of record.
    """
    index = best_member(run) if member is None else member
    network = run._network(index, "selected")
    if network.task.classifies:
        raise UsageError("analysis needs a target at each position; train with --task=next.")
    if not np.isfinite(network.params).all():
        raise UsageError(
            f"member {index} diverged in its first epoch, so it has no weights to look at."
        )
    initial = initial_parameters(network.model, run._member(index).seed)
    return probe_network(network, dataclasses.replace(network, params=initial), _probed_words(run))


def _probed_words(run: Run) -> list[Word]:
    words = run._splits[2].words
    totals = itertools.accumulate(map(len, words))
    return words[: max(2, sum(total <= _PROBED_POSITIONS for total in totals))]


def shown_word(run: Run) -> Word:
    """For figures: short enough to label, and with as many different symbols as can be."""
    prefixes = (word[:_SHOWN_LENGTH] for word in _probed_words(run))
    return max(prefixes, key=lambda word: (len(set(word)), len(word)))


def examine(run: Run, member: int | None) -> Record:
    config, index = run.config, best_member(run) if member is None else member
    assert config.train_lengths
    probes, network = probe(run, index), run._network(index, "selected")
    span = config.train_lengths[0], min(reach(config.train_lengths), network.longest)
    seen = {word for split in run._splits[:2] for word in split.words}
    breaks = find_breaks(
        Judge(network.task, network.predict), span, config.sampler, config.data_seed, seen
    )
    about = {key: run.result["members"][index][key] for key in ("seed", "lr", "selected_epoch")}
    validation = validation_of(run.result["members"][index]["scores"]["selected"])["accuracy"]
    verdict = _verdict(breaks, validation, config.train_lengths)
    return {
        "verdict": verdict,
        "member": index,
        **about,
        "validation": validation,
        **breaks,
        "probes": probes,
    }


def _verdict(breaks: Record, validation: float, train_lengths: tuple[int, int]) -> list[str]:
    learned = "It learned" if validation >= 0.99 else "It did not learn"
    lines = [
        f"{learned} {breaks['lang']} at lengths {window(train_lengths)}: {percent(validation)}% "
        "of the validation strings are right."
    ]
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
