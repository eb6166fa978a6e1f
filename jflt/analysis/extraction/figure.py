"""Draws Moore machines side by side, and writes one in DOT."""

import collections
import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch

from jflt._base import drawing
from jflt.analysis.extraction.learning import Moore
from jflt.tasks.task import Task

_MOST_DRAWN = 16
_RADIUS = 0.28  # of a state, where neighbours are 1.3 apart
_PAPER = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}


def automata(machines: Mapping[str, Moore], task: Task) -> Figure:
    most = max(min(len(machine.live), _MOST_DRAWN) for machine in machines.values())
    side = max(3.0, 0.42 * most)
    figure, axes = drawing.panels(len(machines), 2, (side, side))
    for axis, (title, machine) in zip(axes, machines.items(), strict=True):
        count = len(machine.live)
        shown = f", of which the first {_MOST_DRAWN} are drawn" * (count > _MOST_DRAWN)
        axis.set_title(f"{title}: {count} state{'s' * (count != 1)}{shown}")
        _draw(axis, machine, task, max(0.8, 1.3 * most / (2 * np.pi)))
    return figure


def dot(machine: Moore, task: Task) -> str:
    """A state's label lists the columns that are on. The dead state is left out."""
    quoted, live = lambda text: json.dumps(text, ensure_ascii=False), machine.live or [0]
    lines = ['__start0 [shape=none, label=""];', "__start0 -> q0;"]
    lines += [f"q{state} [label={quoted(_on(machine, task, state))}];" for state in live]
    for (source, target), symbols in _arcs(machine, task, live).items():
        lines += [f"q{source} -> q{target} [label={quoted(symbol)}];" for symbol in symbols]
    return "digraph extracted {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _on(machine: Moore, task: Task, state: int) -> str:
    return " ".join(itertools.compress(task.columns, machine.labels[state]))


def _arcs(machine: Moore, task: Task, states: list[int]) -> dict[tuple[int, int], list[str]]:
    arcs = collections.defaultdict(list)
    for state in states:
        for symbol, target in zip(task.language.alphabet, machine.arcs[state], strict=True):
            if target in states:
                arcs[state, target].append(symbol)
    return arcs


def _draw(axis: Axes, machine: Moore, task: Task, ring: float) -> None:
    """The states stand on a ring, clockwise from the start on its left. Points are complex."""
    states = machine.live[:_MOST_DRAWN]
    outwards = {q: -np.exp(-2j * np.pi * n / len(states)) for n, q in enumerate(states)}

    def write(at: complex, text: str, **style: Any) -> None:
        axis.text(at.real, at.imag, text, ha="center", va="center", **style)

    def arrow(start: complex, end: complex, bend: float) -> complex:
        """Gives the middle of the arc."""
        ends = (start.real, start.imag), (end.real, end.imag)
        patch = FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=9, shrinkA=0, shrinkB=0)
        patch.set(connectionstyle=f"arc3,rad={bend}", color="0.35")
        axis.add_patch(patch)
        return (start + end) / 2 - 0.5j * bend * (end - start)

    for state, out in outwards.items():
        at, text = ring * out, _on(machine, task, state)
        colour = "#CFE6F5" if text else "white"
        axis.add_patch(Circle((at.real, at.imag), _RADIUS, facecolor=colour, edgecolor="0.2"))
        write(at, drawing.wrapped(text, 7, lines=3), fontsize=6.5)
        if not state:
            arrow(at + 2.4 * _RADIUS * (way := out * np.exp(1.3j)), at + _RADIUS * way, 0)
    for (source, target), symbols in _arcs(machine, task, states).items():
        start, end = ring * outwards[source], ring * outwards[target]
        if source == target:
            rim, turn = _RADIUS * outwards[source], np.exp(0.5j)
            middle = arrow(start + rim / turn, start + rim * turn, 2.4) + 0.5 * rim
        else:
            rim, turn = _RADIUS * (end - start) / abs(end - start), np.exp(0.35j)
            middle = arrow(start + rim / turn, end - rim * turn, 0.15)
        write(middle, drawing.shortened(" ".join(symbols), 12), fontsize=8, bbox=_PAPER)
    reach = ring + 3.2 * _RADIUS
    axis.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axis.set_axis_off()
