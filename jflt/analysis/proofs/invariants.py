"""Decides a recurrent network on a regular language, by turns looking for a mistake and a proof.

Each failed proof says which boxes to split, and gives a word along which to look for a mistake.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from jflt.analysis.proofs import checker
from jflt.analysis.proofs.certificates import Certificate
from jflt.analysis.proofs.closure import Closure
from jflt.analysis.proofs.exploration import Explorer
from jflt.analysis.proofs.partition import Partition
from jflt.analysis.proofs.recurrence import Recurrence
from jflt.analysis.specification import Automaton
from jflt.languages.machine import Word

# Work is counted in numbers computed, so that where it ends does not depend on a clock.
_WORK = 5e8
_ATTEMPTS = 5  # One attempt at a proof may take a fifth of it.
_DEPTHS = 2, 4, 6, 8
_FIRST_BOXES, _MORE_BOXES = 8, 1.3
# So many walks of so many steps are taken before the first attempt, and then between attempts.
_FIRST_WALKS = (64, 20), (256, 20), (256, 100), (128, 600), (32, 3_000), (512, 30), (512, 8)
_LATER_WALKS = (512, 30), (1_000, 6), (256, 100), (1_000, 12), (64, 1_000)


def find(
    network: Recurrence,
    automaton: Automaton,
    longest: int,
    effort: float,
    confirmed: Callable[[Sequence[Word]], Word | None],
) -> Certificate | Word | None:
    """Gives a certificate that the checker has passed, a confirmed mistake, or neither."""
    with np.errstate(all="ignore"):
        explorer, partition = Explorer(network, automaton, longest), Partition(network, automaton)
        for walks in _FIRST_WALKS:
            if (word := confirmed(explorer.explore(*walks))) is not None:
                return word
        budget, deepest = effort * _WORK, max(_DEPTHS)
        for depth, walks in zip(itertools.cycle(_DEPTHS), itertools.cycle(_LATER_WALKS)):
            if (left := budget - explorer.work - partition.work) <= 0 or deepest < 1:
                break
            partition.enclose(explorer.hidden, explorer.states)
            least = _FIRST_BOXES * len(automaton.arcs)
            partition.refine(max(least, int(_MORE_BOXES * partition.size)))
            boxes = partition.boxes(depth := min(depth, deepest))
            closure = Closure(network, automaton, boxes, min(left, effort * _WORK / _ATTEMPTS))
            if closure.run() and checker.flaw(boxes, network, automaton) is None:
                return boxes
            budget -= closure.work
            suspects = explorer.explore(*walks)
            if closure.astray:
                leaves, words = zip(*closure.astray, strict=True)
                points = np.flatnonzero(partition.leaves == leaves[0][0])
                suspects += explorer.follow(points[-1] if len(points) else 0, words[0])
                partition.split(np.concatenate(leaves), most=1 + partition.size // 2)
            else:
                deepest = depth - 1
            if (word := confirmed(suspects)) is not None:
                return word
    return None
