"""FLaRe's languages under its names, with its tokens and the sizes of its training set.

Each is called `flare-NAME`. `FLARE` lists them, and the main catalogue includes that list.
"""

import dataclasses
from random import Random

from jflt.languages.automata import tables
from jflt.languages.benchmarks import counter_languages, regular_languages, stack_languages
from jflt.languages.benchmarks.flare import binary_equations, copies, stack_manipulation
from jflt.languages.benchmarks.flare.random_walks import Walks
from jflt.languages.language import Defaults, Language
from jflt.languages.machine import Dfa, Machine
from jflt.languages.sampling.proposals import Proposal

_DEFAULTS = Defaults(
    train_lengths=(1, 40),  # A task that takes the empty string starts at 0.
    further_bins=((41, 80), (81, 200), (201, 500)),
    test_size=1_000,
    task="classify",
)


def _language(name: str, description: str, machine: Machine, proposal: Proposal | None) -> Language:
    return Language(f"flare-{name}", description, machine, _DEFAULTS, proposal)


def _regular(name: str, description: str, dfa: Dfa) -> Language:
    return _language(name, description, dfa, Walks(dfa))


def _equation(name: str, description: str, machine: binary_equations.Equation) -> Language:
    return _language(name, description, machine, machine.propose)


def _modular_arithmetic() -> Dfa:
    """Returns the automaton of `modular-arithmetic`, with `*` for the multiplication sign."""
    table = tables.table_of(regular_languages.modular_arithmetic())
    return dataclasses.replace(table, alphabet=tuple("01234+-*=")).to_dfa()


def _dyck() -> Dfa:
    machine = stack_languages.bounded_dyck(2, 3)
    assert isinstance(machine, Dfa)
    return machine


def _majority(rng: Random, lo: int, hi: int) -> list[int]:
    """Proposes a member. Each number of 1s that makes a majority is as likely as any other."""
    length = rng.randint(max(lo, 1), hi)
    ones = rng.randint(length // 2 + 1, length)
    return rng.sample((0, 1), length, counts=(length - ones, ones))


# Where there is no proposal, FLaRe's sampler is the uniform one.
FLARE = (
    _regular("even-pairs", "empty, or equal first and last bits", regular_languages.even_pairs()),
    _language("repeat-01", "(01)*", regular_languages.repetition("01", "01"), None),
    _regular(
        "parity",
        "an odd number of 1s",
        tables.table_of(regular_languages.PARITY).complement().to_dfa(),
    ),
    _regular(
        "cycle-navigation",
        "moves on a cycle of 5, then the place",
        regular_languages.cycle_navigation(),
    ),
    _regular(
        "modular-arithmetic-simple", "true modulo 5, from left to right", _modular_arithmetic()
    ),
    _regular("dyck-2-3", "2 bracket types, well nested, at most 3 deep", _dyck()),
    _regular("first", "starts with 1", regular_languages.first()),
    _language("majority", "more 1s than 0s", counter_languages.Majority(), _majority),
    _language(
        "stack-manipulation",
        "a stack, operations, # and the result",
        stack_manipulation.StackManipulation(),
        stack_manipulation.propose,
    ),
    _language("marked-reversal", "w # w reversed", stack_languages.Marked(reverse=True), None),
    _language("unmarked-reversal", "w, then w reversed", copies.UnmarkedReversal(), None),
    _language("marked-copy", "w # w", stack_languages.Marked(reverse=False), None),
    _language(
        "missing-duplicate-string",
        "w w, with one 1 written as _",
        copies.MissingDuplicate(),
        copies.missing_duplicate,
    ),
    _language("odds-first", "w # its odd places, then its even ones", copies.OddsFirst(), None),
    _equation("binary-addition", "x + y = z in binary", binary_equations.Addition()),
    _equation(
        "binary-multiplication", "x times y = z in binary", binary_equations.Multiplication()
    ),
    _equation(
        "compute-sqrt", "x = its root rounded down, in binary", binary_equations.SquareRoot()
    ),
    _language("bucket-sort", "w # w sorted", copies.BucketSort(), None),
)
