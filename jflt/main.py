"""The command line: `python -m jflt.main [COMMAND] --flag=...`, or `jflt` likewise."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from jflt._base.errors import UsageError
from jflt.cli import output
from jflt.cli.commands import COMMANDS
from jflt.cli.flags import parse, usage


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which is handled as Ctrl-C is."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def _resend_lost_signal(unraisable: Any) -> None:
    """Python drops an exception raised inside a garbage collector's callback, and JAX has one."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.02, os.kill, (os.getpid(), _signal_of(unraisable.exc_value))).start()
    else:
        sys.__unraisablehook__(unraisable)


def _signal_of(interrupt: KeyboardInterrupt) -> signal.Signals:
    return signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT


def _after(interrupt: KeyboardInterrupt) -> int:
    """Gives the exit status. That of a signal promises a save, so one that failed has its own."""
    if interrupt.__cause__ is not None:
        print(f"jflt: interrupted, and {interrupt.__cause__}", file=sys.stderr, flush=True)
        return 2
    print("jflt: interrupted; the same command goes on from here.", file=sys.stderr, flush=True)
    return 128 + _signal_of(interrupt)


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    try:
        with output.notices():
            command, flags = parse(arguments, COMMANDS)
            if flags is None:
                print(usage(command, COMMANDS))
                return 0
            return command.run(flags) or 0
    except BrokenPipeError:
        raise
    except (UsageError, OSError) as error:
        print(f"jflt: {error}", file=sys.stderr)
        return 2


def main() -> NoReturn:
    # JAX would take three quarters of a GPU at once, and leave no room for a second process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    signal.signal(signal.SIGTERM, _terminate)
    sys.unraisablehook = _resend_lost_signal
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
        sys.exit(status)
    except KeyboardInterrupt as interrupt:
        status = _after(interrupt)
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    os._exit(status)  # without waiting for a worker's step, whose result is not needed


if __name__ == "__main__":
    main()
