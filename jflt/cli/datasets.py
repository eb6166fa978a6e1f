"""The command `audit`."""

import jflt
from jflt._base.text import window
from jflt.cli import output
from jflt.cli.flags import JSON, Command, Flags, Option, setting_options
from jflt.data.files.reading import FLAGS

_COUNTS = ("strings", "members", "repeats", "also_in_train", "shared", "wrong_labels")
_COUNTS_OF_PAIRS = ("strings", "repeats", "conflicts", "also_in_train", "shared", "wrong_labels")


def _audit(flags: Flags) -> None:
    data, as_json = flags.require("data", "PATH"), flags.switch("json")
    lang = flags.get("lang") and jflt.language(flags.get("lang"), flags.get("alphabet"))
    found = jflt.audit(data, lang, **flags.among(*FLAGS, "task"))
    if as_json:
        output.print_json(found)
        return
    has_answers = found["conflicts"] is not None
    counts = _COUNTS_OF_PAIRS if has_answers else _COUNTS
    rows = [
        [s["name"], window(s["lengths"]), *("-" if s[key] is None else s[key] for key in counts)]
        for s in found["splits"]
    ]
    print(found["reading"], end="\n\n")
    output.print_table(
        ["split", "lengths", *(key.replace("_", " ") for key in counts)], rows, left=2
    )
    print("\nshared: distinct strings that a split above has too.")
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
    "audit",
    "Check a dataset on disk for wrong labels, repeats and overlap between splits.",
    setting_options("data", *FLAGS, "lang", "alphabet")
    | {"task": Option("transduce takes the second column for answers")}
    | JSON,
    _audit,
)
