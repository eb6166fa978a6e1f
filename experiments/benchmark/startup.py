"""What a newcomer waits for."""

import tempfile

from experiments.benchmark.processes import jflt, python
from experiments.benchmark.report import Table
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


def measure() -> list[Table]:
    headline = ("--lang=parity", "--pos=cos")
    with tempfile.TemporaryDirectory() as folder:
        runs = {
            f"{' '.join(headline)}, {cache}": jflt(
                *headline, f"--out={folder}/{cache}", JFLT_CACHE=folder
            )
            for cache in ("building the kernel", "kernel built")
        }
        for lang in ("shuffle-6", "boolexp-5", "aa-star"):
            jflt(f"--lang={lang}", "--epochs=20", f"--out={folder}/{lang}", JFLT_CACHE=folder)
            runs[f"analyze, {lang}"] = jflt("analyze", f"--run={folder}/{lang}", JFLT_CACHE=folder)
    runs |= {command: jflt(command) for command in ("--help", "languages")}
    data = sorted(((float(python("-c", _DATA, name).output), name) for name in PAPER), reverse=True)
    return [
        Table(
            title="Commands",
            method="Whole processes, at full size. Training is 100 epochs; the analysed runs had "
            "20.",
            rows=[usage.row(what) for what, usage in runs.items()],
        ),
        Table(
            title="Data",
            method="Sampling, labelling and batching every split: the slowest five of the 28 "
            "languages.",
            rows=[{"language": name, "seconds": f"{seconds:.1f}"} for seconds, name in data[:5]],
        ),
    ]
