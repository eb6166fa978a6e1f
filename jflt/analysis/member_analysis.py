"""Everything that `analyze` measures about one member of a run.

`analyze_member` calls the other parts of this layer in turn: the probes, the length curve and the
search for a counterexample, a quick attempt at a proof, and the extraction of an automaton. The
result is the content of analysis.json, and `reports/` draws it.
"""

import dataclasses
from pathlib import Path

from jflt._base.parsing import Record
from jflt.analysis import sentences
from jflt.analysis.counterexamples.error_rates import errors_by_edits, find_failures
from jflt.analysis.counterexamples.examiners import ClassifierExaminer, Examiner, examiner_of
from jflt.analysis.counterexamples.search import default_max_length
from jflt.analysis.extraction.api import extraction_record
from jflt.analysis.extraction.teacher import Extraction, extract_automaton
from jflt.analysis.loading import finite_network
from jflt.analysis.probes.api import probe_member, word_for_figures
from jflt.analysis.probes.trees import induced_tree
from jflt.analysis.proofs.api import QUICK_EFFORT, failed_test_string, prover_for, store_verdict
from jflt.analysis.specification import specification_of
from jflt.data.dataset import Dataset
from jflt.data.splits import Splits, words_in
from jflt.runs.run import Run
from jflt.runs.storage import verdicts
from jflt.sweeps.records import share_seen
from jflt.tasks.rows import ScoredAt
from jflt.training.network import Network
from jflt.training.selection import validation_of

_MAX_LANGUAGE_STATES = 32  # No automaton is extracted for a language that has more.
_EXTRA_STATES = 16  # An extracted automaton may have this many more than the language's.
_NO_PROBES: dict[str, list[Record]] = {"correlations": [], "linear": [], "uniformity": []}
_NOT_SEARCHED: Record = {
    "length_curve": [],
    "errors_by_state": [],
    "counterexample": None,
    "proof": None,
    "extraction": None,
}


def analyze_member(run: Run, member: int | None, folder: Path) -> tuple[Record, Extraction | None]:
    """Measures one member with its selected weights.

    Args:
        run: A finished run.
        member: The member's index, or None for the best on validation.
        folder: Where the verdict and any certificate of the proof are stored.

    Returns:
        The fields of docs/reference/analysis.md, and the extracted automaton, for drawing. That is
        None unless the language is regular and small.
    """
    data = run.experiment.data
    index = run.best_member() if member is None else member
    network = finite_network(run, index)
    task = network.task

    found = _validation_fields(run, index, network)
    found["probes"] = probe_member(run, index) if task.language.has_machine else _NO_PROBES
    if tree := induced_tree(network, word_for_figures(run)):
        found["tree"] = tree

    splits, scores = run.result["splits"], run.result["members"][index]["scores"]["selected"]
    notes = [sentences.of_loss(split, scores) for split in splits if "floor" in split]
    notes += sentences.of_outputs_not_finite(splits, scores)
    if task.layout.scored_at is ScoredAt.HIDDEN_SYMBOLS:
        # A pretraining task has a loss, but no mistakes to look for.
        about = {"lang": task.language.name, "columns": list(task.outputs.names), "verdict": notes}
        return about | found | _NOT_SEARCHED, None

    examiner = examiner_of(network, data.sampler)
    found |= _failure_fields(run, examiner)
    found |= _proof_fields(run, index, found, folder)
    extraction = _extract_if_small(examiner, found, data.seed)
    found["extraction"] = extraction_record(extraction, examiner) if extraction else None
    return {"verdict": sentences.verdict(found, data) + notes} | found, extraction


def _validation_fields(run: Run, index: int, network: Network) -> Record:
    """Names the member, and sets its accuracy on validation beside that of trivial rules."""
    member = run.result["members"][index]
    (split,) = (split for split in run.result["splits"] if split["role"] == "validation")
    baselines = Dataset(network.task, Splits([run.splits.validation])).baselines[split["name"]]
    step = None
    if run.experiment.data.is_fresh:
        epoch = (index, member["selected_epoch"])
        steps = (each["step"] for each in run.history() if (each["member"], each["epoch"]) == epoch)
        step = next(steps, None)
    return {
        "member": index,
        **{key: member[key] for key in ("seed", "lr", "selected_epoch")},
        "selected_step": step,
        "validation": validation_of(member["scores"]["selected"])["accuracy"],
        "validation_shared": share_seen(split),
        **baselines,
    }


def _failure_fields(run: Run, examiner: Examiner) -> Record:
    """Measures the length curve and the error rates, and searches for a counterexample."""
    data = run.experiment.data
    max_length = min(default_max_length(data.train_lengths), examiner.max_length)
    seen = words_in(run.splits.seen)
    found = find_failures(examiner, (data.train_lengths[0], max_length), data.seed, seen)
    if isinstance(examiner, ClassifierExaminer):
        found["errors_by_edits"] = errors_by_edits(examiner, data.train_lengths, data.seed)
    if data.is_fresh:  # Fresh batches may have held any string of the training lengths.
        for point in found["length_curve"]:
            if point["lengths"][0] <= data.train_lengths[1]:
                point["seen"] = point["strings"]
    return found


def _proof_fields(run: Run, index: int, found: Record, folder: Path) -> Record:
    """Takes a stored verdict or tries a quick proof, and reconciles it with the search.

    Either may know the shorter counterexample, or the greater length up to which all is right.
    """
    proof = verdicts.read(run.folder, run.result["members"][index])
    if not proof or not verdicts.settles(proof, run.experiment.data.longest):
        prover = dataclasses.replace(prover_for(run, index, QUICK_EFFORT), earlier_search=found)
        proof = store_verdict(run, index, prover.decide(), folder)

    examples = filter(None, [found["counterexample"], proof["counterexample"]])
    example = min(examples, key=lambda record: record["length"], default=None)
    if not example and not verdicts.is_final(proof):
        example = failed_test_string(run, index)

    proved_to = found["searched_to"] if proof["right_to"] is None else proof["right_to"]
    right_to = max(proved_to, found["exhaustive_to"]) if proved_to else found["exhaustive_to"]
    if example:
        right_to = min(right_to, example["length"] - 1)
        example = example | {"shortest": example["length"] == right_to + 1}
        proof |= {"verdict": "refuted", "right_to": max(right_to, 0), "counterexample": example}
    return {"proof": proof, "counterexample": example, "exhaustive_to": right_to}


def _extract_if_small(examiner: Examiner, found: Record, seed: int) -> Extraction | None:
    spec = specification_of(examiner.task)
    if not spec or not spec.automaton() or spec.size > _MAX_LANGUAGE_STATES:
        return None
    example = found["counterexample"]
    known_mistakes = [examiner.task.language.encode(example["prefix"])] if example else []
    max_states = spec.size + _EXTRA_STATES
    return extract_automaton(examiner, spec, found["searched_to"], max_states, seed, known_mistakes)
