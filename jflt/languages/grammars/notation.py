"""Reads a grammar in NLTK's notation, with or without probabilities.

Terminals are quoted, `|` separates alternatives, and an empty alternative is the empty string:

    S -> 'a' S 'b' [0.7] | [0.3]

The text is cut into tokens, the tokens are grouped into statements, and each statement gives rules.
Every token knows its line, so that an error can name it. docs/grammars.md has the whole notation.
"""

import collections
import logging
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jflt._base.errors import UsageError, suggestion
from jflt.languages.grammars.grammar import Grammar, Rule, Symbol
from jflt.languages.machine import checked_alphabet

MAX_SIZE = 3_000  # This counts the symbols on the right sides, and one for each empty rule.
_TOLERANCE = 0.01  # As in NLTK, probabilities may sum to so much more or less than 1.
_EMPTY_NAMES = ("ε", "ϵ", "λ", "eps", "epsilon", "lambda", "empty")

# A word processor curls quotes, and not always the right way.
_SINGLE, _DOUBLE = "\u2018\u2019", "\u201c\u201d\u201e"
_TOKEN = re.compile(
    rf"""(?P<terminal> '[^']*' | "[^"]*"
           | [{_SINGLE}][^{_SINGLE}']*[{_SINGLE}] | [{_DOUBLE}][^{_DOUBLE}"]*[{_DOUBLE}] )
       | (?P<comment> \#.* ) | (?P<arrow> -> | → ) | (?P<bar> \| ) | (?P<more> \\(?=\s*(\#|$)) )
       | (?P<probability> \[[^][]*\] ) | (?P<directive> %\s*\w* )
       | (?P<name> [\w/] (?: (?!->)[\w/^<>-] )* ) | (?P<stray> \S )""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


class _Token(NamedTuple):
    """A token. Its `kind` is a group name in `_TOKEN`, and `where` names its file and line."""

    kind: str
    text: str
    where: str

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self.where}: {cause}")


class _Alternative(NamedTuple):
    """One alternative of a rule as it was written, before its symbols are checked."""

    left: _Token
    right: list[_Token]
    probability: float | None


def read_grammar(lines: Sequence[str], source: str, alphabet: Sequence[str] | None) -> Grammar:
    """Reads a grammar. Its rules are sorted, so that their order, like layout, changes nothing.

    Args:
        lines: The text.
        source: What messages call the text.
        alphabet: The terminals, by default those that the rules name, sorted.

    Raises:
        UsageError: A line is malformed, a symbol is undefined, probabilities do not sum to 1, or
            the language is empty.
    """
    start, written = _parse(lines, source)
    _check_names(start, written)
    symbols = _alphabet(written, source, alphabet)
    index = {symbol: number for number, symbol in enumerate(symbols)}
    totals = _totals(written)
    chances: dict[tuple[str, tuple[Symbol, ...]], list[float]] = collections.defaultdict(list)
    for left, right, probability in written:
        if probability == 0:
            logging.getLogger("jflt").warning(
                "%s: a rule of probability 0 is left out of the language.", left.where
            )
            continue
        body = tuple(token.text if token.kind == "name" else index[token.text] for token in right)
        chances[left.text, body].append(probability or 0)
    # A repeated rule becomes one, and the probabilities are scaled to sum to 1.
    rules = [
        Rule(left, body, math.fsum(probabilities) / totals[left] if totals else None)
        for (left, body), probabilities in chances.items()
    ]
    grammar = Grammar(symbols, start.text, tuple(sorted(rules, key=ascii)))
    if not grammar.useful:
        raise start.error(
            f"the language is empty, as no derivation from {start.text} ever ends; a recursive "
            "symbol needs a rule that stops."
        )
    return grammar


def _statements(lines: Sequence[str], source: str) -> Iterator[list[_Token]]:
    """Yields each statement's tokens. One goes on after a backslash, and before a leading bar."""
    statement: list[_Token] = []
    goes_on = False
    for number, line in enumerate(lines, start=1):
        where = f"{source}, line {number}"
        tokens = [_Token(str(match.lastgroup), match[0], where) for match in _TOKEN.finditer(line)]
        tokens = [token for token in tokens if token.kind != "comment"]
        if not tokens:
            continue
        if statement and not goes_on and tokens[0].kind != "bar":
            yield statement
            statement = []
        goes_on = tokens[-1].kind == "more"
        statement += tokens[:-1] if goes_on else tokens
    if statement:
        yield statement


def _parse(lines: Sequence[str], source: str) -> tuple[_Token, list[_Alternative]]:
    """Returns the start symbol, by default the first rule's left side, and all alternatives."""
    start, written, size = None, [], 0
    for first, *rest in _statements(lines, source):
        kinds = [token.kind for token in rest]
        if first.kind == "directive":
            if first.text[1:].strip() != "start" or kinds != ["name"]:
                raise first.error("the only directive is %start with one name, as in %start S.")
            if start and start.text != rest[0].text:
                raise first.error(f"the start is {start.text} already; keep one %start.")
            start = rest[0]
        elif first.kind == "name" and kinds[:1] == ["arrow"]:
            for rule in _alternatives(first, rest[1:]):
                written.append(rule)
                size += max(1, len(rule.right))
                if size > MAX_SIZE:
                    raise first.error(f"the rules pass {MAX_SIZE:,} symbols here, the limit.")
        else:
            raise first.error(
                "a rule is one nonterminal, ->, and its alternatives, as in S -> 'a' S | 'b'. "
                "A comment starts with #."
            )
    if not written:
        raise UsageError(f"{source} has no rules; write them as in S -> 'a' S | 'b'.")
    return start or written[0].left, written


def _alternatives(left: _Token, tokens: list[_Token]) -> Iterator[_Alternative]:
    """Splits what follows an arrow at its bars."""
    right: list[_Token] = []
    probability = None
    for token in tokens:
        if token.kind == "bar":
            yield _Alternative(left, right, probability)
            left, right, probability = left._replace(where=token.where), [], None
        elif token.kind == "arrow":
            raise token.error("a rule has one arrow; put each rule on a line of its probabilities.")
        elif probability is not None:
            raise token.error(f"{token.text[:40]} follows a probability; put | before it.")
        elif token.kind == "probability":
            probability = _probability(token)
        elif token.kind == "name":
            right.append(token)
        elif token.kind == "terminal":
            terminal = token.text[1:-1]
            if terminal:  # Quotes around nothing are the empty string.
                right.append(token._replace(text=terminal))
        elif token.text in f"'\"{_SINGLE}{_DOUBLE}":
            raise token.error(f"the quote {token.text} is never closed.")
        else:
            raise token.error(
                f"{token.text[:40]!r} is not part of the notation, which has no groups or repeats. "
                "If it is a terminal, put it in quotes."
            )
    yield _Alternative(left, right, probability)


def _probability(token: _Token) -> float:
    text = token.text[1:-1].strip()
    if not _NUMBER.fullmatch(text) or float(text) > 1:
        raise token.error(f"{token.text[:40]} is not a probability from 0 to 1, such as [0.25].")
    return float(text)


def _check_names(start: _Token, written: list[_Alternative]) -> None:
    """Refuses a nonterminal that has no rule."""
    defined = dict.fromkeys(rule.left.text for rule in written)
    for token in (start, *(token for rule in written for token in rule.right)):
        if token.kind == "name" and token.text not in defined:
            if token.text.lower() in _EMPTY_NAMES:
                advice = " For the empty string write nothing, as in S -> 'a' S |"
            else:
                advice = suggestion(token.text, defined) or " A terminal needs quotes."
            raise token.error(f"{token.text[:40]} is undefined, as no rule starts with it.{advice}")


def _alphabet(
    written: list[_Alternative], source: str, given: Sequence[str] | None
) -> tuple[str, ...]:
    """Checks the terminals against the given alphabet, or else makes the alphabet of them."""
    terminals = [token for rule in written for token in rule.right if token.kind == "terminal"]
    symbols = given or sorted({token.text for token in terminals})
    is_spaced = any(len(symbol) > 1 for symbol in symbols)
    for token in terminals:
        if token.text not in symbols:
            raise token.error(f"the terminal {token.text[:40]!r} is not in --alphabet.")
        if token.text == "END":
            raise token.error("END stands for the end of a string; rename this terminal.")
        if is_spaced and token.text.split() != [token.text]:
            raise token.error(
                f"the terminal {token.text[:40]!r} holds a space, which separates the tokens of a "
                "string; split it, or write _ instead."
            )
    try:
        return checked_alphabet(symbols)
    except UsageError as error:
        raise UsageError(f"{source}: its terminals are its alphabet, and {error}") from error


def _totals(written: list[_Alternative]) -> dict[str, float]:
    """Returns each nonterminal's sum of probabilities, or nothing if the grammar has none."""
    if all(rule.probability is None for rule in written):
        return {}
    chances = collections.defaultdict(list)
    for left, _, probability in written:
        if probability is None:
            raise left.error(
                f"an alternative of {left.text} has no probability; give one to every rule or none."
            )
        chances[left.text].append(probability)
    totals = {name: math.fsum(probabilities) for name, probabilities in chances.items()}
    for left, _, _ in written:
        if round(abs(totals[left.text] - 1), 9) > _TOLERANCE:
            raise left.error(
                f"the probabilities of {left.text} sum to {totals[left.text]:.6g}, not 1."
            )
    return totals
