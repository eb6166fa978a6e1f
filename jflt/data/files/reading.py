"""What a user may say about how a plain file is read: `--read_as`, `--columns` and `--tokens`.

The file decides whatever is left open; see plain/. A column's *role* is what it holds, and the
roles are the keys of `USUAL_NAMES`.
"""

import dataclasses
import functools
from typing import Any

from jflt._base import parsing
from jflt._base.errors import UsageError, choose
from jflt.languages.language import Language
from jflt.languages.transduction import Transduction

FORMATS = ("text", "csv", "json", "abbadingo", "pautomac")
TOKENS = ("characters", "spaces", "lists")
FLAGS = ("read_as", "columns", "tokens")
IGNORED = "-"

# These are the usual names of each role's column, the likeliest first.
USUAL_NAMES = {
    "string": ("string", "strings", "text", "input", "sequence", "tokens", "word", "src"),
    "label": ("label", "labels", "member", "accepted", "class", "target", "tgt", "y"),
    "targets": ("targets",),
    "answer": ("answer", "answers", "output", "outputs", "response", "completion"),
    "split": ("split",),
}
# These are as likely to head a note or to be a string, so they count only beside a second column.
PAIR_NAMES = ("source", "question", "prompt", "inputs")
CLASS_NAMES = tuple(name for name in USUAL_NAMES["label"] if name not in ("target", "tgt"))
# A column in one of these roles says what is right for each string. The first one found counts.
TARGET_ROLES = ("label", "targets", "answer")
_ALIASES = {"input": "string", "source": "string", "output": "answer", "target": "answer"}


@dataclasses.dataclass(frozen=True)
class Reading:
    """What is known about plain files before they are opened. None leaves a matter to the file.

    Attributes:
        read_as: One of `FORMATS`.
        columns: The roles in order, as in "label,string", or by heading, as in "string=word".
        tokens: One of `TOKENS`.
        alphabet: The language's symbols, if one was named. They settle some ambiguities.
        wants_answers: Whether the task or the language says that the files hold pairs.
        output_alphabet: The symbols of a transduction's answers, if one was named.
    """

    read_as: str | None = None
    columns: str | None = None
    tokens: str | None = None
    alphabet: frozenset[str] = frozenset()
    wants_answers: bool = False
    output_alphabet: frozenset[str] = frozenset()

    def given(self, lang: Language | None, wants_answers: bool) -> "Reading":
        """Adds what the language and the task say about the files."""
        outputs = lang.output_alphabet if isinstance(lang, Transduction) else ()
        return dataclasses.replace(
            self, wants_answers=wants_answers or bool(outputs), output_alphabet=frozenset(outputs)
        )

    @property
    def order(self) -> tuple[str, ...]:
        """Returns the role of each column, if they were given by their places."""
        return tuple(self.columns.split(",")) if self.columns and "=" not in self.columns else ()

    @functools.cached_property
    def is_named(self) -> bool:
        """Says whether `columns` gives the columns by their headings."""
        return "=" in (self.columns or "")

    @functools.cached_property
    def names(self) -> dict[str, tuple[str, ...]]:
        """Returns each role's possible headings. A column `split` counts without being named."""
        if not self.is_named:
            return USUAL_NAMES
        pairs = (part.partition("=") for part in str(self.columns).split(","))
        names: dict[str, tuple[str, ...]] = {role: (name,) for role, _, name in pairs}
        if "split=" not in str(self.columns):
            names["split"] = USUAL_NAMES["split"]
        return names

    def find(self, headings: list[str]) -> dict[str, str]:
        """Returns the heading of each role that has one. Headings are in lower case."""
        found = {}
        for role, names in self.names.items():
            for name in names:
                if name in headings:
                    found[role] = name
                    break
        if "label" in found:
            found.pop("targets", None)
        elif "targets" in found:
            found.pop("answer", None)
        second = next((role for role in TARGET_ROLES if role in found), None)
        string = next((name for name in PAIR_NAMES if name in headings), None)
        if second and string and "string" not in found and not self.is_named:
            # Its values decide what such a column holds, as questions may be answered yes or no.
            return {"string": string, "label": found.pop(second), **found}
        return found

    def lacks(self, found: dict[str, str], headings: list[str]) -> str | None:
        """Says why these headings cannot serve, if they cannot."""
        if self.is_named:
            wanted = (n for role, (n,) in self.names.items() if f"{role}=" in str(self.columns))
            missing = next((name for name in wanted if name not in headings), None)
            return f"there is no column {missing!r}, which --columns names." if missing else None
        others = [h for h in headings if h not in (*USUAL_NAMES["string"], "split", "id", "")]
        if others and not found.keys() & TARGET_ROLES:
            string = f"--columns=string={found.get('string', 'NAME')}"
            return (
                f"name the column of labels `label` and one of answers `answer`, or give {string},"
                f"label={others[-1][:40]}, or answer= likewise; {string} reads no labels."
            )
        return None


def checked_columns(name: str, value: Any) -> str:
    """Reads `label,string` or `string=word,label=ok`, and spells equal requests alike."""
    pairs = [str(part).partition("=") for part in parsing.items(name, value)]
    spelled = [choose("column", role, [*USUAL_NAMES, *_ALIASES, IGNORED]) for role, _, _ in pairs]
    roles = [_ALIASES.get(role, role) for role in spelled]
    headings = [heading.strip().lower() for _, _, heading in pairs]
    used = [role for role in roles if role != IGNORED]
    is_named = any(sign for _, sign, _ in pairs)
    if (
        "string" not in used
        or len(set(used)) < len(used)
        or len(set(used) & set(TARGET_ROLES)) > 1
        or (is_named and (IGNORED in roles or not all(headings)))
        or any("," in heading or "=" in heading for heading in headings)
    ):
        raise UsageError(
            f"{name} lists the columns in order, as in -,string,label, or by their headings, as in "
            f"string=word,label=ok, with one string, and one of label, targets and answer at most; "
            f"not {value!r}."
        )
    if not is_named:
        return ",".join(roles)
    named = dict(zip(roles, headings, strict=True))
    return ",".join(f"{role}={named[role]}" for role in USUAL_NAMES if role in named)


def checked(read_as: Any, columns: Any, tokens: Any, alphabet: tuple[str, ...]) -> Reading:
    """Parses the three flags into a `Reading`."""
    return Reading(
        None if read_as is None else choose("read_as", read_as, FORMATS),
        None if columns is None else checked_columns("columns", columns),
        None if tokens is None else choose("tokens", tokens, TOKENS),
        frozenset(alphabet),
    )
