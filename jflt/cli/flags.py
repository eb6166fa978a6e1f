"""Describes commands, parses their absl flags, and writes their help."""

import dataclasses
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import flags as absl_flags

from jflt import parsing
from jflt.config import SETTINGS
from jflt.errors import UsageError, choose, suggestion
from jflt.text import read_lines
from jflt.version import __version__

_DEFAULT_COMMAND = "train"


@dataclasses.dataclass(frozen=True)
class Option:
    help: str
    default: Any = None  # for the help; a bool makes this a switch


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
OWN_CODE = {
    "lang": Option("module:name, if the run's language is code"),
    "model": Option("module:Class, if the run's model is your own"),
}


def setting_options(*names: str) -> dict[str, Option]:
    return {name: Option(SETTINGS[name].metadata["help"], SETTINGS[name].default) for name in names}


class _TextFlag(absl_flags.Flag):
    """Keeps the text of each occurrence."""

    def __init__(self, name: str, option: Option) -> None:
        parser, serializer = absl_flags.ArgumentParser[str](), None
        is_switch = isinstance(option.default, bool)
        super().__init__(parser, serializer, name, None, option.help, boolean=is_switch)
        self.texts: list[str] = []

    def parse(self, argument: Any) -> None:
        self.texts.append(str(argument))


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
    """As absl's --flagfile, but reads any editor's file, and keeps its flags apart."""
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
            lines = [line for _, line in read_lines(path) if not line.startswith(("#", "//"))]
            own, included = _expand_flag_files(lines, (*within, path))
            overridden = {line.partition("=")[0] for line in own}
            from_files += [
                line for line in included if line.partition("=")[0] not in overridden
            ] + own
        else:
            direct.append(argument)
    return direct, from_files


def _parse_with_absl(command: Command, arguments: list[str]) -> Flags:
    values = absl_flags.FlagValues()
    flags = {name: _TextFlag(name, option) for name, option in command.options.items()}
    for name, flag in flags.items():
        values[name] = flag
    try:
        operands = values(["jflt", *arguments])[1:]
    except absl_flags.UnrecognizedFlagError as error:
        hint = suggestion(f"--{error.flagname}", [f"--{name}" for name in flags])
        raise UsageError(
            f"{command.name} has no flag --{error.flagname}.{hint} See `jflt {command.name} "
            "--help`."
        ) from error
    except (absl_flags.Error, ValueError) as error:
        raise UsageError(f"{error}.") from error
    return Flags({name: flag.texts for name, flag in flags.items() if flag.texts}, operands)


def usage(command: Command, commands: Mapping[str, Command]) -> str:
    lines = [f"usage: jflt {command.name} [--flag=value ...] {command.operands}".rstrip(), ""]
    lines += [command.summary, "", "flags:"]
    for name, option in command.options.items():
        flag = f"--[no]{name}" if isinstance(option.default, bool) else f"--{name}"
        lines += _help_row(flag, option.help + _shown_default(option.default))
    lines += _help_row("--flagfile", "read flags from a file, one a line")
    if command.name == _DEFAULT_COMMAND:
        lines += ["", f"commands of jflt {__version__}, each with its own --help:"]
        for other in commands.values():
            lines += _help_row(other.name, other.summary)
    return "\n".join(lines)


def _help_row(name: str, text: str) -> list[str]:
    return textwrap.wrap(text, 96, initial_indent=f"  {name:<20}", subsequent_indent=" " * 22)


def _shown_default(default: Any) -> str:
    if default is None or default == ():
        return ""
    if isinstance(default, bool):
        return " [on]" if default else ""
    return f" [{','.join(map(str, default)) if isinstance(default, tuple) else default}]"
