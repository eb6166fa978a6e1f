"""The paper's 28 languages, others from later work, and the families that some belong to."""

import functools
import re
from collections.abc import Callable
from functools import partial

from jflt._base.containers import Registry
from jflt._base.errors import UsageError, choose, normalize_name
from jflt.languages.benchmarks import counter_languages, regular_languages, stack_languages
from jflt.languages.benchmarks.flare.catalogue import FLARE
from jflt.languages.benchmarks.transductions import chomsky, huang
from jflt.languages.language import Defaults, Language
from jflt.languages.machine import Machine
from jflt.languages.sampling import proposals
from jflt.languages.sampling.brackets import sample_brackets

_DRAWS = 1_000  # training strings, with repeats, where a window holds few members
_SYMBOLS = Defaults("symbols", (2, 50), ((51, 100),))
_END = Defaults("end", (2, 50), ((51, 100),))
_FEW_SYMBOLS = Defaults("symbols", (2, 50), ((51, 100),), _DRAWS)


def _shuffle(types: int) -> Language:
    hi = 50 if types <= 3 else 100
    return Language(
        "dyck-1" if types == 1 else f"shuffle-{types}",
        "balanced brackets" if types == 1 else f"{types} bracket types, each balanced by itself",
        counter_languages.ShuffleDyck(types),
        Defaults("symbols", (2, hi), ((hi + 1, hi + 50), (hi + 51, hi + 100))),
        partial(sample_brackets, types),
    )


def _boolexp(max_arity: int) -> Language:
    return Language(
        f"boolexp-{max_arity}",
        f"a prefix expression with arities up to {max_arity}",
        counter_languages.BooleanExpression(max_arity),
        Defaults("end", (2, 50)),
        partial(proposals.operators, max_arity),
    )


def _bounded_dyck(depth: int) -> Language:
    sizes = (5_000, 1_000) if depth <= 8 else (10_000, 2_000)
    return Language(
        f"d-{depth}",
        f"balanced a and b, at most {depth} deep",
        regular_languages.BoundedDyck(depth),
        Defaults("symbols", (2, 100), ((101, 200),), *sizes),
        partial(proposals.budget, depth),
    )


def _equal_runs(letters: str) -> Language:
    hi = 50 * len(letters)
    return Language(
        "".join(f"{letter}n" for letter in letters),
        " ".join(f"{letter}^n" for letter in letters),
        counter_languages.EqualRuns(letters),
        Defaults("next", (len(letters), hi), ((hi + 1, 2 * hi), (2 * hi + 1, 3 * hi)), _DRAWS),
    )


def _star(unit: str) -> Language:
    return Language(
        f"{unit}-star",
        f"({unit})*",
        regular_languages.repetition("".join(sorted(set(unit))), unit),
        Defaults("end", (len(unit), 500), ((501, 600),), _DRAWS),
    )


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
    Language("tomita-1", "1*", regular_languages.repetition("01", "1"), _FEW_SYMBOLS),
    Language("tomita-2", "(10)*", regular_languages.repetition("01", "10"), _FEW_SYMBOLS),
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
        Defaults("next", (5, 200), ((201, 300),), test_size=1_000),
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


def _group(name: str, group: str, machine: Machine) -> Language:
    return Language(name, f"the product in {group} is the identity", machine, Defaults("end"))


def _cyclic(order: int) -> Language:
    return _group(f"z-{order}", f"Z{order}", regular_languages.cyclic_group(order))


_LATER = (
    _dyck(2),
    _bounded_dyck_k(2, 3),
    *(
        Language(name, description, machine, Defaults())
        for name, description, machine in (
            ("majority", "more 1s than 0s", counter_languages.Majority()),
            ("marked-reversal", "w # w reversed", stack_languages.Marked(reverse=True)),
            ("marked-copy", "w # w", stack_languages.Marked(reverse=False)),
        )
    ),
    Language(
        "flip-flop",
        "each read gives the bit last written",
        regular_languages.flip_flop(),
        Defaults(),
        further_samplers=proposals.FLIP_FLOP_SAMPLERS,
    ),
    *(
        Language(name, description, machine, Defaults())
        for name, description, machine in (
            ("even-pairs", "an even number of 01 and 10 together", regular_languages.even_pairs()),
            ("first", "starts with 1", regular_languages.first()),
            (
                "cycle-navigation",
                "moves on a cycle of 5, then the place",
                regular_languages.cycle_navigation(),
            ),
            (
                "modular-arithmetic",
                "true modulo 5, from left to right",
                regular_languages.modular_arithmetic(),
            ),
        )
    ),
    _cyclic(5),
    _group("s-3", "S3", regular_languages.permutation_group(3, even_only=False)),
    _group("a-5", "A5", regular_languages.permutation_group(5, even_only=True)),
    _group("s-5", "S5", regular_languages.permutation_group(5, even_only=False)),
)
CATALOGUE = Registry(*_PAPER, *_LATER, *FLARE)
TRANSDUCTIONS = Registry(*chomsky.TASKS, *huang.TASKS)

# By the stem of the name and how many numbers follow it: the builder, and each number's range.
FAMILIES: dict[tuple[str, int], tuple[Callable[..., Language], range]] = {
    ("shuffle", 1): (_shuffle, range(1, counter_languages.MAX_BRACKET_TYPES + 1)),
    ("boolexp", 1): (_boolexp, range(2, counter_languages.MAX_ARITY + 1)),
    ("d", 1): (_bounded_dyck, range(1, 501)),
    ("dyck", 1): (_dyck, range(1, 129)),
    ("dyck", 2): (_bounded_dyck_k, range(1, 129)),
    ("z", 1): (_cyclic, range(2, 257)),
}


def from_catalogue(name: str) -> Language:
    spelled = re.sub(r"^([zsa])([0-9]+)$", r"\1-\2", normalize_name(name))  # S5 is s-5
    stem, *numbers = spelled.split("-")
    if (stem, len(numbers)) in FAMILIES and all(re.fullmatch("[0-9]{1,9}", n) for n in numbers):
        return _family_member(stem, *map(int, numbers))
    named: dict[str, Language] = {**CATALOGUE, **TRANSDUCTIONS}
    return named.get(spelled) or named[choose("language", name, named)]


@functools.cache
def _family_member(stem: str, *numbers: int) -> Language:
    build, sizes = FAMILIES[stem, len(numbers)]
    for number in numbers:
        if number not in sizes:
            raise UsageError(f"{stem}-n needs n from {sizes[0]} to {sizes[-1]}, not {number}.")
    return build(*numbers)
