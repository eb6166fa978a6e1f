"""Runs jflt's command line without the parts of Python that Windows lacks.

This is no substitute for Windows itself. Libraries choose their own code by platform, so they are
imported first and keep what they have already found.
"""

import ctypes
import os
import signal
import sys
from pathlib import Path

import filelock  # noqa: F401
import orbax.checkpoint  # noqa: F401
import psutil  # noqa: F401

MISSING = {
    signal: "SIGPIPE SIGHUP SIGKILL SIGQUIT SIGUSR1 SIGUSR2 SIGALRM alarm pthread_kill",
    os: "sched_getaffinity sched_setaffinity getuid geteuid getgid fork killpg getloadavg nice",
}


def asked_by_jflt():
    return sys._getframe(2).f_globals["__name__"].startswith("jflt.")


class Library(ctypes.CDLL):
    def __init__(self, name, *arguments, **options):
        if name is None and asked_by_jflt():
            raise TypeError("argument of type 'NoneType' is not iterable")
        super().__init__(name, *arguments, **options)


def open_no_folder(path, *arguments, real_open=os.open, **options):
    if asked_by_jflt() and Path(path).is_dir():
        raise PermissionError(13, "Permission denied", str(path))
    return real_open(path, *arguments, **options)


if __name__ == "__main__":
    for module, names in MISSING.items():
        for name in names.split():
            vars(module).pop(name, None)
    sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
    ctypes.CDLL, os.open = Library, open_no_folder
    os.environ["CXX"] = "no-such-compiler"
    sys.stdout.reconfigure(encoding="cp1252")  # This is the encoding of redirected output.

    from jflt import main
    from jflt._base import resources

    resources._CGROUP_MEMBERSHIPS = Path("no-such-proc")
    main.main()
