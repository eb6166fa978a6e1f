"""`--params`: finds the width at which a model comes nearest to a number of parameters.

This lets architectures be compared at equal size. `resolve` calls it once the task is known, since
the embedding and the readout count too.
"""

import bisect
import contextlib
import functools
import logging
import math
from collections.abc import Callable

from jflt._base.errors import ImpossibleConfigError, UsageError
from jflt.models.spec import BoundModel, Lengths, Shape

_NEAR = 0.25  # A count that is off by more than this share gets a notice.
_LONGEST_GAP = 64  # The search gives up after this many widths in a row that a model rejects.


def in_training(shape: Shape) -> Shape:
    """Gives the shape for which a model's parameters are counted: one without longer test strings.

    A table of learned positions has a row for each position of the longest test string. If the rows
    that training never reaches were counted, longer test strings would make the model narrower.
    For the same reason, a custom model's table is cut to that length even if its `max_len` is more.
    """
    lengths = Lengths(shape.lengths.training, shape.lengths.training)
    return shape._replace(lengths=lengths, cuts_table=True)


def count_parameters(model: BoundModel, shape: Shape) -> int:
    from jflt.models.parameters import layout_of  # It loads JAX, which `--help` must not.

    if shape.cuts_table:
        with contextlib.suppress(UsageError):  # A custom model may insist on a longer table.
            return layout_of(model.build(shape)).size
    return layout_of(model.build(shape._replace(cuts_table=False))).size


def nearest_width(wanted: int, shape: Shape, model_of_width: Callable[[int], BoundModel]) -> int:
    """Doubles the width until the model is large enough, and then bisects.

    Args:
        wanted: The number of parameters.
        shape: What the task decides about the model.
        model_of_width: Returns the model with this `d_model`.

    Returns:
        The best width among the multiples of the model's number of heads. Widths at which a custom
        model fails, such as odd ones under rotary positions, are skipped.

    Raises:
        ImpossibleConfigError: The model has no width, or its size does not grow with it.
        UsageError: A custom model fails at every width.
    """
    narrowest = model_of_width(1)
    spec, heads = narrowest.spec, narrowest.heads
    if "d_model" in spec.fixed:
        raise ImpossibleConfigError(f"{spec} has no field d_model for --params to set.")

    refusals: list[UsageError] = []

    @functools.cache
    def count(per_head: int) -> int | None:
        """Counts the parameters at this width for each head.

        It gives 0 if that is too narrow, and None if a custom model fails at it.
        """
        model = model_of_width(per_head * heads)
        try:
            model.spec.check_sizes(model.pos, model.d_model, model.heads)
        except ImpossibleConfigError:
            return 0
        try:
            return count_parameters(model, shape)
        except ImpossibleConfigError:
            raise
        except UsageError as error:
            refusals.append(error)
            return None

    def accepted(start: int, direction: int = 1) -> int:
        """Gives the first width for each head from this one on that the model takes, or 0."""
        widths = range(start, max(start + direction * _LONGEST_GAP, 0), direction)
        return next((per_head for per_head in widths if count(per_head) is not None), 0)

    def count_from(start: int) -> float:
        return (count(accepted(start)) or 0) if accepted(start) else math.inf

    if not accepted(2):  # The width is not the cause, so the model's own error is the best advice.
        raise refusals[0]
    top = 2
    while count_from(top) < wanted:
        if count_from(top) and count_from(2 * accepted(top)) <= count_from(top):
            raise ImpossibleConfigError(f"{spec} does not grow with d_model; drop --params.")
        top *= 2
    above = bisect.bisect_left(range(top + 1), float(wanted), lo=top // 2, key=count_from)
    counts = {
        per_head: found
        for per_head in (accepted(above - 1, -1), accepted(above))
        if per_head and (found := count(per_head))
    }
    return heads * min(counts, key=lambda per_head: abs(counts[per_head] - wanted))


def warn_if_far(wanted: int, shape: Shape, model: BoundModel) -> None:
    """Gives a notice if even the best width is far from the number of parameters."""
    found = count_parameters(model, shape)
    if abs(found - wanted) > _NEAR * wanted:
        logging.getLogger("jflt").warning(
            f"The nearest that {model.spec} comes to {wanted:,} parameters is {found:,}, "
            f"at width {model.d_model}."
        )
