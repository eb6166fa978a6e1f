"""`jflt.language`, which turns whatever names or defines a language into a `Language`.

`--lang` may be a name from the catalogue, a regex, the file of an automaton or a grammar, or
`module:name` for a language made in Python (see `custom/`). A run that is opened again has only the
definition that it stored, and `from_stored` rebuilds the language from that.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.user_code.importing import imported, is_reference
from jflt.languages.automata import tables
from jflt.languages.automata.nfa import notice_letters_like_epsilon
from jflt.languages.automata.regex import compile_regex
from jflt.languages.catalogue import from_catalogue
from jflt.languages.custom import machines
from jflt.languages.files import (
    grammar_language,
    is_language_file,
    read_language_file,
    stored_mealy,
)
from jflt.languages.grammars.grammar import Grammar
from jflt.languages.language import RENAMED, Defaults, Language, regular_language
from jflt.languages.machine import Machine, UnknownMachine, checked_alphabet
from jflt.languages.renaming import original_of, renamed
from jflt.languages.tokens import token_task
from jflt.languages.transduction import MEALY, stored_transduction


def language(
    name: str | os.PathLike[str] | Language,
    alphabet: str | Sequence[str] | None = None,
    **parameters: Any,
) -> Language:
    """Finds a language by its name, or reads it from its definition.

    Args:
        name: A name from the catalogue, `regex:PATTERN`, the path of an automaton or a
            grammar, `module:name`, or a language, which is returned as it is.
        alphabet: The symbols of a regex, an automaton or a grammar, which are otherwise inferred.
            For a built-in language, they are other names for its symbols, in their order.
        **parameters: Those of a built-in token task, such as `pairs=16` for `mqar`.

    Returns:
        The language.

    Raises:
        UsageError: The name is unknown, or the definition is malformed or too large, or a
            parameter is unknown or out of range.

    Example:
        >>> jflt.language("tomita-4").accepts("0010")
        True
        >>> jflt.language("regex:(ab|ba)*").alphabet
        ('a', 'b')
    """
    return find_language(name, alphabet, parameters)


def find_language(name: Any, alphabet: Any, parameters: Mapping[str, Any]) -> Language:
    """Does the work of `language`, with parameters that may have any name."""
    symbols = None if alphabet is None else checked_alphabet(alphabet)
    if isinstance(name, Language):
        found = name
    elif callable(name):
        raise UsageError(
            f"{name!r:.60} is not a language. If it draws tokens and their targets, wrap it as "
            "jflt.token_task(sample, vocabulary=..., outputs=...); if it answers a string, use "
            "jflt.transduction."
        )
    elif str(name).startswith("regex:"):
        found = _from_regex(str(name), symbols)
    elif is_language_file(str(name)):
        found = read_language_file(str(name), symbols)
    elif is_reference(str(name)):
        found = _imported(str(name))
    else:
        found = _built_in(str(name))
    if found.definition and found.is_renamed and (parameters or symbols):
        found, symbols = original_of(found.definition), symbols or found.alphabet
    if parameters:
        found = found.with_parameters(parameters)
    if symbols and found.definition is None:
        found = renamed(found, symbols)
    elif symbols and set(symbols) != set(found.alphabet):
        raise UsageError(
            f"{found} has an alphabet of its own; --alphabet is for a built-in language, a regex, "
            "or the file of an automaton or a grammar."
        )
    machines.log_pending_warning(found.machine)
    return found


def takes_alphabet(name: object) -> bool:
    """Says whether --alphabet applies to a value of --lang, as it does to a regex and a file."""
    return not isinstance(name, Language) and is_regex_or_file(str(name))


def _built_in(name: str) -> Language:
    try:
        return from_catalogue(name)
    except UsageError as error:
        if not os.path.isfile(name):  # noqa: PTH113 (it never raises)
            raise
        raise UsageError(
            f"{name} is a file, but an automaton's name ends in .att, .dot, .gv or .jff, and a "
            "grammar's in .cfg, .pcfg, .lark, .bnf, .ebnf or .gr. If it is a binary automaton, "
            "print it as text first, as `fstprint` does. If it holds strings, give it to --data."
        ) from error


def _imported(reference: str) -> Language:
    found = imported("language", reference)
    if not isinstance(found, Language):
        raise UsageError(
            f"{reference} is not a language; make one with jflt.dfa, jflt.grammar, "
            "jflt.counter_machine, jflt.machine, jflt.transduction or jflt.token_task."
        )
    return found


def is_regex_or_file(text: str) -> bool:
    """Says whether a value of --lang is a regex, or the path of an automaton or a grammar."""
    return text.startswith("regex:") or is_language_file(text)


@functools.lru_cache(maxsize=64)
def _from_regex(text: str, alphabet: tuple[str, ...] | None) -> Language:
    """Compiles a regex. Results are cached, so a sweep logs each notice once."""
    table = compile_regex(text.removeprefix("regex:"), alphabet)
    if not alphabet:
        written = [symbol for symbol in table.alphabet if symbol in text]
        notice_letters_like_epsilon(text, written, "nothing, as in (a|)b, or use a?b")
    return regular_language(text, table)


def without_code(lang: Language) -> Language:
    """Returns the language with the fingerprint that run folders of format 1 give it.

    They identify custom code by its behaviour on some trial strings alone, without the digest of
    the code. Any other language is returned as it is.
    """
    if not lang.definition or "code" not in lang.definition:
        return lang
    kept = {key: value for key, value in lang.definition.items() if key != "code"}
    return lang.with_definition(kept)


def file_language(name: str, alphabet: Sequence[str], columns: Sequence[str]) -> Language:
    """Makes a language that is known only from a dataset, whose labels have these columns."""
    return from_stored(
        {"name": name, "alphabet": alphabet, "kind": "file", "columns": list(columns)}
    )


def from_stored(stored: Mapping[str, Any]) -> Language:
    """Rebuilds a language from `Language.stored`, without running any custom code.

    Automata, grammars and counter machines are stored whole. Custom code and a dataset's labels are
    not, so such a language gets an `UnknownMachine`, which says why it cannot label new strings.
    """
    name, alphabet, kind = stored["name"], tuple(stored["alphabet"]), stored["kind"]
    if kind == "dfa":
        return regular_language(
            name, tables.Table(alphabet, np.array(stored["arcs"]), np.array(stored["accepting"]))
        )
    if kind == RENAMED:
        return renamed(original_of(stored), alphabet)
    if kind == MEALY:
        return stored_mealy(name, stored)
    if kind == "grammar":
        return grammar_language(name, Grammar.from_stored(stored))
    definition = {key: value for key, value in stored.items() if key not in ("name", "alphabet")}
    if kind in (token_task.FUNCTION, token_task.FILES):
        return token_task.stored_token_task(name, alphabet, definition)
    if "output_alphabet" in stored:
        return stored_transduction(name, alphabet, definition)
    machine: Machine
    if kind == "counters":
        machine = machines.CounterMachine(
            alphabet, stored["counters"], stored["rules"], stored["accepting"]
        )
    elif kind == "code":
        why = (
            f"the language {name} is written in Python, and a run stores no code. Name "
            "it again with --lang=module:name, or jflt.restore(lang=...)."
        )
        machine = UnknownMachine(alphabet, why)
    else:
        why = (
            f"the dataset {name!r} has only the labels in its files, so nothing says what is right "
            "for other strings. If it follows a known language, train with --lang as well."
        )
        machine = UnknownMachine(alphabet, why, stored["columns"])
    return Language(name, kind, machine, Defaults(), definition=definition)
