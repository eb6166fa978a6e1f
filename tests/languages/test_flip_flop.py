"""The samplers of Liu et al. (2023)."""

import collections
import json

import pytest
from scipy import stats

import jflt
from jflt.sweeps.grid import expand
from tests.conftest import TINY_FLAGS
from tests.oracles import flip_flop


@pytest.mark.parametrize("percent", [80, 98, 10])
def test_instructions_have_their_shares_and_bits_are_fair(percent):
    strings = jflt.language("flip-flop").sample(100, (512, 512), sampler=f"ignore-{percent}")
    assert all(len(string) == 512 and flip_flop(string) for string in strings)
    seen = collections.Counter(symbol for string in strings for symbol in string[2:-2:2])
    expected = [254 * share for share in (percent, 50 - percent / 2, 50 - percent / 2)]
    assert stats.chisquare([seen[symbol] for symbol in "iwr"], expected).pvalue > 0.001
    free = [s[i + 1] for s in strings for i in range(0, 512, 2) if s[i] != "r"]
    assert stats.binomtest(free.count("1"), len(free)).pvalue > 0.001


def test_the_default_is_uniform_with_two_ignores_in_five():
    lang = jflt.language("flip-flop")
    strings = lang.sample(100, (512, 512))
    assert strings == lang.sample(100, (512, 512), sampler="uniform")
    assert "".join(strings).count("i") / (100 * 254) == pytest.approx(0.4, abs=0.01)


def test_a_run_trains_at_one_share_and_is_scored_at_another(cli):
    assert cli(*TINY_FLAGS, "--lang=flip-flop", "--sampler=ignore-80", "--out=run")[0] == 0
    scores = [
        json.loads(cli("eval", "--run=run", "--bins=60", f"--sampler={name}", "--json")[1])
        for name in ("ignore-98", "ignore-10")
    ]
    assert scores[0] != scores[1]


def test_other_languages_lack_these_samplers(cli):
    status, _, err = cli("sample", "--lang=parity", "--sampler=ignore-80")
    assert status == 2 and "parity has no sampler 'ignore-80'" in err and "paper, uniform." in err
    grid = expand({"lang": "parity,flip-flop", "sampler": "uniform,ignore-80"})
    assert (len(grid.points), grid.skipped.total()) == (3, 1)
