"""RegBench's automata, examples and scores, against the definition of Akyürek et al. (2024)."""

import itertools
from random import Random

import numpy as np
import pytest

import jflt
from jflt.analysis.counterexamples.examiners import examiner_of
from jflt.data.fresh import Fresh
from jflt.languages.benchmarks.in_context import regbench
from jflt.languages.tokens.source import SPLITS, ScoredOutputs
from jflt.runs.experiment import resolve

SEPARATOR = 18


def tables_of(automata):
    """Gives each automaton as a list with one dictionary, from symbol to state, for each state."""
    return [
        [dict(zip(s[:n], t[:n], strict=True)) for n, s, t in zip(*one, strict=True)]
        for one in zip(*(array.tolist() for array in automata), strict=True)
    ]


def canonical(table):
    """Minimises an automaton by Moore's method, and numbers its states in breadth-first order."""
    blocks = [0] * len(table)
    for _ in table:
        rows = [sorted((symbol, blocks[to]) for symbol, to in arcs.items()) for arcs in table]
        blocks = [rows.index(row) for row in rows]
    order, described = [blocks[0]], []
    for state in order:
        arcs = sorted((symbol, blocks[to]) for symbol, to in table[state].items())
        order += [to for to in dict.fromkeys(to for _, to in arcs) if to not in order]
        described.append(tuple((symbol, order.index(to)) for symbol, to in arcs))
    return tuple(described)


def test_automata_have_the_authors_arcs():
    automata = regbench.random_automata(np.random.default_rng(0), 3_000, 18, 12)
    assert np.bincount(automata.arcs.ravel()) / 36_000 == pytest.approx([0, *[1 / 3] * 3], abs=0.01)
    for arcs in (automata.symbols, automata.successors):
        assert (np.diff(np.sort(arcs, axis=-1)) > 0).all()
    assert (automata.successors != np.arange(12)[:, None]).all()
    assert set(automata.successors.max(axis=(1, 2)) + 1) == set(range(4, 13))
    assert {len(np.unique(symbols)) for symbols in automata.symbols} == set(range(4, 19))
    shares = np.bincount(automata.symbols.ravel()) / automata.symbols.size
    assert shares == pytest.approx([1 / 18] * 18, abs=0.008)


def test_digests_are_equal_exactly_when_the_minimal_automata_are():
    automata = regbench.random_automata(np.random.default_rng(0), 3_000, 4, 5)
    languages = list(map(canonical, tables_of(automata)))
    digests = regbench.language_digests(automata).tolist()
    assert len(set(languages)) < 2_950
    assert len(set(languages)) == len(set(digests)) == len({*zip(languages, digests, strict=True)})


def test_no_two_splits_share_a_language():
    def shared(draw):
        splits = [set(map(canonical, tables_of(draw(split)))) for split in SPLITS]
        return sum(len(one & other) for one, other in itertools.combinations(splits, 2))

    rng = np.random.default_rng(0)
    assert shared(lambda _: regbench.random_automata(rng, 1_000, 4, 4)) > 30
    assert shared(lambda split: regbench.automata_of_split(rng, 1_000, split, 4, 4)) == 0


def test_a_run_draws_its_splits_and_fresh_batches_from_their_own_automata(monkeypatch):
    # Each split is given automata that use only its own four symbols.
    def marked(rng, count, split, symbols, states):
        automata = regbench.random_automata(rng, count, 4, states)
        return automata._replace(symbols=automata.symbols + 4 * SPLITS.index(split))

    monkeypatch.setattr(regbench, "automata_of_split", marked)
    task = jflt.language("regbench", min_strings=2, max_strings=3, string_length=9)
    experiment = resolve(jflt.Config(task, steps=10, test_size=20))
    dataset = experiment.dataset()
    fresh = next(Fresh(dataset, experiment.recipe.draws, 10).strings_by_step())
    assert {word[0] // 4 for word in fresh} == {0}
    assert [{word[0] // 4 for word in split.words} for split in dataset.splits.scored] == [{1}, {2}]


def test_examples_are_uniform_walks_and_note_the_allowed_symbols():
    source = jflt.language("regbench").source
    examples = source.draw_among(np.random.default_rng(0), 200, [18, 948], "test")
    automata = regbench.automata_of_split(np.random.default_rng(0), 200, "test", 18, 12)
    counts, lengths, took_lowest = set(), set(), []
    for example, table in zip(examples, tables_of(automata), strict=True):
        targets, scored, allowed = example.labels.T.tolist()
        string = [*example, targets[-1]]
        assert targets == [-100 if token == SEPARATOR else token for token in string[1:]]
        assert scored == [target != -100 for target in targets]
        state = table[0][string[0]]
        for token, bits in zip(string[1:], allowed, strict=True):
            assert bits == sum(1 << symbol for symbol in table[state])
            if token != SEPARATOR and len(table[state]) == 3:
                took_lowest.append(token == min(table[state]))
            state = 0 if token == SEPARATOR else table[state][token]
        walks = bytes(string).split(bytes([SEPARATOR]))
        counts.add(len(walks))
        lengths.update(map(len, walks))
    assert counts == set(range(10, 20))
    assert lengths == set(range(1, 50))
    assert np.mean(took_lowest) == pytest.approx(1 / 3, abs=0.015)


def test_a_narrow_window_cuts_examples_and_an_unlikely_one_is_refused():
    task = jflt.language("regbench")
    assert {len(tokens) for tokens, _ in task.examples(20, lengths=(64, 64))} == {64}
    with pytest.raises(jflt.UsageError, match="hardly any"):
        task.examples(1, lengths=(900, 948))
    assert task.source.draw(np.random.default_rng(0), 3, 40, "test").notes.shape == (3, 40, 1)


@pytest.mark.parametrize(
    ("probabilities", "accuracy", "distance"),
    [
        ([0.5, 0.5, 0, 0, 0], 1, 0),
        ([0, 1, 0, 0, 0], 1, 0.5),
        ([0, 0, 0.5, 0, 0.5], 0, 1),
        ([0.3, 0.3, 0.4, 0, 0], 0, 0.4),
        ([np.nan] * 5, 0, 1),
    ],
)
def test_scores_where_the_first_two_symbols_are_allowed(probabilities, accuracy, distance):
    outputs = ScoredOutputs(np.array([probabilities]), np.array([[0, 1, 0b11]]), 1)
    scores = jflt.language("regbench", symbols=4).source.scores([outputs])
    assert scores["token_accuracy"] == scores["per_length_accuracy"] == accuracy
    assert scores["scaled_accuracy"] == pytest.approx((accuracy - 2 / 5) / (3 / 5))
    assert scores["total_variation"] == pytest.approx(distance, abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("bos", [False, True])
def test_a_run_reports_the_scores_of_its_predictions(tmp_path, bos):
    task = jflt.language("regbench", min_strings=2, max_strings=3, string_length=9)
    settings = {"model": "lstm", "steps": 20, "test_size": 30, "bos": bos, "threads": 1}
    jflt.train(jflt.Config(task, **settings, out=str(tmp_path)))
    run = jflt.restore(tmp_path)
    words = task.sampler((2, 28), "paper").distinct(30, Random("0 bin0")).words
    rights, distances = [], []
    for word, probabilities in zip(words, run.predict(words), strict=True):
        for (_, is_scored, bits), row in zip(word.labels, probabilities, strict=True):
            allowed = [symbol for symbol in range(18) if bits >> symbol & 1]
            if is_scored:
                rights.append(row.argmax() in allowed)
                distances.append(1 - np.minimum(row[allowed], 1 / len(allowed)).sum())
    scores = run.result["members"][0]["scores"]["selected"]["bin0"]
    assert scores["token_accuracy"] == pytest.approx(np.mean(rights))
    assert scores["total_variation"] == pytest.approx(np.mean(distances), abs=1e-5)
    wrong = examiner_of(run.network(0), "paper").wrong_positions(words)
    assert (~np.concatenate(wrong)).tolist() == rights
