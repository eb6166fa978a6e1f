"""The command line: `python -m jflt.main [COMMAND] --flag=...`, or `jflt` likewise."""

import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from jflt.cli import output
from jflt.cli.commands import COMMANDS
from jflt.cli.flags import parse, usage
from jflt.errors import UsageError


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which is handled as Ctrl-C is."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    try:
        with output.notices():
            command, flags = parse(arguments, COMMANDS)
            if flags is None:
                print(usage(command, COMMANDS))
                return 0
            return command.run(flags) or 0
    except UsageError as error:
        print(f"jflt: {error}", file=sys.stderr)
        return 2


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, _terminate)
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
        sys.exit(status)
    except KeyboardInterrupt as interrupt:
        print("jflt: interrupted; the same command goes on from here.", file=sys.stderr, flush=True)
        number = signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT
    except BrokenPipeError:
        number = signal.SIGPIPE
    os._exit(128 + number)  # without waiting for a worker's step, whose result is not needed


if __name__ == "__main__":
    main()
