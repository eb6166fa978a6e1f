"""Carries a trained model's weights into a model for another task or language.

What a weight depends on shows when the model is built for one more token, column or position, so
this serves a user's module as it does a built-in one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jflt._base.errors import ImpossibleConfigError
from jflt.models.parameters import Layout, layout_of
from jflt.models.spec import BoundModel, Lengths, Shape


class Pretrained(NamedTuple):
    layout: Layout
    params: np.ndarray
    tokens: Sequence[str]


def head_spans(model: BoundModel, shape: Shape) -> tuple[tuple[int, int], ...]:
    """Finds, in the flat parameters, the weights that depend on the task's columns."""
    layout, head = layout_of(model.build(shape)), _axes(model, shape, columns=shape.columns + 1)
    return layout.spans(name for name in head if head[name])


def transferred(
    source: Pretrained, model: BoundModel, shape: Shape, tokens: Sequence[str], fresh: np.ndarray
) -> np.ndarray:
    """The head stays as in `fresh`, and so do the tokens and positions that the source lacks."""
    layout = layout_of(model.build(shape))
    old = flatten_dict(source.layout.to_tree(source.params), sep="/")
    new = flatten_dict(layout.to_tree(fresh.copy()), sep="/")
    by_column = _axes(model, shape, columns=shape.columns + 1)
    by_token = _axes(model, shape, vocabulary=shape.vocabulary + 1)
    by_length = _axes(model, shape, lengths=Lengths(*(n + 1 for n in shape.lengths)))
    shared = [token for token in tokens if token in source.tokens]
    for name, weights in new.items():
        if by_column[name]:
            continue
        if name not in old or old[name].ndim != weights.ndim:
            raise ImpossibleConfigError(f"--init_from has another model: it lacks {name}.")
        targets, sources = [], []
        for axis, (size, old_size) in enumerate(zip(weights.shape, old[name].shape, strict=True)):
            here = there = list(range(min(size, old_size)))
            if axis in by_token[name] and (size, old_size) == (len(tokens), len(source.tokens)):
                here, there = ([own.index(t) for t in shared] for own in (tokens, source.tokens))
            elif axis in by_token[name] and tuple(tokens) != tuple(source.tokens):
                raise ImpossibleConfigError(f"{name} cannot be carried over to other tokens.")
            elif size != old_size and axis not in by_length[name]:
                raise ImpossibleConfigError(
                    f"--init_from has other sizes: {name} is {old[name].shape} there and "
                    f"{weights.shape} here."
                )
            targets.append(np.array(here, int))
            sources.append(np.array(there, int))
        weights[np.ix_(*targets)] = old[name][np.ix_(*sources)]
    return layout.to_flat(unflatten_dict(new, sep="/"))


def _axes(model: BoundModel, shape: Shape, **change: object) -> dict[str, set[int]]:
    """Gives, for each weight, the axes that grow with this change."""
    before, after = (
        layout_of(model.build(own)).shapes
        for own in (shape, shape._replace(**change))  # type: ignore[arg-type]
    )
    return {
        name: {axis for axis, size in enumerate(sizes) if size != after[name][axis]}
        for name, sizes in before.items()
    }
