"""Automata as Graphviz drawings: reading those of AALpy, LearnLib and jflt, and writing jflt's.

`dot_syntax.py` parses the text into nodes and edges, and this module gives them their meaning. A
double circle accepts, an edge's label lists its symbols, and an arrow from a start marker, which is
an invisible node, points at a start state:

    digraph { __start0 -> s0; s0 [shape=doublecircle]; s0 -> s1 [label=a]; s1 -> s0 [label=b] }
"""

import collections
import html
import logging
import re
import sys
from collections.abc import Collection, Iterable, Sequence

from jflt._base.errors import UsageError
from jflt.languages.automata import tables
from jflt.languages.automata.dot_syntax import Attributes, Edge, Graph, parse_dot
from jflt.languages.automata.nfa import Label, Nfa, Special, automaton_lines, label_of
from jflt.languages.machine import checked_alphabet

_MAX_MEGABYTES = 10
_MAX_ARCS = 1_000_000
_ATTRIBUTES = frozenset(("alphabet", "dir", "label", "peripheries", "shape", "style"))
_UNSEEN_SHAPES = ("none", "plain", "plaintext", "point")
_ACCEPTING_SHAPES = ("doublecircle", "doubleoctagon")
_ESCAPE = re.compile(r"&#([0-9]{1,7});|&\w{1,32};|\\\\")
# Such a label could be a list, one token, an input with its output, or text with markup.
_UNCLEAR_LABEL = re.compile(r"\S\s*+,\s*+\S|\S\s++/\s++\S|</\w+>|<\w+/>")


def write_dot(
    alphabet: Sequence[str], accepting: Sequence[int], arcs: Sequence[Sequence], is_empty: bool
) -> str:
    """Draws an automaton that starts in state 0.

    Args:
        alphabet: The symbols. The drawing records them, as some may be on no arc.
        accepting: The numbers of the accepting states.
        arcs: Each is a source, a symbol and a target.
        is_empty: Whether there are no states at all.

    Returns:
        Text that `read_dot` reads as the same language.
    """
    labels = collections.defaultdict(list)
    for source, symbol, target in arcs:
        labels[source, target].append(symbol)
    lines = ["rankdir=LR", f"alphabet={_quoted(alphabet)}", "node [shape=circle]"]
    if not is_empty:
        lines += ["start [shape=point]", "start -> q0"]
    lines += [f"q{state} [shape=doublecircle]" for state in accepting]
    for (source, target), symbols in labels.items():
        lines.append(f"q{source} -> q{target} [label={_quoted(symbols)}]")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}"


def _quoted(symbols: Iterable[str]) -> str:
    """Writes symbols as one label. Spaces separate them, so a blank is written by its code."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    texts = (
        f"&#{ord(symbol)};" if symbol.isspace() or symbol == "\0" else symbol.translate(escapes)
        for symbol in symbols
    )
    return f'"{" ".join(texts)}"'


def read_dot(path: str, alphabet: Sequence[str] | None) -> tables.Table:
    """Reads the automaton in a DOT file.

    Args:
        path: The file.
        alphabet: The symbols, by default those that the file records or else names.

    Returns:
        The minimal automaton.

    Raises:
        UsageError: The file does not draw one acceptor, is ambiguous, or is too large.
    """
    graph = parse_dot("\n".join(automaton_lines(path, _MAX_MEGABYTES)), path, _ATTRIBUTES)
    if not alphabet and "alphabet" in graph.attributes:
        alphabet = checked_alphabet(_words(graph.attributes["alphabet"]))
    markers = _start_markers(graph)
    nfa = Nfa(path, alphabet)
    for name, attributes in graph.nodes.items():
        nfa.add_state(name)
        if name not in markers and _accepts(attributes):
            nfa.accepting.add(name)
    _check_is_one_acceptor(graph, markers, nfa.accepting, path)
    _add_arcs(nfa, [edge for edge in graph.edges if edge.tail not in markers], alphabet, path)
    return nfa.table(edge.head for edge in graph.edges if edge.tail in markers)


def _accepts(node: Attributes) -> bool:
    if "peripheries" in node:
        return node["peripheries"] == "2"
    return node.get("shape") in _ACCEPTING_SHAPES


def _start_markers(graph: Graph) -> set[str]:
    """Returns the nodes that only point at a start: unseen, and with only unlabelled edges out."""

    def is_unseen(name: str) -> bool:
        node = graph.nodes[name]
        is_hidden = node.get("shape") in _UNSEEN_SHAPES or "invis" in node.get("style", "")
        return is_hidden or "__start" in name

    states = {edge.head for edge in graph.edges}
    states |= {edge.tail for edge in graph.edges if edge.attributes.get("label", "").strip()}
    return set(filter(is_unseen, {edge.tail for edge in graph.edges} - states))


def _check_is_one_acceptor(
    graph: Graph, markers: set[str], accepting: Collection[object], path: str
) -> None:
    """Refuses a drawing that is not one automaton with a start and an accepting state."""
    if not graph.nodes:
        return  # This is how `describe` draws the empty language.
    if not markers:
        raise UsageError(
            f"{path} marks no start state; add an edge without a label, as in `__start0 -> s0`."
        )
    if sum(name.endswith("__start0") for name in markers) > 1:  # LearnLib prefixes each cluster's.
        raise UsageError(f"{path} draws several automata; keep one of them in a file.")
    if not accepting:
        raise UsageError(
            f"{path} has no accepting state; give those `shape=doublecircle`. A Mealy or Moore "
            "machine has outputs instead, and defines no language."
        )
    joined = set()
    for tail, head, attributes, line in graph.edges:
        if attributes.get("dir", "forward") != "forward":
            raise UsageError(
                f"{path}, line {line}: `dir` changes the direction of an arrow. Remove it, and "
                "write each edge from its source to its target."
            )
        if graph.is_strict and (tail, head) in joined:
            raise UsageError(
                f"{path}, line {line}: a `strict` graph draws only one edge from {tail!r} to "
                f"{head!r}; remove `strict`."
            )
        joined.add((tail, head))


def _add_arcs(nfa: Nfa, edges: list[Edge], alphabet: Sequence[str] | None, path: str) -> None:
    listed = frozenset(alphabet or ())
    labels: dict[str, list[Label]] = {}
    arcs = 0
    for tail, head, attributes, line in edges:
        text = attributes.get("label", "")
        if text not in labels:
            symbols = _symbols(text, listed, f"{path}, line {line}")
            labels[text] = [nfa.label(symbol, line) for symbol in symbols]
        arcs += len(labels[text])
        if arcs > _MAX_ARCS:
            raise UsageError(f"{path} has more than {_MAX_ARCS:,} arcs, the limit.")
        for label in labels[text]:
            nfa.add_arc(tail, label, head)
    several = [text for text in labels if len(labels[text]) > 1]
    if several and not listed:
        logging.getLogger("jflt").warning(
            "In %s, a label such as %r is read as a choice of symbols.", path, several[0][:40]
        )


def _symbols(label: str, alphabet: Collection[str], where: str) -> list[str]:
    """Splits a label into symbols, at spaces. Commas split it only where the alphabet shows so."""
    words = _words(label)
    if not words:
        raise UsageError(
            f"{where}: the edge has no label; give it a symbol, or <eps> for the empty string."
        )
    if alphabet and any(word not in alphabet for word in words):
        parts = [part for word in words for part in word.split(",") if part]
        if parts and all(
            part in alphabet or label_of(part, alphabet) is Special.EMPTY for part in parts
        ):
            return parts
    if not alphabet and _UNCLEAR_LABEL.search(label):
        raise UsageError(
            f"{where}: the label {label[:40]!r} may be one symbol or several, or hold an output "
            "or markup. List the symbols with --alphabet, or give each its own plain edge."
        )
    return words


def _words(text: str) -> list[str]:
    """Splits text at spaces and at Graphviz's escapes for a new line, and undoes other escapes."""
    lines = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nlr" else escape[0], text)
    return [_ESCAPE.sub(_unescaped, word) for word in lines.split()]


def _unescaped(match: re.Match[str]) -> str:
    if match[1] is None:
        return "\\" if match[0] == "\\\\" else html.unescape(match[0])
    number = int(match[1])
    is_character = number <= sys.maxunicode and not 0xD800 <= number <= 0xDFFF
    return chr(number) if is_character else match[0]
