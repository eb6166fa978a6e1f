"""Carries a trained model's weights into a model for another task or language (`--init_from`).

The new model may have other outputs, other tokens and more positions. Its *head*, which is every
weight that depends on the outputs, starts afresh. A weight with a row for each token is carried by
the tokens' names, a table of positions as far as both reach, and everything else as it is.

Nothing here knows what a model's weights mean. It builds the model for one more output, token or
position, and sees which axes grow. So it serves a custom model as it does a built-in one.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jflt._base.errors import ImpossibleConfigError
from jflt.models.parameters import Layout, layout_of
from jflt.models.spec import BoundModel, Lengths, Shape


class Pretrained(NamedTuple):
    """The trained model from which weights are carried.

    Attributes:
        layout: The layout of its weights.
        params: Its flat parameters, followed by any state.
        tokens: The names of its tokens, in order.
    """

    layout: Layout
    params: np.ndarray
    tokens: Sequence[str]


def head_spans(model: BoundModel, shape: Shape) -> tuple[tuple[int, int], ...]:
    """Returns the (start, stop) ranges of the flat parameters that make up the model's head."""
    layout = layout_of(model.build(shape))
    with_more_columns, _, _ = _grown_shapes(shape)
    by_column = _growing_axes(layout, layout_of(model.build(with_more_columns)))
    return layout.spans(name for name, axes in by_column.items() if axes)


def transferred(
    source: Pretrained, model: BoundModel, shape: Shape, tokens: Sequence[str], fresh: np.ndarray
) -> np.ndarray:
    """Returns the flat weights from which a member starts its fine-tuning.

    A custom model's state is carried in the same way, except for constants that the task sets.

    Args:
        source: The trained model.
        model: The new model.
        shape: What the new task decides about it.
        tokens: The names of the new task's tokens, in order.
        fresh: The new model's initial weights. They are kept for the head, and for the tokens and
            positions that the source lacks.

    Raises:
        ImpossibleConfigError: The source is another model, or has other sizes.
    """
    module = model.build(shape)
    layout = layout_of(module)
    grown = [model.build(larger) for larger in _grown_shapes(shape)]
    grown_layouts = [layout_of(larger) for larger in grown]
    params = _carried(source, layout, grown_layouts, tokens, fresh[: layout.size])
    if layout.state is None:
        return params
    if source.layout.state is None:
        return np.concatenate([params, module.default_state()])
    old_state = Pretrained(source.layout.state, source.params[source.layout.size :], source.tokens)
    keep_fresh = layout.state.shapes.keys() - source.layout.state.shapes.keys()
    for name, constant in module.constant_state().items():
        in_grown = (larger.constant_state().get(name, ()) for larger in grown)
        if not all(np.array_equal(constant, other) for other in in_grown):  # The task sets it.
            keep_fresh.add(name)
    states = [larger.state or layout.state for larger in grown_layouts]
    state = _carried(old_state, layout.state, states, tokens, fresh[layout.size :], keep_fresh)
    return np.concatenate([params, state])


def _carried(
    source: Pretrained,
    layout: Layout,
    grown: Sequence[Layout],
    tokens: Sequence[str],
    fresh: np.ndarray,
    keep_fresh: Collection[str] = (),
) -> np.ndarray:
    """Returns a copy of the vector `fresh` into which the source's values have been written.

    Args:
        source: The trained values.
        layout: The layout of `fresh`.
        grown: The layouts for the three shapes of `_grown_shapes`.
        tokens: The names of the new task's tokens.
        fresh: The new model's initial values.
        keep_fresh: The names of the entries that are not carried, beside those of the head.
    """
    old = flatten_dict(source.layout.to_tree(source.params), sep="/")
    new = flatten_dict(layout.to_tree(fresh.copy()), sep="/")
    by_column, by_token, by_length = (_growing_axes(layout, larger) for larger in grown)
    shared = [token for token in tokens if token in source.tokens]
    for name, weights in new.items():
        if by_column[name] or name in keep_fresh:
            continue
        if name not in old or old[name].ndim != weights.ndim:
            raise ImpossibleConfigError(
                f"the run of --init_from has another model, which lacks {name}. "
                "Give the same --model, --layers, --pos and --model_args as that run."
            )
        targets, sources = [], []  # the indices to copy along each axis, in `new` and in `old`
        for axis, (size, old_size) in enumerate(zip(weights.shape, old[name].shape, strict=True)):
            here = there = list(range(min(size, old_size)))
            if axis in by_token[name] and (size, old_size) == (len(tokens), len(source.tokens)):
                here = [tokens.index(token) for token in shared]
                there = [source.tokens.index(token) for token in shared]
            elif axis in by_token[name] and tuple(tokens) != tuple(source.tokens):
                raise ImpossibleConfigError(
                    f"{name} cannot be carried over to other tokens, because it does not have "
                    "exactly one row for each token. Give --init_from a run with the same tokens."
                )
            elif size != old_size and axis not in by_length[name]:
                raise ImpossibleConfigError(
                    f"the run of --init_from has other sizes: {name} is {old[name].shape} there "
                    f"and {weights.shape} here. Give the same sizes as that run."
                )
            targets.append(np.array(here, int))
            sources.append(np.array(there, int))
        weights[np.ix_(*targets)] = old[name][np.ix_(*sources)]
    return layout.to_flat(unflatten_dict(new, sep="/"))


def _grown_shapes(shape: Shape) -> tuple[Shape, Shape, Shape]:
    """Returns the shape with one more column, with one more token, and with one more position."""
    return (
        shape._replace(columns=shape.columns + 1),
        shape._replace(vocabulary=shape.vocabulary + 1),
        shape._replace(lengths=Lengths(*(length + 1 for length in shape.lengths))),
    )


def _growing_axes(before: Layout, after: Layout) -> dict[str, set[int]]:
    """Returns, for each weight, the axes whose size differs between the two layouts."""
    axes = {}
    for name, sizes in before.shapes.items():
        new_sizes = after.shapes.get(name, sizes)
        axes[name] = {axis for axis, size in enumerate(sizes) if size != new_sizes[axis]}
    return axes
