"""Trains with an earlier release, in a process of its own, as a rival in a race."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from experiments.benchmark.timing import Work

RELEASE = "d621b3a"

_ON_REQUEST = """
import sys
from experiments.benchmark.subject import Subject
subject = Subject(**{settings!r})
for _ in sys.stdin:
    subject.train()
    print(flush=True)
"""


@contextlib.contextmanager
def training(settings: dict[str, Any]) -> Iterator[Work]:
    """The work is one epoch. This needs the repository's history."""
    with tempfile.TemporaryDirectory() as folder:
        source = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
        subprocess.run(["tar", "x"], input=source, cwd=folder, check=True)
        with subprocess.Popen(
            [sys.executable, "-c", _ON_REQUEST.format(settings=settings)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:

            def train() -> None:
                assert process.stdin and process.stdout
                print(file=process.stdin, flush=True)
                if not process.stdout.readline():
                    raise RuntimeError(f"release {RELEASE} could not train {settings}")

            yield train
