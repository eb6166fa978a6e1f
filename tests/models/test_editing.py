"""The Insertion and Levenshtein Transformers, against brute force, loops and a perfect policy."""

import dataclasses
import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jflt.models.architectures.canvas import PLACEHOLDER, Canvas, Missing, align, kept_by_expert
from jflt.models.architectures.editing import DRAWS, edit_until_settled
from tests import naive
from tests.building import experiment, network

ALPHABET, ROOM = 2, 9
REVERSAL = "chomsky-reverse-string"
SMALL = {"train_lengths": "1-7", "bins": "1-7", "d_model": 8, "heads": 2, "layers": 1}
# Each model and each of its options is in one of these, which `test_variants.py` checks.
EDITING = [
    ("insertion", "sin", {}),
    ("insertion", "sin", {"temperature": 0.7}),
    ("insertion", "sin", {"parallel": False, "max_rounds": 3}),
    ("insertion", "sin", {"order": "uniform", "stop_penalty": 1.0}),
    ("insertion", "sin", {"order": "left-to-right"}),
    ("levenshtein", "sin", {}),
    ("levenshtein", "sin", {"max_placeholders": 2}),
]


def model_of(kind, **options):
    return experiment(REVERSAL, model=kind, model_args=options, **SMALL).module()


def canvas_of(words, room=ROOM, alphabet=ALPHABET):
    padded = np.array([[*word, *[0] * (room - len(word))] for word in words], np.int32)
    return Canvas.of(padded, np.array(list(map(len, words)), np.int32), alphabet)


def words_of(canvas):
    pairs = zip(np.asarray(canvas.symbols).tolist(), canvas.lengths.tolist(), strict=True)
    return [tuple(row[:length]) for row, length in pairs]


def strings_up_to(longest, alphabet=ALPHABET):
    lengths = range(longest + 1)
    return [word for n in lengths for word in itertools.product(range(alphabet), repeat=n)]


def brute_force(word, target):
    """Tries all pairs of subsets, the largest and earliest first, and gives the first equal one."""
    for size in range(min(len(word), len(target)), -1, -1):
        for kept in itertools.combinations(range(len(word)), size):
            for matched in itertools.combinations(range(len(target)), size):
                if [word[i] for i in kept] == [target[j] for j in matched]:
                    return list(kept), list(matched)
    raise AssertionError("two empty subsets are always equal")


def missing_by_gap(target, matched):
    bounds = itertools.pairwise([-1, *matched, len(target)])
    return [target[left + 1 : right] for left, right in bounds]


@pytest.mark.parametrize(("alphabet", "longest"), [(2, 5), (3, 3)])
def test_the_expert_equals_brute_force(alphabet, longest):
    pairs = list(itertools.product(strings_up_to(longest, alphabet), repeat=2))
    canvases = [canvas_of(side, longest + 1, alphabet) for side in zip(*pairs, strict=True)]
    for pair, *masks in zip(pairs, *jax.device_get(jax.jit(align)(*canvases)), strict=True):
        assert tuple(np.flatnonzero(mask).tolist() for mask in masks) == brute_force(*pair), pair


def expert_keeps(word, target):
    in_place = [i for i, (a, b) in enumerate(zip(word, target, strict=False)) if a == b]
    return max(in_place, brute_force(word, target)[0], key=len)  # The first wins a tie.


def test_the_expert_deletes_as_little_as_it_can_and_a_replaced_symbol_itself():
    pairs = list(itertools.product(strings_up_to(5), repeat=2))
    masks = jax.jit(kept_by_expert)(*(canvas_of(side, 6) for side in zip(*pairs, strict=True)))
    for (word, target), mask in zip(pairs, np.asarray(masks), strict=True):
        assert np.flatnonzero(mask).tolist() == expert_keeps(word, target)
        if len(word) == len(target) and np.not_equal(word, target).sum() == 1:
            assert mask[: len(word)].tolist() == np.equal(word, target).tolist()


def test_levenshtein_often_trains_on_canvases_that_are_one_edit_from_the_answer():
    """It learns to repair a draft only if they are common. Far ones must still occur."""
    model, rng = model_of("levenshtein"), np.random.default_rng(0)
    target = canvas_of(rng.integers(2, size=(2000, 12)).tolist(), 14)
    draws = rng.random((DRAWS, 2000, 15), np.float32)
    shown = np.asarray(jax.jit(model.shown_part)(target, draws)).sum(axis=1)
    assert np.mean(shown == 11) > 0.25 and set(shown) == set(range(13))
    damaged = jax.jit(model.damaged)(target, np.full(2000, 14), draws)
    replaced = np.not_equal(damaged.symbols, target.symbols).sum(axis=1)
    assert np.mean((np.asarray(damaged.lengths) == 12) & (replaced == 1)) > 0.15
    assert {10, 11, 13, 14} <= set(damaged.lengths.tolist())


def test_levenshtein_trains_on_a_stray_symbol_in_every_gap_alike():
    """The canvas has only zeros, so a one in a canvas that has grown shows where it grew."""
    draws = np.random.default_rng(0).random((DRAWS, 40_000, 9), np.float32)
    draws[2, :, :2] = 0  # Every row gets exactly one edit.
    zeros = canvas_of([(0,) * 4] * 40_000, 8)
    damaged = jax.jit(model_of("levenshtein").damaged)(zeros, np.full(40_000, 8), draws)
    by_gap = np.asarray(damaged.symbols)[np.asarray(damaged.lengths) == 5, :5].sum(axis=0)
    np.testing.assert_allclose(by_gap, 40_000 / 4 / 2 / 5, rtol=0.15)


def test_placeholders_stop_at_the_limit_and_no_symbol_is_lost():
    counts = np.array([[2, 0, 3, 9, 9, 9, 9, 9, 9, 9]] * 3)
    grow = jax.jit(Canvas.with_placeholders)
    grown = grow(canvas_of([(1, 0)] * 3), counts, np.array([9, 5, 1]))
    _ = PLACEHOLDER
    assert words_of(grown) == [(_, _, 1, 0, _, _, _), (_, _, 1, 0, _), (1, 0)]


def decoded(model, rule, targets, drafts=None, room=ROOM, alphabet=ALPHABET, limit=None):
    """Runs the compiled loop with a policy in Python, which picks a choice for each position."""

    def policy(canvas, name):
        (head,) = (head for head in model.output_heads if head.name == name)
        shape = len(targets), room + head.on_gaps, head.choices

        def on_host(symbols, lengths):
            logits = np.zeros(shape, np.float32)
            words = words_of(Canvas(symbols, np.asarray(lengths), None))
            for row, (word, target) in enumerate(zip(words, targets, strict=True)):
                for position, choice in enumerate(rule(name, word, target)):
                    logits[row, position, choice] = 5 + position / 100
            return logits

        return jax.pure_callback(on_host, jax.ShapeDtypeStruct(shape, "float32"), *canvas[:2])

    start = canvas_of(drafts or [()] * len(targets), room, alphabet)
    one_round = functools.partial(model.one_round, limits=jnp.full(len(targets), limit or room))
    most = model.max_rounds or model.usual_rounds(room)
    is_real = jnp.ones(len(targets), bool)
    return jax.device_get(edit_until_settled(one_round, policy, start, is_real, most))


def centre_first(_head, word, target):
    """The targets are 0, 1, 2 and so on, so a symbol is its own position."""
    return [gap[(len(gap) - 1) // 2] if gap else -1 for gap in missing_by_gap(target, word)]


@pytest.mark.parametrize(
    ("options", "rounds"),
    [({}, lambda n: n and math.floor(math.log2(n)) + 1), ({"parallel": False}, lambda n: n)],
)
def test_perfect_insertion_takes_logarithmically_many_rounds_or_one_a_symbol(options, rounds):
    targets = [tuple(range(n)) for n in range(34)]
    model = model_of("insertion", **options).clone(columns=33)
    written = decoded(model, centre_first, targets, room=35, alphabet=33)
    assert words_of(written.canvas) == targets
    assert written.rounds.tolist() == [rounds(len(target)) for target in targets]
    if not options:
        steps = [row[row >= 0].tolist() for row in written.history[:3, 7]]
        assert steps == [[3], [1, 3, 5], list(range(7))]


def expert(head, word, target):
    if head == "tokens":
        return target[: len(word)]
    kept, matched = brute_force(word, target)
    if head == "deletion":
        return [int(position not in kept) for position in range(len(word))]
    return list(map(len, missing_by_gap(target, matched)))


def test_a_perfect_levenshtein_policy_repairs_any_draft_in_one_round():
    pairs = list(itertools.product(strings_up_to(4), repeat=2))
    drafts, targets = map(list, zip(*pairs, strict=True))
    written = decoded(model_of("levenshtein"), expert, targets, drafts)
    assert words_of(written.canvas) == targets
    assert written.rounds.tolist() == [int(draft != target) for draft, target in pairs]


@pytest.mark.parametrize(
    ("options", "limit", "length", "rounds"),
    [({}, 6, 6, 3), ({"max_rounds": 2}, 9, 3, 2), ({"stop_penalty": 6.0}, 9, 9, 4)],
)
def test_a_policy_that_never_stops_meets_the_limits(options, limit, length, rounds):
    choice = -1 if "stop_penalty" in options else 1  # The penalty overrules inserting nothing.

    def always(_head, word, _target):
        return [choice] * (len(word) + 1)

    written = decoded(model_of("insertion", **options), always, [()], limit=limit)
    assert (written.canvas.lengths[0], written.rounds[0]) == (length, rounds)


@pytest.mark.parametrize(("penalty", "answer"), [(4.0, (1,)), (6.0, (1, 1, 1))])
def test_the_stop_penalty_overrules_only_a_less_certain_levenshtein_policy(penalty, answer):
    """The policy prefers its choice by about 5, and is content with one symbol."""

    def wants_one_symbol(head, word, _target):
        if head == "placeholders":
            return [int(not word)] * (len(word) + 1)
        return [int(head == "tokens")] * len(word)

    model = model_of("levenshtein", stop_penalty=penalty)
    assert words_of(decoded(model, wants_one_symbol, [()], limit=3).canvas) == [answer]


@pytest.mark.parametrize(
    ("temperature", "expected"), [(1e-50, [0, 0.5, 0.5, 0]), (1e30, [0.25] * 4)]
)
def test_extreme_temperatures_give_the_centres_or_all_symbols_alike(temperature, expected):
    model, target = model_of("insertion", temperature=temperature), canvas_of([(0, 1, 0, 1)], 4)
    weights = jax.jit(lambda: model.weights(Missing.of(target, np.zeros((1, 4), bool))))()
    np.testing.assert_allclose(weights[0], expected)


def tree_levels(first, last):
    """Lists the positions that centre-first insertion has written after 0, 1, 2, ... rounds."""
    levels, spans = [[]], [(first, last)]
    while spans := [(low, high) for low, high in spans if low <= high]:
        centres = [(low + high) // 2 for low, high in spans]
        levels.append(sorted(levels[-1] + centres))
        halves = zip(spans, centres, strict=True)
        spans = [span for (low, high), c in halves for span in ((low, c - 1), (c + 1, high))]
    return levels


def random_part(target, size, draws):
    picked = sorted(np.argsort(draws[: len(target)])[:size])
    return brute_force([target[j] for j in picked], target)[1]


def cross_entropy(logits, target, smoothing=0.0):
    surprises = np.log(np.exp(logits).sum()) - logits
    return (1 - smoothing) * surprises[target] + smoothing * surprises.mean()


def insertion_loss(model, logits_of, target, draws, smoothing):
    size = int(draws[0, 0] * (len(target) + 1))
    if model.order == "left-to-right":
        shown = list(range(size))
    elif model.order == "tree" and model.parallel and not model.temperature:
        levels = tree_levels(0, len(target) - 1)
        shown = levels[int(draws[0, 0] * len(levels))]
    else:
        shown = random_part(target, size, draws[1])
    losses = []
    by_gap = logits_of("insertion", [target[j] for j in shown])
    for logits, gap in zip(by_gap, missing_by_gap(target, shown), strict=False):
        places = np.arange(len(gap))
        if model.order != "tree":
            weights = np.ones(len(gap)) if model.order == "uniform" else places == 0
        elif model.temperature:
            weights = np.exp(-np.abs(places - (len(gap) - 1) / 2) / model.temperature)
        else:
            weights = places == (len(gap) - 1) // 2
        each = [cross_entropy(logits, symbol, smoothing) for symbol in gap]
        losses.append(
            np.average(each, weights=weights) if gap else cross_entropy(logits, -1, smoothing)
        )
    return np.mean(losses)


def levenshtein_loss(model, logits_of, target, draws, smoothing):
    def mean(head, word, targets, smoothing=0.0):
        logits = logits_of(head, word)
        return np.mean([cross_entropy(logits[i], y, smoothing) for i, y in targets.items()] or [0])

    def few(most, draw):
        return min(int((most + 1) ** (draw**2)), most)

    size = len(target) - few(len(target), draws[0, 1])
    size = 0 if draws[0, 0] < 0.3 else len(target) if draws[0, 0] < 0.45 else size
    shown = random_part(target, size, draws[1])
    gaps = [gap[: model.max_placeholders] for gap in missing_by_gap(target, shown)]
    word = [target[j] for j in shown]
    loss = mean("placeholders", word, dict(enumerate(map(len, gaps))))

    opened, wanted = [], {}
    for gap, after in zip(gaps, [*([symbol] for symbol in word), []], strict=True):
        wanted |= {len(opened) + offset: symbol for offset, symbol in enumerate(gap)}
        opened += [PLACEHOLDER] * len(gap) + after
    loss += mean("tokens", opened, wanted, smoothing)

    chosen = logits_of("tokens", opened).argmax(axis=1)
    filled = [chosen[i] if i in wanted else symbol for i, symbol in enumerate(opened)]
    edits = few(len(filled), draws[2, 1]) if draws[2, 0] < 0.75 else 0
    fates = {i: draws[4, i] for i in np.argsort(draws[3, : len(filled)])[:edits]}
    filled = [1 - s if fates.get(i, 1) < 0.5 else s for i, s in enumerate(filled)]
    left = [symbol for i, symbol in enumerate(filled) if fates.get(i, 0) < 0.75]
    damaged, free = [], ROOM - len(left)
    inserted = [int(4 * (f - 0.5) * (len(left) + 1)) for f in fates.values() if 0.5 <= f < 0.75]
    for gap in range(len(left) + 1):
        for _ in range(inserted.count(gap)):
            if (free := free - 1) >= 0:
                damaged.append(None)
        damaged += left[gap : gap + 1]
    damaged = [int(draws[5, i] * ALPHABET) if s is None else s for i, s in enumerate(damaged)]
    kept = expert_keeps(damaged, target)
    return loss + mean("deletion", damaged, {i: int(i not in kept) for i in range(len(damaged))})


@pytest.mark.parametrize(("kind", "_pos", "options"), EDITING, ids=str)
def test_the_loss_equals_a_naive_loop(kind, _pos, options):
    """The policy is a table whose logits depend on every symbol of the canvas and on its length."""
    model, rng = model_of(kind, **options), np.random.default_rng(0)
    targets = strings_up_to(7)
    draws = rng.random((DRAWS, len(targets), ROOM + 1), np.float32)
    tables = {
        head.name: rng.normal(0, 0.5, (ROOM, 4, ROOM + head.on_gaps, head.choices))
        for head in model.output_heads
    }

    def policy(canvas, head):
        marks = jnp.where(canvas.is_symbol, canvas.symbols + 1, 3)
        return jnp.asarray(tables[head])[jnp.arange(ROOM)[None], marks].sum(axis=1)

    def logits_of(head, word):
        marks = [symbol + 1 for symbol in word] + [3] * (ROOM - len(word))
        return tables[head][np.arange(ROOM), marks].sum(axis=0)

    losses = jax.jit(functools.partial(model.canvas_losses, policy, smoothing=0.1))
    found = losses(canvas_of(targets), np.full(len(targets), ROOM), draws)
    loop = insertion_loss if kind == "insertion" else levenshtein_loss
    expected = [loop(model, logits_of, y, draws[:, row], 0.1) for row, y in enumerate(targets)]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


class UnmaskedDecoder(naive.Decoder):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.kind = "encoder"


def answer_by_loop(kind, params, word):
    """Decodes one input in float64, and gives the answer after each round."""
    source = naive.Transformer(params["encoder"], "encoder", "sin", 2).states([*word, 2])
    decoder = UnmaskedDecoder(params["decoder"], "sin", 2, source)

    def choices(head, canvas, on_gaps):
        states = decoder.states([3, *canvas, 4])  # The placeholder is 2, and these are the marks.
        read = map(np.concatenate, itertools.pairwise(states)) if on_gaps else states[1:-1]
        return [int(naive.dense(params["decoder"][head], x).argmax()) for x in read]

    def with_inserted(canvas, by_gap):
        result, free = [], len(word) + 2 - len(canvas)
        for gap, new in enumerate(by_gap):
            result += new[:free] + canvas[gap : gap + 1]
            free -= len(new[:free])
        return result

    canvas, rounds = [], []
    while len(rounds) < 10:
        if kind == "insertion":
            chosen = choices("insertion", canvas, True)
            after = with_inserted(canvas, [[symbol] * (symbol < 2) for symbol in chosen])
        else:
            after = [
                s
                for s, goes in zip(canvas, choices("deletion", canvas, False), strict=True)
                if not goes
            ]
            after = with_inserted(after, [[2] * n for n in choices("placeholders", after, True)])
            pairs = zip(after, choices("tokens", after, False), strict=True)
            after = [new if old == 2 else old for old, new in pairs]
        if after == canvas:
            break
        rounds.append(tuple(map(str, canvas := after)))
    return rounds


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["insertion", "levenshtein"])
def test_the_whole_model_decodes_as_a_naive_loop_does(kind):
    net = network(REVERSAL, model=kind, pos="sin", **SMALL)
    words, seen = [(0,), (1, 0, 1), (1, 1, 0, 1, 0, 0)], set()
    for seed in range(6):
        params = np.random.default_rng(seed).normal(0, 0.5, net.params.shape).astype(np.float32)
        net = dataclasses.replace(net, params=params)
        expected = [answer_by_loop(kind, jax.tree.map(np.float64, net.tree()), w) for w in words]
        assert net.rounds(words) == expected
        seen.update(map(len, expected))
    assert max(seen) > 1  # Random weights must not all have stopped at once.
