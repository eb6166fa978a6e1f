"""What a newcomer waits for."""

import tempfile

from experiments.benchmark.measured import Measured
from experiments.benchmark.processes import jflt, python
from jflt.languages.catalogue import PAPER

_DATA = """
import sys, time, jflt
from jflt.runs.experiment import resolve
started = time.perf_counter()
experiment = resolve(jflt.Config(sys.argv[1]))
data = experiment.dataset()
experiment.recipe.source(data).block(0), data.scored_rows, data.records
print(time.perf_counter() - started)
"""


def measure() -> Measured:
    headline = ("--lang=parity", "--pos=cos")
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            f"{' '.join(headline)}, {cache}": jflt(
                *headline, f"--out={folder}/{cache}", JFLT_CACHE=folder
            )
            for cache in ("first run", "second run")
        }
        for lang in ("shuffle-6", "boolexp-5", "aa-star"):
            jflt(f"--lang={lang}", "--epochs=20", f"--out={folder}/{lang}", JFLT_CACHE=folder)
            runs[f"analyze, on {lang}"] = jflt(
                "analyze", f"--run={folder}/{lang}", JFLT_CACHE=folder
            )
    runs |= {command: jflt(command) for command in ("--help", "languages")}
    data = sorted(((float(python("-c", _DATA, name).output), name) for name in PAPER), reverse=True)
    commands = [usage.row(f"jflt {what}") for what, usage in runs.items()]
    slowest = [{"language": name, "seconds": f"{seconds:.1f}"} for seconds, name in data[:5]]
    return Measured({"commands": commands, "data": slowest})
