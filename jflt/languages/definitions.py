"""Every way to name or define a language, and the form in which a run stores one."""

import functools
import os
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from jflt import parsing
from jflt.errors import UsageError
from jflt.importing import imported, is_reference
from jflt.languages import automata, own
from jflt.languages.att import read_att
from jflt.languages.catalogue import from_catalogue
from jflt.languages.language import Defaults, Language, regular_language
from jflt.languages.machine import Machine, checked_alphabet
from jflt.languages.regex import compile_regex

_Alphabet = str | Sequence[str]


def language(
    name: str | os.PathLike[str] | Language, alphabet: _Alphabet | None = None
) -> Language:
    """A name from the catalogue, `regex:PATTERN`, the path of an `.att` file, or `module:name`.

    `alphabet` gives the symbols of a regex or an automaton, which are otherwise inferred.
    """
    symbols = None if alphabet is None else checked_alphabet(alphabet)
    if isinstance(name, Language):
        found = name
    elif (text := str(name)).startswith("regex:"):
        found = _regex(text, symbols)
    elif text.lower().endswith(".att"):
        path = parsing.path(text)
        found = _att(
            text, symbols, path.absolute(), path.stat().st_mtime_ns if path.is_file() else 0
        )
    elif is_reference(text):
        found = _imported(text)
    else:
        found = from_catalogue(text)
    if symbols and set(symbols) != set(found.alphabet):
        raise UsageError(
            f"{found} has an alphabet of its own; --alphabet is for a regex or an .att file."
        )
    return found


@functools.lru_cache(maxsize=64)
def _regex(text: str, alphabet: tuple[str, ...] | None) -> Language:
    return regular_language(text, compile_regex(text.removeprefix("regex:"), alphabet))


@functools.lru_cache(maxsize=64)
def _att(path: str, alphabet: tuple[str, ...] | None, *_version: object) -> Language:
    return regular_language(Path(path).name, read_att(path, alphabet))


def _imported(reference: str) -> Language:
    found = imported("language", reference)
    if not isinstance(found, Language):
        raise UsageError(
            f"{reference} is not a language; make one with jflt.dfa, jflt.counter_machine or "
            "jflt.machine."
        )
    return found


def dfa(
    arcs: Mapping[Any, Mapping[str, Hashable]],
    accepting: Collection[Hashable],
    *,
    alphabet: _Alphabet | None = None,
    name: str = "dfa",
) -> Language:
    """`arcs[state][symbol]` is the next state. The first state starts; a missing arc rejects."""
    used = dict.fromkeys(symbol for row in arcs.values() for symbol in row)
    symbols = checked_alphabet(list(used) if alphabet is None else alphabet)
    if foreign := used.keys() - symbols:
        raise UsageError(f"the symbol {min(foreign)!r} is not in the alphabet.")
    known = {*arcs, *(target for row in arcs.values() for target in row.values())}
    if not arcs or None in arcs or not set(accepting) <= known:
        raise UsageError(
            "arcs needs a start state other than None, and every accepting state must occur in it."
        )
    table = automata.from_steps(
        symbols, next(iter(arcs)), lambda q, s: arcs.get(q, {}).get(s), set(accepting).__contains__
    )
    return regular_language(name, table)


def counter_machine(
    alphabet: _Alphabet,
    counters: int,
    start: Hashable,
    step: Callable,
    accepts: Callable,
    *,
    name: str = "counter-machine",
) -> Language:
    """A machine with finitely many states, and counters that start at 0.

    `step(state, symbol, is_zero)` gives the next state and, for each counter, an amount to add or
    "reset"; or None as soon as no member can follow. `accepts(state, is_zero)` tells members.
    """
    count = parsing.integer("counters", counters, most=own.MAX_COUNTERS)
    tables = own.CounterMachine.tabulate(checked_alphabet(alphabet), count, start, step, accepts)
    own.check_dies_in_time(tables)
    definition = {
        "kind": "counters",
        "counters": count,
        "rules": tables.rules,
        "accepting": tables.accepting,
    }
    return Language(name, "a counter machine", tables, Defaults(), definition=definition)


def machine(
    alphabet: _Alphabet,
    start: Hashable,
    step: Callable,
    accepts: Callable,
    *,
    name: str = "machine",
    sample: Callable[[Random, int, int], Iterable[str]] | None = None,
) -> Language:
    """Any deterministic machine with hashable states.

    `step(state, symbol)` gives the next state, or None as soon as no member can follow. Where
    states are too many to count, as with a stack, `sample(rng, shortest, longest)` proposes a
    member; proposals outside the language or the window are discarded.
    """
    code = own.CodeMachine(checked_alphabet(alphabet), start, step, accepts)
    try:
        own.check_dies_in_time(code)
    except TypeError as error:
        if "unhashable" not in str(error):
            raise
        raise UsageError(f"states must be hashable, as tuples are ({error}).") from error
    definition = {"kind": "code", "behaviour": own.behaviour(code)}
    lang = Language(name, "a machine in code", code, Defaults(), definition=definition)
    if sample is not None:
        lang._proposal = lambda rng, lo, hi: lang._encode(sample(rng, lo, hi))
    return lang


def file_language(name: str, alphabet: Sequence[str], columns: Sequence[str]) -> Language:
    return from_stored(
        {"name": name, "alphabet": alphabet, "kind": "file", "columns": list(columns)}
    )


def from_stored(stored: Mapping[str, Any]) -> Language:
    """Undoes `Language._stored`, without running any code of the user's."""
    name, alphabet, kind = stored["name"], tuple(stored["alphabet"]), stored["kind"]
    if kind == "dfa":
        return regular_language(
            name, automata.Table(alphabet, np.array(stored["arcs"]), np.array(stored["accepting"]))
        )
    found: Machine
    if kind == "counters":
        found = own.CounterMachine(
            alphabet, stored["counters"], stored["rules"], stored["accepting"]
        )
    elif kind == "code":
        why = (
            f"the language {name} is code, which a run does not store; name it with "
            "--lang=module:name, or jflt.restore(lang=...)."
        )
        found = own.UnknownMachine(alphabet, why)
    else:
        why = f"{name} was labelled by its files, so there is no machine to label other strings."
        found = own.UnknownMachine(alphabet, why, stored["columns"])
    definition = {key: value for key, value in stored.items() if key not in ("name", "alphabet")}
    return Language(name, kind, found, Defaults(), definition=definition)
