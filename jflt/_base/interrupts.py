"""Delays Ctrl-C and SIGTERM until work that must not be cut short, such as a save, is done.

    with interrupts.held() as interrupt:
        while has_work() and not interrupt.is_pending:
            take_a_step()
        save()
    # A signal that arrived in the block takes effect here.

Only the first signal is delayed, so pressing Ctrl-C again stops at once.
"""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

# `timeout` and some launchers pass one signal on twice. Within this time, that counts as once.
ECHO_SECONDS = 0.5

_log = logging.getLogger("jflt")


class Interrupt:
    """Receives signals in place of their usual handlers, and remembers the first.

    It takes no lock, because a signal handler may run between any two instructions.
    """

    def __init__(self, handlers: dict[signal.Signals, Any]) -> None:
        self._handlers = handlers
        # This is what the usual handler raised, or the signal itself if it has no handler.
        self._held: BaseException | signal.Signals | None = None
        self._first_at: float | None = None

    @property
    def is_pending(self) -> bool:
        """Says whether a signal is waiting, so that the work should be wound up."""
        return self._held is not None

    def receive(self, number: int, frame: FrameType | None) -> None:
        """Handles a signal.

        A handler that the caller installed may not mean to end the program. So it runs at once,
        and only an exception that it raises is delayed.
        """
        if self._first_at is not None and time.monotonic() - self._first_at < ECHO_SECONDS:
            return
        name = signal.Signals(number)
        if self._handlers[name] == signal.SIG_DFL:
            self._held = name
        else:
            try:
                self._handlers[name](number, frame)
                return
            except BaseException as raised:
                self._held = raised
        if self._first_at is None:
            self._first_at = time.monotonic()
        else:
            self.deliver()

    def deliver(self, failure: Exception | None = None) -> None:
        """Lets the waiting signal take effect. `failure` is an error that happened meanwhile."""
        held, self._held = self._held, None
        if isinstance(held, BaseException):
            raise held from failure
        if held is not None:
            if failure:
                _log.error("%s", failure)
            signal.signal(held, signal.SIG_DFL)
            signal.raise_signal(held)
            raise SystemExit(128 + held)  # The first process of a container survives the signal.


@contextlib.contextmanager
def held() -> Iterator[Interrupt]:
    """Delays the first signal until the block ends. A second has its usual effect at once.

    If the block fails while a signal is waiting, that error becomes the interrupt's `__cause__`.
    Only the main thread receives signals, so in any other thread this does nothing.
    """
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            handler = signal.getsignal(number)
            if handler not in (None, signal.SIG_IGN):  # None is a handler from outside Python.
                handlers[number] = handler
    interrupt, failure = Interrupt(handlers), None
    try:
        for number in handlers:
            signal.signal(number, interrupt.receive)
        yield interrupt
    except Exception as error:
        failure = error
        raise
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) == interrupt.receive:  # A handler may have set another.
                signal.signal(number, handler)
        interrupt.deliver(failure)
