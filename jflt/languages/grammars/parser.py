"""A left-corner parser with a graph-structured stack, which reads any grammar symbol by symbol.

A frame is a goal, which is a nonterminal being read, and a dotted rule inside it. A symbol that
starts a nonterminal pushes one frame for it, however deep the left recursion is, and a rule's last
symbol leaves no frame behind. A state is the set of all stacks that the prefix allows, with their
lower parts shared. Every rule is useful, so every stack can be finished: the parser dies in time.
"""

import collections
import functools
import weakref
from collections.abc import Iterable, Sequence

import numpy as np

from jflt._base.errors import UsageError
from jflt._base.progress import reported
from jflt.languages.automata import tables
from jflt.languages.grammars.grammar import Grammar, Rule, Symbol, reachable
from jflt.languages.machine import Foreseeing, Word

_Item = tuple[int, int]  # a rule's number, and how many of its symbols were read
_Edge = tuple[int, "Stacks"]  # a frame's number, and what lies under it
_Outcome = tuple[tuple[int, ...], bool]  # the frames that go on, and whether the goal may end

_REMEMBERED_EDGES = 100_000
_WORK_OF_A_STEP = 100  # as that of copying so many edges
_WORK_OF_AN_EDGE = 6


class Stacks:
    """Equal sets of stacks are one object, so that hashing and comparing take constant time."""

    __slots__ = ("__weakref__", "edges", "legal")

    def __init__(self, edges: frozenset[_Edge], legal: int) -> None:
        self.edges = edges
        self.legal = legal  # a bit for each symbol that may follow, and then one for END


class Parser(Foreseeing):
    """`work` grows with the time that it has spent, and is the same on every computer."""

    def __init__(self, grammar: Grammar) -> None:
        self.alphabet, self.work = grammar.alphabet, 0
        self._nullable = grammar.nullable
        # No name is empty, and no symbol is END: this rule ends every stack with a frame for END.
        self._rules = (Rule("", (grammar.start, len(self.alphabet)), None), *grammar.useful)
        self._corners: dict[Symbol, list[Symbol]] = collections.defaultdict(list)
        self._started_by: dict[Symbol, list[_Item]] = collections.defaultdict(list)
        for number, rule in enumerate(self._rules):
            for dot in self._dots(number, 0)[0]:
                self._corners[rule.left].append(rule.right[dot])
                self._started_by[rule.right[dot]].append((number, dot + 1))

        # These tables fill as frames are met, since a large grammar has too many.
        self._numbers: dict[tuple[str, _Item], int] = {}
        self._frames: list[tuple[str, _Item]] = []
        self._awaited: list[Symbol] = []
        self._first: list[int] = []
        self._under = functools.cache(self._find_under)
        self._lifted = functools.cache(self._lift)
        self._advanced = functools.cache(self._advance)

        self._known: weakref.WeakValueDictionary[frozenset[_Edge], Stacks]
        self._known = weakref.WeakValueDictionary()
        self._steps: dict[tuple[Stacks, int], Stacks] = {}
        self._room = _REMEMBERED_EDGES
        bottom = Stacks(frozenset(), 0)
        self.start = self._stacks((self._frame("", (0, d)), bottom) for d in self._dots(0, 0)[0])

    def step(self, state: Stacks, symbol: int) -> Stacks | None:
        if not state.legal >> symbol & 1:
            return None
        if (after := self._steps.get((state, symbol))) is None:
            if self._room < 0:
                self._steps, self._room = {}, _REMEMBERED_EDGES
            after = self._steps[state, symbol] = self._read(state, symbol)
            self._room -= len(after.edges)
        return after

    def allows(self, state: Stacks, symbol: int) -> bool:
        return bool(state.legal >> symbol & 1)

    def accepts(self, state: Stacks) -> bool:
        return bool(state.legal >> len(self.alphabet))

    def legal_after_each(self, words: Sequence[Word]) -> np.ndarray:
        numbers, visited = {0: 0}, []
        for word in reported(words, "Finding next symbols"):
            state: Stacks | None = self.start
            for symbol in word:
                state = state and self.step(state, symbol)
                visited.append(numbers.setdefault(state.legal if state else 0, len(numbers)))
        columns = range(len(self.alphabet) + 1)
        return np.array([[legal >> i & 1 for i in columns] for legal in numbers], np.uint8)[visited]

    def _read(self, state: Stacks, symbol: int) -> Stacks:
        edges: set[_Edge] = set()
        # For each symbol that this one starts, it holds the stacks that follow that symbol.
        following: dict[Symbol, set[_Edge]] = {symbol: edges}
        popped = set()
        work = _WORK_OF_A_STEP + _WORK_OF_AN_EDGE * len(state.edges)
        for frame, below in state.edges:
            if self._first[frame] >> symbol & 1:
                after = following.setdefault(awaited := self._awaited[frame], set())
                frames, ends = self._advanced(frame)
                for later in frames:
                    after.add((later, below))
                if ends:
                    popped.add((awaited, below))
        for awaited, below in popped:
            following[awaited] |= below.edges
            work += len(below.edges)
        del following[symbol]
        for goal, after in following.items():
            frames, ends = self._lifted(goal, symbol)
            if frames:
                below = self._stacks(after)
                edges.update([(frame, below) for frame in frames])
            if ends:
                edges |= after
            work += _WORK_OF_AN_EDGE * len(after)
        self.work += work + _WORK_OF_AN_EDGE * len(edges)
        return self._stacks(edges)

    def _stacks(self, edges: Iterable[_Edge]) -> Stacks:
        if (stacks := self._known.get(key := frozenset(edges))) is None:
            legal = 0
            for frame, _ in key:
                legal |= self._first[frame]
            stacks = self._known[key] = Stacks(key, legal)
        return stacks

    def _frame(self, goal: str, item: _Item) -> int:
        if (goal, item) not in self._numbers:
            self._numbers[goal, item] = len(self._frames)
            self._frames.append((goal, item))
            self._awaited.append(awaited := self._rules[item[0]].right[item[1]])
            self._first.append(sum(1 << s for s in self._under(awaited) if isinstance(s, int)))
        return self._numbers[goal, item]

    def _dots(self, rule: int, dot: int) -> tuple[range, bool]:
        """Gives the dots that skipping empty symbols leads to, and whether it ends the rule."""
        right = self._rules[rule].right
        for place in range(dot, len(right)):
            if right[place] not in self._nullable:
                return range(dot, place + 1), False
        return range(dot, len(right)), True

    def _find_under(self, goal: Symbol) -> dict[Symbol, None]:
        """Gives the symbols with which a derivation of the goal can start."""
        return reachable([goal], self._corners.__getitem__)

    def _lift(self, goal: str, symbol: Symbol) -> _Outcome:
        """Goes on from a symbol that was read at the very start of the goal."""
        frames: set[int] = set()

        def completed_by(corner: Symbol) -> Iterable[Symbol]:
            for rule, dot in self._started_by[corner]:
                if (left := self._rules[rule].left) in self._under(goal):
                    dots, ends = self._dots(rule, dot)
                    frames.update(self._frame(goal, (rule, d)) for d in dots)
                    yield from [left] * ends

        ends = goal in reachable([symbol], completed_by)
        return tuple(frames), ends

    def _advance(self, frame: int) -> _Outcome:
        """Goes on from a frame whose awaited symbol was read."""
        goal, (rule, dot) = self._frames[frame]
        dots, ends = self._dots(rule, dot + 1)
        above, goal_ends = self._lifted(goal, self._rules[rule].left) if ends else ((), False)
        return tuple({*above, *(self._frame(goal, (rule, d)) for d in dots)}), goal_ends


_MAX_WORK = 2 * 10**7


def as_automaton(grammar: Grammar) -> tables.Table | None:
    """None proves nothing: whether a grammar's language is regular cannot be decided."""
    parser = Parser(grammar)
    index = {symbol: number for number, symbol in enumerate(grammar.alphabet)}

    def step(state: Stacks, symbol: str) -> Stacks | None:
        if parser.work > _MAX_WORK:
            raise UsageError("the search for an automaton passed its limit.")
        return parser.step(state, index[symbol])

    try:
        return tables.from_steps(grammar.alphabet, parser.start, step, parser.accepts)
    except UsageError:
        return None
