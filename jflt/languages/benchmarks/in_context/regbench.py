"""RegBench, the in-context language learning of Akyürek et al. (2024).

Every example has an automaton of its own, and joins some random walks through it with a separator:

    c a f a | c | c a b b e

A model is trained on every next symbol except the separator. To do well it must infer, from the
walks so far, which symbols the automaton allows next. The automata that it is tested on are never
those that it was trained on.
"""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.parsing import Window
from jflt.languages.benchmarks.in_context.draws import distinct
from jflt.languages.language import Defaults
from jflt.languages.sampling.samplers import EmptyWindowError
from jflt.languages.tokens.examples import IGNORED, TARGET, Drawn, Example
from jflt.languages.tokens.source import ScoredOutputs, Sizes, TokenSource, parameter

MOST_ARCS = 3  # A state has from one to so many arcs.
FEWEST = MOST_ARCS + 1  # An automaton has at least so many states, and so many symbols.

_ALLOWED = 2  # The column of an example's labels that has the allowed symbols.
_EXAMPLES_AT_ONCE = 512
_TRIES_AN_EXAMPLE = 50  # A window that keeps fewer than one example in so many is refused.
# A language belongs to the split whose range has its digest, modulo 10.
_SHARES = {"train": range(8), "validation": range(8, 9), "test": range(9, 10)}


@dataclasses.dataclass(frozen=True)
class RegBench(TokenSource):
    """Draws RegBench. Its tokens are the symbols, and then the separator.

    An example finds its length by itself. In a narrower window than the default, a longer example
    is cut at the window's end and a shorter one is drawn again. The note at each position has a bit
    for each symbol that may come next.

    Attributes:
        symbols: The size of the alphabet from which each automaton takes some.
        states: The most states of an automaton.
        min_strings: The fewest walks in an example.
        max_strings: The most.
        string_length: The most symbols in one walk.
    """

    name = "regbench"
    description = "infer a new automaton from each example"
    has_scores = True
    further_labels = "which symbols are allowed at each position"

    symbols: int = parameter(18, least=FEWEST, most=31)
    states: int = parameter(12, least=FEWEST, most=64)
    min_strings: int = parameter(10, least=2, most=100)
    max_strings: int = parameter(19, least=2, most=100)
    string_length: int = parameter(49, most=100)

    def __post_init__(self) -> None:
        if self.min_strings > self.max_strings:
            raise UsageError(
                f"regbench has min_strings={self.min_strings} but max_strings={self.max_strings}. "
                "Lower the first, or raise the second."
            )

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.symbols + 1, self.symbols + 1)

    @property
    def defaults(self) -> Defaults:
        # The last symbol of an example is only a target, and no separator follows it.
        window = 2 * self.min_strings - 2, self.max_strings * (self.string_length + 1) - 2
        return Defaults(train_lengths=window, further_bins=(), train_size=5_000, test_size=500)

    def obstacle(self, length: int) -> str | None:
        longest = self.defaults.train_lengths[1]
        return None if 2 <= length <= longest else f"an example has from 2 to {longest} tokens"

    def draw(self, rng: np.random.Generator, count: int, length: int, split: str) -> Drawn:
        examples = self.draw_among(rng, count, [length], split)
        labels = np.array([example.labels for example in examples])
        return Drawn(np.array(examples), labels[..., TARGET], notes=labels[..., _ALLOWED:])

    def draw_among(
        self, rng: np.random.Generator, count: int, lengths: list[int], split: str
    ) -> list[Example]:
        examples: list[Example] = []
        tried = 0
        while len(examples) < count:
            if tried > _TRIES_AN_EXAMPLE * (len(examples) + 20):
                raise EmptyWindowError(
                    f"hardly any example of regbench has {lengths[0]} tokens or more. Start the "
                    "window at a shorter length, or raise min_strings and max_strings."
                )
            size = min(max(count - len(examples), 32), _EXAMPLES_AT_ONCE)
            examples += self._examples(rng, size, (lengths[0], lengths[-1]), split)
            tried += size
        return examples[:count]

    def _examples(
        self, rng: np.random.Generator, count: int, window: Window, split: str
    ) -> list[Example]:
        """Draws so many examples, cuts them to the window, and drops those that are too short."""
        automata = automata_of_split(rng, count, split, self.symbols, self.states)
        walks, steps = self.max_strings, self.string_length + 1  # One step is for the separator.
        symbols, allowed = walk(rng, automata, walks, steps)
        is_used = np.arange(walks) < rng.integers(self.min_strings, walks + 1, size=(count, 1))
        walk_lengths = rng.integers(1, steps, size=(count, walks, 1))
        is_kept = is_used[..., None] & (np.arange(steps) <= walk_lengths)
        is_separator = (np.arange(steps) == walk_lengths)[is_kept]

        # All the examples lie end to end. The labels of a token belong to the position before it.
        tokens = np.where(is_separator, self.symbols, symbols[is_kept])
        targets = np.where(is_separator, IGNORED, tokens)
        labels = np.stack([targets, ~is_separator, allowed[is_kept]], axis=-1, dtype=np.int32)[1:]
        sizes, listed = is_kept.sum(axis=(1, 2)), tokens.tolist()
        starts, lengths = sizes.cumsum() - sizes, np.minimum(sizes - 2, window[1])
        return [
            Example.of(listed[start : start + length], labels[start : start + length])
            for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
            if length >= window[0]
        ]

    def right_outputs(self, labels: np.ndarray) -> np.ndarray:
        """Any symbol that the automaton allows is right."""
        return (labels[:, _ALLOWED, None] >> np.arange(self.symbols + 1)) % 2 == 1

    def scores(self, outputs: Iterable[ScoredOutputs]) -> dict[str, float]:
        """Gives RegBench's two scores, as `token_accuracy` and `total_variation`.

        A position is right if its likeliest token is allowed, whichever symbol the walk took. The
        other accuracies are replaced so that they agree with that. The total variation distance is
        from the uniform distribution on the allowed symbols. It is 1 if no probability is on them,
        or if the model's output is not finite.
        """
        rights, distances, chances, lengths = [], [], [], []
        for example in outputs:
            is_allowed = self.right_outputs(example.labels)
            uniform = is_allowed / is_allowed.sum(axis=1, keepdims=True)
            rights.append(example.is_among(is_allowed))
            distances.append(np.abs(example.probabilities - uniform).sum(axis=1) / 2)
            chances.append(is_allowed.mean(axis=1))
            lengths.append(example.length)
        accuracy, chance = np.concatenate(rights).mean(), np.concatenate(chances).mean()
        last_accuracy = np.mean([is_right[-1] for is_right in rights])
        scores = {
            "accuracy": np.mean([is_right.all() for is_right in rights]),
            "token_accuracy": accuracy,
            "per_length_accuracy": np.average(
                [is_right.mean() for is_right in rights], weights=1 / np.bincount(lengths)[lengths]
            ),
            "last_accuracy": last_accuracy,
            "scaled_accuracy": (accuracy - chance) / (1 - chance),
            "scaled_last_accuracy": (last_accuracy - chance) / (1 - chance),
            "total_variation": np.nan_to_num(np.concatenate(distances), nan=1).mean(),
        }
        return {name: float(score) for name, score in scores.items()}


class Automata(NamedTuple):
    """Several automata, whose start is state 0 and whose states all accept.

    Attributes:
        arcs: [automata, states], how many arcs leave each state.
        symbols: [automata, states, MOST_ARCS], the symbol of each arc.
        successors: Likewise, the state that each arc leads to. In both arrays, only the first
            `arcs` entries of a state count.
    """

    arcs: np.ndarray
    symbols: np.ndarray
    successors: np.ndarray

    @property
    def is_arc(self) -> np.ndarray:
        return np.arange(MOST_ARCS) < self.arcs[..., None]


def random_automata(rng: np.random.Generator, count: int, symbols: int, states: int) -> Automata:
    """Draws automata with at most so many symbols and states.

    Both numbers are uniform from `FEWEST` on, and the alphabet is a uniform subset of the symbols.
    The arcs of a state have different symbols, and lead to different states other than itself. An
    automaton with fewer states than `states` has no arc into the rest.
    """
    shape = count, states
    used_states = rng.integers(FEWEST, states + 1, size=(count, 1))
    used_symbols = rng.integers(FEWEST, symbols + 1, size=(count, 1))
    alphabets = distinct(rng, (count,), symbols, symbols)
    letters = distinct(rng, shape, used_symbols, MOST_ARCS)
    successors = distinct(rng, shape, used_states - 1, MOST_ARCS)
    successors += successors >= np.arange(states)[:, None]
    arcs = rng.integers(1, MOST_ARCS + 1, size=shape)
    return Automata(arcs, alphabets[np.arange(count)[:, None, None], letters], successors)


def language_digests(automata: Automata) -> np.ndarray:
    """Gives a number for each automaton that depends on nothing but its language.

    After k rounds, the number of a state is a hash of the set of strings of up to k symbols that
    can be read from it. So it is the same however the states are numbered, and whether or not the
    automaton is minimal. Two automata of n states that differ do so on a string of 2n symbols.
    """
    count, states = automata.arcs.shape
    # The arcs go first, so that each sum is over whole arrays.
    successors = (
        (automata.successors + states * np.arange(count)[:, None, None]).reshape(-1, MOST_ARCS).T
    )
    labels = _scramble(automata.symbols.reshape(-1, MOST_ARCS).T.astype(np.uint64) + np.uint64(1))
    labels = (labels | np.uint64(1)) * automata.is_arc.reshape(-1, MOST_ARCS).T
    digests = np.ones(count * states, np.uint64)
    for _ in range(2 * states):
        digests = _scramble((labels * digests[successors]).sum(axis=0))
    return digests[::states]


def _scramble(numbers: np.ndarray) -> np.ndarray:
    """Mixes the bits of 64-bit numbers. Which split an automaton belongs to depends on this."""
    odd = np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ (numbers >> np.uint64(32))) * odd
    return numbers ^ (numbers >> np.uint64(29))


def automata_of_split(
    rng: np.random.Generator, count: int, split: str, symbols: int, states: int
) -> Automata:
    """Draws as `random_automata` does, but keeps only those whose language belongs to the split.

    So the splits share no language, however many fresh batches are drawn, and none has to be
    remembered.
    """
    share, missing = _SHARES[split], count
    kept: list[list[np.ndarray]] = []
    while missing > 0 or not kept:
        drawn = random_automata(rng, 10 * missing // len(share) + 16, symbols, states)
        belongs = np.flatnonzero(np.isin(language_digests(drawn) % np.uint64(10), share))[:missing]
        kept.append([array[belongs] for array in drawn])
        missing -= len(belongs)
    return Automata(*map(np.concatenate, zip(*kept, strict=True)))


def walk(
    rng: np.random.Generator, automata: Automata, walks: int, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Walks through each automaton from its start, choosing uniformly among the arcs.

    Returns:
        The symbols that were read, and the symbols that were allowed in their place, both
        [automata, walks, steps]. The second has bit s set if symbol s was allowed.
    """
    count, states = automata.arcs.shape
    first_state = states * np.arange(count)[:, None]
    successors = (automata.successors + first_state[..., None]).ravel()
    arcs = automata.arcs.ravel()
    taken = np.empty((steps, count, walks), np.int32)
    # Each possible number of arcs divides six, so the remainder of a die's throw is uniform.
    throws = rng.integers(6, size=taken.shape, dtype=np.int8)
    state = first_state
    for step in range(steps):
        taken[step] = MOST_ARCS * state + throws[step] % arcs[state]
        state = successors[taken[step]]
    taken = np.moveaxis(taken, 0, -1)
    allowed = ((1 << automata.symbols) * automata.is_arc).sum(axis=-1).ravel()
    return automata.symbols.ravel()[taken], allowed[taken // MOST_ARCS]
