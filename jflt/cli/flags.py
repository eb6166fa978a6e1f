"""Describes commands. absl parses their flags and writes their help."""

import dataclasses
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import flags as absl_flags

from jflt._base import parsing
from jflt._base.errors import UsageError, choose, suggestion
from jflt._base.files import read_lines
from jflt.runs.config import SETTINGS, usual_value
from jflt.version import __version__

_DEFAULT_COMMAND = "train"


@dataclasses.dataclass(frozen=True)
class Option:
    help: str
    default: Any = None  # It is only shown. A bool makes this a switch.
    section: str = "flags"


@dataclasses.dataclass(frozen=True)
class Flags:
    """The text of the flags that were given. The library parses and checks it."""

    given: dict[str, list[str]]
    operands: list[str]

    def get(self, name: str, default: Any = None) -> Any:
        return self.given[name][-1] if name in self.given else default

    def require(self, name: str, example: str) -> str:
        if not self.get(name):
            raise UsageError(f"--{name} is required, as in --{name}={example}. See --help.")
        return self.get(name)

    def switch(self, name: str, default: bool = False) -> bool:
        return parsing.boolean(name, self.get(name, default))

    def among(self, *names: str) -> dict[str, Any]:
        return {name: self.get(name) for name in names if name in self.given}


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    options: dict[str, Option]
    run: Callable[[Flags], int | None]
    operands: str = ""


JSON = {"json": Option("print one JSON document", False)}
ALL_SCORES = {
    "all_scores": Option("also show the scores that were not chosen on validation", False)
}
OWN_CODE = {
    "lang": Option("module:name, if the run's language is code"),
    "model": Option("module:Class, if the run's model is your own"),
}


def setting_options(*names: str) -> dict[str, Option]:
    return {name: Option(SETTINGS[name].metadata["help"], usual_value(name)) for name in names}


def all_settings() -> dict[str, Option]:
    """Gives every field of Config, with a section of the help for each group."""
    sections = {name: field.metadata["group"] for name, field in SETTINGS.items()}
    sections |= {"alphabet": sections["lang"], "params": sections["d_model"]}
    return {
        n: dataclasses.replace(o, section=sections[n])
        for n, o in setting_options(*SETTINGS).items()
    }


class _TextFlag(absl_flags.Flag):
    """Keeps the text of each occurrence, as a sweep makes an axis of a repeated flag."""

    def __init__(self, name: str, option: Option) -> None:
        is_switch, parser = isinstance(option.default, bool), absl_flags.ArgumentParser[str]()
        super().__init__(
            parser, None, name, _as_text(option.default), option.help, boolean=is_switch
        )
        self.texts: list[str] = []

    def parse(self, argument: Any) -> None:
        self.texts.append(str(argument))


def _as_text(default: Any) -> str | None:
    if default is None or default is False or default == ():
        return None
    return ",".join(map(str, default)) if isinstance(default, tuple) else str(default)


def _define(options: Mapping[str, Option]) -> tuple[absl_flags.FlagValues, list[_TextFlag]]:
    values, flags = absl_flags.FlagValues(), [_TextFlag(*item) for item in options.items()]
    for flag in flags:
        values[flag.name] = flag
        values.register_flag_by_module(options[flag.name].section, flag)
    return values, flags


def parse(
    arguments: Sequence[str], commands: Mapping[str, Command]
) -> tuple[Command, Flags | None]:
    """No flags means that help was asked for. A flag on the command line overrides flag files."""
    named = bool(arguments) and not arguments[0].startswith("-")
    command = commands[choose("command", arguments[0], commands) if named else _DEFAULT_COMMAND]
    before_operands = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if not arguments or {"--help", "-h", "--helpfull"} & set(before_operands):
        return command, None
    direct, from_files = _expand_flag_files(arguments[named:], ())
    filed, typed = _parse_with_absl(command, from_files), _parse_with_absl(command, direct)
    if stray := filed.operands or (not command.operands and typed.operands):
        raise UsageError(f"unexpected argument {stray[0]!r}; flags look like --name=value.")
    return command, Flags(filed.given | typed.given, typed.operands)


def _expand_flag_files(
    arguments: Sequence[str], within: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Gives the arguments without --flagfile, and those that the files hold.

    absl's own expansion fails on a file with a byte-order mark. It also splices a file in where it
    stands, so that a typed flag would lengthen the file's axis and not replace it.
    """
    direct: list[str] = []
    from_files: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        name, _, path = argument.partition("=")
        if argument == "--":
            direct += [argument, *rest]
        elif name in ("--flagfile", "-flagfile"):
            if not (path := path or next(rest, "")):
                raise UsageError("--flagfile needs the path of a file.")
            if path in within:
                raise UsageError(f"the flag file {path} includes itself.")
            own, included = _expand_flag_files(_flags_in(path), (*within, path))
            overridden = {line.partition("=")[0] for line in own}
            from_files += [
                line for line in included if line.partition("=")[0] not in overridden
            ] + own
        else:
            direct.append(argument)
    return direct, from_files


def _flags_in(path: str) -> list[str]:
    """Only a whole line is a comment, as `#` is a symbol of some languages."""
    lines = [(n, line) for n, line in read_lines(path) if not line.startswith(("#", "//"))]
    for number, line in lines:
        if comment := re.search(r"\s(#.*)", line):
            logging.getLogger("jflt").warning(
                "%s, line %d: %r is part of the value, as # can be a symbol; a comment needs a "
                "line of its own.",
                *(path, number, comment[1]),
            )
    return [line for _, line in lines]


def _parse_with_absl(command: Command, arguments: list[str]) -> Flags:
    values, flags = _define(command.options)
    try:
        operands = values(["jflt", *arguments])[1:]
    except absl_flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", [f"--{name}" for name in command.options])
        raise UsageError(
            f"{command.name} has no flag --{error.flagname}.{hint} See `jflt {command.name} "
            "--help`."
        ) from error
    except (absl_flags.Error, ValueError) as error:
        raise UsageError(f"{error}.") from error
    return Flags({flag.name: flag.texts for flag in flags if flag.texts}, operands)


def usage(command: Command, commands: Mapping[str, Command]) -> str:
    options = command.options | {"flagfile": Option("read flags from a file, one a line")}
    values, _ = _define(options)
    lines = [f"usage: jflt {command.name} [--flag=value ...] {command.operands}".rstrip(), ""]
    lines += [absl_flags.text_wrap(command.summary)]
    lines += map(values.module_help, dict.fromkeys(option.section for option in options.values()))
    if command.name == _DEFAULT_COMMAND:
        lines += ["", f"commands of jflt {__version__}, each with its own --help:"]
        lines += [
            absl_flags.text_wrap(other.summary, indent=" " * 13, firstline_indent=f"  {name:<11}")
            for name, other in commands.items()
        ]
    # absl breaks lines at hyphens, also inside a name such as encoder-decoder.
    return re.sub(r"(?<=\S) (\S*\w-)\n( +)", r"\n\2\1", "\n".join(lines))
