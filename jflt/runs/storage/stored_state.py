"""Resumes runs of custom models that were stored before members kept their own state."""

import dataclasses

import numpy as np

from jflt._base.errors import UsageError
from jflt.models.model import Model
from jflt.models.parameters import Layout, layout_of
from jflt.training.member import Member


def resumable(
    model: Model, members: list[Member], stored_state: Layout | None
) -> tuple[list[Member], Layout]:
    """Gives a folder's members as they go on training, and the layout to save them in.

    Args:
        model: The model that they train.
        members: The members, with the weights that the folder has.
        stored_state: The layout of the state in the folder's checkpoint, if it has any.

    Raises:
        UsageError: The folder holds other state than the model has.
    """
    layout = layout_of(model)
    if stored_state == layout.state or not any(member.weights for member in members):
        return members, layout
    if stored_state:
        raise UsageError(
            "this run was stored with other buffers than its model has now, so it cannot go on. "
            "Choose another --out."
        )
    if not model.calls_pytorch:
        # NNX modules were trained without the updates to their variables, and so they go on.
        return members, dataclasses.replace(layout, state=None)
    # The buffers of PyTorch modules did change in training, starting from those of seed 0.
    state = model.default_state()
    return [_with_state(member, state) for member in members], layout


def _with_state(member: Member, state: np.ndarray) -> Member:
    if not (weights := member.weights):
        return member
    latest, selected = (np.concatenate([own, state]) for own in (weights.latest, weights.selected))
    return dataclasses.replace(member, weights=weights._replace(latest=latest, selected=selected))
