"""The command line: `python -m jflt.main [COMMAND] --flag=...`, or `jflt` likewise."""

import io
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

_BROKEN_PIPE_STATUS = 141  # A shell reports SIGPIPE as 128 + 13. Windows has no such signal.


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which is handled as Ctrl-C is."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def _resend_lost_signal(unraisable: Any) -> None:
    """Python drops an exception raised inside a garbage collector's callback, and JAX has one."""
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.02, _send_to_self, (_signal_of(unraisable.exc_value),)).start()
    else:
        sys.__unraisablehook__(unraisable)


def _send_to_self(number: signal.Signals) -> None:
    if sys.platform == "win32":
        signal.raise_signal(number)  # There `os.kill` would end the process without a save.
    else:
        os.kill(os.getpid(), number)  # This also wakes a main thread that is waiting.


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


def _write_utf8() -> None:
    """Windows gives redirected output a legacy code page, which lacks many symbols that we print.

    jflt reads files as UTF-8, so output in that encoding can also be read back.
    """
    if "PYTHONIOENCODING" in os.environ:
        return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def main() -> NoReturn:
    # JAX would take three quarters of a GPU at once, and leave no room for a second process.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    _write_utf8()
    signal.signal(signal.SIGTERM, _terminate)
    sys.unraisablehook = _resend_lost_signal
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
        sys.exit(status)
    except KeyboardInterrupt as interrupt:
        status = _after(interrupt)
    except BrokenPipeError:
        status = _BROKEN_PIPE_STATUS
    os._exit(status)  # without waiting for a worker's step, whose result is not needed


if __name__ == "__main__":
    main()
