"""The languages of FLaRe, against brute force and against the released samples."""

import collections
import itertools
import json
import math
import zlib
from random import Random

import pytest
from scipy import stats

import jflt
from jflt.languages.benchmarks.flare.catalogue import FLARE
from jflt.languages.sampling.census import take_census
from tests.building import experiment, spec
from tests.flare_oracles import ORACLES


def test_all_18_are_there_with_their_protocol():
    assert [lang.name for lang in FLARE] == [f"flare-{name}" for name in ORACLES]
    assert len(FLARE) == 18
    data = experiment("flare-odds-first", task="classify").data
    assert (data.train_size, data.bins[0], data.bins[-1][1]) == (10_000, (0, 40), 500)
    assert experiment("flare-odds-first", task="next").data.bins[0] == (1, 40)


@pytest.mark.parametrize("name", ORACLES)
def test_membership_and_the_census_equal_brute_force(name):
    lang = spec(f"flare-{name}")
    longest = int(math.log(20_000, len(lang.alphabet)))
    census = take_census(lang.machine, longest := min(longest, 10))
    for length in range(longest + 1):
        words = list(itertools.product(range(len(lang.alphabet)), repeat=length))
        members = [word for word in words if ORACLES[name]("".join(lang.symbols(word)))]
        assert list(filter(lang.machine.is_member, words)) == members
        assert sorted(census.member(length, r) for r in range(census.count(length))) == members


@pytest.mark.parametrize("name", ORACLES)
def test_a_machine_dies_just_when_no_member_can_follow(name):
    """The test above shows that it never dies early. Here each live prefix is completed."""
    lang = spec(f"flare-{name}")
    machine, symbols = lang.machine, range(len(lang.alphabet))
    completed = set()
    lengths = range(3 if name == "bucket-sort" else 5)  # Its completions are the dearest to find.
    for word in (w for n in lengths for w in itertools.product(symbols, repeat=n)):
        queue = collections.deque([(word, first := machine.run(word))])
        seen = {None}
        if first is None or first in completed:
            continue
        while not machine.accepts(queue[0][1]):
            longer, state = queue.popleft()
            for symbol in symbols:
                if (after := machine.step(state, symbol)) not in seen:
                    seen.add(after)
                    queue.append(((*longer, symbol), after))
            assert queue and len(longer) < 12, lang.text(word)
        assert ORACLES[name]("".join(lang.symbols(queue[0][0])))
        completed.add(first)


@pytest.mark.parametrize("name", ORACLES)
def test_samplers_give_members_in_any_window(name):
    lang = jflt.language(f"flare-{name}")
    for sampler, window in (("paper", (0, 6)), ("paper", (499, 500)), ("uniform", (29, 30))):
        strings = lang.sample(8, window, sampler=sampler)
        assert len(strings) == 8
        assert all(ORACLES[name]("".join(s)) and window[0] <= len(s) <= window[1] for s in strings)


def test_what_cannot_be_drawn_is_refused_with_the_reason():
    with pytest.raises(jflt.UsageError, match="at most 30 symbols, or leave out --sampler"):
        jflt.language("flare-binary-multiplication").sample(3, (1, 40), sampler="uniform")
    for name, window in (("bucket-sort", "100-100"), ("binary-addition", "0-4")):
        with pytest.raises(jflt.UsageError, match="no member"):
            jflt.language(f"flare-{name}").sample(1, window)


def test_a_walk_takes_each_action_alike():
    """An even state of parity has two actions, and an odd one has three with stopping."""
    words = spec("flare-parity").sampler((3, 3), "paper").independent(3_000, Random(0))
    weights = {(0, 0, 1): 1 / 8, (0, 1, 0): 1 / 12, (1, 0, 0): 1 / 18, (1, 1, 1): 1 / 12}
    expected = [3_000 * weight / sum(weights.values()) for weight in weights.values()]
    assert stats.chisquare(list(map(words.count, weights)), expected).pvalue > 0.001


def released(folder):
    strings = (folder / "main.tok").read_text().splitlines()
    labels = (folder / "labels.txt").read_text().split()
    return [(s.split(), label == "1") for s, label in zip(strings, labels, strict=True)]


@pytest.mark.parametrize("name", ORACLES)
def test_the_released_samples_have_our_labels_and_our_distribution(reference, name):
    lang, rows = spec(f"flare-{name}"), released(reference / "flare-samples" / name)
    assert jflt.audit(reference / "flare-samples" / name, lang.name)["wrong_labels"] == 0
    theirs = [lang.encode(string) for string, is_member in rows if is_member]
    ours = lang.sampler((0, 40), "paper").independent(1_000, Random(0))
    features = [len, lambda word: len(zlib.compress(bytes(word)))]
    for symbol in range(len(lang.alphabet)):
        features += [lambda w, s=symbol: w.count(s), lambda w, s=symbol: (*w, s).index(s)]
    for feature in features:
        both = (list(map(feature, words)) for words in (theirs, ours))
        assert stats.ks_2samp(*both, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("name", ["parity", "dyck-2-3", "marked-reversal"])
def test_the_released_next_symbols_are_ours(reference, name):
    folder = reference / "flare" / name / "datasets/validation-long"
    assert jflt.audit(folder, f"flare-{name}")["wrong_labels"] == 0


def write_split(folder, string, sets=None):
    (folder / "main.tok").write_text(" ".join(string) + "\n")
    (folder / "labels.txt").write_text("1\n")
    if sets:
        row = [{"s": legal, "e": not legal} for legal in sets]
        (folder / "next-symbols.jsonl").write_text(json.dumps(row) + "\n")


def test_audit_finds_a_root_that_was_taken_in_floating_point(tmp_path):
    number = 3**80
    for root, wrong in ((3**40, 0), (math.floor(math.sqrt(number)), 1)):
        write_split(tmp_path, f"{root:b}={number:b}"[::-1])
        assert jflt.audit(tmp_path, "flare-compute-sqrt")["wrong_labels"] == wrong


@pytest.mark.parametrize(
    ("first", "last", "wrong"),
    [
        ("0 1 PUSH #", "PUSH POP #", 0),
        ("0 1 POP PUSH #", "PUSH POP #", 1),
        ("0 1 PUSH #", "POP #", 1),
    ],
)
def test_audit_finds_the_released_faults_of_stack_manipulation(tmp_path, first, last, wrong):
    write_split(tmp_path, ["PUSH", "1", "#", "1"], [first, "0 1", last, "1", ""])
    assert jflt.audit(tmp_path, "flare-stack-manipulation")["wrong_labels"] == wrong
