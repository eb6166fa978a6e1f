"""`describe`: what theory knows about a language before any training."""

import graphlib
from typing import Any

from jflt.languages.automata.dot import write_dot
from jflt.languages.automata.monoids import Monoid
from jflt.languages.automata.tables import Table
from jflt.languages.benchmarks import counter_languages, stack_languages
from jflt.languages.benchmarks.flare import binary_equations, copies, stack_manipulation
from jflt.languages.benchmarks.regular_languages import BoundedDyck
from jflt.languages.benchmarks.stack_languages import BoundedStack
from jflt.languages.custom.machines import CounterMachine
from jflt.languages.definitions import language
from jflt.languages.grammars.parser import as_automaton
from jflt.languages.grammars.sampler import GrammarMachine
from jflt.languages.language import Language
from jflt.languages.machine import Dfa, Machine
from jflt.languages.transduction import Transduction

_ALGEBRA = ("monoid", "star_free", "dot_depth_at_most_1", "solvable")
_PAPER = "Bhattamishra et al. (2020)"


def describe(lang: str | Language) -> dict[str, Any]:
    """Says what is known about a language from its definition alone.

    Args:
        lang: A language, or anything that `jflt.language` takes.

    Returns:
        Its name, alphabet and class, the paper's prediction with what is known since and, if it
        is regular, its minimal automaton and its algebra. A field is None if it was not computed.
        docs/languages.md lists them.

    Raises:
        UsageError: The language is unknown, or its automaton is too large.
    """
    spec = language(lang)
    about = {"lang": spec.name, "description": spec.description, "alphabet": list(spec.alphabet)}
    found: dict[str, Any] = dict.fromkeys(("class", "class_at_most", "regular", "states", "empty"))
    found |= dict.fromkeys(("finite", *_ALGEBRA, "automaton", "graphviz"))
    if isinstance(spec, Transduction):
        return about | found | dict.fromkeys(("prediction", "since")) | spec.facts
    if table := _table(spec):
        found |= _automaton(table.to_dfa())
        if monoid := Monoid.of(table):
            answers = (
                monoid.is_aperiodic(),
                monoid.has_dot_depth_one(),
                monoid.has_solvable_groups(),
            )
            found |= zip(_ALGEBRA, (len(monoid.maps), *answers), strict=True)
    elif isinstance(spec.machine, BoundedStack):
        found |= _bounded_stack(spec.machine)
    elif isinstance(spec.machine, GrammarMachine):
        found["empty"] = False  # An empty grammar is refused.
    lowest, at_most = classes_of(spec.machine, found["regular"], found["star_free"])
    if lowest != NOT_KNOWN and not found["regular"]:
        found["regular"] = False
    found |= {"class": lowest, "class_at_most": at_most}
    return about | found | {"prediction": _prediction(found), "since": _since(found, spec.machine)}


def _table(spec: Language) -> Table | None:
    if isinstance(spec.machine, GrammarMachine):
        return as_automaton(spec.machine.grammar)
    return spec.table if isinstance(spec.machine, Dfa) else None


def _bounded_stack(stack: BoundedStack) -> dict[str, Any]:
    """Closed forms stand in for a table that is too large.

    No word permutes stacks, so the monoid has no groups. From depth 2, one type of bracket
    alone is `d-n`, whose dot-depth is more than 1.
    """
    facts = {"regular": True, "states": stack.states, "empty": False, "finite": False}
    return facts | dict(
        zip(_ALGEBRA, (stack.monoid_size, True, stack.depth == 1, True), strict=True)
    )


def _automaton(dfa: Dfa) -> dict[str, Any]:
    names = {state: index for index, state in enumerate(dfa.states)}
    steps = (
        (q, symbol, dfa.step(q, i)) for q in dfa.states for i, symbol in enumerate(dfa.alphabet)
    )
    arcs: list[list] = [
        [names[q], symbol, names[after]] for q, symbol, after in steps if after is not None
    ]
    accepting = [names[state] for state in dfa.states if dfa.accepts(state)]
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for source, _, target in arcs:
        order.add(target, source)
    try:
        order.prepare()
        finite = True
    except graphlib.CycleError:
        finite = False
    automaton = {"start": 0 if names else None, "accepting": accepting, "arcs": arcs}
    facts = {"regular": True, "states": len(names), "empty": not names, "finite": finite}
    drawing = write_dot(dfa.alphabet, accepting, arcs, is_empty=not names)
    return facts | {"automaton": automaton, "graphviz": drawing}


def _prediction(found: dict[str, Any]) -> str:
    only_lstms = f"{_PAPER} expect LSTMs to generalise, but not their Transformers"
    if found["finite"]:
        return "None: a finite language has no longer strings to generalise to."
    if found["star_free"] is False:
        return f"{only_lstms}: the language is not star-free."
    if found["dot_depth_at_most_1"]:
        return f"{_PAPER} expect LSTMs and Transformers to generalise: the dot-depth is at most 1."
    if found["dot_depth_at_most_1"] is False:
        return f"{only_lstms}: the dot-depth is more than 1."
    if found["regular"]:
        return (
            f"{_PAPER} expect LSTMs to generalise. For Transformers it depends on what was not "
            "computed."
        )
    return (
        f"None from algebra. Of the rest, {_PAPER} expect Transformers to learn counters that "
        "only add."
    )


def _since(found: dict[str, Any], machine: Machine) -> str:
    if found["finite"]:
        return "Nothing: the question does not arise."
    c_rasp = (
        "Huang et al. (2024) find that Transformers tend to generalise on just the languages that "
        "C-RASP, a logic of counting, defines."
    )
    if isinstance(machine, BoundedDyck):
        return (
            f"{c_rasp} It defines this one, and their models, which read a start symbol, "
            "generalise on d-2, d-3, d-4 and d-12. With --bos, jflt's often do too; see "
            "docs/recipe.md."
        )
    return f"{c_rasp} That cuts across the paper's classes, and jflt does not decide it."


NOT_KNOWN = "not known"

# None of these is in an earlier class. A counter machine reaches only polynomially many states
# after n symbols, which is too few for a stack of two symbols.
_OF_THE_CATALOGUE: dict[str, tuple[type[Machine], ...]] = {
    "counter": (
        counter_languages.ShuffleDyck,
        counter_languages.BooleanExpression,
        counter_languages.EqualRuns,
        counter_languages.ResetDyck,
        counter_languages.Majority,
        copies.BucketSort,
    ),
    "context-free": (
        stack_languages.Dyck,
        stack_manipulation.StackManipulation,
        copies.UnmarkedReversal,
    ),
    "context-sensitive": (copies.OddsFirst, copies.MissingDuplicate, binary_equations.Equation),
}


def classes_of(machine: Machine, regular: bool | None, star_free: bool | None) -> tuple[str, str]:
    """Gives the first class that holds the language, and the first that is known to hold it."""
    if regular:
        known = "star-free" if star_free else "regular"
        return NOT_KNOWN if star_free is None else known, known
    if isinstance(machine, stack_languages.Marked):
        known = "context-free" if machine.reverses else "context-sensitive"
        return known, known
    for known, kinds in _OF_THE_CATALOGUE.items():
        if isinstance(machine, kinds):
            return known, known
    if isinstance(machine, GrammarMachine):
        return NOT_KNOWN, "context-free"
    return NOT_KNOWN, "counter" if isinstance(machine, CounterMachine) else NOT_KNOWN
