"""Can this architecture learn this formal language, and does it still know it on longer strings?

The names in `__all__` are the public interface; the modules under them are private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jflt._base.errors import UsageError
from jflt.data.files.audit import audit
from jflt.languages.custom.languages import counter_machine, dfa, grammar, machine
from jflt.languages.custom.machines import StatelessMachine
from jflt.languages.custom.transductions import transduction
from jflt.languages.definitions import language
from jflt.languages.description import describe
from jflt.languages.language import END, Language
from jflt.languages.transduction import Transduction
from jflt.runs.config import Config
from jflt.version import __version__

if TYPE_CHECKING:
    from jflt.analysis.comparison.api import compare
    from jflt.analysis.comparison.bench import bench
    from jflt.analysis.constructions import Construction, construct
    from jflt.analysis.external_models import score
    from jflt.analysis.extraction.api import extract
    from jflt.analysis.probes.api import probe
    from jflt.analysis.proofs.api import prove
    from jflt.analysis.reports.api import analyze
    from jflt.runs.api import restore, train
    from jflt.runs.run import Run
    from jflt.sweeps.evaluation import evaluate
    from jflt.sweeps.sweep import sweep
    from jflt.sweeps.table import table

__all__ = [
    "END",
    "Config",
    "Construction",
    "Language",
    "Run",
    "StatelessMachine",
    "Transduction",
    "UsageError",
    "__version__",
    "analyze",
    "audit",
    "bench",
    "compare",
    "construct",
    "counter_machine",
    "describe",
    "dfa",
    "evaluate",
    "extract",
    "grammar",
    "language",
    "machine",
    "probe",
    "prove",
    "restore",
    "score",
    "sweep",
    "table",
    "train",
    "transduction",
]

# Imported on first use, as JAX takes seconds to load.
_LAZY = {
    "train": "jflt.runs.api",
    "restore": "jflt.runs.api",
    "Run": "jflt.runs.run",
    "sweep": "jflt.sweeps.sweep",
    "table": "jflt.sweeps.table",
    "analyze": "jflt.analysis.reports.api",
    "probe": "jflt.analysis.probes.api",
    "prove": "jflt.analysis.proofs.api",
    "extract": "jflt.analysis.extraction.api",
    "score": "jflt.analysis.external_models",
    "compare": "jflt.analysis.comparison.api",
    "bench": "jflt.analysis.comparison.bench",
    "evaluate": "jflt.sweeps.evaluation",
    "construct": "jflt.analysis.constructions",
    "Construction": "jflt.analysis.constructions",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'jflt' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
