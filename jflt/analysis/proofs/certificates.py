"""A certificate that a recurrent network is right at every length: its content and its file."""

import dataclasses
import io
from pathlib import Path

import numpy as np

from jflt._base.errors import UsageError
from jflt.runs.storage import files

FORMAT = 1
LEAF = -1


@dataclasses.dataclass
class Certificate:
    """For each automaton state q, a binary tree with root q cuts up the space of hidden states.

    Each leaf has one box, which is empty if `low` exceeds `high`. The claim is that from the start,
    and from any box, every string leads into the boxes within `depth` symbols, with right outputs.
    """

    digest: str  # of the weights
    depth: int
    state: np.ndarray  # [nodes], as are the next three
    feature: np.ndarray  # It is LEAF, or what the node cuts.
    cut: np.ndarray  # Up to this value the feature belongs to `child`, and above it to child + 1.
    child: np.ndarray
    low: np.ndarray  # [features, nodes]
    high: np.ndarray

    @property
    def boxes(self) -> np.ndarray:
        """Lists the leaves whose box is not empty."""
        return np.flatnonzero((self.feature == LEAF) & (self.low <= self.high).all(axis=0))

    def pieces(
        self, states: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Cuts boxes along the trees. Gives each piece's box (by number), leaf and bounds."""
        origin, node, done = np.arange(len(states)), states, []
        while True:
            at_leaf = self.feature[node] == LEAF
            done.append((origin[at_leaf], node[at_leaf], low[:, at_leaf], high[:, at_leaf]))
            if at_leaf.all():
                origin, node, low, high = (np.hstack(own) for own in zip(*done, strict=True))
                return origin, node, low, high
            feature, cut, places = self.feature[node], self.cut[node], np.arange(len(node))
            below = np.flatnonzero(~at_leaf & ~(low[feature, places] > cut))
            above = np.flatnonzero(~at_leaf & ~(high[feature, places] <= cut))
            both = np.concatenate([below, above])
            origin, low, high = origin[both], low[:, both], high[:, both]
            node = np.concatenate([self.child[node[below]], self.child[node[above]] + 1])
            first = feature[below], np.arange(len(below))
            second = feature[above], np.arange(len(below), len(both))
            high[first] = np.minimum(high[first], cut[below])
            low[second] = np.maximum(low[second], cut[above])

    def holds(self, leaves: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.all((self.low[:, leaves] <= low) & (high <= self.high[:, leaves]), axis=0)


def write(path: Path, certificate: Certificate) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, format=FORMAT, **dataclasses.asdict(certificate))
    files.write_bytes(path, content.getvalue())


def read(path: Path) -> Certificate:
    try:
        with np.load(path, allow_pickle=False) as stored:
            if (version := int(stored["format"])) > FORMAT:
                raise files.NewerFormatError(
                    f"{path} has format {version}, and this jflt reads to {FORMAT}; upgrade jflt."
                )
            whole = {name: stored[name].astype(int) for name in ("state", "feature", "child")}
            real = {name: stored[name].astype(float) for name in ("cut", "low", "high")}
            return Certificate(str(stored["digest"]), int(stored["depth"]), **whole, **real)
    except files.NewerFormatError:
        raise
    except Exception as error:  # NumPy and zipfile raise many kinds on a foreign file.
        cause = getattr(error, "strerror", None) or "it is another kind of file, or damaged"
        raise UsageError(
            f"cannot read {path} as a certificate ({cause}); jflt prove writes one."
        ) from error
