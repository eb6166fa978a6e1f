"""Runs whole commands, for their wall time and peak memory."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def row(self, what: str) -> dict[str, str]:
        return {"what": what, "seconds": f"{self.seconds:.2f}", "peak MB": f"{self.megabytes:,.0f}"}


def python(*arguments: str, **env: str) -> Usage:
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | env, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"failed: python {' '.join(arguments)}")
    return Usage(
        time.perf_counter() - started,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1e3,
        output,
    )


def jflt(*arguments: str, **env: str) -> Usage:
    return python("-m", "jflt.main", *arguments, **env)
