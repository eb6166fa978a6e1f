"""Carries a trained model's weights into a model for another task or language.

What a weight depends on shows when the model is built for one more token, column or position, so
this serves a user's module as it does a built-in one.
"""

from collections.abc import Collection, Sequence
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
    layout = layout_of(model.build(shape))
    head = _axes(layout, layout_of(model.build(_grown(shape)[0])))
    return layout.spans(name for name in head if head[name])


def transferred(
    source: Pretrained, model: BoundModel, shape: Shape, tokens: Sequence[str], fresh: np.ndarray
) -> np.ndarray:
    """The head stays as in `fresh`, and so do the tokens and positions that the source lacks.

    A custom model's state is carried in the same way, but for constants that the task sets.
    """
    module = model.build(shape)
    layout, grown = layout_of(module), [model.build(own) for own in _grown(shape)]
    others = [layout_of(own) for own in grown]
    params = _carried(source, layout, others, tokens, fresh[: layout.size])
    if layout.state is None:
        return params
    if source.layout.state is None:
        return np.concatenate([params, module.default_state()])
    old_state = Pretrained(source.layout.state, source.params[source.layout.size :], source.tokens)
    stay = layout.state.shapes.keys() - source.layout.state.shapes.keys()
    for name, constant in module.constant_state().items():
        if not all(np.array_equal(constant, own.constant_state().get(name, ())) for own in grown):
            stay.add(name)
    states = [own.state or layout.state for own in others]
    state = _carried(old_state, layout.state, states, tokens, fresh[layout.size :], stay)
    return np.concatenate([params, state])


def _carried(
    source: Pretrained,
    layout: Layout,
    grown: Sequence[Layout],
    tokens: Sequence[str],
    fresh: np.ndarray,
    stay: Collection[str] = (),
) -> np.ndarray:
    """`grown` has the layouts for the shapes of `_grown`. The names in `stay` are not carried."""
    old = flatten_dict(source.layout.to_tree(source.params), sep="/")
    new = flatten_dict(layout.to_tree(fresh.copy()), sep="/")
    by_column, by_token, by_length = (_axes(layout, own) for own in grown)
    shared = [token for token in tokens if token in source.tokens]
    for name, weights in new.items():
        if by_column[name] or name in stay:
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


def _grown(shape: Shape) -> tuple[Shape, Shape, Shape]:
    """Gives the shape with one more column, with one more token, and with one more position."""
    return (
        shape._replace(columns=shape.columns + 1),
        shape._replace(vocabulary=shape.vocabulary + 1),
        shape._replace(lengths=Lengths(*(n + 1 for n in shape.lengths))),
    )


def _axes(before: Layout, after: Layout) -> dict[str, set[int]]:
    """Gives, for each weight, the axes that grow from one layout to the other."""
    return {
        name: {axis for axis, n in enumerate(sizes) if n != after.shapes.get(name, sizes)[axis]}
        for name, sizes in before.shapes.items()
    }
