"""The built-in languages and transductions, by name.

`PAPER` has the 28 languages of Bhattamishra et al. (2020), with the paper's windows, sizes and
samplers. `CATALOGUE` has those and the languages of later work, and `TRANSDUCTIONS` has the
transductions. A family such as `shuffle-n` has a language for each n, which is built on demand.

To add a language, write its machine in `benchmarks/` and add a `Language` to `_LATER`. Stored runs
refer to a built-in language by its name alone, so a name must keep its meaning and its draws.
"""

import dataclasses
import functools
import re
from collections.abc import Callable
from functools import partial

from jflt._base.containers import Registry
from jflt._base.errors import UsageError, choose, normalize_name
from jflt.languages.benchmarks import (
    counter_languages,
    flip_flop,
    regular_languages,
    stack_languages,
    word_problems,
)
from jflt.languages.benchmarks.flare.catalogue import FLARE
from jflt.languages.benchmarks.in_context import mad
from jflt.languages.benchmarks.in_context.mqar import Mqar
from jflt.languages.benchmarks.in_context.regbench import RegBench
from jflt.languages.benchmarks.transductions import chomsky, huang, scratchpads
from jflt.languages.benchmarks.word_problems import WordProblem
from jflt.languages.language import Defaults, Language
from jflt.languages.sampling import proposals
from jflt.languages.sampling.brackets import sample_brackets
from jflt.languages.tokens.source import TokenSource
from jflt.languages.tokens.token_task import built_in

# Where a window holds few members, the paper trains on this many draws, with repeats.
_DRAWS = 1_000

# The paper's usual settings. They differ in what a model predicts at each position: the symbols
# that may follow, or only whether the string may end.
_SYMBOLS = Defaults(targets="symbols", train_lengths=(2, 50), further_bins=((51, 100),))
_END = dataclasses.replace(_SYMBOLS, targets="end")
_SYMBOLS_FEW_MEMBERS = dataclasses.replace(_SYMBOLS, train_size=_DRAWS)


def _shuffle(types: int) -> Language:
    """Makes `shuffle-n`, which with one type of bracket is `dyck-1`."""
    longest = 50 if types <= 3 else 100
    return Language(
        "dyck-1" if types == 1 else f"shuffle-{types}",
        "balanced brackets" if types == 1 else f"{types} bracket types, each balanced by itself",
        counter_languages.ShuffleDyck(types),
        Defaults(
            targets="symbols",
            train_lengths=(2, longest),
            further_bins=((longest + 1, longest + 50), (longest + 51, longest + 100)),
        ),
        partial(sample_brackets, types),
    )


def _boolexp(max_arity: int) -> Language:
    return Language(
        f"boolexp-{max_arity}",
        f"a prefix expression with arities up to {max_arity}",
        counter_languages.BooleanExpression(max_arity),
        Defaults(targets="end", train_lengths=(2, 50)),
        partial(proposals.operators, max_arity),
    )


def _bounded_dyck(depth: int) -> Language:
    train_size, test_size = (5_000, 1_000) if depth <= 8 else (10_000, 2_000)
    return Language(
        f"d-{depth}",
        f"balanced a and b, at most {depth} deep",
        regular_languages.BoundedDyck(depth),
        Defaults(
            targets="symbols",
            train_lengths=(2, 100),
            further_bins=((101, 200),),
            train_size=train_size,
            test_size=test_size,
        ),
        partial(proposals.budget, depth),
    )


def _equal_runs(letters: str) -> Language:
    """Makes `anbn` of the letters "ab", and likewise for more letters."""
    longest = 50 * len(letters)
    return Language(
        "".join(f"{letter}n" for letter in letters),
        " ".join(f"{letter}^n" for letter in letters),
        counter_languages.EqualRuns(letters),
        Defaults(
            train_lengths=(len(letters), longest),
            further_bins=((longest + 1, 2 * longest), (2 * longest + 1, 3 * longest)),
            train_size=_DRAWS,
        ),
    )


def _star(unit: str) -> Language:
    """Makes the language that repeats `unit`, such as `abab-star`."""
    return Language(
        f"{unit}-star",
        f"({unit})*",
        regular_languages.repetition("".join(sorted(set(unit))), unit),
        Defaults(
            targets="end",
            train_lengths=(len(unit), 500),
            further_bins=((501, 600),),
            train_size=_DRAWS,
        ),
    )


# The arguments of `Language` are the name, the description, the machine, the defaults of a run and
# the proposal with which the paper draws strings. Without a proposal, members are drawn uniformly.
_PAPER = (
    *map(_shuffle, (1, 2, 4, 6)),
    *map(_boolexp, (3, 5)),
    *map(_equal_runs, ("ab", "abc", "abcd")),
    Language(
        "reset-dyck-1",
        "balanced after the last #",
        counter_languages.ResetDyck(),
        _END,
        proposals.reset,
    ),
    Language("tomita-1", "1*", regular_languages.repetition("01", "1"), _SYMBOLS_FEW_MEMBERS),
    Language("tomita-2", "(10)*", regular_languages.repetition("01", "10"), _SYMBOLS_FEW_MEMBERS),
    Language(
        "tomita-3",
        "no odd run of 1s directly before an odd run of 0s",
        regular_languages.TOMITA_3,
        _SYMBOLS,
        proposals.runs,
    ),
    Language(
        "tomita-4",
        "no 000",
        regular_languages.TOMITA_4,
        _SYMBOLS,
        partial(proposals.walk, regular_languages.TOMITA_4),
    ),
    Language(
        "tomita-5", "even numbers of 0s and of 1s", regular_languages.TOMITA_5, _END, proposals.coin
    ),
    Language(
        "tomita-6",
        "0s minus 1s is a multiple of 3",
        regular_languages.TOMITA_6,
        _END,
        proposals.coin,
    ),
    Language("tomita-7", "0*1*0*1*", regular_languages.TOMITA_7, _SYMBOLS, proposals.four_blocks),
    Language(
        "parity", "an even number of 1s", regular_languages.PARITY, _END, proposals.coin_made_even
    ),
    *map(_star, ("aa", "aaaa", "abab")),
    *map(_bounded_dyck, (2, 3, 4, 12)),
    Language(
        "abcde",
        "a+b+c+d+e+",
        regular_languages.ABCDE,
        Defaults(train_lengths=(5, 200), further_bins=((201, 300),), test_size=1_000),
        proposals.five_blocks,
    ),
    Language(
        "ab-d-bc",
        "[ab]*d[bc]*",
        regular_languages.AB_D_BC,
        _SYMBOLS,
        partial(proposals.pivot, (0, 1), 3, (1, 2)),
    ),
    Language(
        "012-02",
        "[012]*02*",
        regular_languages.ZERO_THEN_TWOS,
        _END,
        partial(proposals.pivot, (0, 1, 2), 0, (2,)),
    ),
)
PAPER = Registry(*_PAPER)


def _dyck(types: int) -> Language:
    if types == 1:
        return PAPER["dyck-1"]
    return Language(
        f"dyck-{types}",
        f"{types} bracket types, well nested",
        stack_languages.Dyck(types),
        Defaults(),
    )


def _bounded_dyck_k(types: int, depth: int) -> Language:
    description = f"{types} bracket types, well nested, at most {depth} deep"
    return Language(
        f"dyck-{types}-{depth}", description, stack_languages.bounded_dyck(types, depth), Defaults()
    )


def _cyclic(order: int) -> Language:
    return WordProblem(f"z-{order}", word_problems.cyclic(order))


_A4 = word_problems.permutations(4, even_only=True)
_A5 = word_problems.permutations(5, even_only=True)
_S5 = word_problems.permutations(5)

# The languages of later work.
_LATER = (
    _dyck(2),
    _bounded_dyck_k(2, 3),
    Language("majority", "more 1s than 0s", counter_languages.Majority(), Defaults()),
    Language("marked-reversal", "w # w reversed", stack_languages.Marked(reverse=True), Defaults()),
    Language("marked-copy", "w # w", stack_languages.Marked(reverse=False), Defaults()),
    Language(
        "flip-flop",
        "each read gives the bit last written",
        regular_languages.flip_flop(),
        Defaults(),
        further_samplers=proposals.FLIP_FLOP_SAMPLERS,
    ),
    Language(
        "even-pairs",
        "an even number of 01 and 10 together",
        regular_languages.even_pairs(),
        Defaults(),
    ),
    Language("first", "starts with 1", regular_languages.first(), Defaults()),
    Language(
        "cycle-navigation",
        "moves on a cycle of 5, then the place",
        regular_languages.cycle_navigation(),
        Defaults(),
    ),
    Language(
        "modular-arithmetic",
        "true modulo 5, from left to right",
        regular_languages.modular_arithmetic(),
        Defaults(),
    ),
    _cyclic(5),
    WordProblem("s-3", word_problems.permutations(3)),
    WordProblem("s-4", word_problems.permutations(4)),
    WordProblem("a-4-x-z-5", word_problems.direct_product(_A4, word_problems.cyclic(5))),
    WordProblem("a-5", _A5),
    WordProblem("a-5-two-generators", _A5, ("12034", "12340")),  # Cycles of three and of five.
    WordProblem("s-5", _S5),
    WordProblem("s-5-swaps", _S5, word_problems.swaps(_S5)),
)
CATALOGUE = Registry(*_PAPER, *_LATER, *FLARE)
TRANSDUCTIONS = Registry(*chomsky.TASKS, *huang.TASKS, *scratchpads.TASKS)
# Each of these has its default parameters. `tokens/source.py` says how to write one.
TOKEN_TASKS: Registry[TokenSource] = Registry(
    flip_flop.FlipFlopReads(),
    flip_flop.SparseFlipFlop(),
    flip_flop.DenseFlipFlop(),
    Mqar(),
    mad.Recall(),
    mad.NoisyRecall(),
    mad.FuzzyRecall(),
    mad.SelectiveCopying(),
    mad.Compression(),
    mad.Memorization(),
    RegBench(),
)

# The key is the stem of a name and how many numbers follow it, so `dyck-2-3` has ("dyck", 2). The
# value is the function that builds the language, and the range that each number must lie in.
FAMILIES: dict[tuple[str, int], tuple[Callable[..., Language], range]] = {
    ("shuffle", 1): (_shuffle, range(1, counter_languages.MAX_BRACKET_TYPES + 1)),
    ("boolexp", 1): (_boolexp, range(2, counter_languages.MAX_ARITY + 1)),
    ("d", 1): (_bounded_dyck, range(1, 501)),
    ("dyck", 1): (_dyck, range(1, 129)),
    ("dyck", 2): (_bounded_dyck_k, range(1, 129)),
    ("z", 1): (_cyclic, range(2, 257)),
}


def from_catalogue(name: str) -> Language:
    """Finds a built-in language or transduction, or builds the named language of a family.

    Raises:
        UsageError: The name is unknown, or its number is outside the family's range.
    """
    spelled = re.sub(r"^([zsa])([0-9]+)$", r"\1-\2", normalize_name(name))  # S5 means s-5.
    stem, *numbers = spelled.split("-")
    if (stem, len(numbers)) in FAMILIES and all(re.fullmatch("[0-9]{1,9}", n) for n in numbers):
        return _family_member(stem, *map(int, numbers))
    named: dict[str, Language] = {**CATALOGUE, **TRANSDUCTIONS}
    if spelled not in named and spelled not in TOKEN_TASKS:
        spelled = choose("language", name, [*named, *TOKEN_TASKS])
    return named[spelled] if spelled in named else built_in(TOKEN_TASKS[spelled])


@functools.cache
def _family_member(stem: str, *numbers: int) -> Language:
    build, sizes = FAMILIES[stem, len(numbers)]
    for number in numbers:
        if number not in sizes:
            raise UsageError(f"{stem}-n needs n from {sizes[0]} to {sizes[-1]}, not {number}.")
    return build(*numbers)
