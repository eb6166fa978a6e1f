"""Every way to name or define a language, and the form in which a run stores one."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt._base.user_code.importing import imported, is_reference
from jflt.languages.automata import tables
from jflt.languages.automata.att import read_att
from jflt.languages.automata.dot import read_dot
from jflt.languages.automata.nfa import automaton_lines, notice_letters_like_epsilon
from jflt.languages.automata.regex import compile_regex
from jflt.languages.catalogue import from_catalogue
from jflt.languages.custom import machines
from jflt.languages.grammars.grammar import Grammar
from jflt.languages.grammars.notation import read_grammar
from jflt.languages.grammars.sampler import GrammarMachine
from jflt.languages.language import Defaults, Language, regular_language
from jflt.languages.machine import Machine, UnknownMachine, checked_alphabet
from jflt.languages.transduction import stored_transduction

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
        found = UnknownMachine(alphabet, why)
    else:
        why = f"{name} was labelled by its files, so there is no machine to label other strings."
        found = UnknownMachine(alphabet, why, stored["columns"])
    return Language(name, kind, found, Defaults(), definition=definition)


_GRAMMAR_MEGABYTES = 1
_FILE = re.compile(r"(?is)(?P<path>.*\.(?P<format>att|dot|gv|p?cfg))(:(?P<option>\w*=.*))?")


def is_written(text: str) -> bool:
    return text.startswith("regex:") or bool(_FILE.fullmatch(text))


def written_language(text: str, alphabet: tuple[str, ...] | None) -> Language:
    """Reads a text that `is_written`. Results are kept, so a sweep gives each notice once."""
    if text.startswith("regex:") or not (file := _FILE.fullmatch(text)):
        return _regex(text, alphabet)
    path = parsing.path(file["path"])
    status = path.stat() if os.path.isfile(path) else None  # noqa: PTH113 (it never raises)
    version = status and (status.st_mtime_ns, status.st_size)
    return _file(*file.group("path", "format", "option"), alphabet, path.absolute(), version)


def grammar_language(name: str, grammar: Grammar) -> Language:
    about = f"a {'probabilistic ' * grammar.is_probabilistic}context-free grammar"
    return Language(name, about, GrammarMachine(grammar), Defaults(), definition=grammar.definition)


@functools.lru_cache(maxsize=64)
def _regex(text: str, alphabet: tuple[str, ...] | None) -> Language:
    table = compile_regex(text.removeprefix("regex:"), alphabet)
    if not alphabet:
        written = [symbol for symbol in table.alphabet if symbol in text]
        notice_letters_like_epsilon(text, written, "nothing, as in (a|)b, or use a?b")
    return regular_language(text, table)


@functools.lru_cache(maxsize=64)
def _file(
    path: str, format: str, option: str | None, alphabet: tuple[str, ...] | None, *_version: object
) -> Language:
    name, is_att = Path(path).name, format.lower() == "att"
    if option is None and format.lower().endswith("cfg"):
        lines = automaton_lines(path, _GRAMMAR_MEGABYTES)
        return grammar_language(name, read_grammar(lines, path, alphabet))
    if option is None:
        return regular_language(name, (read_att if is_att else read_dot)(path, alphabet))
    if not (is_att and (start := re.fullmatch("start=([0-9]{1,19})", option))):
        raise UsageError(
            f"{path} cannot take {option!r}; only an .att file has an option, as in m.att:start=0."
        )
    return regular_language(f"{name}:{option}", read_att(path, alphabet, int(start[1])))
