"""The format of `history.json`, and of the checkpoint that it names."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from jflt._base.parsing import Record
from jflt.models.parameters import Layout
from jflt.training.member import Member, Weights, finite_or_none, none_as_nan

# These keys of a member are its fields, and one that a file lacks has the field's default.
# Beside them stands `epochs_wanted` or `steps_wanted`.
_KEYS = (
    "seed",
    "lr",
    "cohort",
    "step",
    "loss_sum",
    "history",
    "selected_epoch",
    "halted",
    "engine",
    "before_closing",
)


class Checkpoint(NamedTuple):
    name: str
    files: dict[str, str]  # It holds each file's digest.
    members: list[int]  # Row i of every array belongs to the member with this index.
    state_shapes: dict[str, Any] | None = None  # Only a custom model can have state.


def state_layout(checkpoint: Checkpoint | None) -> Layout | None:
    """Gives the layout of the state that a checkpoint holds, if it holds any."""
    return Layout.of(checkpoint.state_shapes) if checkpoint and checkpoint.state_shapes else None


def document(members: list[Member], checkpoint: Checkpoint | None) -> Record:
    return {
        "checkpoint": checkpoint and checkpoint._asdict(),
        "members": [
            {key: getattr(m, key) for key in _KEYS}
            | {"loss_sum": finite_or_none(m.loss_sum), f"{m.unit}_wanted": m.wanted}
            for m in members
        ],
    }


def members_in(document: Record) -> list[Member]:
    return list(map(_member_in, document["members"]))


def _member_in(record: Record) -> Member:
    unit = "steps" if "steps_wanted" in record else "epochs"
    fields = {key: record[key] for key in _KEYS if key in record}
    fields["history"] = tuple(record["history"])
    fields["loss_sum"] = none_as_nan(record.get("loss_sum", 0.0))
    return Member(**fields, wanted=record[f"{unit}_wanted"], unit=unit)


def checkpoint_in(document: Record) -> Checkpoint | None:
    return document["checkpoint"] and Checkpoint(**document["checkpoint"])


def weights_tree(members: list[Member], layout: Layout) -> dict[str, Any]:
    """Stacks the members that have weights. An optimiser without moments has no entry."""
    kept = [member.weights for member in members if member.weights]
    flat = {
        "latest": np.stack([weights.latest for weights in kept]),
        "selected": np.stack([weights.selected for weights in kept]),
    }
    if any(weights.displaced is not None for weights in kept):
        flat["displaced"] = np.stack([weights.regularly_selected for weights in kept])
    tree = {name: layout.to_tree(rows) for name, rows in flat.items()}
    if state := layout.state:
        tree["state"] = {name: state.to_tree(rows[:, layout.size :]) for name, rows in flat.items()}
    moments = jax.tree.map(lambda *rows: np.stack(rows), *(weights.optimizer for weights in kept))
    return tree | {"optimizer": moments} if moments else tree


def with_weights(
    members: list[Member], checkpoint: Checkpoint, tree: dict[str, Any], layout: Layout
) -> list[Member]:
    def flat(name: str) -> np.ndarray:
        if state := state_layout(checkpoint):
            return np.hstack([layout.to_flat(tree[name]), state.to_flat(tree["state"][name])])
        return layout.to_flat(tree[name])

    latest, selected = flat("latest"), flat("selected")
    displaced = flat("displaced") if "displaced" in tree else selected
    members = list(members)
    for row, index in enumerate(checkpoint.members):
        moments = {name: moment[row] for name, moment in tree.get("optimizer", {}).items()}
        weights = Weights(latest[row], selected[row], moments)
        if members[index].is_closing_selected:
            weights = weights._replace(displaced=displaced[row])
        members[index] = dataclasses.replace(members[index], weights=weights)
    return members
