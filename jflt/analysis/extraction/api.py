"""`extract`: learns the automaton that a run or a function behaves as."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure

from jflt._base import drawing, parsing
from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.analysis.counterexamples import prefix_search
from jflt.analysis.counterexamples.examiners import examiner_of
from jflt.analysis.counterexamples.failures import reach
from jflt.analysis.counterexamples.judge import Judge, judge_function
from jflt.analysis.extraction import figure
from jflt.analysis.extraction.comparison import Extracted, extracted_from
from jflt.analysis.extraction.learning import Label, Moore
from jflt.analysis.specification import UNASKED, Specification, specification_of
from jflt.analysis.subjects import finite_network, opened
from jflt.languages.definitions import language
from jflt.languages.language import Language
from jflt.languages.machine import Word
from jflt.runs.config import parse_setting
from jflt.runs.run import Run
from jflt.runs.storage import files

MAX_STATES = 50
_MOST_STATES = 2_000


def extract(
    run: Run | str | os.PathLike[str] | Callable[[list[str]], Any],
    lang: str | Language | None = None,
    *,
    member: int | None = None,
    max_states: int = MAX_STATES,
    max_length: int | None = None,
    targets: str | None = None,
    out: str | os.PathLike[str] | None = None,
    engine: str = "auto",
    model: Any = None,
) -> Record:
    """Learns an automaton from a network's answers, and compares it with the language's own.

    It writes extraction.json, the automaton in DOT, and a drawing of both.

    Args:
        run: A run, its folder, or a function as `jflt.score` takes it.
        lang: A function's language. For a run, it is as for `jflt.restore`.
        member: Which member of a run, by default the best on validation.
        max_states: Learning stops at so many states, as a network need not be regular.
        max_length: The longest string to test, by default ten times the training length.
        targets: For a function, as for `jflt.score`.
        out: Where the files go, by default `extraction/` in a run's folder. A function has none.
        engine: As for `jflt.restore`.
        model: As for `jflt.restore`.

    Returns:
        The number of `states`, whether it is `equivalent` to the language's automaton, and what
        else docs/proofs.md defines.

    Raises:
        UsageError: The run is a transduction or has no known language, a function gives another
            shape, or `out` cannot be written.
    """
    most = parsing.integer("max_states", max_states, 2, _MOST_STATES)
    folder, about = None if out is None else parsing.path(out), {}
    if callable(run):
        if lang is None or member is not None:
            raise UsageError("a function needs its language, and has no member: extract(f, lang).")
        own = language(lang)
        own.machine.is_member(())  # A transduction refuses this, before the user's model runs.
        judge = judge_function(run, own, parse_setting("targets", targets))
        window, seed = own.defaults.train_lengths, 0
    else:
        if targets is not None:
            raise UsageError("targets applies to a function; a run knows its own.")
        trained = opened(run, engine=engine, lang=lang, model=model)
        index = trained.best_member() if member is None else parsing.integer("member", member, 0)
        data, folder = trained.experiment.data, folder or trained.folder / "extraction"
        judge = examiner_of(finite_network(trained, index), data.sampler).judge
        window, seed, about = data.train_lengths, data.seed, trained.labels(index)
    if not (spec := specification_of(judge.task)):
        raise UsageError(
            "an automaton is extracted for --task=next, state or classify on a known language, "
            f"and this is --task={judge.task.name} on {judge.task.language}."
        )
    longest = min(reach(window), judge.longest) if max_length is None else max_length
    longest = parsing.integer("max_length", longest, 1, judge.longest)
    if folder:
        files.require_writable(folder)
    suspects = []
    if judge.task.labels_each_symbol:
        example = prefix_search.search(judge, longest, [], seed)["counterexample"]
        suspects = [judge.task.language.encode(example["prefix"])] if example else []
    extracted = extracted_from(judge, spec, longest, most, seed, suspects)
    found: Record = described(extracted, judge) | about | {"files": []}
    if folder:
        with drawing.style():
            both = drawn(extracted.machine, spec)
            contents = {f"automata.{kind}": drawing.rendered(both, kind) for kind in ("png", "pdf")}
        contents["extracted.dot"] = figure.dot(extracted.machine, judge.task).encode()
        with files.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            files.write_bytes(folder / name, content)
        found["files"] = [str(folder / name) for name in (*contents, "extraction.json")]
        files.write_document(folder / "extraction.json", found)
    return found


def described(extracted: Extracted, judge: Judge) -> Record:
    task, machine = judge.task, extracted.machine

    def on(label: Label) -> list[str]:
        return list(itertools.compress(task.columns, label))

    def about(word: Word) -> Record:
        return {"prefix": task.language.text(word), "length": len(word)}

    def confirmed(word: Word) -> Record | None:
        outcome = judge.outcome(word)
        return about(word) | outcome if outcome["expected"] != outcome["predicted"] else None

    return {
        "lang": task.language.name,
        "states": len(machine.live),
        "equivalent": extracted.equivalent,
        "converged": extracted.converged,
        "queries": extracted.queries,
        "differences": [
            about(own.word)
            | {name: on(getattr(own, name)) for name in ("expected", "extracted", "predicted")}
            | {"confirmed": own.predicted != own.expected}
            for own in extracted.differences
        ],
        "counterexample": None if extracted.mistake is None else confirmed(extracted.mistake),
        "automaton": {
            "alphabet": list(task.language.alphabet),
            "arcs": machine.arcs,
            "labels": list(map(on, machine.labels)),
        },
    }


def drawn(machine: Moore, spec: Specification) -> Figure:
    """The language's automaton stands beside it, if it has one."""
    machines = {"Extracted": machine}
    if automaton := spec.automaton():
        symbols, columns = automaton.arcs.shape[1], automaton.targets.shape[1]

        def successors(state: int) -> Sequence[int]:
            return [UNASKED] * symbols if state == UNASKED else spec.successors(state)

        machines["The language"] = Moore.walked(
            0, successors, lambda q: (False,) * columns if q == UNASKED else spec.target(q)
        )
    return figure.automata(machines, spec.task)
