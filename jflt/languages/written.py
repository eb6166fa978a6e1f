"""Languages that `--lang` writes out: a regex, or the file of an automaton or a grammar."""

import functools
import os
import re
from pathlib import Path

from jflt._base import parsing
from jflt._base.errors import UsageError
from jflt.languages.automata.att import read_att
from jflt.languages.automata.dot import read_dot
from jflt.languages.automata.nfa import automaton_lines, notice_letters_like_epsilon
from jflt.languages.automata.regex import compile_regex
from jflt.languages.grammars.grammar import Grammar
from jflt.languages.grammars.notation import read_grammar
from jflt.languages.grammars.sampler import GrammarMachine
from jflt.languages.language import Defaults, Language, regular_language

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
