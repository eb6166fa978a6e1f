"""The commands `languages` and `sample`."""

import logging
from typing import Any

from jflt.cli import output
from jflt.cli.flags import JSON, Command, Flags, Option, setting_options
from jflt.config import Config, resolve
from jflt.data.task import Task
from jflt.languages.catalogue import CATALOGUE, FAMILIES, language
from jflt.text import window


def _languages(flags: Flags) -> None:
    records: list[dict[str, Any]] = []
    for name, lang in CATALOGUE.items():
        config = resolve(Config(name))
        record = {"name": name, "description": lang.description, "alphabet": lang.alphabet}
        defaults = ("targets", "train_lengths", "bins", "train_size", "test_size")
        records.append(record | {key: getattr(config, key) for key in defaults})
    if flags.switch("json"):
        output.print_json({"languages": records})
        return
    rows = [
        (
            r["name"],
            r["description"],
            "".join(r["alphabet"]),
            r["targets"],
            " ".join(map(window, r["bins"])),
        )
        for r in records
    ]
    output.print_table(("name", "members", "alphabet", "targets", "bins"), rows, left=5)
    families = (
        f"{name}-n (n = {sizes[0]} to {sizes[-1]})" for name, (_, sizes) in FAMILIES.items()
    )
    print(f"\nTraining lengths are those of the first bin. Families: {', '.join(families)}.")


def _sample(flags: Flags) -> None:
    lang = language(flags.require("lang", "dyck-1"))
    strings = lang.sample(
        flags.get("count", _COUNT),
        flags.get("lengths"),
        flags.get("seed", 0),
        **flags.among("sampler"),
    )
    if len(set(strings)) < len(strings):
        logging.getLogger("jflt").warning("Too few members have these lengths, so some repeat.")
    task = Task(lang, "next")
    batch = task.batch([lang._encode(string) for string in strings])
    legal = [
        [[c for c, on in zip(task.columns, row, strict=True) if on] for row in targets[:length]]
        for targets, length in zip(batch.targets, batch.lengths, strict=True)
    ]
    samples = [{"string": s, "next": sets} for s, sets in zip(strings, legal, strict=True)]
    if flags.switch("json"):
        output.print_json({"lang": lang.name, "samples": samples})
        return
    for string, sets in zip(strings, legal, strict=True):
        print(string or "(the empty string)")
        for symbol, following in zip(string, sets, strict=True):
            print(f"  {symbol}  ->  {' '.join(following)}")


_COUNT = 3

LANGUAGES = Command("languages", "List the catalogue of languages.", JSON, _languages)

SAMPLE = Command(
    "sample",
    "Print members of a language, with what may follow each symbol.",
    {
        **setting_options("lang", "sampler"),
        "count": Option("how many strings", _COUNT),
        "lengths": Option("such as 2-10 (the training window)"),
        "seed": Option("fixes the strings", 0),
        **JSON,
    },
    _sample,
)
