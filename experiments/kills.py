"""Kills tiny runs at random moments, and checks that each opens and resumes to the same result.

    nice python -m experiments.kills --kills=200

Each victim saves after every epoch. It is forked with its imports done, and its moment is drawn
from its CPU time, so that the kills are spread over a whole run also on a busy machine.
"""

import argparse
import collections
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import psutil

import jflt
import jflt.main
from jflt.runs import job
from jflt.runs.storage.folder import RunFolder
from jflt.training.member import Member

_SETTINGS: dict[str, Any] = {
    **{"lang": "parity", "d_model": 4, "optimizer": "adam", "seeds": "0-1", "engine": "fused"},
    **{"train_size": 64, "test_size": 8, "train_lengths": "2-12", "bins": "2-12,13-20"},
}
_WAYS: dict[str, dict[str, Any]] = {
    "train": _SETTINGS | {"epochs": 5},
    "sweep": _SETTINGS | {"epochs": 3, "pos": "none,sin"},
    "jflt.train": _SETTINGS | {"epochs": 5},
}
_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
_PATIENCE_SECONDS = 300
_forks = multiprocessing.get_context("forkserver")


class Ending(NamedTuple):
    status: int | None
    cpu_seconds: float
    was_signalled: bool
    was_saving: bool
    epochs_owed: int  # A save of one folder with this many epochs had begun before the signal.


def _victim(way: str, folder: Path, saves: Any, epochs_owed: Any, is_over: Any) -> None:
    save = RunFolder.save

    def watched(self: RunFolder, header: Any, members: list[Member], layout: Any) -> None:
        with saves.get_lock():
            saves.value += 1
            epochs_owed.value = max(epochs_owed.value, sum(len(m.history) for m in members))
        save(self, header, members, layout)
        with saves.get_lock():
            saves.value -= 1

    with (folder / "log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    tempfile.tempdir = str(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    settings = _WAYS[way] | {"out": folder / "out"}
    sys.argv = ["jflt", way, *(f"--{name}={value}" for name, value in settings.items())]
    with mock.patch.object(job, "SAVE_SECONDS", 0), mock.patch.object(RunFolder, "save", watched):
        try:
            if way != "jflt.train":
                jflt.main.main()
            _finish(way, folder / "out")
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        finally:
            is_over.value = 1


def _run(way: str, folder: Path, number: signal.Signals, cpu_seconds: float) -> Ending:
    """Signals the victim once it has used so much CPU time, unless it ends first."""
    saves, epochs_owed = _forks.Value("i", 0), _forks.Value("i", 0, lock=False)
    is_over = _forks.Value("i", 0, lock=False)
    victim = _forks.Process(target=_victim, args=(way, folder, saves, epochs_owed, is_over))
    victim.start()
    used, seen = 0.0, None
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(victim.pid)
        while victim.is_alive() and seen is None:
            time.sleep(0.01)
            if (used := sum(process.cpu_times()[:2])) >= cpu_seconds and not is_over.value:
                before = saves.get_obj().value > 0, epochs_owed.value
                process.send_signal(number)
                seen = before
    victim.join(_PATIENCE_SECONDS)
    status = victim.exitcode
    victim.kill()
    return Ending(status, used, seen is not None, *(seen or (False, 0)))


def _finish(way: str, out: Path) -> None:
    if way == "sweep":
        jflt.sweep(out=out, **_WAYS[way])
    else:
        jflt.train(jflt.Config(**_WAYS[way], out=str(out)))


def _runs(out: Path) -> dict[Path, jflt.Run]:
    return {p.parent.relative_to(out): jflt.restore(p.parent) for p in out.rglob("config.json")}


def _state(out: Path) -> dict[Path, Any]:
    """Gives each run's result, and every bit of its weights and its optimiser's moments."""
    return {
        name: (
            json.loads((run.folder / "result.json").read_text()),
            [
                array.tobytes()
                for member in run.members
                for array in jax.tree.leaves(vars(member.weights))
            ],
        )
        for name, run in _runs(out).items()
    }


def _fault(way: str, out: Path, number: int, ending: Ending, expected: Any) -> str | None:
    try:
        saved = [sum(m["epochs"] for m in run.result["members"]) for run in _runs(out).values()]
        _finish(way, out)
        if _state(out) != expected:
            return "the resumed result differs"
    except jflt.UsageError as error:
        return str(error)
    if number != signal.SIGKILL and max(saved, default=0) < ending.epochs_owed:
        return "a save that had begun was not finished"
    if ending.status not in (-number, 128 + number):
        return f"it ended with status {ending.status}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    _forks.set_forkserver_preload(["jflt.main", "jflt.runs.api", "jflt.sweeps.sweep"])
    rng, expected, seconds = random.Random(arguments.seed), {}, {}
    for way in _WAYS:
        with tempfile.TemporaryDirectory() as name:
            _finish(way, Path(name) / "whole")
            expected[way] = _state(Path(name) / "whole")
            seconds[way] = _run(way, Path(name), signal.SIGKILL, float("inf")).cpu_seconds

    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    cases = itertools.cycle(itertools.product(_WAYS, _SIGNALS))
    for index, (way, number) in enumerate(itertools.islice(cases, arguments.kills)):
        while True:
            with tempfile.TemporaryDirectory() as name:
                ending = _run(way, Path(name), number, rng.uniform(0, seconds[way]))
                if not ending.was_signalled and ending.status == 0:
                    continue  # It had ended by itself.
                fault = _fault(way, Path(name) / "out", number, ending, expected[way])
                print(index, way, number.name, ending, fault or "whole", flush=True)
                if fault and (log := Path(name) / "log").exists():
                    print(log.read_text()[-2000:], flush=True)
                break
        counts[number.name].update(kills=1, in_a_save=ending.was_saving, faults=bool(fault))
    for signal_name, count in counts.items():
        print(signal_name, {what: int(value) for what, value in count.items()})
    return int(any(count["faults"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
