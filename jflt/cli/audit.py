"""The command `audit`, which checks a dataset on disk. `jflt.audit` does the work."""

import jflt
from jflt._base.parsing import Record
from jflt._base.text import window
from jflt.cli import output
from jflt.cli.flags import Command, Flags, Option
from jflt.cli.options import (
    JSON,
    setting_options,
)
from jflt.data.files.reading import FLAGS

# The counts of a split that are printed, each with its heading and what it means.
_COUNTS = {
    "strings": ("strings", ""),
    "members": ("positive", "strings that are labelled as being in the language"),
    "repeats": ("repeats", "rows whose string came earlier in the same split"),
    "conflicts": ("conflicts", "rows whose input has another answer in an earlier row"),
    "also_in_train": ("also in train", "distinct strings that the training split has too"),
    "shared": ("also in a split above", "distinct strings that any split above this one has too"),
    "wrong_labels": ("wrong labels", ""),
}


def _audit(flags: Flags) -> None:
    data, as_json = flags.require("data", "PATH"), flags.switch("json")
    lang = jflt.language(flags.get("lang"), flags.get("alphabet")) if flags.get("lang") else None
    found = jflt.audit(data, lang, **flags.among(*FLAGS, "task"))
    if as_json:
        output.print_json(found)
    else:
        _print_audit(found)


def _print_audit(found: Record) -> None:
    """Prints the counts for each split, what they mean, and examples of the faults."""
    splits = found["splits"]
    keys = [key for key in _COUNTS if any(split.get(key) is not None for split in splits)]
    if all(split["shared"] == split["also_in_train"] for split in splits):
        keys.remove("shared")
    if len(splits) == 1:
        keys.remove("also_in_train")
    rows = []
    for split in splits:
        cells = ["-" if split.get(key) is None else split[key] for key in keys]
        rows.append([split["name"], window(split["lengths"]), *cells])
    print(found["reading"], end="\n\n")
    columns = [_COUNTS[key] for key in keys]
    output.print_table(["split", "lengths", *(heading for heading, _ in columns)], rows, left=2)
    output.print_notes(f"{heading}: {meaning}." for heading, meaning in columns if meaning)
    if found["wrong_labels"] is None:
        print("To check the labels as well, give --lang.")
    else:
        print(f"Strings with a wrong label for {found['lang']}: {found['wrong_labels']:,}.")
    for example in found["examples"]:
        print(
            f"  {example['file']}, {example['unit']} {example['line']}: "
            f"{example['string'][:100]!r}: {example['cause']}"
        )


AUDIT = Command(
    name="audit",
    summary="Check a dataset for wrong labels, repeats and overlapping splits.",
    description="It also says how jflt reads the files. The labels are checked only if --lang says "
    "which language they should follow.",
    examples="""\
jflt audit --data=strings.csv
jflt audit --data=data/tomita-3 --lang=tomita-3""",
    options=setting_options("data", *FLAGS, "lang", "alphabet")
    | {"task": Option("Give transduce to read the second column as answers, and not as labels.")}
    | JSON,
    run=_audit,
)
