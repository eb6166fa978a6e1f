"""Where a language stands among the star-free, regular, counter, context-free and wider ones."""

from jflt.languages.benchmarks import counters, stacks
from jflt.languages.benchmarks.flare import arithmetic, copies, stack
from jflt.languages.custom.machines import CounterMachine
from jflt.languages.grammars.sampler import GrammarMachine
from jflt.languages.machine import Machine

NOT_KNOWN = "not known"

# None of these is in an earlier class. A counter machine reaches only polynomially many states
# after n symbols, which is too few for a stack of two symbols.
_OF_THE_CATALOGUE: dict[str, tuple[type[Machine], ...]] = {
    "counter": (
        counters.ShuffleDyck,
        counters.BooleanExpression,
        counters.EqualRuns,
        counters.ResetDyck,
        counters.Majority,
        copies.BucketSort,
    ),
    "context-free": (stacks.Dyck, stack.StackManipulation, copies.UnmarkedReversal),
    "context-sensitive": (copies.OddsFirst, copies.MissingDuplicate, arithmetic.Equation),
}


def classes_of(machine: Machine, regular: bool | None, star_free: bool | None) -> tuple[str, str]:
    """Gives the first class that holds the language, and the first that is known to hold it."""
    if regular:
        known = "star-free" if star_free else "regular"
        return NOT_KNOWN if star_free is None else known, known
    if isinstance(machine, stacks.Marked):
        known = "context-free" if machine.reverses else "context-sensitive"
        return known, known
    for known, kinds in _OF_THE_CATALOGUE.items():
        if isinstance(machine, kinds):
            return known, known
    if isinstance(machine, GrammarMachine):
        return NOT_KNOWN, "context-free"
    return NOT_KNOWN, "counter" if isinstance(machine, CounterMachine) else NOT_KNOWN
