"""Says whether, in theory, a kind of model can do a task at every length.

"can" means that some weights do it, in a model of that kind that is wide and deep enough. It does
not promise that training finds them. "cannot" means that no weights do, under the conditions of
the source, such as finite precision. Where no source settles the matter, there is no verdict.

`KINDS` says what kind each built-in model is, and `RULES` holds one rule for each result. To cover
a new model, add it to `KINDS`. To add a result, add a `Rule`, and list it in
docs/reference/theory.md.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jflt._base.parsing import Record
from jflt.analysis.comparison.theory.task_facts import TaskFacts, facts_of
from jflt.languages.benchmarks.counter_languages import EqualRuns, Majority, ShuffleDyck
from jflt.languages.benchmarks.stack_languages import Dyck
from jflt.languages.language import Language
from jflt.models.options import read_pairs

# The kinds of model:
#   transformer   causal softmax attention with residual connections
#   attention     any stack of softmax attention of a fixed depth
#   elman         a non-linear recurrence that can follow any finite automaton
#   squashed      one whose state is bounded, and so cannot count
#   lstm, stack   one that has an LSTM's cells, or a stack
#   diagonal      a linear recurrence whose transition is a real diagonal matrix
#   gated         one that can both keep and overwrite its state, as its input says
#   householder   a linear recurrence whose transition is a product of matrices I - βkkᵀ
#   fixed state   any model whose state does not grow with the string
_DIAGONAL = {"diagonal", "gated", "fixed state"}
KINDS: dict[str, set[str]] = {
    **{name: {"transformer", "attention"} for name in ("transformer", "gpt2", "llama")},
    **{name: {"attention"} for name in ("bare", "encoder")},
    **{name: {"elman", "squashed", "fixed state"} for name in ("rnn", "gru")},
    "lstm": {"elman", "lstm", "fixed state"},
    "stack-rnn": {"elman", "stack"},
    "tape-rnn": {"elman"},
    **dict.fromkeys(("ssm", "mamba", "mamba2", "gla", "mingru"), _DIAGONAL),
    "mlstm": {"diagonal", "fixed state"},
    **{name: {"householder", "fixed state"} for name in ("deltanet", "gated-deltanet")},
    # Mamba-3 rotates its state, RWKV-7 as released has negative eigenvalues but cannot reflect, and
    # the sLSTM's gates are not an LSTM's. So the results on their relatives do not carry over.
    **{name: {"fixed state"} for name in ("mamba3", "rwkv7", "slstm")},
}
# These schemes depend on the symbols, so the results on attention do not cover them. PaTH is even
# known to go beyond TC0 (Yang et al. 2025, Theorem 2.1).
_CONTEXTUAL_SCHEMES = ("forgetting", "path", "stick-breaking")

_REVERSAL = "chomsky-reverse-string"
_COPYING = (_REVERSAL, "chomsky-duplicate-string", "chomsky-odds-first", "huang-repeat-copy")
# How many reflections make each symbol of a group: a permutation of n things takes n - 1.
_REFLECTIONS = {"s-5-swaps": 1, "s-3": 2, "s-4": 3, "a-5": 4, "a-5-two-generators": 4, "s-5": 4}
_ROTATIONS_OF_SPACE = ("s-4", "a-5", "a-5-two-generators")  # A rotation is two reflections.


@dataclasses.dataclass(frozen=True)
class ModelFacts:
    """The settings of a built-in model on which the theorems depend."""

    kinds: set[str]
    pos: str
    has_start_symbol: bool
    layers: int
    has_negative_eigenvalues: bool
    products: int

    @classmethod
    def of(cls, member: Mapping[str, Any]) -> "ModelFacts":
        """Reads them from a member's record (see sweeps/records.py)."""
        options = dict(read_pairs("model_args", member["model_args"] or ()))
        is_covered = member["pos"] not in _CONTEXTUAL_SCHEMES
        kinds = KINDS.get(member["model"], set()) if is_covered else set()
        if options.get("relu") == "true":  # Its state has no bound, so it may be able to count.
            kinds = kinds - {"squashed"}
        return cls(
            kinds=kinds,
            pos=member["pos"],
            has_start_symbol=bool(member["bos"]),
            layers=member["layers"] or 1,
            has_negative_eigenvalues=options.get("negative_eigenvalues") == "true",
            products=int(options.get("products", 1)),
        )

    @property
    def counts_from_start(self) -> bool:
        """Whether it is as C-RASP's results assume: with a start symbol, and no positions."""
        return self.pos == "none" and self.has_start_symbol


class Rule(NamedTuple):
    """A result: the kind of model that it is about, its verdict, when it holds, and its source."""

    kind: str
    verdict: str
    holds: Callable[[ModelFacts, TaskFacts], object]
    source: str


def _has_odd_factor(task: TaskFacts) -> bool:
    return any(period & (period - 1) for period in task.symbol_periods)


def _needs_a_stack(task: TaskFacts) -> bool:
    return task.beyond_regular in ("context-free", "context-sensitive")


_GRAZZI = "Grazzi et al. (2025), arXiv 2411.12537"
_MERRILL = "Merrill (2019), arXiv 1906.01615"
_SARROF = "Sarrof et al. (2024), arXiv 2405.17394"
_C_RASP = "Huang et al. (2025), arXiv 2410.02140; Yang et al. (2026), arXiv 2608.13433"
_BHATTAMISHRA = "Bhattamishra et al. (2020), arXiv 2009.11264"
_WEISS = "Weiss et al. (2018), arXiv 1805.04908"
_NOT_TC0 = (
    "Such a model is in TC0, and the word problem of a non-solvable group is not, unless TC0 "
    "equals NC1 (Merrill et al. 2024, arXiv 2404.08819)."
)

# The first rule that holds gives the verdict.
RULES = (
    Rule("attention", "cannot", lambda _, task: task.is_non_solvable, _NOT_TC0),
    Rule(
        "transformer",
        "cannot",
        lambda model, task: (
            model.pos == "none" and not model.has_start_symbol and task.varies_on_one_symbol
        ),
        "Without positions or a start symbol, the output stays the same along a string of one "
        f"repeated symbol, but the target does not. {_BHATTAMISHRA}, Lemma C.4.",
    ),
    Rule(
        "transformer",
        "cannot",
        lambda model, task: model.pos == "none" and task.is_outside_c_rasp,
        "The targets cannot be computed in C-RASP, a logic of counting that models Transformers. "
        f"So a Transformer without positions is predicted not to generalize. {_C_RASP}.",
    ),
    Rule(
        "transformer",
        "can",
        lambda model, task: (
            model.counts_from_start and (task.is_in_c_rasp or isinstance(task.machine, Majority))
        ),
        "The language is in C-RASP, a logic of counting, so a Transformer with a start symbol, no "
        f"positions and enough layers can follow it. {_C_RASP}.",
    ),
    Rule(
        "transformer",
        "can",
        lambda model, task: model.pos == "none" and isinstance(task.machine, ShuffleDyck),
        f"Uniform attention counts each type of bracket. {_BHATTAMISHRA}, Proposition 4.1.",
    ),
    Rule(
        "elman",
        "can",
        lambda _, task: task.is_regular,
        f"A non-linear recurrent network can follow any finite automaton. {_MERRILL}; Korsky and "
        "Berwick (2019), arXiv 1906.06349.",
    ),
    Rule(
        "squashed",
        "cannot",
        lambda _, task: task.beyond_regular,
        "At finite precision, a GRU or a tanh RNN has finitely many states, and the language is "
        f"not regular. {_WEISS}; {_MERRILL}.",
    ),
    Rule(
        "lstm",
        "can",
        lambda _, task: isinstance(task.machine, ShuffleDyck | EqualRuns | Majority),
        f"The cells of an LSTM can count without bound. {_WEISS}.",
    ),
    Rule(
        "lstm",
        "cannot",
        lambda _, task: _needs_a_stack(task),
        "A saturated LSTM is at most a counter machine, and this is not a counter language. "
        f"{_MERRILL}.",
    ),
    Rule(
        "stack",
        "can",
        lambda _, task: isinstance(task.machine, Dyck) or task.name == _REVERSAL,
        "A finite automaton with a stack does this, and a stack RNN can emulate one. Suzgun et al. "
        "(2019), Memory-Augmented Recurrent Neural Networks Can Learn Generalized Dyck Languages.",
    ),
    Rule("diagonal", "cannot", lambda _, task: task.is_non_solvable, _NOT_TC0),
    Rule(
        "diagonal",
        "cannot",
        lambda model, task: not model.has_negative_eigenvalues and task.is_periodic,
        "At finite precision, a diagonal recurrence with eigenvalues in [0, 1] cannot follow a "
        f"cycle. {_SARROF}; {_GRAZZI}, Theorem 1.",
    ),
    Rule(
        "diagonal",
        "cannot",
        lambda _, task: _has_odd_factor(task),
        "At finite precision, a real diagonal recurrence counts only modulo powers of two. "
        f"{_GRAZZI}, Theorem 2.",
    ),
    Rule(
        "diagonal",
        "cannot",
        lambda _, task: _needs_a_stack(task),
        "At finite precision, a state-space model stays within the regular languages. Alsmann et "
        "al. (2026), arXiv 2601.19467.",
    ),
    Rule(
        "gated",
        "can",
        lambda _, task: task.is_star_free,
        "With enough layers, a gated diagonal recurrence follows any star-free language. "
        f"{_SARROF}.",
    ),
    Rule(
        "gated",
        "can",
        lambda model, task: model.has_negative_eigenvalues and task.cyclic_order == 2,
        f"An eigenvalue of -1 keeps a parity. {_GRAZZI}, Theorem 3.",
    ),
    Rule(
        "householder",
        "cannot",
        lambda model, task: (
            not model.has_negative_eigenvalues and model.products <= 2 and task.symbol_periods
        ),
        "At finite precision, a linear recurrence with eigenvalues in [0, 1] cannot count a symbol "
        f"modulo any number. {_GRAZZI}, Theorems 1 and 2 and Proposition 1.",
    ),
    Rule(
        "householder",
        "cannot",
        lambda model, task: model.layers == model.products == 1 and _has_odd_factor(task),
        "One layer with one update per token has real eigenvalues, and so at finite precision it "
        f"counts only modulo powers of two. {_GRAZZI}, Theorem 2.",
    ),
    Rule(
        "householder",
        "can",
        lambda model, task: (
            model.has_negative_eigenvalues
            and task.cyclic_order
            and (task.cyclic_order == 2 or max(model.products, model.layers) >= 2)
        ),
        "With eigenvalues in [-1, 1], one reflection keeps a parity, and two updates per token or "
        f"two layers add modulo any number. {_GRAZZI}, Theorem 3 and Appendix D.",
    ),
    Rule(
        "householder",
        "can",
        lambda model, task: (
            model.has_negative_eigenvalues
            and task.is_regular
            and task.name in _REFLECTIONS
            and model.products >= _REFLECTIONS[task.name]
        ),
        "With eigenvalues in [-1, 1], k - 1 updates per token make any permutation of k things. "
        f"{_GRAZZI}, Theorem 3.",
    ),
    Rule(
        "householder",
        "can",
        lambda model, task: (
            model.has_negative_eigenvalues
            and task.is_regular
            and task.name in _ROTATIONS_OF_SPACE
            and model.products >= 2
        ),
        "This group consists of rotations of space, and with eigenvalues in [-1, 1] two updates "
        "per token make a rotation. Siems et al. (2025), arXiv 2502.10297.",
    ),
    Rule(
        "fixed state",
        "cannot",
        lambda _, task: task.name in _COPYING,
        "A state of fixed size cannot hold every string that is to be written out again. Jelassi "
        "et al. (2024), arXiv 2402.01032.",
    ),
)


def theory_of(member: Mapping[str, Any], lang: str | Language | None) -> Record:
    """Returns the fields `theory` ("can", "cannot" or None) and `theory_source` of an entry.

    Args:
        member: The record of one of the entry's members (see sweeps/records.py).
        lang: Its language, as `jflt.language` takes it, or None if that is not known.
    """
    # Strings from files may be any part of a language, and a pair of languages is another task.
    is_plain = not (member.get("data") or member.get("pair"))
    if lang is not None and is_plain and member["model"] in KINDS:
        model, task = ModelFacts.of(member), facts_of(lang, member["task"], member.get("targets"))
        for rule in RULES:
            if task and rule.kind in model.kinds and rule.holds(model, task):
                return {"theory": rule.verdict, "theory_source": rule.source}
    return {"theory": None, "theory_source": None}
