"""Every way to name or define a language, and the form in which a run stores one."""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.files import decode_lines
from jflt._base.user_code.fingerprint import Code
from jflt._base.user_code.importing import imported, is_reference
from jflt.languages.automata import tables
from jflt.languages.catalogue import from_catalogue
from jflt.languages.custom import machines
from jflt.languages.grammars.grammar import Grammar
from jflt.languages.grammars.notation import read_grammar
from jflt.languages.language import Defaults, Language, regular_language
from jflt.languages.machine import Machine, checked_alphabet
from jflt.languages.sampling.proposals import Proposal
from jflt.languages.transduction import stored_transduction
from jflt.languages.written import grammar_language, is_written, written_language

_Alphabet = str | Sequence[str]


def language(
    name: str | os.PathLike[str] | Language, alphabet: _Alphabet | None = None
) -> Language:
    """Finds a language by its name, or reads it from its definition.

    Args:
        name: A name from the catalogue, `regex:PATTERN`, the path of an `.att`, `.dot` or `.cfg`
            file, `module:name`, or a language, which is returned as it is.
        alphabet: The symbols of a regex, an automaton or a grammar, which are otherwise inferred.

    Returns:
        The language.

    Raises:
        UsageError: The name is unknown, or the definition is malformed or too large.
    """
    symbols = None if alphabet is None else checked_alphabet(alphabet)
    if isinstance(name, Language):
        found = name
    elif is_written(text := str(name)):
        found = written_language(text, symbols)
    elif is_reference(text):
        found = _imported(text)
    else:
        found = _named(text)
    if symbols and set(symbols) != set(found.alphabet):
        raise UsageError(
            f"{found} has an alphabet of its own; --alphabet is for a regex, or the file of an "
            "automaton or a grammar."
        )
    machines.voice_doubt(found.machine)
    return found


def takes_alphabet(name: object) -> bool:
    """Only a regex and a file do, as every other language has its own symbols."""
    return not isinstance(name, Language) and is_written(str(name))


def _named(name: str) -> Language:
    try:
        return from_catalogue(name)
    except UsageError as error:
        if not os.path.isfile(name):  # noqa: PTH113 (it never raises)
            raise
        raise UsageError(
            f"{name} is a file, but an automaton's name ends in .att, .dot or .gv, and a grammar's "
            "in .cfg or .pcfg. Print a binary automaton as text first, as `fstprint` does; give a "
            "file of strings to --data."
        ) from error


def _imported(reference: str) -> Language:
    found = imported("language", reference)
    if not isinstance(found, Language):
        raise UsageError(
            f"{reference} is not a language; make one with jflt.dfa, jflt.grammar, "
            "jflt.counter_machine, jflt.machine or jflt.transduction."
        )
    return found


def dfa(
    arcs: Mapping[Any, Mapping[str, Hashable]],
    accepting: Collection[Hashable],
    *,
    alphabet: _Alphabet | None = None,
    name: str = "dfa",
) -> Language:
    """Makes a language from a deterministic finite automaton.

    Args:
        arcs: `arcs[state][symbol]` is the next state. The first state starts, and a missing arc
            rejects.
        accepting: The states in which a member may end.
        alphabet: The symbols, by default those of the arcs in their order.
        name: What results call the language.

    Returns:
        The language, with its automaton minimised.

    Raises:
        UsageError: A symbol or an accepting state is unknown, or there are too many states.
    """
    used = dict.fromkeys(symbol for row in arcs.values() for symbol in row)
    symbols = checked_alphabet(list(used) if alphabet is None else alphabet)
    if foreign := used.keys() - symbols:
        raise UsageError(f"the symbol {min(foreign)!r} is not in the alphabet.")
    known = {*arcs, *(target for row in arcs.values() for target in row.values())}
    if not arcs or None in arcs or not set(accepting) <= known:
        raise UsageError(
            "arcs needs a start state other than None, and every accepting state must occur in it."
        )
    table = tables.from_steps(
        symbols, next(iter(arcs)), lambda q, s: arcs.get(q, {}).get(s), set(accepting).__contains__
    )
    return regular_language(name, table)


def grammar(text: str, *, alphabet: _Alphabet | None = None, name: str = "grammar") -> Language:
    """Makes a language from a context-free grammar, which may be ambiguous.

    Args:
        text: Rules in NLTK's notation, with or without probabilities, as in `S -> 'a' S 'b' |`.
        alphabet: The symbols, by default the terminals, sorted.
        name: What results call the language.

    Returns:
        The language. A run stores its rules.

    Raises:
        UsageError: A line is malformed, a symbol is undefined, probabilities do not sum to 1, or
            the language is empty.
    """
    if not isinstance(text, str) or (is_written(text) and "->" not in text):
        raise UsageError("jflt.grammar takes the rules as text; give a file to jflt.language.")
    lines = decode_lines(text.encode(errors="surrogatepass"), name)
    symbols = None if alphabet is None else checked_alphabet(alphabet)
    return grammar_language(name, read_grammar(lines, name, symbols))


def counter_machine(
    alphabet: _Alphabet,
    counters: int,
    start: Hashable,
    step: Callable,
    accepts: Callable,
    *,
    name: str = "counter-machine",
) -> Language:
    """Makes a language from a machine with finitely many states and some counters.

    Args:
        alphabet: The symbols.
        counters: How many counters there are. Each starts at 0.
        start: The first state.
        step: `step(state, symbol, is_zero)` gives the next state and, for each counter, an amount
            to add or "reset". It gives None as soon as no member can follow.
        accepts: `accepts(state, is_zero)` says whether a string that ends here is a member.
        name: What results call the language.

    Returns:
        The language. A run stores it as tables, and so restores without the two functions.

    Raises:
        UsageError: `step` gives something else, keeps alive a prefix that no member extends, or
            reaches too many states.
    """
    count = parsing.integer("counters", counters, most=machines.MAX_COUNTERS)
    tabulated = machines.CounterMachine.tabulate(
        checked_alphabet(alphabet), count, start, step, accepts
    )
    machines.check_dies_in_time(tabulated, name)
    definition = {
        "kind": "counters",
        "counters": count,
        "rules": tabulated.rules,
        "accepting": tabulated.accepting,
    }
    return Language(name, "a counter machine", tabulated, Defaults(), definition=definition)


def machine(
    alphabet: _Alphabet,
    start: Hashable,
    step: Callable,
    accepts: Callable,
    *,
    name: str = "machine",
    sample: Callable[[Random, int, int], Iterable[str]] | None = None,
) -> Language:
    """Makes a language from any deterministic machine with hashable states.

    Args:
        alphabet: The symbols.
        start: The first state.
        step: `step(state, symbol)` gives the next state, or None as soon as no member can follow.
        accepts: `accepts(state)` says whether a string that ends here is a member.
        name: What results call the language.
        sample: `sample(rng, shortest, longest)` proposes a member. It is needed where the states
            are too many to count, as with a stack. Proposals outside the language or the window
            are discarded.

    Returns:
        The language. A run stores only a fingerprint of its code and of what it allows.

    Raises:
        UsageError: A state is not hashable, or `step` keeps alive a prefix that no member extends.
    """
    digest = Code(step, accepts, sample).digest  # This comes before they can fill any memo.
    code = machines.CodeMachine(checked_alphabet(alphabet), start, step, accepts)
    try:
        machines.check_dies_in_time(code, name)
    except TypeError as error:
        if "unhashable" not in str(error):
            raise
        raise UsageError(f"states must be hashable, as tuples are ({error}).") from error
    definition = {"kind": "code", "behaviour": machines.behaviour(code), "code": digest}
    proposal: Proposal | None = (
        (lambda rng, lo, hi: lang.encode(sample(rng, lo, hi))) if sample else None
    )
    lang: Language = Language(name, "a machine in code", code, Defaults(), proposal, definition)
    return lang


def without_code(spec: Language) -> Language:
    """Identifies a language in code by its behaviour in the trial alone, as format 1 did."""
    if not spec.definition or "code" not in spec.definition:
        return spec
    kept = {key: value for key, value in spec.definition.items() if key != "code"}
    return spec.with_definition(kept)


def file_language(name: str, alphabet: Sequence[str], columns: Sequence[str]) -> Language:
    return from_stored(
        {"name": name, "alphabet": alphabet, "kind": "file", "columns": list(columns)}
    )


def from_stored(stored: Mapping[str, Any]) -> Language:
    """Undoes `Language.stored`, without running any code of the user's."""
    name, alphabet, kind = stored["name"], tuple(stored["alphabet"]), stored["kind"]
    if kind == "dfa":
        return regular_language(
            name, tables.Table(alphabet, np.array(stored["arcs"]), np.array(stored["accepting"]))
        )
    if kind == "grammar":
        return grammar_language(name, Grammar.from_stored(stored))
    definition = {key: value for key, value in stored.items() if key not in ("name", "alphabet")}
    if "output_alphabet" in stored:
        return stored_transduction(name, alphabet, definition)
    found: Machine
    if kind == "counters":
        found = machines.CounterMachine(
            alphabet, stored["counters"], stored["rules"], stored["accepting"]
        )
    elif kind == "code":
        why = (
            f"the language {name} is code, which a run does not store; name it with "
            "--lang=module:name, or jflt.restore(lang=...)."
        )
        found = machines.UnknownMachine(alphabet, why)
    else:
        why = f"{name} was labelled by its files, so there is no machine to label other strings."
        found = machines.UnknownMachine(alphabet, why, stored["columns"])
    return Language(name, kind, found, Defaults(), definition=definition)
