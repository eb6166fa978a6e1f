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

_COUNTS = ("strings", "members", "repeats", "also_in_train", "shared", "wrong_labels")
_COUNTS_OF_PAIRS = ("strings", "repeats", "conflicts", "also_in_train", "shared", "wrong_labels")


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
    has_answers = found["conflicts"] is not None
    counts = _COUNTS_OF_PAIRS if has_answers else _COUNTS
    rows = []
    for split in found["splits"]:
        cells = ["-" if split[key] is None else split[key] for key in counts]
        rows.append([split["name"], window(split["lengths"]), *cells])
    print(found["reading"], end="\n\n")
    headings = ["positive" if key == "members" else key.replace("_", " ") for key in counts]
    output.print_table(["split", "lengths", *headings], rows, left=2)
    print()
    if not has_answers:
        print("positive: strings that are labelled as being in the language.")
    print("repeats: rows whose string came earlier in the same split.")
    print("also in train: distinct validation or test strings that are training strings too.")
    print("shared: the same, but also counting test strings that an earlier split has.")
    if has_answers:
        print("conflicts: rows whose input first had another answer.")
    if found["wrong_labels"] is None:
        print("Labels were not checked; give --lang.")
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
