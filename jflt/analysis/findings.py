"""Everything that is measured about one member of a run."""

import dataclasses
import itertools
from pathlib import Path

from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.counterexamples.examiners import examiner_of
from jflt.analysis.counterexamples.failures import find_breaks, find_wrong_strings, reach
from jflt.analysis.counterexamples.string_search import errors_by_edits
from jflt.analysis.extraction.api import described
from jflt.analysis.extraction.comparison import Extracted, extracted_from
from jflt.analysis.probes.linear_probes import probe_network
from jflt.analysis.probes.trees import induced_tree
from jflt.analysis.proofs.api import case_of, failed_test_string, stored
from jflt.analysis.specification import specification_of
from jflt.analysis.subjects import finite_network
from jflt.analysis.verdicts import of_loss, of_outputs_not_finite, verdict
from jflt.data.dataset import Dataset
from jflt.data.splits import Splits, in_order_of_length, words_in
from jflt.languages.machine import Word
from jflt.models.parameters import initial_weights
from jflt.runs.run import Run
from jflt.runs.storage import verdicts
from jflt.sweeps.records import share_seen
from jflt.training.network import Network
from jflt.training.selection import validation_of

_PROBED_POSITIONS = 15_000
_SHOWN_LENGTH = 28
_EFFORT = 0.1  # A verdict that needs more is left to `prove`.
_EXTRACTED_STATES = 16  # beyond those of the language
_NO_PROBES: dict[str, list[Record]] = {"correlations": [], "linear": [], "uniformity": []}
_NOT_SEARCHED: Record = {
    "length_curve": [],
    "errors_by_state": [],
    "counterexample": None,
    "proof": None,
    "extraction": None,
}


def probe(run: Run, member: int | None = None) -> dict[str, list[Record]]:
    """Looks for the machine's counters and states in a member's activations.

    It uses the selected weights, and strings from the run's shortest bin.

    Args:
        run: A run on a language.
        member: Which member, by default the best on validation.

    Returns:
        Records of "correlations", "linear" probes and attention's "uniformity", which
        docs/analysis.md defines.

    Raises:
        UsageError: The run is a transduction, or the member has no finite weights.
    """
    return _probe(run, run.best_member() if member is None else member)


def _probe(run: Run, index: int) -> dict[str, list[Record]]:
    network = finite_network(run, index)
    if network.task.answering:
        raise UsageError("probes look for a language's machine, and a transduction has none.")
    initial = initial_weights(network.model, run.stored_member(index).seed)
    return probe_network(network, dataclasses.replace(network, params=initial), _probed_words(run))


def _shortest_bin(run: Run) -> list[Word]:
    tests = run.splits.tests
    return tests[in_order_of_length([split.window for split in tests])[0]].words


def _probed_words(run: Run) -> list[Word]:
    """A machine has states only along live words, which a classifier's need not be."""
    machine = run.experiment.task.language.machine
    words = [word for word in _shortest_bin(run) if word and machine.run(word) is not None]
    if not words:
        raise UsageError("the run's shortest bin has no string to probe; make it larger.")
    totals = itertools.accumulate(map(len, words))
    return words[: max(2, sum(total <= _PROBED_POSITIONS for total in totals))]


def shown_word(run: Run) -> Word:
    """Picks a word for figures: short enough to label, with many different symbols."""
    if not (task := run.experiment.task).answering:
        words = [word[:_SHOWN_LENGTH] for word in _probed_words(run)]
    else:  # A part of an input need not be one.
        whole = sorted(_shortest_bin(run), key=len)
        words = [word for word in whole if task.width(len(word)) <= _SHOWN_LENGTH] or whole[:1]
    return max(words, key=lambda word: (len(set(word)), len(word)))


def examine(run: Run, member: int | None, folder: Path) -> tuple[Record, Extracted | None]:
    """A certificate goes to the folder. An automaton is extracted if the language is regular."""
    data, index = run.experiment.data, run.best_member() if member is None else member
    network, own = finite_network(run, index), run.result["members"][index]
    (held_out,) = (split for split in run.result["splits"] if split["role"] == "validation")
    baselines = Dataset(network.task, Splits([run.splits.validation])).baselines[held_out["name"]]
    found = {
        "member": index,
        **{key: own[key] for key in ("seed", "lr", "selected_epoch")},
        "validation": validation_of(own["scores"]["selected"])["accuracy"],
        "validation_shared": share_seen(held_out),
        **baselines,
        "probes": _NO_PROBES if network.task.answering else _probe(run, index),
    }
    if tree := induced_tree(network, shown_word(run)):
        found["tree"] = tree
    notes = [
        of_loss(split, own["scores"]["selected"])
        for split in run.result["splits"]
        if "floor" in split
    ]
    notes += of_outputs_not_finite(run.result["splits"], own["scores"]["selected"])
    if not network.task.has_right_answers:
        lang = network.task.language
        about = {"lang": lang.name, "columns": list(network.task.columns), "verdict": notes}
        return about | found | _NOT_SEARCHED, None
    found |= _breaks(run, network)
    for point in found["length_curve"] if data.is_fresh else ():
        if point["lengths"][0] <= data.train_lengths[1]:  # Any of these may have been drawn.
            point["seen"] = point["strings"]
    found |= _proof(run, index, found, folder)
    extracted = _extracted(run, network, found)
    found["extraction"] = extracted and described(
        extracted, examiner_of(network, data.sampler).judge
    )
    return {"verdict": verdict(found, data) + notes} | found, extracted


def _proof(run: Run, index: int, found: Record, folder: Path) -> Record:
    """The proof and the search may each know a shorter counterexample, or a longer right length."""
    proof = verdicts.read(run.folder, run.result["members"][index])
    if not proof or not verdicts.settles(proof, run.experiment.data.longest):
        case = dataclasses.replace(case_of(run, index, _EFFORT), searched=found)
        proof = stored(run, index, case.decide(), folder)
    examples = filter(None, [found["counterexample"], proof["counterexample"]])
    example = min(examples, key=lambda own: own["length"], default=None)
    if not example and not verdicts.is_final(proof):
        example = failed_test_string(run, index)
    right_to = found["searched_to"] if proof["right_to"] is None else proof["right_to"]
    right_to = max(right_to, found["exhaustive_to"]) if right_to else found["exhaustive_to"]
    if example:
        right_to = min(right_to, example["length"] - 1)
        example = example | {"shortest": example["length"] == right_to + 1}
        proof |= {"verdict": "refuted", "right_to": max(right_to, 0), "counterexample": example}
    return {"proof": proof, "counterexample": example, "exhaustive_to": right_to}


def _extracted(run: Run, network: Network, found: Record) -> Extracted | None:
    spec, data = specification_of(network.task), run.experiment.data
    if not spec or not spec.automaton() or spec.size > 2 * _EXTRACTED_STATES:
        return None
    example, judge = found["counterexample"], examiner_of(network, data.sampler).judge
    suspects = [network.task.language.encode(example["prefix"])] if example else []
    most = spec.size + _EXTRACTED_STATES
    return extracted_from(judge, spec, found["searched_to"], most, data.seed, suspects)


def _breaks(run: Run, network: Network) -> Record:
    task, data, seen = network.task, run.experiment.data, words_in(run.splits.seen)
    span = data.train_lengths[0], min(reach(data.train_lengths), network.longest)
    examiner = examiner_of(network, data.sampler)
    if task.labels_each_symbol:
        return find_breaks(examiner.judge, span, data.sampler, data.seed, seen)
    found = find_wrong_strings(examiner, span, data.seed, seen)
    if not task.answering:
        found["errors_by_edits"] = errors_by_edits(examiner, data.train_lengths, data.seed)
    return found
