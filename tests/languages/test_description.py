"""What `describe` says of a language, against published figures and naive algebra."""

import csv
import itertools
import json
from random import Random

import pytest

import jflt
from experiments.paper import claims
from tests.building import spec


def test_sizes_equal_mlregtests(reference):
    with (reference / "mlregtest/counts.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 20
    for row in rows:
        found = jflt.describe(
            reference / "mlregtest/att" / ".".join([*list(row.values())[:6], "att"])
        )
        assert (found["states"], found["monoid"]) == (int(row["Size"]), int(row["Monoid"])), row
        assert found["star_free"] == (row["Class"] not in ("Zp", "Reg")), row


@pytest.mark.parametrize("name", claims.REGULAR)
def test_the_papers_table_9(name):
    found = jflt.describe(name)
    assert found["star_free"] == (name not in claims.NOT_STAR_FREE)
    assert found["dot_depth_at_most_1"] == (name in claims.DOT_DEPTH_1)


def knast_by_brute_force(generators):
    def then(*maps):
        product = maps[0]
        for later in maps[1:]:
            product = tuple(later[state] for state in product)
        return product

    semigroup = set(generators)
    while new := {then(a, b) for a in semigroup for b in generators} - semigroup:
        semigroup |= new
    omega = {a: then(*[a] * 60) for a in semigroup}
    for e, f in itertools.product(set(omega.values()), repeat=2):
        there, back = ({then(x, a, y) for a in semigroup} for x, y in ((e, f), (f, e)))
        lefts = {(omega[then(p, q)], p) for p in there for q in back}
        rights = {(s, omega[then(r, s)]) for r in there for s in back}
        if any(then(g, p, s, h) != then(g, h) for g, p in lefts for s, h in rights):
            return False
    return True


def test_dot_depth_equals_knasts_identity():
    rng, outcomes = Random(0), []
    while len(outcomes) < 80:
        arcs = {q: {s: rng.choice([q, rng.randrange(4)]) for s in "abc"} for q in range(4)}
        lang = jflt.dfa(arcs, [0])
        if (found := jflt.describe(lang))["star_free"] and found["monoid"] > 4:
            outcomes.append(found["dot_depth_at_most_1"])
            assert outcomes[-1] == knast_by_brute_force(
                list(map(tuple, spec(lang).table.arcs.T.tolist()))
            )
    assert 10 < sum(outcomes) < 70


@pytest.mark.parametrize(
    ("name", "size", "solvable"),
    [("s-3", 6, True), ("a-5", 60, False), ("s-5", 120, False), ("z-97", 97, True)],
)
def test_groups(name, size, solvable):
    found = jflt.describe(name)
    assert (found["states"], found["monoid"], found["solvable"]) == (size, size, solvable)


def test_a_large_solvable_group_that_is_not_abelian():
    affine = jflt.dfa({q: {"a": (q + 1) % 11, "b": 2 * q % 11} for q in range(11)}, [0])
    assert (jflt.describe(affine)["monoid"], jflt.describe(affine)["solvable"]) == (110, True)


def test_past_the_limit_nothing_is_guessed():
    s9 = jflt.dfa({q: {"a": (q + 1) % 9, "b": {0: 1, 1: 0}.get(q, q)} for q in range(9)}, [0])
    assert [jflt.describe(s9)[key] for key in ("states", "monoid", "star_free")] == [9, None, None]


def test_empty_finite_and_other_languages(cli):
    nothing = jflt.language("regex:a") & jflt.language("regex:b")
    assert (jflt.describe(nothing)["empty"], jflt.describe(nothing)["states"]) == (True, 0)
    with pytest.raises(jflt.UsageError, match="no member"):
        nothing.sample(1)
    assert json.loads(cli("describe", "--lang=regex:a{1,3}", "--json")[1])["finite"]
    assert "finite or empty" in cli("--lang=regex:a{1,3}", "--bins=1-3,4-9")[2]
    assert "monoid" not in cli("describe", "--lang=dyck-2")[1]  # It does not apply.
    assert "not computed" in cli("describe", "--lang=dyck-8-9")[1]  # Its automaton is too large.
    assert "q0 1 q1" in " ".join(cli("describe", "--lang=parity")[1].split())
    assert r'q0 -> q0 [label="\" \\"]' in cli("describe", r'--lang=regex:["\\]*', "--graphviz")[1]


def test_predictions_are_attributed_and_later_work_is_added():
    names = ("d-3", "parity", "tomita-4", "dyck-2", "dyck-8-5")
    found = {name: jflt.describe(name) for name in names}
    assert all("Bhattamishra et al. (2020)" in f["prediction"] for f in found.values())
    assert all("Huang et al. (2025)" in f["since"] for f in found.values())
    assert [name for name in names if "start symbol" in found[name]["since"]] == ["d-3"]
