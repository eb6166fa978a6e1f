"""Finds the automaton of a grammar whose parser has only so many states."""

from jflt._base.errors import UsageError
from jflt.languages.automata import tables
from jflt.languages.grammars.grammar import Grammar
from jflt.languages.grammars.parser import Parser, Stacks

_MAX_WORK = 2 * 10**7


def as_automaton(grammar: Grammar) -> tables.Table | None:
    """None proves nothing: whether a grammar's language is regular cannot be decided."""
    parser = Parser(grammar)
    index = {symbol: number for number, symbol in enumerate(grammar.alphabet)}

    def step(state: Stacks, symbol: str) -> Stacks | None:
        if parser.work > _MAX_WORK:
            raise UsageError("the search for an automaton passed its limit.")
        return parser.step(state, index[symbol])

    try:
        return tables.from_steps(grammar.alphabet, parser.start, step, parser.accepts)
    except UsageError:
        return None
