"""`jflt.describe`: what theory knows about a language before any training.

It places a language in the chain of classes star-free, regular, counter, context-free and
context-sensitive. For a regular language it also computes the minimal automaton and the algebra
(see `automata/monoids.py`), from which the paper predicts which models generalize, and it decides
whether the language is in C-RASP (see `automata/c_rasp.py`).
"""

import graphlib
from typing import Any

from jflt.languages.automata.c_rasp import is_in_c_rasp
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

# The fields that come from the syntactic monoid.
_ALGEBRA = ("monoid", "star_free", "dot_depth_at_most_1", "solvable")
# The fields that come from a language's machine, in the order in which they are shown.
_MACHINE_FIELDS = (
    "class",
    "class_at_most",
    "regular",
    "states",
    "empty",
    "finite",
    *_ALGEBRA,
    "c_rasp",
    "automaton",
    "graphviz",
    "prediction",
    "since",
)
_PAPER = "Bhattamishra et al. (2020)"
NOT_KNOWN = "not known"

# The classes of the built-in machines that are not regular. None of them is in an earlier class: a
# counter machine reaches only polynomially many states after n symbols, which is too few for a
# stack of two symbols.
_BUILT_IN_CLASSES: dict[str, tuple[type[Machine], ...]] = {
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


def describe(lang: str | Language) -> dict[str, Any]:
    """Says what is known about a language from its definition alone.

    Args:
        lang: A language, or anything that `jflt.language` takes.

    Returns:
        Its name, alphabet and class, the paper's prediction with what is known since and, if it
        is regular, its minimal automaton and its algebra. A field is None if it was not computed.
        docs/reference/languages.md lists them.

    Raises:
        UsageError: The language is unknown, or its automaton is too large.

    Example:
        >>> facts = jflt.describe("parity")
        >>> facts["class"], facts["states"], facts["star_free"]
        ('regular', 2, False)
    """
    lang = language(lang)
    about = {"lang": lang.name, "description": lang.description, "alphabet": list(lang.alphabet)}
    theory = _machine_facts(lang) if lang.has_machine else dict.fromkeys(_MACHINE_FIELDS)
    return about | theory | lang.facts


def _machine_facts(lang: Language) -> dict[str, Any]:
    """Computes as many of `_MACHINE_FIELDS` as the machine allows, and leaves the others None."""
    facts: dict[str, Any] = dict.fromkeys(_MACHINE_FIELDS)
    if table := _table(lang):
        facts |= _automaton_facts(table.to_dfa()) | {"c_rasp": is_in_c_rasp(table)}
        if monoid := Monoid.of(table):
            answers = (
                monoid.is_aperiodic(),
                monoid.has_dot_depth_one(),
                monoid.has_solvable_groups(),
            )
            facts |= zip(_ALGEBRA, (len(monoid.maps), *answers), strict=True)
    elif isinstance(lang.machine, BoundedStack):
        facts |= _bounded_stack_facts(lang.machine)
    elif isinstance(lang.machine, GrammarMachine):
        facts["empty"] = False  # An empty grammar is refused.
    lowest, at_most = classes_of(lang.machine, facts["regular"], facts["star_free"])
    if lowest != NOT_KNOWN and not facts["regular"]:
        facts["regular"] = False
    facts |= {"class": lowest, "class_at_most": at_most}
    return facts | {"prediction": _prediction(facts), "since": _later_findings(facts, lang.machine)}


def _table(lang: Language) -> Table | None:
    """Returns the minimal automaton, or None if the language is not known to have one."""
    if isinstance(lang.machine, GrammarMachine):
        return as_automaton(lang.machine.grammar)
    return lang.table if isinstance(lang.machine, Dfa) else None


def _bounded_stack_facts(stack: BoundedStack) -> dict[str, Any]:
    """Returns the facts on `dyck-k-D` in closed form, where its table would be too large.

    No word permutes stacks, so the monoid has no groups. From depth 2, one type of bracket
    alone is `d-n`, whose dot-depth is more than 1.
    """
    facts = {"regular": True, "states": stack.states, "empty": False, "finite": False}
    return facts | dict(
        zip(_ALGEBRA, (stack.monoid_size, True, stack.depth == 1, True), strict=True)
    )


def _automaton_facts(dfa: Dfa) -> dict[str, Any]:
    """Returns the fields that a minimal automaton decides, with its arcs and its drawing."""
    names = {state: index for index, state in enumerate(dfa.states)}
    arcs: list[list] = []
    for state in dfa.states:
        for index, symbol in enumerate(dfa.alphabet):
            target = dfa.step(state, index)
            if target is not None:
                arcs.append([names[state], symbol, names[target]])
    accepting = [names[state] for state in dfa.states if dfa.accepts(state)]
    # Every state is live and reachable, so the language is finite exactly if there is no cycle.
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for source, _, target in arcs:
        order.add(target, source)
    try:
        order.prepare()
        finite = True
    except graphlib.CycleError:
        finite = False
    automaton = {"start": 0 if names else None, "accepting": accepting, "arcs": arcs}
    summary = {"regular": True, "states": len(names), "empty": not names, "finite": finite}
    drawing = write_dot(dfa.alphabet, accepting, arcs, is_empty=not names)
    return summary | {"automaton": automaton, "graphviz": drawing}


def _prediction(facts: dict[str, Any]) -> str:
    """Says which models the paper expects to generalize on a language with these facts."""
    only_lstms = f"{_PAPER} expect LSTMs to generalize, but not their Transformers"
    if facts["finite"]:
        return f"{_PAPER} predict nothing, since a finite language has no longer strings."
    if facts["star_free"] is False:
        return f"{only_lstms}, because the language is not star-free."
    if facts["dot_depth_at_most_1"]:
        return (
            f"{_PAPER} expect LSTMs and Transformers to generalize, because the dot-depth is at "
            "most 1."
        )
    if facts["dot_depth_at_most_1"] is False:
        return f"{only_lstms}, because the dot-depth is more than 1."
    if facts["regular"]:
        return (
            f"{_PAPER} expect LSTMs to generalize. For Transformers they go by the dot-depth, "
            "which was not computed."
        )
    return (
        f"{_PAPER} have a general rule only for regular languages. Beyond those, they find that "
        "Transformers generalize on counter languages such as dyck-1 and anbn."
    )


def _later_findings(facts: dict[str, Any], machine: Machine) -> str:
    """Says what has been found since the paper, for the field "since"."""
    paper = "Huang et al. (2025)"
    if facts["finite"]:
        return f"{paper} predict nothing, for the same reason."
    expected = f"{paper} expect Transformers without positional encodings to generalize"
    if isinstance(machine, BoundedDyck):
        return (
            f"{expected}, because the language is in C-RASP. Their models, which read a start "
            "symbol, do so on d-2, d-3, d-4 and d-12. With --bos, jflt's often do too; see "
            "docs/results/recipe.md."
        )
    if facts["c_rasp"] is None:
        return (
            f"{expected} if the language is in C-RASP, a logic of counting. jflt has not decided "
            "whether this one is."
        )
    if facts["c_rasp"]:
        return f"{expected}, because the language is in C-RASP."
    return (
        f"{paper} do not expect Transformers without positional encodings to generalize, because "
        "the language is not in C-RASP."
    )


def classes_of(machine: Machine, regular: bool | None, star_free: bool | None) -> tuple[str, str]:
    """Places a language in the chain of classes.

    Args:
        machine: The language's machine.
        regular: Whether the language is regular, or None if that is not known.
        star_free: Whether it is star-free, or None if that is not known.

    Returns:
        The smallest class that holds the language, and the smallest that is known to hold it.
        Either may be `NOT_KNOWN`. A grammar, for example, is at most context-free.
    """
    if regular:
        known = "star-free" if star_free else "regular"
        return (NOT_KNOWN, known) if star_free is None else (known, known)
    if isinstance(machine, stack_languages.Marked):
        known = "context-free" if machine.reverses else "context-sensitive"
        return known, known
    for known, kinds in _BUILT_IN_CLASSES.items():
        if isinstance(machine, kinds):
            return known, known
    if isinstance(machine, GrammarMachine):
        return NOT_KNOWN, "context-free"
    if isinstance(machine, CounterMachine):
        return NOT_KNOWN, "counter"
    return NOT_KNOWN, NOT_KNOWN
