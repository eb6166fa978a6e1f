"""The languages of the catalogue: membership, next symbols, the census and the samplers."""

import collections
import itertools
import math
from random import Random

import numpy as np
import pytest
from scipy import stats

import jflt
from jflt.languages.catalogue import PAPER
from jflt.languages.sampling.brackets import sample_brackets
from jflt.languages.sampling.census import take_census
from tests.building import spec
from tests.conftest import finish, start_python
from tests.oracles import ORACLES, can_be_completed, strings_of_length


def short_lengths(lang):
    """As many as keep an exhaustive search near 3,000 strings."""
    return range(int(math.log(3_000, max(2, len(lang.alphabet)))) + 1)


def test_the_catalogue_has_the_papers_28_languages():
    assert set(PAPER) == set(ORACLES) and len(PAPER) == 28


@pytest.mark.parametrize("name", ORACLES)
def test_membership_and_next_symbols_equal_brute_force(name):
    lang = jflt.language(name)
    strings = [s for n in short_lengths(lang) for s in strings_of_length(lang.alphabet, n)]
    strings += [s[:n] for s in lang.sample(5, (20, 40), sampler="uniform") for n in range(40)]
    strings += ["a" * n for n in range(14) if "a" in lang.alphabet]
    for string in strings:
        legal = {s for s in lang.alphabet if can_be_completed(name, lang.alphabet, string + s)}
        assert lang.accepts(string) == ORACLES[name](string), string
        assert lang.next_symbols(string) == legal | ({jflt.END} if ORACLES[name](string) else set())


@pytest.mark.parametrize("name", ORACLES)
def test_the_census_numbers_every_member_once(name):
    lang = jflt.language(name)
    census = take_census(spec(lang).machine, short_lengths(lang)[-1] + 1)
    for length in range(short_lengths(lang)[-1] + 2):
        members = sorted(filter(ORACLES[name], strings_of_length(lang.alphabet, length)))
        numbered = (census.member(length, rank) for rank in range(census.count(length)))
        assert sorted(map(spec(lang).decode, numbered)) == members


@pytest.mark.parametrize("name", ORACLES)
def test_samples_are_pure_and_are_members(name):
    lang = jflt.language(name)
    for sampler, window in (("paper", (10, 60)), ("uniform", (997, 1000))):
        strings = lang.sample(4, window, seed=3, sampler=sampler)
        assert len(strings) == 4
        assert all(ORACLES[name](s) and window[0] <= len(s) <= window[1] for s in strings)
    assert lang.sample(20, (10, 60), seed=3) == lang.sample(20, "10-60", seed=3)
    assert lang.sample(20, (10, 60), seed=3) != lang.sample(20, (10, 60), seed=4)


def test_uniform_takes_a_length_and_then_a_member():
    lang = jflt.language("shuffle-2")
    seen = collections.Counter(lang.sample(1, (1, 4), seed, "uniform")[0] for seed in range(3_000))
    assert len(seen) == 12 and "([)]" in seen
    expected = [3_000 / 2 / {2: 2, 4: 10}[len(string)] for string in seen]
    assert stats.chisquare(list(seen.values()), expected).pvalue > 0.001


def test_uniform_is_exact_at_length_1000():
    """A uniform Dyck word with n pairs returns to depth 0 on average 3n / (n + 2) times."""
    strings = jflt.language("dyck-1").sample(600, (1000, 1000), sampler="uniform")
    returns = [np.sum(np.cumsum([1 if s == "(" else -1 for s in w]) == 0) for w in strings]
    assert stats.ttest_1samp(returns, 3 * 500 / 502).pvalue > 0.001


def test_the_conditioned_grammar_equals_naive_expansion():
    rng, hi = Random(0), 8

    def expand(enclosing):
        choice = rng.random()
        if enclosing >= hi or choice < 0.25:
            return ()
        word = (
            (0, *expand(enclosing + 2), 1)
            if choice < 0.75
            else expand(enclosing) + expand(enclosing)
        )
        return word if len(word) <= hi else ()

    naive = collections.Counter(w for w in (expand(0) for _ in range(60_000)) if len(w) >= 3)
    ours = collections.Counter(sample_brackets(1, rng, 3, hi) for _ in range(15_000))
    assert set(ours) == set(naive)
    assert stats.chi2_contingency([[naive[w], ours[w]] for w in naive]).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "window", "members"),
    [("anbn", (2, 10), 5), ("parity", (1, 4), 15), ("shuffle-2", (0, 4), 13), ("d-2", (2, 8), 15)],
)
def test_asking_for_more_than_exist_gives_repeats(name, window, members):
    strings = jflt.language(name).sample(2_000, window)
    assert (len(strings), len(set(strings))) == (2_000, members)


def test_members_that_the_papers_sampler_never_makes_are_drawn_uniformly(caplog):
    assert len(set(jflt.language("shuffle-2").sample(60, (6, 6)))) == 60  # 40 are well nested
    assert "uniform draws" in caplog.text and caplog.records[0].args[0] >= 60 - 40


def test_names_forgive_case_and_underscores():
    assert jflt.language("Reset_Dyck_1").name == "reset-dyck-1"
    assert jflt.language("SHUFFLE_3").alphabet == tuple("()[]{}")
    assert jflt.language("boolexp-2").accepts(["+", "~", "0", "1"])
    assert jflt.language("d-7").next_symbols("a" * 7) == {"b"}


@pytest.mark.parametrize(
    ("family", "sizes"), [("shuffle", (3, 18)), ("boolexp", (2, 31)), ("d", (1, 9, 500))]
)
def test_unlisted_members_of_families_can_be_sampled(family, sizes):
    for size, sampler in itertools.product(sizes, ("paper", "uniform")):
        lang = jflt.language(f"{family}-{size}")
        assert len(set(lang.alphabet)) == len(lang.alphabet)
        assert all(map(lang.accepts, lang.sample(10, sampler=sampler)))


@pytest.mark.slow
def test_languages_and_help_do_not_import_jax():
    code = (
        "import sys, jflt.main; jflt.language('parity').sample(1); jflt.main.run(['languages']); "
        "jflt.main.run(['--help']); sys.exit('jax' in sys.modules)"
    )
    finish(start_python("-c", code))


def test_long_shuffles_are_sampled_without_counting_them():
    lang = jflt.language("shuffle-6")
    assert lang.accepts(lang.sample(1, (2_400, 2_500))[0])
    with pytest.raises(jflt.UsageError, match="length 2,500"):
        lang.sample(1, (1_900, 2_500), sampler="uniform")
