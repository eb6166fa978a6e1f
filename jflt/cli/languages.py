"""The commands on languages, which train nothing: `languages`, `sample` and `describe`.

None of them loads JAX, so they start quickly.
"""

import logging
from collections.abc import Sequence
from typing import Any

from jflt._base.errors import UsageError, choose
from jflt._base.text import window
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.options import (
    JSON,
    setting_options,
)
from jflt.data.drawing import draw_splits
from jflt.data.files.export import FORMATS, export, format_for
from jflt.languages.catalogue import CATALOGUE, FAMILIES, TOKEN_TASKS, TRANSDUCTIONS
from jflt.languages.definitions import language
from jflt.languages.description import describe
from jflt.languages.language import Language
from jflt.languages.tokens.examples import IGNORED
from jflt.languages.tokens.token_task import TokenTask
from jflt.languages.transduction import END_OF_SCRATCHPAD, Transduction
from jflt.runs.config import Config
from jflt.runs.experiment import Experiment, resolve
from jflt.sweeps.records import as_flag
from jflt.tasks.catalogue import TASKS
from jflt.tasks.classify import Classify
from jflt.tasks.next_symbols import NextSymbols
from jflt.tasks.state import StateTracking
from jflt.tasks.task import TaskSettings

_COUNT = 3  # `sample` prints this many strings by default.
_EMPTY = "(the empty string)"
_BINS_LEGEND = (
    "bins: the lengths of the strings in each test set. Training uses those of the first."
)
# What a model says about a language by default, by the value of `--targets` or else of `--task`.
_ASKED = {
    "symbols": "which symbols may follow",
    "end": "whether it may end",
    "next": "what may follow, or END",
    "classify": "whether it is a member",
}
# The labels of the facts from theory, in the order in which `describe` prints them.
_FACTS = {
    "class": "the smallest class that it is known to be in",
    "states": "states of its minimal automaton (without a dead state)",
    "star_free": "star-free (needs no counting modulo a number)",
    "dot_depth_at_most_1": "dot-depth at most 1 (the simplest star-free languages)",
    "c_rasp": "in C-RASP (a logic of counting that models Transformers)",
    "monoid": "size of its syntactic monoid",
    "solvable": "solvable (that monoid has no group such as A5)",
}
_PRINTED_APART = (
    *("lang", "description", "class_at_most", "regular"),
    *("automaton", "graphviz", "prediction", "since"),
)
_ARCS_SHOWN = 60  # `describe` lists an automaton only up to this many transitions.
# `sample` takes these flags only with `--out`.
_FOR_FILES = ("targets", "test_size", "bins")


def _languages(flags: Flags) -> None:
    """Runs `jflt languages`, which lists the catalogue with each entry's default settings."""
    records: list[dict[str, Any]] = []
    for name, lang in CATALOGUE.items():
        settings = resolve(Config(name)).settings
        record = {"name": name, "description": lang.description, "alphabet": lang.alphabet}
        defaults = ("task", "targets", "train_lengths", "bins", "train_size", "test_size")
        records.append(record | {key: settings[key] for key in defaults})
    transductions = list(map(_transduction_record, TRANSDUCTIONS.values()))
    token_tasks = [_token_task_record(language(name)) for name in TOKEN_TASKS]
    if flags.switch("json"):
        output.print_json(
            {"languages": records, "transductions": transductions, "token_tasks": token_tasks}
        )
        return
    rows = [
        (
            record["name"],
            record["description"],
            _shortened(record["alphabet"]),
            _ASKED[record["targets"] or record["task"]],
            " ".join(map(window, record["bins"])),
        )
        for record in records
    ]
    headings = ("language", "its strings", "alphabet", "a model says", "bins")
    output.print_table(headings, rows, left=5)
    print()
    output.print_table(
        ("transduction", "answer", "alphabet", "output alphabet", "bins"),
        map(_transduction_row, transductions),
        left=5,
    )
    print()
    of_token_tasks = ("token task", "targets", "bins", "--lang_args, with their defaults")
    output.print_table(of_token_tasks, map(_token_task_row, token_tasks), left=4)
    # Each family is shown with a letter for every number in its name, as in dyck-k-n.
    families = (stem + "-k" * (numbers - 1) + "-n" for stem, numbers in FAMILIES)
    more = f"Put numbers for k and n to get more languages: {', '.join(families)}."
    output.print_notes([_BINS_LEGEND, more])


def _transduction_record(lang: Transduction) -> dict[str, Any]:
    defaults = lang.defaults
    return {
        "name": lang.name,
        "description": lang.description,
        "alphabet": lang.alphabet,
        **lang.facts,
        "train_lengths": defaults.train_lengths,
        "bins": defaults.bins_for(defaults.train_lengths),
        "train_size": defaults.train_size,
        "test_size": defaults.test_size,
    }


def _transduction_row(record: dict[str, Any]) -> tuple[str, ...]:
    alphabets = (_shortened(record[key]) for key in ("alphabet", "output_alphabet"))
    return record["name"], record["description"], *alphabets, " ".join(map(window, record["bins"]))


def _token_task_record(task: Language) -> dict[str, Any]:
    settings = resolve(Config(task)).settings
    defaults = ("train_lengths", "bins", "train_size", "test_size")
    about = {"name": task.name, "description": task.description, **task.facts}
    return about | {key: settings[key] for key in defaults}


def _token_task_row(record: dict[str, Any]) -> tuple[str, ...]:
    bins = " ".join(map(window, record["bins"]))
    return record["name"], record["description"], bins, as_flag(record["parameters"])


def _shortened(alphabet: Sequence[str]) -> str:
    """Lists an alphabet for a table's cell, or only counts it if it is long."""
    separator = " " if any(len(symbol) > 1 for symbol in alphabet) else ""
    text = separator.join(alphabet)
    return text if len(text) < 24 else f"{len(alphabet)} tokens"


def _language(flags: Flags) -> Language:
    flags.require("lang", "dyck-1")
    return Config(**flags.among("lang", "alphabet", "lang_args")).language


def _experiment(flags: Flags, lang: Language, **defaults: Any) -> Experiment:
    """Resolves the run whose training strings the flags describe."""
    renamed = {"train_size": "count", "train_lengths": "lengths", "data_seed": "seed"}
    settings = {name: flags.get(flag) for name, flag in renamed.items() if flag in flags.given}
    return resolve(
        Config(lang, **defaults | settings | flags.among("sampler", "task", *_FOR_FILES))
    )


def _export(flags: Flags, lang: Language) -> None:
    """Writes the strings that a run with these settings would be trained and tested on."""
    out = flags.get("out")
    file_format = format_for(out, flags.get("format"))
    usual = {"task": file_format.default_task.name} if file_format.default_task.suits(lang) else {}
    experiment = _experiment(flags, lang, **usual)
    paths = list(map(str, export(experiment.task, experiment.data, out, file_format)))
    if flags.switch("json"):
        output.print_json({"files": paths})
    else:
        print(*paths, sep="\n")


def _sample(flags: Flags) -> None:
    lang = _language(flags)
    if flags.get("out"):
        _export(flags, lang)
        return
    stray = flags.among("format", *_FOR_FILES)
    if stray:
        raise UsageError(f"--{min(stray)} applies only when sample writes a file, so give --out.")
    if "task" in flags.given:
        task = choose("task", flags.get("task"), TASKS)
        if task in (StateTracking.name, Classify.name):
            _print_labels(flags, _experiment(flags, lang, train_size=_COUNT))
            return
        if task != (NextSymbols.name if lang.has_machine else resolve(Config(lang)).task.name):
            raise UsageError(f"sample cannot print the targets of --task={task} for {lang}.")
    if isinstance(lang, TokenTask):
        _print_examples(flags, lang)
        return
    strings = lang.sample(
        flags.get("count", _COUNT),
        flags.get("lengths"),
        flags.get("seed", 0),
        **flags.among("sampler"),
    )
    if len(set(strings)) < len(strings):
        logging.getLogger("jflt").warning(
            "Too few %s have these lengths, so some repeat.", lang.strings_noun
        )
    if isinstance(lang, Transduction):
        _print_answers(flags, lang, strings)
    else:
        _print_next_symbols(flags, lang, strings)


def _print_labels(flags: Flags, experiment: Experiment) -> None:
    """Prints training strings with the state after each symbol, or else with their membership."""
    task, lang = experiment.task, experiment.task.language
    samples = []
    for word in draw_splits(task, experiment.data, train_only=True).train.words:
        sample: dict[str, Any] = {"string": lang.decode(word)}
        lines = [lang.text(word) or _EMPTY]
        if isinstance(task, StateTracking):
            sample["states"] = task.states(word)
            steps = zip(lang.symbols(word), sample["states"], strict=True)
            lines += [f"  {symbol}  ->  {state}" for symbol, state in steps]
        else:
            sample["member"] = lang.machine.is_member(word)
            lines[0] += "  ->  member" if sample["member"] else "  ->  non-member"
        samples.append(sample)
        if not flags.switch("json"):
            print(*lines, sep="\n")
    if flags.switch("json"):
        output.print_json({"lang": lang.name, "samples": samples})


def _print_examples(flags: Flags, task: TokenTask) -> None:
    """Prints each example's targets under its tokens, with a dot where a position is not scored."""
    task.proposal_of(flags.get("sampler", "paper"))
    examples = task.examples(flags.get("count", _COUNT), flags.get("lengths"), flags.get("seed", 0))
    if flags.switch("json"):
        samples = [
            {"tokens": tokens.tolist(), "targets": targets.tolist()} for tokens, targets in examples
        ]
        output.print_json({"lang": task.name, "samples": samples})
        return
    for tokens, targets in examples:
        width = len(str(max(tokens.max(), targets.max())))
        marked = ["." if target == IGNORED else target for target in targets.tolist()]
        print("tokens ", *(f"{token:>{width}}" for token in tokens.tolist()))
        print("targets", *(f"{target:>{width}}" for target in marked), end="\n\n")


def _print_answers(flags: Flags, lang: Transduction, strings: list[Any]) -> None:
    words = list(map(lang.encode, strings))
    answers, steps = lang.answers(words), lang.scratchpad_format
    scratchpads = lang.scratchpads(words) if steps else []
    if flags.switch("json"):
        pairs = zip(strings, map(lang.decode_answer, answers), strict=True)
        samples = [{"string": string, "answer": answer} for string, answer in pairs]
        if steps:
            for sample, scratchpad in zip(samples, scratchpads, strict=True):
                sample["scratchpad"] = steps.decode(scratchpad)
        output.print_json({"lang": lang.name, "samples": samples})
        return
    for index, word in enumerate(words):
        written = lang.answer_text(answers[index]) or _EMPTY
        if steps:
            written = f"{steps.text(scratchpads[index]) or _EMPTY}  {END_OF_SCRATCHPAD}  {written}"
        print(f"{lang.text(word) or _EMPTY}  ->  {written}")


def _print_next_symbols(flags: Flags, lang: Language, strings: list[Any]) -> None:
    task = NextSymbols.create(lang, TaskSettings(targets="next"))
    legal = []  # For each string and position, these are the symbols that may come next.
    for string in strings:
        targets = task.targets_of([task.language.encode(string)])
        legal.append([task.outputs.names_on(row) for row in targets])
    samples = [{"string": s, "next": sets} for s, sets in zip(strings, legal, strict=True)]
    if flags.switch("json"):
        output.print_json({"lang": lang.name, "samples": samples})
        return
    for string, sets in zip(strings, legal, strict=True):
        print(task.language.text(task.language.encode(string)) or _EMPTY)
        for symbol, following in zip(string, sets, strict=True):
            print(f"  {symbol}  ->  {' '.join(following)}")


def _describe(flags: Flags) -> None:
    found = describe(_language(flags))
    if flags.switch("json"):
        output.print_json(found)
    elif flags.switch("graphviz"):
        if found["regular"] and not found["graphviz"]:
            raise UsageError(f"{found['lang']} has {found['states']:,} states, too many to draw.")
        if not found["regular"]:
            raise UsageError(f"{found['lang']} is not given as a finite automaton.")
        print(found["graphviz"])
    else:
        print(f"{found['lang']}: {found['description']}\n")
        _print_facts(found)
        if found["prediction"]:
            print("\nTwo papers predict which models generalize. They do not always agree.", end="")
            output.print_notes(f"- {found[key]}" for key in ("prediction", "since"))
        automaton = found["automaton"]
        if automaton and 0 < len(automaton["arcs"]) <= _ARCS_SHOWN:
            _print_automaton(automaton)


def _print_facts(found: dict[str, Any]) -> None:
    """Prints the facts that are known and that apply."""
    facts = {key: value for key, value in found.items() if key not in _PRINTED_APART}
    if "vocabulary" in facts:  # A token task's alphabet is only the numbers below that.
        facts["alphabet"] = None
    if "parameters" in facts:
        facts["parameters"] = as_flag(found["parameters"]) or None
    facts["class"] = found["class_at_most"]
    # Most languages are neither empty nor finite, so these two are printed only if they hold.
    facts |= {key: facts[key] or None for key in ("empty", "finite")}
    if found["regular"]:  # These apply to it, but its automaton may be too large for them.
        facts |= {key: "not computed" for key in _FACTS if facts[key] is None}
    shown = {}
    for key in [*(key for key in facts if key not in _FACTS), *_FACTS]:
        value = facts[key]
        if isinstance(value, bool):
            value = "yes" if value else "no"
        if value is not None:
            label = _FACTS.get(key, key.replace("_", " "))
            shown[label] = " ".join(value) if isinstance(value, list | tuple) else value
    width = max(map(len, shown))
    print(*(f"{label:<{width}}   {value}" for label, value in shown.items()), sep="\n")


def _print_automaton(automaton: dict[str, Any]) -> None:
    accepting = ", ".join(f"q{state}" for state in automaton["accepting"])
    print(f"\nThe minimal automaton starts in q0, and accepts in {accepting}.")
    rows = [(f"q{source}", symbol, f"q{target}") for source, symbol, target in automaton["arcs"]]
    output.print_table(("from", "reading", "to"), rows, left=3)


DESCRIBE = Command(
    name="describe",
    summary="Say what theory knows about a language.",
    description="It gives the language's class, and what theory expects of Transformers on "
    "it. For a regular language it also gives the minimal automaton.",
    examples="""\
jflt describe --lang=tomita-3
jflt describe --lang='regex:(ab|ba)*' --graphviz > automaton.dot""",
    options=setting_options("lang", "alphabet", "lang_args")
    | {"graphviz": Option("Print only the minimal automaton, in Graphviz's DOT format.", False)}
    | JSON,
    run=_describe,
)

LANGUAGES = Command(
    name="languages",
    summary="List the built-in languages and tasks.",
    description="Each name is a value for --lang.",
    examples="jflt languages",
    options=JSON,
    run=_languages,
)

SAMPLE = Command(
    name="sample",
    summary="Print examples of a language or task, or write them to files.",
    description="Each string comes with what a model should say about it: the symbols that may "
    "follow each of its symbols, or its answer, or its targets. With --task=state it comes with "
    "its states, and with --task=classify with its label.",
    examples="""\
jflt sample --lang=dyck-2 --lengths=4-8
jflt sample --lang=z-5 --task=state --lengths=4-8
jflt sample --lang=parity --task=classify --count=1000 --out=parity.csv""",
    options={
        **setting_options("lang", "alphabet", "lang_args", "sampler"),
        "count": Option(
            "The number of strings. With --out, the default is instead the size of the training "
            "set.",
            _COUNT,
        ),
        "lengths": Option("Their lengths, as in 2-10. By default they are those of training."),
        "seed": Option("The seed that fixes the strings.", 0),
        "out": Option("Write the strings to this file, or all the splits to this folder."),
        "format": Option(f"The format that --out writes. One of: {', '.join(FORMATS)}."),
        **setting_options("task", *_FOR_FILES),
        **JSON,
    },
    run=_sample,
    main_flags={
        "Which strings": ("lang", "lang_args", "task", "lengths", "count", "seed"),
        "Writing a dataset": ("out", "format"),
    },
)
