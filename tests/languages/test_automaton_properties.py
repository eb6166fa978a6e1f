"""Random automata in each dialect against a search over paths, and drawings read back."""

import itertools
from random import Random

import pytest

import jflt
from tests.oracles import strings_of_length


def read(path, text, alphabet=None, option=""):
    path.write_text(text, "utf-8")
    return jflt.language(f"{path}{option}", alphabet)


def random_nfa(rng):
    states = range(rng.randint(1, 6))
    labels = ["a", "a", "b", "c", ""]
    arcs = [(rng.choice(states), rng.choice(labels), rng.choice(states)) for _ in range(10)]
    return arcs, rng.sample(states, rng.randint(1, min(2, len(states))))


def has_path(arcs, state, string, accepting, seen=frozenset()):
    """Tries every path, and never goes round a cycle of empty moves."""
    return (not string and state in accepting) or any(
        has_path(arcs, target, string[len(label) :], accepting, set() if label else seen | {state})
        for source, label, target in set(arcs)
        if source == state and string.startswith(label) and (label or target not in seen)
    )


ATT_DIALECTS = {
    "openfst": ("{0}\t{2}\t{1}", "{0}", "<eps>", "c"),
    "openfst with weights": ("{0} {2} {1} 0", "{0} 0", "<epsilon>", "c"),
    "foma": ("{0}\t{2}\t{1}\t{1}", "{0}", "@0@", "@_IDENTITY_SYMBOL_@"),
    "hfst": ("{0}\t{2}\t{1}\t{1}\t0.000000", "{0}\t0.000000", "@_EPSILON_SYMBOL_@", "c"),
}
STRINGS = [s for n in range(5) for s in strings_of_length("abc", n)]


@pytest.mark.parametrize("dialect", ATT_DIALECTS)
def test_att_equals_a_search_over_paths(tmp_path, dialect):
    arc, final, empty, other = ATT_DIALECTS[dialect]
    rng, verdicts = Random(dialect), set()
    for case in range(25):
        arcs, accepting = random_nfa(rng)
        arcs += [(9, "a", 9), (9, "b", 9)]  # They leave only c to the wildcard.
        names = {"": empty, "c": other}
        lines = [arc.format(p, names.get(label, label), q) for p, label, q in arcs]
        lines += map(final.format, accepting)
        rng.shuffle(lines)
        start = arcs[0][0]
        lang = read(tmp_path / f"{case}.att", "\n".join(lines), "abc", f":start={start}")
        for string in STRINGS:
            verdicts.add(expected := has_path(arcs, start, string, accepting))
            assert lang.accepts(string) == expected, (lines, string)
    assert verdicts == {True, False}


DOT_DIALECTS = {
    "aalpy": (
        's{0} [label="s{0}", shape={1}];',
        's{0} -> s{2} [label="{1}"];',
        '__start{0} [shape=none, label=""];\n__start{0} -> s{1} [label=""];',
    ),
    "learnlib": (
        '\ts{0} [shape="{1}" label="{0}"];',
        '\ts{0} -> s{2} [label="{1}"];',
        '__start{0} [label="" shape="none" width="0" height="0"];\n__start{0} -> s{1};',
    ),
    "by hand": (
        "{{ node [shape={1}] {0} }} // a state",
        'edge [label="{1}"] "{0}":n->{2} /* an arc */',
        "in{0} [style=invis]; in{0} -> {1}",
    ),
}


@pytest.mark.parametrize("dialect", DOT_DIALECTS)
def test_dot_equals_a_search_over_paths(tmp_path, dialect):
    node, edge, arrow = DOT_DIALECTS[dialect]
    rng, verdicts = Random(dialect), set()
    for case in range(25):
        arcs, accepting = random_nfa(rng)
        starts = {rng.choice(arcs)[0] for _ in range(2)}
        lines = [node.format(q, "doublecircle" if q in accepting else "circle") for q in range(6)]
        lines += itertools.starmap(arrow.format, enumerate(starts))
        lines += [edge.format(p, label or "<eps>", q) for p, label, q in arcs]
        lang = read(tmp_path / f"{case}.dot", "\n".join(["digraph g {", *lines, "}"]), "abc")
        for string in STRINGS:
            verdicts.add(expected := any(has_path(arcs, q, string, accepting) for q in starts))
            assert lang.accepts(string) == expected, (lines, string)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    "lang",
    [
        *("tomita-1", "flip-flop", "dyck-2-3", "s-3", "modular-arithmetic"),
        *(r'regex:["\\& ,/\t]*n', "regex:ε+,"),
        jflt.dfa({0: dict.fromkeys(["\\n", "&amp;", "a,b", "<eps>", "</b>", "\\"], 0)}, [0]),
        jflt.language("regex:a") & jflt.language("regex:b"),
    ],
    ids=str,
)
def test_a_drawing_reads_back_as_the_same_language(tmp_path, lang):
    before = jflt.describe(lang)
    after = jflt.describe(read(tmp_path / "m.gv", before["graphviz"]))
    assert (after["alphabet"], after["automaton"]) == (before["alphabet"], before["automaton"])
