"""Word problems over chosen generators, against permutations that are multiplied by hand."""

import collections
import itertools

import pytest
from scipy import stats

import jflt
from jflt.sweeps.grid import expand
from tests.building import experiment

SWAPS = ["01234", "10234", "21034", "31204", "41230", "02134", "03214", "04231", "01324"]
SWAPS += ["01432", "01243"]


def products(string):
    """Follows each point through the permutations, and adds up any numbers after `_`."""
    points, total, found = list(range(len(string[0].split("_")[0]))), 0, []
    for element in string:
        images, _, number = element.partition("_")
        points, total = [int(images[point]) for point in points], (total + int(number or 0)) % 5
        found.append((tuple(points), total))
    return found


CASES = [
    ("a-5-two-generators", {}, 2, 60, 10),
    ("s-5-swaps", {}, 11, 120, 4),
    ("s-4", {}, 24, 24, 3),
    ("a-4-x-z-5", {}, 60, 60, 2),
    ("s-5", {"generators": "12340+10234"}, 2, 120, 10),
    ("a-4-x-z-5", {"generators": ["1203_1", "1032_0"]}, 2, 60, 10),
]


@pytest.mark.parametrize(("name", "parameters", "symbols", "order", "longest"), CASES)
def test_members_are_the_strings_whose_product_is_the_identity(
    name, parameters, symbols, order, longest
):
    lang = jflt.language(name, **parameters)
    assert (len(lang.alphabet), len(lang.minimal.states)) == (symbols, order)
    for length in range(1, longest + 1):
        for string in itertools.product(lang.alphabet, repeat=length):
            points, total = products(string)[-1]
            assert lang.accepts(string) == (list(points) == sorted(points) and total == 0)


@pytest.mark.parametrize(("name", "parameters", "symbols", "order", "longest"), CASES)
def test_the_state_task_draws_generators_uniformly_and_names_each_product(
    name, parameters, symbols, order, longest
):
    sizes = {"train_lengths": 40, "bins": "40", "train_size": 200, "test_size": 1}
    resolved = experiment(name, lang_args=parameters, task="state", **sizes)
    task, words = resolved.task, resolved.dataset().splits.train.words
    counts = collections.Counter(itertools.chain.from_iterable(words))
    assert len(counts) == symbols and stats.chisquare(list(counts.values())).pvalue > 0.001
    expected = [product for word in words for product in products(task.language.symbols(word))]
    targets = task.targets_of(words).argmax(axis=1).tolist()
    assert len(set(zip(expected, targets, strict=True))) == len(set(targets)) == order
    assert len(set(expected)) == order


def test_swaps_are_the_ten_transpositions_and_the_identity():
    assert set(jflt.language("s-5-swaps").alphabet) == set(SWAPS)


def test_a_set_of_generators_is_one_language_however_it_is_written():
    lang = jflt.language("z-6", generators=[3, 2])
    assert lang == jflt.language("z-6", generators="2 3 2") != jflt.language("z-6", generators=1)
    assert jflt.language("z-3", generators="2+1+0").fingerprint == "z-3"
    assert repr(lang) == "jflt.language('z-6', generators='2+3')"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generators=10234", "'10234' is no element of A5"),
        ("generators=12340", "only 5 of the 60 elements"),
        ("generators=", "only 1 of the 60 elements"),
        ("pairs=2", "It has: generators"),
    ],
)
def test_bad_generators_are_refused(cli, arguments, message):
    status, _, err = cli("--lang=a-5", f"--lang_args={arguments}")
    assert status == 2 and message in " ".join(err.split())


def test_a_sweep_gives_generators_only_to_its_groups():
    points = expand({"lang": "parity,z-5", "lang_args": "generators=1+2"}).points
    alphabets = {point.experiment.task.language.alphabet for point in points}
    assert alphabets == {("0", "1"), ("1", "2")}


@pytest.mark.slow
def test_runs_on_different_generators_are_kept_apart_and_reopen(cli):
    flags = ["--lang=z-5", "--task=state", "--model=rnn", "--epochs=1", "--train_size=40"]
    flags += ["--test_size=8", "--train_lengths=9", "--bins=9", "--out=sweep"]
    choices = ["--lang_args=generators=0+1", "--lang_args=generators=1+2"]
    assert cli("sweep", *flags, *choices)[0] == 0
    members = jflt.table("sweep", members=True)
    runs = [jflt.restore(f"sweep/{member['point']}") for member in members]
    assert {run.config.language.alphabet for run in runs} == {("0", "1"), ("1", "2")}
    assert len(jflt.table("sweep")) == 2 and all(run.evaluate("12") for run in runs)
