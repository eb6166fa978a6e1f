"""Draws an extracted automaton beside the language's, and writes an automaton in DOT."""

import collections
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch

from jflt._base import drawing
from jflt.analysis.extraction.learning import Label, Moore
from jflt.analysis.specification import UNASKED, Specification
from jflt.tasks.task import Task

_MAX_DRAWN_STATES = 16
_SPACING = 1.3  # between neighbouring states
_RADIUS = 0.28  # of a state
_LABEL_BACKGROUND = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}


def beside_the_language(machine: Moore, spec: Specification) -> Figure:
    """Draws an extracted automaton, and beside it that of the language, if it has one."""
    machines = {"Extracted": machine}
    if automaton := spec.automaton():
        symbols, columns = automaton.arcs.shape[1], automaton.targets.shape[1]

        # The prefixes that the task never asks about lead to a dead state, with every column off.
        def successors(state: int) -> Sequence[int]:
            return [UNASKED] * symbols if state == UNASKED else spec.successors(state)

        def label(state: int) -> Label:
            return (False,) * columns if state == UNASKED else spec.target(state)

        machines["The language"] = Moore.reachable_from(0, successors, label)
    return _side_by_side(machines, spec.task)


def _side_by_side(machines: Mapping[str, Moore], task: Task) -> Figure:
    most_states = max(min(len(machine.live), _MAX_DRAWN_STATES) for machine in machines.values())
    side = max(3.0, 0.5 * most_states)
    figure, axes = drawing.panels(len(machines), 2, (side, side))
    for axis, (name, machine) in zip(axes, machines.items(), strict=True):
        count = len(machine.live)
        title = f"{name}: 1 state" if count == 1 else f"{name}: {count} states"
        if count > _MAX_DRAWN_STATES:
            title += f", of which the first {_MAX_DRAWN_STATES} are drawn"
        axis.set_title(title)
        _draw(axis, machine, task, ring=max(0.8, _SPACING * most_states / (2 * np.pi)))
    return figure


def dot(machine: Moore, task: Task) -> str:
    """Returns the automaton in Graphviz's DOT language, without its dead state.

    A state's label lists the columns that are on in it.
    """

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    live = machine.live or [0]
    lines = ['__start0 [shape=none, label=""];', "__start0 -> q0;"]
    lines += [f"q{state} [label={quoted(_columns_on(machine, task, state))}];" for state in live]
    for (source, target), symbols in _symbols_by_arc(machine, task, live).items():
        lines += [f"q{source} -> q{target} [label={quoted(symbol)}];" for symbol in symbols]
    return "digraph extracted {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _columns_on(machine: Moore, task: Task, state: int) -> str:
    return " ".join(itertools.compress(task.outputs.names, machine.labels[state]))


def _symbols_by_arc(
    machine: Moore, task: Task, states: list[int]
) -> dict[tuple[int, int], list[str]]:
    arcs = collections.defaultdict(list)
    for state in states:
        for symbol, target in zip(task.language.alphabet, machine.arcs[state], strict=True):
            if target in states:
                arcs[state, target].append(symbol)
    return arcs


def _draw(axis: Axes, machine: Moore, task: Task, ring: float) -> None:
    """Draws the states on a circle of radius `ring`, clockwise from the start on its left.

    Points in the plane are complex numbers, so that multiplying by exp(i * angle) turns them.
    """
    states = machine.live[:_MAX_DRAWN_STATES]
    outwards = {  # from the centre of the circle towards each state, with length 1
        state: -np.exp(-2j * np.pi * place / len(states)) for place, state in enumerate(states)
    }

    def write(at: complex, text: str, **style: Any) -> None:
        axis.text(at.real, at.imag, text, ha="center", va="center", **style)

    def arrow(start: complex, end: complex, bend: float) -> complex:
        """Draws a bent arrow, and returns its middle, where its label goes."""
        ends = (start.real, start.imag), (end.real, end.imag)
        patch = FancyArrowPatch(*ends, arrowstyle="-|>", mutation_scale=9, shrinkA=0, shrinkB=0)
        patch.set(connectionstyle=f"arc3,rad={bend}", color="0.35")
        axis.add_patch(patch)
        return (start + end) / 2 - 0.5j * bend * (end - start)

    for state, out in outwards.items():
        at, text = ring * out, _columns_on(machine, task, state)
        colour = "#CFE6F5" if text else "white"
        axis.add_patch(Circle((at.real, at.imag), _RADIUS, facecolor=colour, edgecolor="0.2"))
        write(at, drawing.wrapped(text, 7, lines=3), fontsize=6.5)
        if state == 0:  # An arrow from nowhere marks the start.
            direction = out * np.exp(1.3j)
            arrow(at + 2.4 * _RADIUS * direction, at + _RADIUS * direction, 0)
    for (source, target), symbols in _symbols_by_arc(machine, task, states).items():
        start, end = ring * outwards[source], ring * outwards[target]
        if source == target:
            rim, turn = _RADIUS * outwards[source], np.exp(0.5j)
            middle = arrow(start + rim / turn, start + rim * turn, 2.4) + 0.5 * rim
        else:
            rim, turn = _RADIUS * (end - start) / abs(end - start), np.exp(0.35j)
            middle = arrow(start + rim / turn, end - rim * turn, 0.15)
        write(middle, drawing.shortened(" ".join(symbols), 12), fontsize=8, bbox=_LABEL_BACKGROUND)
    extent = ring + 3.2 * _RADIUS
    axis.set(xlim=(-extent, extent), ylim=(-extent, extent), aspect="equal")
    axis.set_axis_off()
