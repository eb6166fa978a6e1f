"""What a sweep folder holds beside its runs: the grids that were asked for, and the failures.

    grids/HASH.json       the points of one grid, with the training wanted of each member
    failures/POINT.json   the error and traceback of a point, until that point succeeds

With these, `table` can say what is missing and why. Every file is named after its content or its
point, so the folders of several machines can be merged by copying.
"""

import contextlib
import hashlib
import json
from pathlib import Path

from jflt._base.errors import UsageError
from jflt.runs.storage import files
from jflt.sweeps.grid import Grid

_GRIDS, _FAILURES = "grids", "failures"


def record_grid(folder: Path, grid: Grid) -> None:
    """Stores which members the grid asks for. It creates the sweep's folder if necessary."""
    if (folder / files.CONFIG).exists() and (folder / files.HISTORY).exists():
        raise UsageError(f"{folder} is one run's folder; give the sweep a folder of its own.")
    points = {
        point.name: [[*key, epochs] for key, epochs in point.plan.items()] for point in grid.points
    }
    name = hashlib.sha256(json.dumps(points, sort_keys=True).encode()).hexdigest()[:10]
    path = folder / _GRIDS / f"{name}.json"
    with files.writing(folder):
        path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        files.write_document(path, {"points": points})


def expected_members(folder: Path) -> dict[str, dict[tuple[int, float], int]]:
    """Returns the most epochs or steps that any grid asked for, by point and by (seed, lr)."""
    expected: dict[str, dict[tuple[int, float], int]] = {}
    for path in sorted(folder.glob(f"{_GRIDS}/*.json")):
        with files.reading(path):
            for name, members in files.read_document(path)["points"].items():
                plan = expected.setdefault(name, {})
                for seed, lr, epochs in members:
                    plan[seed, lr] = max(epochs, plan.get((seed, lr), 0))
    return expected


def record_outcome(folder: Path, point: str, error: str | None, trace: str = "") -> None:
    """Stores a point's error or, if `error` is None, removes the one that was stored."""
    path = folder / _FAILURES / f"{point}.json"
    with contextlib.suppress(OSError, files.UnwritableError):  # The failure may be a full disk.
        if error is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(exist_ok=True)
            files.write_document(path, {"error": error, "traceback": trace})


def failure(folder: Path, point: str) -> str | None:
    """Returns the stored error message of a point, if it has one."""
    path = folder / _FAILURES / f"{point}.json"
    return files.read_document(path).get("error") if path.exists() else None
