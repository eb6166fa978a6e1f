"""Trains the baselines that the package lacks, stores their entries, and writes their page."""

import argparse
import shlex
from pathlib import Path

import jflt
from experiments import records, training
from experiments.baselines import report
from experiments.baselines.design import BASELINES
from jflt._base.errors import ImpossibleConfigError
from jflt._base.parsing import Record
from jflt.analysis.comparison import baselines
from jflt.analysis.comparison.entries import class_of, skipped_entry
from jflt.runs.storage import files
from jflt.sweeps.suite import Suite, read_suite

_WORK = records.RESULTS / training.SWEEPS


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.baselines", description=__doc__)
    parser.add_argument("--model", action="append", help="only this one")
    parser.add_argument("--workers", type=int, help="members at once (one on each core)")
    parser.add_argument("--report_only", action="store_true", help="train nothing")
    flags, suite = parser.parse_args(), read_suite("default", None)
    about = {key: suite.about[key] for key in ("version", "digest")}
    stored = files.read_document(baselines.FILE)
    kept = {
        baseline["command"]: baseline
        for baseline in stored["baselines"]
        if stored["suite"] == about
    }
    commands = {_command(settings): settings for settings in BASELINES}
    for command, settings in commands.items():
        is_asked = not flags.report_only and settings["model"] in (flags.model or settings.values())
        if is_asked and command not in kept:
            kept[command] = {"command": command} | _trained(suite, settings, flags.workers)
            ordered = [kept[line] for line in commands if line in kept]
            files.write_document(baselines.FILE, {"suite": about, "baselines": ordered})
            print(command, flush=True)
    report.write(files.read_document(baselines.FILE)["baselines"], len(commands) - len(kept))


def _command(settings: dict[str, str]) -> str:
    return shlex.join(["jflt", "bench", *(f"--{name}={value}" for name, value in settings.items())])


def _trained(suite: Suite, settings: Record, workers: int | None) -> Record:
    out = _WORK / "-".join(settings.values())
    out.mkdir(parents=True, exist_ok=True)
    if not (began := out / "commit.txt").exists():
        began.write_text(training.commit())
    try:
        with training.clock(out / "cpu_seconds.txt") as total:
            found = jflt.bench(**settings, out=out, against="none", threads=workers)
    except ImpossibleConfigError as error:
        found = {"rows": _all_skipped(suite, settings["model"], str(error)), "sweep": {"failed": 0}}
    if found["sweep"]["failed"]:
        raise SystemExit(f"Some runs could not be trained; see {out}.")
    for row in (row for row in found["rows"] if row["evidence"]):
        row["evidence"]["certificate"] = None  # It stays behind with the weights.
    return {
        "label": found["rows"][0]["model"],
        "commit": began.read_text(),
        "cpu_seconds": round(float(Path(total).read_text())),
        "rows": _rounded(found["rows"]),
    }


def _all_skipped(suite: Suite, model: str, reason: str) -> list[Record]:
    langs = suite.about["langs"]
    return [
        skipped_entry(lang, suite.classes.get(lang) or class_of(lang), model, reason)
        for lang in langs
    ]


def _rounded(value: object) -> object:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return round(value, 4) if isinstance(value, float) else value


if __name__ == "__main__":
    main()
