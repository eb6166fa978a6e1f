"""`--tensorboard`: writes each member's history as curves, through the optional tensorboardX.

The curves are made from `history.json`'s content when a job ends, with one folder for each member.
"""

import importlib.util
import shutil
from pathlib import Path

from jflt._base.errors import UsageError
from jflt._base.parsing import Record
from jflt.runs.storage import files
from jflt.training.member import Member

_FOLDER = "tensorboard"


def require_writer() -> None:
    """Raises a UsageError if tensorboardX is missing, so that this shows before any training."""
    if importlib.util.find_spec("tensorboardX") is None:
        raise UsageError("--tensorboard needs tensorboardX; run `pip install tensorboardX`.")


def are_current(run: Path) -> bool:
    """Says whether the run's curves were written after its history last changed."""
    written = [path.stat().st_mtime_ns for path in run.glob(f"{_FOLDER}/*/*")]
    return min(written, default=0) >= (run / files.HISTORY).stat().st_mtime_ns


def write(run: Path, members: list[Member]) -> None:
    """Replaces the curves whole, so that resuming never draws an epoch twice."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    with files.writing(run / _FOLDER):
        for member in members:
            folder = run / _FOLDER / f"seed{member.seed}-lr{member.lr}"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            # SummaryWriter would start a thread for each member, and stamp each file anew.
            writer = RecordWriter(str(folder / "events.out.tfevents.jflt"))
            for epoch in member.history:
                for tag, value in _values_of(epoch).items():
                    event = Event(step=epoch["step"], summary=scalar(tag, value))
                    writer.write(event.SerializeToString())
            writer.close()


def _values_of(epoch: Record) -> dict[str, float]:
    """Returns an epoch's finite scores by their tags, such as `validation/loss`."""
    values = {"train/loss": epoch["train_loss"]}
    for split, scores in epoch["scores"].items():
        values |= {f"{split}/{name}": value for name, value in scores.items()}
    return {tag: value for tag, value in values.items() if value is not None}
