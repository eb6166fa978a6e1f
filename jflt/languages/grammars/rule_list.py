"""Collects the rules that a reader finds in a text, checks them, and makes a `Grammar` of them.

Every notation ends here, so all of them share their limits, their messages and their notices. A
notation with groups and repeats gets plain rules for those from `RuleList.choice` and `repeat`.
"""

import collections
import logging
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jflt._base.errors import UsageError, suggestion
from jflt._base.text import listed
from jflt.languages.automata.nfa import notice_letters_like_epsilon
from jflt.languages.grammars.grammar import Grammar, Rule, Symbol, components, reached_by
from jflt.languages.machine import checked_alphabet

MAX_SIZE = 100_000  # This counts the symbols on the right sides, and one for each empty rule.
EMPTY_NAMES = ("ε", "ϵ", "λ", "eps", "epsilon", "lambda", "empty")
_TOLERANCE = 0.01  # As in NLTK, probabilities may sum to so much more or less than 1.
_MADE = "#"  # The names of the nonterminals that stand for groups and repeats start with this.
_LOG = logging.getLogger("jflt")


class Token(NamedTuple):
    """A piece of a grammar's text.

    Attributes:
        kind: "name" for a nonterminal, and "terminal". A reader may use further kinds itself.
        text: The name or the terminal, without quotes.
        where: Its file and line, for messages.
    """

    kind: str
    text: str
    where: str

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self.where}: {cause}")


class _Written(NamedTuple):
    """A rule as it was written, before its symbols are checked."""

    left: Token
    right: Sequence[Token]
    weight: float | None


def checked_size(size: int, right: Sequence[Token], left: Token) -> int:
    """Returns the size of a grammar with one more rule, or raises `UsageError` past the limit."""
    size += max(1, len(right))
    if size > MAX_SIZE:
        raise left.error(f"the rules pass {MAX_SIZE:,} symbols here, the limit.")
    return size


class RuleList:
    """The rules of one text, in the order in which they were written.

    Args:
        source: What messages call the text.
        naming_start: How a user of this notation names the start symbol, with {} for its name.
        empty_rule: An empty rule in this notation, for messages.

    Attributes:
        start: The start symbol, if the text names it. Otherwise it is the first rule's left side.
        other_remedy: A sentence that the notation adds where a terminal holds a space.
    """

    def __init__(self, source: str, naming_start: str, empty_rule: str) -> None:
        self.start: Token | None = None
        self.other_remedy = ""
        self._source, self._naming_start, self._empty_rule = source, naming_start, empty_rule
        self._written: list[_Written] = []
        self._made: dict[str, None] = {}
        self._size = 0

    def add(self, left: Token, right: Sequence[Token], weight: float | None = None) -> None:
        """Adds a rule, and raises `UsageError` as soon as there are too many."""
        self._written.append(_Written(left, right, weight))
        self._size = checked_size(self._size, right, left)

    def new_name(self, where: str) -> Token:
        """Returns a nonterminal that the text does not have."""
        name = f"{_MADE}{len(self._made)}"
        self._made[name] = None
        return Token("name", name, where)

    def choice(self, options: Sequence[Sequence[Token]], where: str) -> Token:
        """Returns a symbol that derives any one of these right sides."""
        if len(options) == 1 and len(options[0]) == 1:
            return options[0][0]
        name = self.new_name(where)
        for right in options:
            self.add(name, right)
        return name

    def repeat(self, item: Token, least: int, most: int | None, where: str) -> Token:
        """Returns a symbol that derives `least` to `most` items, or any number more for None.

        Each number of items has one derivation, so the repeat adds no ambiguity.
        """
        needed = [item] * min(least, MAX_SIZE + 1)  # More would be refused all the same.
        if most is None:
            name = self.new_name(where)
            self.add(name, needed)
            self.add(name, [name, item])
            return name
        optional: list[Token] = []
        for _ in range(most - least):
            optional = [self.choice([[], [item, *optional]], where)]
        return self.choice([needed + optional], where)

    def grammar(self, alphabet: Sequence[str] | None, sum_to_one: bool = True) -> Grammar:
        """Checks the rules and sorts them, so that their order, like layout, changes nothing.

        Args:
            alphabet: The terminals, by default those that the rules name, sorted.
            sum_to_one: Whether weights are probabilities. If not, they may have any sum.

        Raises:
            UsageError: A symbol is undefined, probabilities do not sum to 1, or the language is
                empty.
        """
        if not self._written:
            raise UsageError(f"{self._source} has no rules; write them as in {self._empty_rule}")
        lefts = (rule.left for rule in self._written if rule.left.text not in self._made)
        start = self.start or next(lefts)
        self._check_names(start)
        symbols = self._alphabet(alphabet)
        index = {symbol: number for number, symbol in enumerate(symbols)}
        totals = self._totals(sum_to_one)
        weights: dict[tuple[str, tuple[Symbol, ...]], list[float]] = collections.defaultdict(list)
        for left, right, weight in self._written:
            if weight != 0:
                body = tuple(one.text if one.kind == "name" else index[one.text] for one in right)
                weights[left.text, body].append(weight or 0)
        if never := [rule.left.where for rule in self._written if rule.weight == 0]:
            others = f", and so are {len(never) - 1:,} more" if never[1:] else ""
            _LOG.warning(
                "%s: a rule of probability 0 is left out of the language%s.", never[0], others
            )
        # A repeated rule becomes one, and the probabilities are scaled to sum to 1.
        rules = [
            Rule(left, body, math.fsum(shares) / totals[left] if totals else None)
            for (left, body), shares in weights.items()
        ]
        grammar = Grammar(symbols, start.text, tuple(sorted(rules, key=ascii)))
        if not grammar.useful:
            raise start.error(
                f"the language is empty, as no derivation from {start.text} ever ends; a recursive "
                "symbol needs a rule that stops."
            )
        self._notice_unused(grammar, rules)
        return grammar

    def _check_names(self, start: Token) -> None:
        """Refuses a nonterminal that has no rule."""
        defined = dict.fromkeys(rule.left.text for rule in self._written)
        for token in (start, *(token for rule in self._written for token in rule.right)):
            if token.kind == "name" and token.text not in defined:
                if token.text.lower() in EMPTY_NAMES:
                    advice = f" For the empty string write nothing, as in {self._empty_rule}"
                else:
                    quotes = "" if token is start else " A terminal needs quotes."
                    advice = suggestion(token.text, defined) or quotes
                raise token.error(
                    f"{token.text[:40]} is undefined, as no rule starts with it.{advice}"
                )

    def _alphabet(self, given: Sequence[str] | None) -> tuple[str, ...]:
        """Checks the terminals against the given alphabet, or else makes the alphabet of them."""
        terminals = [one for rule in self._written for one in rule.right if one.kind == "terminal"]
        known = set(given or (token.text for token in terminals))
        is_spaced = any(len(symbol) > 1 for symbol in known)
        for token in terminals:
            if token.text not in known:
                raise token.error(f"the terminal {token.text[:40]!r} is not in --alphabet.")
            if token.text == "END":
                raise token.error("END stands for the end of a string; rename this terminal.")
            if is_spaced and token.text.split() != [token.text]:
                raise token.error(
                    f"the terminal {token.text[:40]!r} holds a space, which separates the tokens "
                    f"of a string; split it, or write _ instead.{self.other_remedy}"
                )
        if not given:
            notice_letters_like_epsilon(self._source, known, f"nothing, as in {self._empty_rule}")
        try:
            return checked_alphabet(given or sorted(known))
        except UsageError as error:
            message = f"{self._source}: its terminals are its alphabet, and {error}"
            raise UsageError(message) from error

    def _totals(self, sum_to_one: bool) -> dict[str, float]:
        """Returns each nonterminal's sum of weights, or nothing if the grammar has none."""
        if all(rule.weight is None for rule in self._written):
            return {}
        weights = collections.defaultdict(list)
        for left, _, weight in self._written:
            if weight is None:
                raise left.error(
                    f"an alternative of {left.text} has no probability; give one to every rule or "
                    "none."
                )
            weights[left.text].append(weight)
        totals = {name: math.fsum(shares) for name, shares in weights.items()}
        for left, _, _ in self._written:
            if sum_to_one and round(abs(totals[left.text] - 1), 9) > _TOLERANCE:
                raise left.error(
                    f"the probabilities of {left.text} sum to {totals[left.text]:.6g}, not 1."
                )
        return totals

    def _notice_unused(self, grammar: Grammar, rules: list[Rule]) -> None:
        """Says which nonterminals play no part in the language, and what to do about it."""
        uses: dict[str, list[str]] = collections.defaultdict(list)
        for left, right, _ in rules:
            uses[left] += [symbol for symbol in right if isinstance(symbol, str)]
        reached = reached_by(rules, grammar.start)
        written = [name for name in uses if name not in self._made]
        if unreached := [name for name in written if name not in reached]:
            # No other symbol leads to the last component, so a start is likely to lie there.
            top = components({name: uses[name] for name in uses if name not in reached})[-1]
            likely = min(top, key=lambda name: name in self._made)
            _LOG.warning(
                "In %s, the start symbol is %s, from which %s cannot be reached, so their rules "
                "play no part. If the start is another symbol, name it with %s. Otherwise use or "
                "remove those rules.",
                *(self._source, grammar.start, _listed(unreached)),
                self._naming_start.replace("{}", likely),
            )
        if endless := [name for name in written if name not in grammar.shortest_from]:
            _LOG.warning(
                "In %s, no derivation from %s ever ends, so the rules that use them play no part. "
                "A recursive symbol needs a rule that stops.",
                *(self._source, _listed(endless)),
            )


def _listed(names: Iterable[str]) -> str:
    shown = [name[:40] for name in names]
    if len(shown) > 8:
        shown[7:] = [f"{len(shown) - 7:,} more"]
    return listed(shown)
